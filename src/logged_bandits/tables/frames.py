"""A table as a user's own code expects it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.columns import FRAME_UNITS
from logged_bandits.tables.dates import MILLISECONDS_A_DAY
from logged_bandits.tables.table import Table


def user_frame(table: Table, hidden: Iterable[str] = ()) -> Any:
    """The table in the form that the user gave it, less some columns. A file becomes a typed pandas frame."""
    index = table.asides if table.origin == "pandas" else ()
    left_out = {*hidden, *index, *table.unread}
    cells = table.cells.select([name for name in table.names if name not in left_out])
    if table.origin == "arrow":
        return cells
    if table.origin == "polars":
        import polars

        return polars.from_arrow(cells)
    units = dict(table.units)
    if table.origin == "file" and cells.num_columns:
        columns = dict(zip(cells.column_names, cells.columns, strict=True))
        for name in [name for name, column in columns.items() if is_text(column)]:
            columns[name], unit = _typed(table, name)
            units |= {name: unit} if unit else {}
        cells = pa.table(columns)
    frame = cells.to_pandas()
    if units:
        frame.attrs[FRAME_UNITS] = units
    return frame.to_numpy() if table.origin == "array" else frame


def _typed(table: Table, name: str) -> tuple[pa.Array, str]:
    """A text column as numbers, dates or merged labels, and the unit that it had. Codes such as 007 stay text."""
    style = table.style_shown(name)
    if style.kind == "number" and not style.codes:
        numbers = table.numbers(name)
        whole = np.all((numbers.values == np.round(numbers.values)) & (np.abs(numbers.values) < 2**53))
        return pa.array(numbers.values.astype(np.int64) if whole else numbers.values, from_pandas=True), numbers.unit
    if style.kind == "date":
        milliseconds = pa.array(np.round(table.days(name).values * MILLISECONDS_A_DAY), from_pandas=True)
        return milliseconds.cast(pa.int64()).cast(pa.timestamp("ms")), ""
    labels = table.labels(name)
    return pa.array(labels.names, pa.string()).take(pa.array(labels.codes, mask=labels.codes < 0)), ""
