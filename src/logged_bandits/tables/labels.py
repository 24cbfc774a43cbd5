"""Labels and names as people type them: `Drug A`, `drug a ` and `DRUG  A` are one thing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.arrow_types import plain

# Letter case counts here, and "None" is absent: "Na" and "None" are ordinary names for a treatment.
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"})
YES = frozenset({"1", "true", "t", "yes", "y"})
NO = frozenset({"0", "false", "f", "no", "n"})
PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"  # Text that an int64 holds, and gives back unchanged.
MOST_ACTIONS = 1000  # Labels in the column of actions.
_MANY_ROWS, _FEW_INTEGERS = 4096, 32
_WHOLE_NUMBER_WITH_POINT = re.compile(r"^(-?\d+)[.,]0+$")


def key_of(label: object) -> str:
    """What two spellings of one label share. `1.0` is `1`, but `007` is not `7`, nor `1.10` `1.1`."""
    return _key_of_text(str(label))


@lru_cache(maxsize=4096)  # Every batch of a stream asks for the same few.
def _key_of_text(text: str) -> str:
    return _WHOLE_NUMBER_WITH_POINT.sub(r"\1", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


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
    """Map each spelling to the commonest spelling of the same label."""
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
        values, value_of_row, rows, order = _small_integers(column) or _coded(column) or _any_values(plain(column))
        spellings = ["" if value is None else written(value) for value in values]
        uses: dict[str, int] = {}
        for index in order:
            if spellings[index] not in MISSING_LABELS:
                uses[spellings[index]] = uses.get(spellings[index], 0) + int(rows[index])
        name_of = commonest_spellings(uses)
        codes = {name: code for code, name in enumerate(dict.fromkeys(name_of.values()))}
        code_of_value = np.array([codes[name_of[one]] if one in name_of else -1 for one in spellings], int)
        counts = np.bincount(code_of_value + 1, rows, len(codes) + 1)[1:].astype(int)
        return cls(tuple(codes), counts, uses, value_of_row, code_of_value)

    @cached_property
    def codes(self) -> np.ndarray:
        """(n,), -1 where missing."""
        return self._of_rows(self.code_of_value)

    @property
    def merged(self) -> list[tuple[str, str]]:
        """(a rarer spelling, the name that it became)"""
        return [(spelling, name) for spelling, name in commonest_spellings(self.uses).items() if spelling != name]

    def recode(self, labels: Sequence[str], *, unknown: int, missing: int) -> np.ndarray:
        """Each row's position in `labels`."""
        position = {key_of(label): index for index, label in enumerate(labels)}
        places = np.array([*(position.get(key_of(name), unknown) for name in self.names), missing])
        return self._of_rows(places[self.code_of_value])

    def _of_rows(self, of_value: np.ndarray) -> np.ndarray:
        unchanged = np.array_equal(of_value, np.arange(len(of_value)))
        return self.value_of_row if unchanged else of_value.take(self.value_of_row)


class _Distinct(NamedTuple):
    values: Sequence[object]
    value_of_row: np.ndarray
    rows: np.ndarray  # Of each value.
    order: Sequence[int]  # The values that occur, by first appearance.


def _any_values(column: pa.ChunkedArray) -> _Distinct:
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks if len(column) else []
    values = chunks[-1].dictionary.to_pylist() if chunks else []
    indices = np.concatenate([np.zeros(0, np.intp), *(chunk.indices.to_numpy() for chunk in chunks)])
    return _Distinct(values, indices, count_each(indices, len(values)), range(len(values)))


def _coded(column: pa.ChunkedArray) -> _Distinct | None:
    """A dictionary's indices are positions already."""
    if not pa.types.is_dictionary(column.type) or len(column) <= sum(len(one.dictionary) for one in column.chunks):
        return None
    chunks = column.unify_dictionaries().chunks
    values = plain(pa.chunked_array([chunks[0].dictionary])).to_pylist()
    indices = pa.chunked_array([chunk.indices for chunk in chunks])
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(values))
        values.append(None)
    value_of_row = np.concatenate([chunk.to_numpy() for chunk in indices.chunks], dtype=np.intp)
    rows = count_each(value_of_row, len(values))
    order = pc.unique(indices[:_MANY_ROWS])
    if len(order) < np.count_nonzero(rows):
        order = pc.unique(indices)
    return _Distinct(values, value_of_row, rows, order.to_pylist())


def _small_integers(column: pa.ChunkedArray) -> _Distinct | None:
    """Numbered actions are their own positions, which spares hashing every row."""
    if not pa.types.is_integer(column.type) or column.null_count or len(column) < _MANY_ROWS:
        return None
    numbers = column.to_numpy().astype(np.intp, copy=False)
    early = pc.unique(column[:_MANY_ROWS]).to_pylist()
    if numbers.view(np.uintp).max() >= _FEW_INTEGERS:  # A negative one is huge in this view.
        return None
    rows = count_each(numbers, _FEW_INTEGERS, among=early)[: max(early) + 1]
    return _Distinct(range(len(rows)), numbers, rows, early) if rows.sum() == len(numbers) else None


def count_each(codes: np.ndarray, size: int, among: Iterable[int] | None = None) -> np.ndarray:
    """`np.bincount`. For a few values, comparing bytes is faster, and lets other threads run."""
    if size > _FEW_INTEGERS:
        return np.bincount(codes, minlength=size)
    narrow, counts = codes.astype(np.uint8), np.zeros(size, int)
    for value in range(size) if among is None else among:
        counts[value] = np.count_nonzero(narrow == value)
    return counts


def filled_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed, and null where missing."""
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(text, pa.array(sorted(MISSING_LABELS), text.type)), None, text)


def written(value: object) -> str:
    """A typed cell as text."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns whole numbers into floats as soon as one is missing.
    if isinstance(value, Decimal):  # Its scale is the column's, and would print 0 as 0E-9.
        digits = f"{value:f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return str(value).strip()
