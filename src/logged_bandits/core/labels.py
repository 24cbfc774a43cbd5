"""Labels and names as people type them: `Drug A`, `drug a ` and `DRUG  A` are one thing."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Letter case counts here, and "None" is absent: "Na" and "None" are ordinary names for a treatment.
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"})
_WHOLE_NUMBER_WITH_POINT = re.compile(r"^(-?\d+)[.,]0+$")


def key_of(label: object) -> str:
    """What two spellings of one label share. `1.0` is `1`, but `007` is not `7`, nor `1.10` `1.1`."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    return _WHOLE_NUMBER_WITH_POINT.sub(r"\1", text)


def position_of(label: object, labels: Sequence[str]) -> int | None:
    if str(label) in labels:
        return labels.index(str(label))
    keys = [key_of(known) for known in labels]
    return keys.index(key_of(label)) if key_of(label) in keys else None


def natural_order(label: str) -> tuple[int, float, list[str]]:
    """A sort key that puts numbers first, by value, and `arm 2` before `arm 10`."""
    if re.fullmatch(r"-?\d+(\.\d+)?", label):
        return 0, float(label), [label]
    return 1, 0.0, [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key_of(label))]


def commonest_spellings(uses: Mapping[str, int]) -> dict[str, str]:
    """For each spelling, the commonest one of its label."""
    keys = {spelling: key_of(spelling) for spelling in uses}
    commonest: dict[str, str] = {}
    for spelling in sorted(uses, key=lambda spelling: -uses[spelling]):
        commonest.setdefault(keys[spelling], spelling)
    return {spelling: commonest[key] for spelling, key in keys.items()}


@dataclass(frozen=True, eq=False)
class Labels:
    """A column as codes into its distinct labels, which are in order of first appearance."""

    names: tuple[str, ...]  # The commonest spelling of each.
    counts: np.ndarray  # The rows of each.
    uses: dict[str, int]  # The rows of each spelling.
    value_of_row: np.ndarray  # (n,) positions among the column's distinct values,
    code_of_value: np.ndarray  # each of which has a code.

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        values, value_of_row = _distinct(column)
        rows = np.bincount(value_of_row, minlength=len(values))
        spellings = ["" if value is None else written(value) for value in values]
        uses: dict[str, int] = {}
        for spelling, count in zip(spellings, rows.tolist(), strict=True):
            if count and spelling not in MISSING_LABELS:
                uses[spelling] = uses.get(spelling, 0) + count
        name_of = commonest_spellings(uses)
        codes = {name: code for code, name in enumerate(dict.fromkeys(name_of.values()))}
        code_of_value = np.array([codes[name_of[one]] if one in name_of else -1 for one in spellings], int)
        counts = np.bincount(code_of_value + 1, rows, len(codes) + 1)[1:].astype(int)
        return cls(tuple(codes), counts, uses, value_of_row, code_of_value)

    @cached_property
    def codes(self) -> np.ndarray:
        """(n,), -1 where missing."""
        return self.code_of_value.take(self.value_of_row)

    @property
    def merged(self) -> list[tuple[str, str]]:
        """(a rarer spelling, the name that it became)"""
        return [(spelling, name) for spelling, name in commonest_spellings(self.uses).items() if spelling != name]

    def recode(self, labels: Sequence[str], *, unknown: int, missing: int) -> np.ndarray:
        """Each row's position in `labels`."""
        position = {key_of(label): index for index, label in enumerate(labels)}
        places = np.array([*(position.get(key_of(name), unknown) for name in self.names), missing])
        return places[self.code_of_value].take(self.value_of_row)


def _distinct(column: pa.ChunkedArray) -> tuple[list[object], np.ndarray]:
    """The distinct values in order of appearance, and each row's position among them."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if not len(column):
        return [], np.zeros(0, np.intp)
    indices = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.intp)
    return encoded.chunks[-1].dictionary.to_pylist(), indices


def written(value: object) -> str:
    """A typed cell as text."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns whole numbers into floats as soon as one is missing.
    return str(value).strip()
