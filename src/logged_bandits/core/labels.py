"""Labels and names as people type them: `Drug A`, `drug a ` and `DRUG  A` are one thing."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class Labels:
    """A column as codes into its distinct labels, which are in order of first appearance."""

    codes: np.ndarray  # (n,), -1 where missing.
    names: tuple[str, ...]  # The commonest spelling of each.
    merged: tuple[tuple[str, str], ...]  # (a rarer spelling, the name that it became)

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        distinct = pc.drop_null(pc.unique(column))
        spelling_of_row = pc.index_in(column, value_set=distinct).fill_null(len(distinct)).to_numpy()
        uses = np.bincount(spelling_of_row, minlength=len(distinct) + 1)
        spellings = [written(value) for value in distinct.to_pylist()]
        alike: dict[str, list[int]] = {}
        for index, spelling in enumerate(spellings):
            if spelling not in MISSING_LABELS:
                alike.setdefault(key_of(spelling), []).append(index)
        code_of_spelling = np.full(len(distinct) + 1, -1)
        names: list[str] = []
        merged: list[tuple[str, str]] = []
        for indices in alike.values():
            name = spellings[max(indices, key=uses.__getitem__)]
            code_of_spelling[indices] = len(names)
            names.append(name)
            merged += [(other, name) for other in dict.fromkeys(spellings[i] for i in indices) if other != name]
        return cls(code_of_spelling[spelling_of_row], tuple(names), tuple(merged))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def recode(self, labels: Sequence[str], *, unknown: int, missing: int) -> np.ndarray:
        """Each row's position in `labels`."""
        position = {key_of(label): index for index, label in enumerate(labels)}
        return np.array([*(position.get(key_of(name), unknown) for name in self.names), missing])[self.codes]


def written(value: object) -> str:
    """A typed cell as text."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns whole numbers into floats as soon as one is missing.
    return str(value).strip()
