"""Any Arrow column as plain numbers, dates, truth values or text, where it can be."""

import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Of the years 1 and 9999, counted from 1970.
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6}  # Nanoseconds cannot pass those years.


def is_text(column: pa.ChunkedArray | pa.Field) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_bytes(kind: pa.DataType) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)
    return any(test(kind) for test in tests)


def may_be_long(kind: pa.DataType) -> bool:
    """Whether values of this type vary in size, as text and lists do."""
    kind = plain_type(kind)
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_nested(kind))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that `plain` gives."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.large_string() if kind.extension_name in _SPELLERS else plain_type(kind.storage_type)
    tests = (is_bytes, pa.types.is_string_view, pa.types.is_null, pa.types.is_time, pa.types.is_interval)
    if any(test(kind) for test in tests):
        return pa.large_string()
    return pa.int64() if pa.types.is_duration(kind) else pa.float32() if pa.types.is_float16(kind) else kind


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Bins, times of day, UUIDs and bytes become the text that a CSV file would hold."""
    kind = plain_type(column.type)
    return column if kind == column.type else pa.chunked_array([_plain(chunk, kind) for chunk in column.chunks], kind)


def without_infinite_dates(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A database's infinite date comes as one that is thousands of years away. It is a gap, as in a text file."""
    is_date = pa.types.is_date32(column.type)
    if not (per_day := int(is_date) or (pa.types.is_timestamp(column.type) and _PER_DAY.get(column.type.unit))):
        return column
    counts = column.cast(pa.int32() if is_date else pa.int64())
    is_finite = pc.and_(pc.greater_equal(counts, _FIRST_DAY * per_day), pc.less(counts, (_LAST_DAY + 1) * per_day))
    return column if pc.all(is_finite, min_count=0).as_py() else pc.if_else(is_finite, column, None)


def _plain(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return _plain(array.dictionary, kind).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return _plain(pc.run_end_decode(array), kind)
    if isinstance(array.type, pa.BaseExtensionType):
        spell = _SPELLERS.get(array.type.extension_name)
        return pa.array(spell(array), kind) if spell else _plain(array.storage, kind)
    if pa.types.is_time(array.type):  # Each resolution prints its own number of zeros.
        return pc.replace_substring_regex(array.cast(kind), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    try:
        return array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array(_texts(array, _undecodable), kind)


def _undecodable(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _texts(array: pa.Array, spell: Callable[[Any], str]) -> list[str | None]:
    return [None if value is None else spell(value) for value in array.to_pylist()]


def _as_pandas_prints(array: pa.Array) -> list[str | None]:
    values = array.type.to_pandas_dtype().__from_arrow__(array)
    return [None if missing else str(value) for value, missing in zip(values, values.isna(), strict=True)]


_SPELLERS: dict[str, Callable[[pa.Array], list[str | None]]] = {
    "arrow.uuid": lambda array: _texts(array.storage, lambda value: str(uuid.UUID(bytes=value))),
    "pandas.interval": _as_pandas_prints,
}


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """One type for two parts of a column. Beside text, any plain type becomes text, and is read as in a CSV file."""
    if first == second:
        return first
    try:
        schemas = [pa.schema({"column": kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        kinds = (plain_type(first), plain_type(second))
        has_text = not {pa.string(), pa.large_string()}.isdisjoint(kinds)
        return pa.large_string() if has_text and not any(map(pa.types.is_nested, kinds)) else None
