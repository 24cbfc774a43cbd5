"""Arrow columns from users' lists, arrays and frames, and the notes about a file that a pandas frame carries."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def streamed_table(source: Any) -> pa.Table | None:
    """The rows of any object with Arrow's stream interface. None for others, and for a stream of one column."""
    if not hasattr(source, "__arrow_c_stream__"):
        return None
    if isinstance(source, pa.Table | pa.RecordBatch):
        return pa.table(source)
    stream = pa.chunked_array(source)
    if not pa.types.is_struct(stream.type):
        return None
    return pa.Table.from_batches(map(pa.RecordBatch.from_struct_array, stream.chunks), pa.schema(stream.type))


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


def without_wide_integers(given: Any) -> Any:
    """Polars' 128-bit integers, which Arrow and NumPy lack, become 64-bit ones or, if too large, their digits."""
    if type(given).__module__.partition(".")[0] != "polars":
        return given
    import polars

    if isinstance(given, polars.DataFrame):
        return given.with_columns(map(without_wide_integers, given.get_columns()))
    if not isinstance(given, polars.Series) or "Int128" not in str(given.dtype):
        return given
    try:
        return given.cast(_replaced(given.dtype, polars.Int64))
    except polars.exceptions.InvalidOperationError:
        return given.cast(_replaced(given.dtype, polars.String))


def _replaced(kind: Any, narrow: Any) -> Any:
    import polars

    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _replaced(field.dtype, narrow) for field in kind.fields})
    if isinstance(kind, polars.List):
        return polars.List(_replaced(kind.inner, narrow))
    if isinstance(kind, polars.Array):
        return polars.Array(_replaced(kind.inner, narrow), kind.size)
    return narrow if str(kind) in ("Int128", "UInt128") else kind


class NotedUnit(str):
    """A unit in a frame's `attrs`, with the values that were read in it.

    pandas keeps `attrs` when a column is converted, so the unit applies only while the column has those values.
    It is a `str` so that the frame can be saved; a saved copy is ignored.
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


class Originals(str):
    """What a file held for each distinct value of a column that was given a type, so that it can be read another way.

    It also goes in a frame's `attrs`. It is an empty `str` so that the frame can be saved; a saved copy is ignored.
    """

    values: pa.ChunkedArray
    cells: pa.ChunkedArray

    @classmethod
    def of(cls, values: pa.ChunkedArray, cells: pa.ChunkedArray) -> Self:
        first_rows = pc.index_in(pc.unique(values).drop_null(), value_set=values)
        noted = cls()
        noted.values, noted.cells = values.take(first_rows), cells.take(first_rows)
        return noted

    @classmethod
    def joined(cls, parts: Sequence[Self], kind: pa.DataType) -> Self:
        """Of several files, whose column has this type."""
        values = pa.chunked_array([chunk for part in parts for chunk in part.values.cast(kind).chunks], kind)
        cells = pa.chunked_array([chunk for part in parts for chunk in part.cells.chunks], parts[0].cells.type)
        return cls.of(values, cells)

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # pandas copies `attrs` at every step.

    def behind(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """None if the column has since been given other values."""
        try:
            places = pc.index_in(column.cast(self.values.type), value_set=self.values)
        except pa.ArrowException:
            return None
        return self.cells.take(places) if places.null_count == column.null_count else None


def units_of_frame(frame: Any) -> dict[str, str]:
    noted = frame.attrs.get(FRAME_UNITS, {})
    columns = ((name, noted.get(name), column) for name, column in frame.items()) if noted else ()
    return {name: str(unit) for name, unit, column in columns if isinstance(unit, NotedUnit) and unit.holds_for(column)}


def label_codes_of_frame(frame: Any) -> dict[str, dict[str, str]]:
    """The codes behind value labels, for the columns that still hold only those labels."""
    noted = frame.attrs.get(FRAME_CODES, {})
    columns = ((name, column.dropna()) for name, column in frame.items() if name in noted)
    return {name: noted[name] for name, column in columns if len(column) and column.isin(list(noted[name])).all()}
