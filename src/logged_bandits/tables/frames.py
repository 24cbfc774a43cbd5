"""A table as a user's own code expects it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.tables.table import Style, Table, is_text


def user_frame(table: Table, hidden: Iterable[str] = ()) -> Any:
    """The table in the form that the user gave it, less some columns. A file becomes a typed pandas frame."""
    cells = table.cells.drop_columns(list(hidden))
    if table.origin == "arrow":
        return cells
    if table.origin == "polars":
        import polars

        return polars.from_arrow(cells)
    if table.origin == "file":
        styles = table.styles_shown() if table.styles is None else table.styles
        for position, name in enumerate(cells.column_names):
            if is_text(cells[name]):
                cells = cells.set_column(position, name, _typed(table, name, styles.get(name, Style("number"))))
    frame = cells.to_pandas()
    return frame.to_numpy() if table.origin == "array" else frame


def _typed(table: Table, name: str, style: Style) -> pa.Array:
    """A text column as numbers, dates or merged labels. Codes such as 007 stay text."""
    if style.kind == "number" and not style.codes:
        values = (numbers := table.numbers(name)).values
        if numbers.unreadable.any() and table.kind(name) != "number":
            raise InputError(
                f"{table.place(name, int(numbers.unreadable.argmax()))} is no number, though the column starts with "
                "numbers. A rule would see it change type; save the table as typed Parquet."
            )
        whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
        return pa.array(values.astype(np.int64) if whole else values, from_pandas=True)
    if style.kind == "date":
        milliseconds = pa.array(np.round(table.days(name).values * 86_400_000), from_pandas=True)
        return milliseconds.cast(pa.int64()).cast(pa.timestamp("ms"))
    labels = table.labels(name)
    return pa.array(labels.names, pa.string()).take(pa.array(labels.codes, mask=labels.codes < 0))
