"""A table as a user's own code expects it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import Notice
from logged_bandits.tables.arrow_types import is_text, without_infinite_dates
from logged_bandits.tables.columns import (
    FRAME_CODES,
    FRAME_ODD_VALUES,
    FRAME_ORIGINALS,
    FRAME_UNITS,
    NotedUnit,
    Originals,
)
from logged_bandits.tables.dates import MILLISECONDS_A_DAY
from logged_bandits.tables.labels import filled_text
from logged_bandits.tables.numbers import Numbers, plain_numbers
from logged_bandits.tables.odd_values import written_as_none
from logged_bandits.tables.style import Kind
from logged_bandits.tables.table import Table

_SPACED_IDS = r"^\s*([1-9]\d*( +[1-9]\d*)*)?\s*$"  # Thousands would have a leading 0 now and then.


def user_frame(table: Table, hidden: Iterable[str] = ()) -> Any:
    """For a user's rule: the table in the form that the user gave it, less some columns.

    A file becomes a typed pandas frame, with one spelling of each label.
    """
    table = table.decoded()
    index = table.asides if table.origin == "pandas" else ()
    left_out = {*hidden, *index, *table.unread}
    cells = table.cells.select([name for name in table.names if name not in left_out])
    if table.origin == "arrow":
        return cells
    if table.origin == "polars":
        import polars

        return polars.from_arrow(cells)
    if table.origin != "file" or not cells.num_columns:
        frame = cells.to_pandas()
        return frame.to_numpy() if table.origin == "array" else frame
    return _typed_frame(table, cells, [], for_rule=True)


def file_frame(table: Table, notices: list[Notice]) -> Any:
    """A typed pandas frame that is read as the file is. `notices` gains one for each column with untyped cells.

    Any column may turn out to hold IDs, so `aB` stays apart from `Ab`, and `101 104 109` is no number.
    """
    return _typed_frame(table, table.cells, notices, for_rule=False)


def _typed_frame(table: Table, cells: pa.Table, notices: list[Notice], *, for_rule: bool) -> Any:
    columns = dict(zip(cells.column_names, map(without_infinite_dates, cells.columns), strict=True))
    units = {}
    odd, originals = dict(table.odd_values), dict(table.originals)
    for name, column in columns.items():
        if not is_text(column):
            if name in table.units:
                units[name] = NotedUnit.of(table.units[name], table.numbers(name).values)
            continue
        numbers = None if not for_rule and _may_list_ids(column) else _read(table, name)
        if numbers is None:
            columns[name] = _merged_labels(table, name) if for_rule else filled_text(column)
            continue
        columns[name] = _typed(numbers, table.kind(name))
        if not for_rule and _may_mean_otherwise(table, name, columns[name]):
            originals[name] = Originals.of(columns[name], column)
        if written_as_none(column).any():
            odd[name] = {np.nan: "none"}
        if numbers.unit:
            units[name] = NotedUnit.of(numbers.unit, numbers.values)
        if numbers.unreadable.any():
            row = int(numbers.unreadable.argmax())
            message = f"{table.place(name, row)} is not a {table.kind(name)}, and is missing."
            rows = numbers.unreadable.sum()
            notices.append(
                Notice.counting("unreadable_cells", message, name, rows, withheld=(table.quote(name, row), ""))
            )
    frame = pa.table(columns).to_pandas()
    notes = {FRAME_UNITS: units, FRAME_CODES: table.label_codes, FRAME_ODD_VALUES: odd, FRAME_ORIGINALS: originals}
    frame.attrs |= {key: noted for key, noted in notes.items() if noted}
    return frame


def _read(table: Table, name: str) -> Numbers | None:
    """None for labels. Codes such as 007 are labels too."""
    style = table.style_shown(name)
    if style.kind == "date":
        return table.days(name)
    return table.numbers(name) if style.kind == "number" and not style.codes else None


def _typed(numbers: Numbers, kind: Kind) -> pa.ChunkedArray:
    values = numbers.values
    if kind == "date":
        milliseconds = pa.array(np.round(values * MILLISECONDS_A_DAY), from_pandas=True)
        return pa.chunked_array([milliseconds.cast(pa.int64()).cast(pa.timestamp("ms"))])
    whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
    return pa.chunked_array([pa.array(values.astype(np.int64) if whole else values, from_pandas=True)])


def _may_list_ids(column: pa.ChunkedArray) -> bool:
    has_spaces = pc.any(pc.match_substring_regex(column, r"\d +\d")).as_py()
    return bool(has_spaces and pc.all(pc.match_substring_regex(column, _SPACED_IDS)).as_py())


def _may_mean_otherwise(table: Table, name: str, typed: pa.ChunkedArray) -> bool:
    """Whether typing may lose a meaning: a two-digit year's century, `12A` as an ID, or `101,104` as a list."""
    column = table.column(name)
    if table.kind(name) == "date":
        return table.style_shown(name).short_years is not None
    if plain_numbers(column):
        return False
    return pc.count_distinct(column.filter(typed.is_valid())) == pc.count_distinct(typed)


def _merged_labels(table: Table, name: str) -> pa.Array:
    labels = table.labels(name)
    return pa.array(labels.names, pa.string()).take(pa.array(labels.codes, mask=labels.codes < 0))
