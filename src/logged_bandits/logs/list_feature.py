"""A column of lists as numbers: an embedding entry by entry, or a sparse feature by its commonest entries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.role_columns import LARGEST_NUMBER, refuse_rows
from logged_bandits.tables.labels import Labels, key_of
from logged_bandits.tables.lists import Lists, read_lists
from logged_bandits.tables.table import Table

MOST_TOKENS = 500
_ROWS_FOR_KIND = 2000


@stored("list feature")
@dataclass(frozen=True)
class ListFeature(Feature):
    """The `levels` of a sparse feature are the entries that have a column."""

    size: int = 0  # Of an embedding.

    @classmethod
    def of(cls, table: Table, name: str) -> tuple[Self, list[Notice]]:
        top = read_lists(table.take(np.flatnonzero(table.cells[name].is_valid())[:_ROWS_FOR_KIND]), name)
        if _is_embedding(top):
            return cls(name, "number", size=int(np.bincount(top.sizes[top.sizes > 0]).argmax())), []
        tokens = Labels.of(read_lists(table, name).entries)
        repeated = np.argsort(-tokens.counts, kind="stable")[: np.count_nonzero(tokens.counts > 1)]
        feature = cls(name, "number", levels=tuple(tokens.names[code] for code in repeated[:MOST_TOKENS]))
        message = (
            f"Of the {len(tokens.names):,} different entries in {name!r}, only the {len(feature.levels):,} commonest "
            "are learned from."
        )
        return feature, [Notice("features_capped", message, name)] * (len(feature.levels) < len(tokens.names))

    def check(self) -> None:
        ensure(self.size >= 0 and not (self.size and self.levels) and not self.quantiles, f"the feature {self.name!r}")

    @property
    def width(self) -> int:
        return self.size or len(self.levels)

    @cached_property
    def token_places(self) -> dict[str, int]:
        return {key_of(level): place for place, level in enumerate(self.levels)}

    def encode(self, table: Table, column: str, *, out: np.ndarray) -> list[Notice]:
        """An empty embedding is missing, and an empty sparse feature is all zero."""
        lists = read_lists(table, column)
        if not self.size:
            place = Labels.of(lists.entries).recode(self.levels, unknown=-1, missing=-1)
            amounts = 1.0 if lists.amounts is None else _usable(lists.amounts)[place >= 0]
            np.add.at(out, (lists.row_of_entry[place >= 0], place[place >= 0]), amounts)
            return []
        complaint = f"is not a list of {self.size} numbers, as the column's embeddings are. Correct or empty it."
        refuse_rows(table, column, ~np.isin(lists.sizes, (0, self.size)), complaint)
        if (numbers := _numbers(lists.entries)) is None:
            raise InputError(
                f"Column {column!r} is an embedding, but holds entries that are not numbers. Correct them."
            )
        out[lists.sizes == 0] = np.nan
        out[lists.sizes > 0] = _usable(numbers).reshape(-1, self.size)
        return []


def _is_embedding(lists: Lists) -> bool:
    """Whole numbers are the IDs of a sparse feature, unless the lists have one length and repeat some."""
    numbers = _numbers(lists.entries)
    if lists.amounts is not None or numbers is None or not len(numbers):
        return False
    if not np.array_equal(numbers, np.round(numbers), equal_nan=True):
        return True
    sizes = lists.sizes[lists.sizes > 0]
    return not np.ptp(sizes) and bool(np.any(np.diff(np.sort(numbers.reshape(len(sizes), -1))) == 0))


def _numbers(entries: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return entries.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        return None


def _usable(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)
