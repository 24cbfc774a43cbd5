"""A catalogue: its items' IDs and features, and reading the columns that name them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import counted
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.io.files import find_files
from logged_bandits.io.reading import whole_table
from logged_bandits.io.sizes import HEAD_ROWS, fewest_rows, head_of
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import LARGEST_NUMBER, refuse_rows
from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.labels import MISSING_LABELS, key_of, natural_order, written
from logged_bandits.tables.lists import Lists, read_lists
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.catalogues.space import CatalogueSpace

MOST_ITEMS = 2_000_000
MOST_ITEM_CELLS = 100_000_000  # Items times their encoded features.
NO_ID = -2  # Marks an empty cell, whereas NO_ITEM marks an ID that the catalogue lacks.


@stored("catalogue")
@dataclass(frozen=True, eq=False)
class Catalogue:
    """An item is identified by its position. The IDs are in natural order."""

    column: str  # The name of the column of IDs.
    ids: tuple[str, ...]
    encoder: Encoder
    values: np.ndarray  # (m, d) encoded features,
    gaps: np.ndarray  # and the flat positions of those that are missing.
    declared: bool  # Whether a table listed the items. Otherwise they are those that a log named.

    @classmethod
    def by_id(cls, column: str, ids: Iterable[str]) -> Self:
        ordered = tuple(sorted(ids, key=_order))
        _check_size(len(ordered), 0)
        return cls(column, ordered, Encoder(()), np.zeros((len(ordered), 0), np.float32), np.zeros(0, int), False)

    @classmethod
    def of_table(cls, table: Table, column: str, encoder: Encoder) -> tuple[Self, list[Notice]]:
        """From a table with a row for each item. Also return warnings about unreadable cells."""
        _check_size(len(table), len(encoder.columns))
        if not len(table):
            raise InputError("--items has no rows. Give it one row for each item.")
        spellings, code = distinct_ids(table.as_written(column).plain_column(column))
        refuse_rows(
            table, column, np.isin(spellings, list(MISSING_LABELS))[code], "is not an ID. Give every item its own."
        )
        ids = np.array(spellings, object)[code]
        order = np.array(sorted(range(len(ids)), key=lambda row: _order(ids[row])))
        repeats = np.zeros(len(ids), bool)
        repeats[order[1:]] = ids[order[1:]] == ids[order[:-1]]
        refuse_rows(table, column, repeats, "is the ID of an earlier item too. Give --items one row for each.")
        x, notices = encoder.transform(table)
        values = x[order].clip(-LARGEST_NUMBER, LARGEST_NUMBER).astype(np.float32)
        gaps = np.flatnonzero(np.isnan(values))
        return cls(column, tuple(ids[order]), encoder, np.nan_to_num(values, copy=False), gaps, True), notices

    def check(self) -> None:
        ensure(self.values.shape == (len(self.ids), len(self.encoder.columns)) and self.ids, "the catalogue")
        ensure(
            self.gaps.dtype.kind == "i" and np.all((self.gaps >= 0) & (self.gaps < self.values.size)), "the catalogue"
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def x(self) -> np.ndarray:
        """(m, d), NaN where missing."""
        if not len(self.gaps):
            return self.values
        x = self.values.copy()
        x.flat[self.gaps] = np.nan
        return x

    @cached_property
    def id_array(self) -> pa.Array:
        return pa.array(self.ids, pa.large_string())

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Add any of these IDs that are new. Only for a catalogue without features."""
        new = [one for one, place in zip(ids, self.places_of(ids), strict=True) if place == NO_ITEM]
        return replace(self.by_id(self.column, [*self.ids, *new]), declared=self.declared) if new else self

    def places_of(self, ids: Sequence[str]) -> np.ndarray:
        """Match each ID exactly or, failing that, ignoring letter case and spaces."""
        found = pc.index_in(pa.array(ids, pa.large_string()), value_set=self.id_array).fill_null(NO_ITEM)
        places = found.to_numpy().astype(np.int32)
        for index in np.flatnonzero(places == NO_ITEM).tolist():
            places[index] = NO_ID if ids[index] in MISSING_LABELS else self._by_key.get(key_of(ids[index]), NO_ITEM)
        return places

    def places(self, cells: pa.ChunkedArray) -> np.ndarray:
        spellings, code = distinct_ids(cells)
        return self.places_of(spellings)[code]

    def places_in(self, table: Table, column: str) -> np.ndarray:
        return self.places(table.as_written(column).plain_column(column))

    def lists(self, table: Table, column: str) -> Lists:
        table = table.as_written(column)
        whole = None
        if table.is_text(column) and pc.any(pc.match_substring_regex(self.id_array, r"[\s,;|\[({]")).as_py():
            whole = self.places(table.column(column)) >= 0  # Some IDs hold separators, so such a cell may be one ID.
        return candidate_lists(table, column, whole)

    def offers(self, table: Table, column: str | None) -> Offers:
        """Each row's candidates. Without a column, every item is on offer."""
        if column is None:
            return Offers.of_all(len(table), len(self))
        lists = self.lists(table, column)
        refuse_rows(table, column, lists.sizes == 0, "offers no item. List the row's candidates, or remove the row.")
        items = self.places(lists.entries)
        if (unknown := np.flatnonzero(items < 0)).size:
            entry = lists.entries[int(unknown[0])].as_py()
            raise InputError(
                f"{table.place(column, lists.row_of_entry[unknown[0]])} offers {str(entry)[:100]!r}, which is not "
                f"among the {counted(len(self), 'item')} of the catalogue. Give --items a row for every candidate."
            )
        offers = Offers.of_lists(lists.sizes, items, len(self))
        assert offers.items is not None
        if (twice := np.flatnonzero((np.diff(offers.items) == 0) & (np.diff(offers.row_of_item) == 0))).size:
            raise InputError(
                f"{table.place(column, offers.row_of_item[twice[0]])} offers {self.ids[offers.items[twice[0]]]!r} "
                "twice. List each candidate once."
            )
        return offers

    @cached_property
    def _by_key(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, key in enumerate(map(key_of, self.ids)):
            places[key] = NO_ITEM if key in places else place
        return places


def catalogue_of(log: Log) -> Catalogue:
    return cast("CatalogueSpace", log.space).catalogue


def candidates_of(log: Log) -> str | None:
    """The name of the column that lists each row's candidates."""
    return log.space.columns.get("candidates")


@contextmanager
def about_items() -> Iterator[None]:
    """Say which of the two tables an error is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In --items: {error}") from error


def candidate_lists(table: Table, column: str, whole: np.ndarray | None = None) -> Lists:
    """`whole` marks the cells that are one ID, though they hold a space or a comma."""
    table = table.as_written(column)
    if not (table.is_text(column) or table.is_nested(column)) and len(table):
        raise InputError(
            f"Column {column!r} holds one number in each row, and not a list. If its IDs were separated by commas, "
            "they were read as one number: save the column as text."
        )
    lists = read_lists(table, column, whole=np.zeros(len(table), bool) if whole is None else whole)
    if lists.amounts is not None:
        raise InputError(f"Column {column!r} holds records. Give --candidates a list of IDs for each row.")
    return lists


def distinct_ids(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct IDs as text, and each cell's position among them."""
    chunks = pc.dictionary_encode(cells, null_encoding="encode").chunks if len(cells) else []
    values = chunks[-1].dictionary if chunks else pa.array([], pa.string())
    code = np.concatenate([np.zeros(0, np.int32), *(chunk.indices.to_numpy() for chunk in chunks)])
    if is_text(values) or pa.types.is_integer(values.type):
        return pc.utf8_trim_whitespace(values.cast(pa.large_string())).fill_null("").to_pylist(), code
    return ["" if value is None else written(value) for value in values.to_pylist()], code


def _order(label: str) -> tuple[object, str]:
    return natural_order(label), label


def _most_items(width: int) -> int:
    """The largest catalogue allowed, given the number of encoded features."""
    return min(MOST_ITEMS, MOST_ITEM_CELLS // max(width, 1))


def _size_limits() -> str:
    return (
        f"The limits are {MOST_ITEMS:,} items, and {MOST_ITEM_CELLS:,} numbers in all. Give fewer items, or --ignore "
        "features."
    )


def _check_size(items: int, width: int) -> None:
    if items > _most_items(width):
        raise InputError(
            f"The catalogue has {counted(items, 'item')} with {width:,} encoded features. {_size_limits()}"
        )


def read_items(source: Any, encoding: str, least_width: Callable[[Table], int]) -> Table:
    """Read --items, unless it is plainly too large. `least_width` counts encoded features in the first rows alone."""
    if not isinstance(source, str | os.PathLike):
        table = Table.of(source)
        _refuse_if_more(lambda _: len(table), least_width(table.take(slice(HEAD_ROWS))))
        return table
    paths = find_files(os.fspath(source))
    head = head_of(paths[0], encoding)
    width = least_width(head.take(slice(HEAD_ROWS))) if head else 0
    _refuse_if_more(lambda most: fewest_rows(paths, encoding, enough=most), width)
    return whole_table(source, encoding=encoding)


def _refuse_if_more(count: Callable[[int], int], width: int) -> None:
    most = _most_items(width)
    if count(most) > most:
        features = f" with {width:,} or more encoded features" if width else ""
        raise InputError(f"The catalogue has over {most:,} items{features}. {_size_limits()}")
