"""A table as a user's own code expects it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice
from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.columns import FRAME_CODES, FRAME_ODD_VALUES, FRAME_UNITS, NotedUnit
from logged_bandits.tables.dates import MILLISECONDS_A_DAY
from logged_bandits.tables.numbers import Numbers
from logged_bandits.tables.odd_values import written_as_none
from logged_bandits.tables.table import Table


def user_frame(table: Table, hidden: Iterable[str] = (), notices: list[Notice] | None = None) -> Any:
    """The table in the form that the user gave it, less some columns. A file becomes a typed pandas frame.

    `notices` gains one for each column that has cells which could not be typed.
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
    columns = dict(zip(cells.column_names, cells.columns, strict=True))
    units = {}
    odd = dict(table.odd_values)
    for name in [name for name, column in columns.items() if is_text(column)]:
        columns[name], numbers = _typed(table, name)
        if numbers and written_as_none(table.column(name)).any():
            odd[name] = {np.nan: "none"}
        if numbers and numbers.unit:
            units[name] = NotedUnit.of(numbers.unit, numbers.values)
        if numbers and notices is not None and numbers.unreadable.any():
            row = int(numbers.unreadable.argmax())
            message = f"{table.place(name, row)} is not a {table.kind(name)}, and is missing."
            rows = numbers.unreadable.sum()
            notices.append(Notice.counting("unreadable_cells", message, name, rows, cells=table.quote(name, row)))
    frame = pa.table(columns).to_pandas()
    notes = {FRAME_UNITS: units, FRAME_CODES: table.label_codes, FRAME_ODD_VALUES: odd}
    frame.attrs |= {key: noted for key, noted in notes.items() if noted}
    return frame


def _typed(table: Table, name: str) -> tuple[pa.Array, Numbers | None]:
    """A text column as numbers, dates or merged labels. Codes such as 007 stay text."""
    style = table.style_shown(name)
    if style.kind == "number" and not style.codes:
        numbers = table.numbers(name)
        whole = np.all((numbers.values == np.round(numbers.values)) & (np.abs(numbers.values) < 2**53))
        return pa.array(numbers.values.astype(np.int64) if whole else numbers.values, from_pandas=True), numbers
    if style.kind == "date":
        days = table.days(name)
        milliseconds = pa.array(np.round(days.values * MILLISECONDS_A_DAY), from_pandas=True)
        return milliseconds.cast(pa.int64()).cast(pa.timestamp("ms")), days
    labels = table.labels(name)
    return pa.array(labels.names, pa.string()).take(pa.array(labels.codes, mask=labels.codes < 0)), None
