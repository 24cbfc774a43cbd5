"""Arrow columns from users' lists, arrays and pandas frames."""

import sys
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError

# The keys in `DataFrame.attrs` under which `read_table` notes what a file said of its columns.
FRAME_UNITS, FRAME_CODES = "logged_bandits.units", "logged_bandits.codes"
FRAME_ODD_VALUES, FRAME_ORIGINALS = "logged_bandits.odd_values", "logged_bandits.originals"


def to_column(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        # Numbers and words in one column: as text, it is read by the same rules as a file.
        cells = (None if value is None or value is np.ma.masked else as_text(value) for value in values)
        return pa.array(list(cells), pa.string())


def as_array(values: Any, dtype: Any = None) -> np.ndarray:
    """`np.asarray`, but a mask stays."""
    return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values, dtype)


def field_names(source: Any) -> tuple[str, ...]:
    """Of a structured array."""
    return (source.dtype.names or ()) if isinstance(source, np.ndarray) else ()


def is_frame_of(library: str, source: Any, *classes: str) -> bool:
    """Subclasses count. A library that nobody has imported has no instances."""
    module = sys.modules.get(library)
    return module is not None and isinstance(source, tuple(getattr(module, name) for name in classes))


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


class NotedUnit(str):
    """A unit in a frame's `attrs`, with the values that were read in it.

    pandas keeps `attrs` when a column is converted, so the unit holds only while the values are those. As text, it
    can be saved with the frame, and then counts for nothing.
    """

    values: np.ndarray

    @classmethod
    def of(cls, unit: str, values: np.ndarray) -> Self:
        noted = cls(unit)
        noted.values = np.unique(values)
        return noted

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # pandas copies `attrs` at every step.

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def holds_for(self, column: Any) -> bool:
        values = column.dropna().unique()
        return column.dtype.kind in "iuf" and np.isin(values, self.values).sum() >= 0.9 * len(values)


def units_of_frame(frame: Any) -> dict[str, str]:
    noted = frame.attrs.get(FRAME_UNITS, {})
    columns = ((name, noted.get(name), column) for name, column in frame.items()) if noted else ()
    return {name: str(unit) for name, unit, column in columns if isinstance(unit, NotedUnit) and unit.holds_for(column)}


def label_codes_of_frame(frame: Any) -> dict[str, dict[str, str]]:
    """Of the columns that still hold nothing but those labels."""
    noted = frame.attrs.get(FRAME_CODES, {})
    columns = ((name, column.dropna()) for name, column in frame.items() if name in noted)
    return {name: noted[name] for name, column in columns if len(column) and column.isin(list(noted[name])).all()}
