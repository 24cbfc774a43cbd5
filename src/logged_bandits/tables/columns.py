"""Arrow columns from users' lists, arrays and pandas frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError

FRAME_UNITS = "logged_bandits.units"  # The key in `DataFrame.attrs` under which `read_table` notes each unit.


def to_column(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        # Numbers and words in one column: as text, it is read by the same rules as a file.
        return pa.array([None if value is None else as_text(value) for value in values], pa.string())


def as_text(value: object) -> str:
    """Half of a surrogate pair, which is no UTF-8, becomes an escape."""
    return str(value).encode(errors="backslashreplace").decode()


def from_columns(columns: Iterable[tuple[object, Any]], rows: int) -> pa.Table:
    names, arrays = [], []
    for name, values in columns:
        if isinstance(values, str | bytes | dict) or not np.iterable(values):
            raise InputError(
                f"{str(name)!r} has a single value, not a column of them. For one case, put each value in a list, "
                f"as in {{{str(name)!r}: [{values!r:.40}]}}."
            )
        names.append(str(name))
        arrays.append(to_column(values))
    if not arrays:
        return pa.table({"": pa.nulls(rows)}).select([])
    if len({len(array) for array in arrays}) > 1:
        raise InputError("The columns differ in length. Give each one value per row.")
    return pa.Table.from_arrays(arrays, names=names)


def named_index(frame: Any) -> dict[str, Any]:
    """The levels of a pandas index that have a name, and are not among the columns too."""
    columns = {str(name).strip().casefold() for name in frame.columns}
    return {
        str(name): frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name).strip().casefold() not in columns
    }


def units_of_frame(frame: Any) -> dict[str, str]:
    return dict(frame.attrs.get(FRAME_UNITS, {}))
