"""A database's columns, in types that Parquet has, and that mean what its own did."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.sql_names import identifier
from logged_bandits.tables.arrow_types import without_infinite_dates
from logged_bandits.tables.dates import MILLISECONDS_A_DAY
from logged_bandits.tables.labels import PLAIN_INTEGER

_DAY = 1000 * MILLISECONDS_A_DAY  # In microseconds.
# The driver gives money in cents. A time may be 24:00, which Arrow lacks.
_POSTGRESQL_CASTS = {b"money": "::numeric", b"_money": "::numeric[]::float8[]", b"_numeric": "::float8[]"}
_POSTGRESQL_CASTS |= {b"time": "::text", b"numeric": "", b"uuid": ""}
_DUCKDB_TEXTS = ("BIT", "BIGNUM", "TIME", "TIME WITH TIME ZONE")


def postgresql_query(query: str, schema: pa.Schema) -> str:
    """With casts on the server for the columns that the driver would misread, or give as bytes."""

    def cast(field: pa.Field) -> str:
        own_type = (field.metadata or {}).get(b"POSTGRESQL:type", b"")
        return _POSTGRESQL_CASTS.get(own_type, "::text" if "arrow.opaque" in str(field.type) else "")

    casts = list(map(cast, schema))
    if not any(casts):
        return query
    columns = (f"c{place}{casts[place]} AS {identifier(name)}" for place, name in enumerate(schema.names))
    return f"SELECT {', '.join(columns)} FROM ({query}) AS own ({', '.join(f'c{one}' for one in range(len(casts)))})"


def duckdb_columns(names: list[str], types: list[object]) -> str | None:
    """The same for DuckDB, as a projection. None if no cast is needed."""
    casts = ["::VARCHAR" * (str(kind) in _DUCKDB_TEXTS) for kind in types]
    columns = (f"#{place + 1}{casts[place]} AS {identifier(name)}" for place, name in enumerate(names))
    return ", ".join(columns) if any(casts) else None


def storable(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    about = field.metadata or {}
    own_type = getattr(column.type, "type_name", about.get(b"ADBC:postgresql:typname", b"").decode())
    if isinstance(column.type, pa.BaseExtensionType) and column.type.extension_name == "arrow.opaque":
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    if own_type == "numeric":
        return _as_numbers(column)
    if own_type == "uuid" and pa.types.is_binary(column.type):
        return column.cast(pa.binary(16)).cast(pa.uuid())
    return _as_durations(column) if pa.types.is_interval(column.type) else without_infinite_dates(column)


def _as_numbers(digits: pa.ChunkedArray) -> pa.ChunkedArray:
    """PostgreSQL's decimals come as text. A long whole number stays so, since it is an ID that a float would round."""
    if pc.all(pc.match_substring_regex(digits, PLAIN_INTEGER), min_count=0).as_py():
        return digits.cast(pa.int64())
    return digits if pc.all(pc.match_substring_regex(digits, r"^\d+$")).as_py() else digits.cast(pa.float64())


def _as_durations(intervals: pa.ChunkedArray) -> pa.ChunkedArray:
    """A year has 365.25 days and a month 30, as in the databases' own EXTRACT(EPOCH)."""
    parts = np.array([one or (0, 0, 0) for one in intervals.to_pylist()], np.int64).reshape(-1, 3)
    months, days, nanoseconds = parts.T
    odd_months = np.fmod(months, 12)
    length = (months - odd_months) // 12 * (1461 * _DAY // 4) + (30 * odd_months + days) * _DAY + nanoseconds // 1000
    return pa.chunked_array([pa.array(length, pa.duration("us"), mask=intervals.is_null().to_numpy())])
