"""The databases in which `rules.sql` must decide as `predict` does."""

import os

import duckdb
import psycopg
import pyarrow as pa
import pytest

from logged_bandits.policies.sql_text import identifier

_POSTGRES_TYPES = {
    pa.types.is_boolean: "boolean",
    pa.types.is_integer: "bigint",
    pa.types.is_float32: "real",
    pa.types.is_float64: "double precision",
    pa.types.is_decimal: "numeric",
    pa.types.is_date: "date",
    pa.types.is_duration: "interval",
    lambda kind: pa.types.is_timestamp(kind) and kind.tz: "timestamptz",
    pa.types.is_timestamp: "timestamp",
    lambda kind: kind in (pa.string(), pa.large_string()): "text",
}


class DuckDB:
    Error = duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect()

    def set_zone(self, zone):
        self.connection.execute(f"SET TimeZone = '{zone}'")

    def decide(self, sql, table):
        return [label for (label,) in self.connection.from_arrow(_arrow(table)).project(sql).fetchall()]


class Postgres(DuckDB):
    Error = psycopg.DataError

    def __init__(self, address, date_style, interval_style):
        self.connection = psycopg.connect(address, autocommit=True)
        self.connection.execute(f"SET DateStyle = '{date_style}'; SET IntervalStyle = '{interval_style}'")

    def decide(self, sql, table):
        table = _arrow(table)
        types = [next(name for test, name in _POSTGRES_TYPES.items() if test(kind)) for kind in table.schema.types]
        columns = ", ".join(f"{identifier(name)} {kind}" for name, kind in zip(table.column_names, types, strict=True))
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TEMPORARY TABLE cases (row_number integer, {columns})")
            with cursor.copy("COPY cases FROM STDIN") as copy:
                for place, row in enumerate(table.to_pylist()):
                    copy.write_row([place, *row.values()])
            return [label for (label,) in cursor.execute(f"SELECT {sql} FROM cases ORDER BY row_number")]


def _arrow(table):
    return table if isinstance(table, pa.Table) else pa.table(table)


_POSTGRES_STYLES = {"postgres": ("ISO, MDY", "postgres"), "postgres, day first": ("SQL, DMY", "iso_8601")}


@pytest.fixture(params=["duckdb", *_POSTGRES_STYLES])
def database(request):
    if request.param == "duckdb":
        opened = DuckDB()
    elif address := os.environ.get("LOGGED_BANDITS_POSTGRES"):
        opened = Postgres(address, *_POSTGRES_STYLES[request.param])
    else:
        pytest.skip("no PostgreSQL server; .ci/run starts one, or set LOGGED_BANDITS_POSTGRES to a connection string")
    with opened.connection:
        yield opened
