"""A query's result, as Arrow batches. Nothing that a query changes is committed."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.libraries import required
from logged_bandits.base.passwords import scrubbed, without_passwords
from logged_bandits.io.database_types import duckdb_columns, postgresql_query, storable
from logged_bandits.io.objects import is_in_storage
from logged_bandits.tables.columns import to_column

_ADDRESS = re.compile(r"(?s)(?P<scheme>[a-z][a-z0-9]+)(?P<library>\+\w+)?://(?P<rest>.*)", re.IGNORECASE)
_DRIVERS = {"postgres": "postgresql", "grpc": "flightsql"}  # Any other is named as its scheme is.
_NO_DATABASES = ("http", "https", "ftp", "sftp", "file", "hdfs", "abfs", "abfss", "az", "wasbs")
_FILE_SCHEMES = ("sqlite", "duckdb")
_EXTRA = "Install it with: pip install 'logged-bandits[databases]'"
_BATCH_ROWS = 65_536
_CONNECT_SECONDS = 10
_STEPS_BETWEEN_SIGNALS = 100_000
_AFTER_STATEMENT = re.compile(r"""(?:;(?:\s|--[^\n'"]*+)*+)+$""")


def is_address(source: object) -> bool:
    """Of a server, rather than of a file."""
    return isinstance(source, str) and bool(_ADDRESS.fullmatch(source)) and not is_in_storage(source)


def database_file(source: str) -> Path | None:
    """None for a server. In an address, the path follows three slashes, as in SQLAlchemy."""
    address = _ADDRESS.fullmatch(source)
    if address and address["scheme"].lower() not in _FILE_SCHEMES:
        return None
    return Path(os.path.expanduser(address["rest"].removeprefix("/") if address else source))  # noqa: PTH111


def needs_query(source: object) -> InputError:
    address = _ADDRESS.fullmatch(str(source))
    if address and address["scheme"].lower() in _NO_DATABASES:
        cure = "Download the file. Of addresses, only s3://, gs:// and those of databases are read."
        return InputError(f"{without_passwords(str(source))} cannot be read. {cure}")
    cure = "Say which rows to read, as in --query 'SELECT * FROM visits'. Export a table of --items as a file."
    return InputError(f"{without_passwords(str(source))} is a database. {cure}")


def query_batches(source: str, query: str) -> Iterator[pa.Table]:
    """There is at least one. Their types may differ, since SQLite's values have their own."""
    if is_in_storage(source):
        raise InputError("--query needs a database on a server or on this machine. Download the file first.")
    file = database_file(source)
    if file is None:
        batches = _of_server(source, query)
    elif not file.is_file():
        raise InputError(f"There is no file {without_passwords(source)}. Check the path.")
    else:
        with file.open("rb") as opened:
            start = opened.read(16)
        if start == b"SQLite format 3\0":
            batches = _of_sqlite(file, query)
        elif start[8:12] == b"DUCK":
            batches = _of_duckdb(file, query)
        else:
            raise InputError(f"--query needs a DuckDB or SQLite file, and {file} is neither. Leave it out.")
    with closing(batches):  # type: ignore[type-var]
        for batch in batches:
            if not batch.num_columns:
                raise InputError("--query gave no columns. Give one SELECT statement.")
            yield pa.table(list(map(storable, batch.columns, batch.schema)), names=batch.column_names)


def _of_sqlite(file: Path, query: str) -> Iterator[pa.Table]:
    """Python's own module reads it. The ADBC driver fails where a later row has another type than the first ones."""
    with (
        _reported(sqlite3.Error, "The query failed", query),
        closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as connection,
    ):
        connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)  # Only Python's own code notices Ctrl-C.
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description or ()]
        yield pa.table([pa.nulls(0)] * len(names), names=names)
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield pa.table([to_column(list(values)) for values in zip(*rows, strict=True)], names=names)


def _of_duckdb(file: Path, query: str) -> Iterator[pa.Table]:
    duckdb = required("duckdb", needed_by=f"Reading {file}", cure=_EXTRA)
    with _reported(duckdb.Error, f"{file} cannot be opened", query):
        connection = duckdb.connect(file, read_only=True)
    with connection, _reported(duckdb.Error, "The query failed", query):
        rows = connection.sql(query)
        if rows is not None and (columns := duckdb_columns(rows.columns, rows.types)):
            rows = rows.project(columns)
        yield from [pa.table({})] if rows is None else _tables(rows.to_arrow_reader(_BATCH_ROWS))


def _of_server(source: str, query: str) -> Iterator[pa.Table]:
    address = _ADDRESS.fullmatch(source)
    assert address is not None
    scheme = address["scheme"].lower()
    if scheme in _NO_DATABASES:
        raise needs_query(source)
    driver, uri = _DRIVERS.get(scheme, scheme), source
    manager = required("adbc_driver_manager.dbapi", needed_by=f"A {scheme}:// address", cure=_EXTRA)
    if driver == "postgresql":
        uri = f"postgresql://{address['rest']}"
        if "connect_timeout=" not in uri and "PGCONNECT_TIMEOUT" not in os.environ:  # Or it would wait for minutes.
            uri += f"{'&' if '?' in uri.rpartition('@')[2] else '?'}connect_timeout={_CONNECT_SECONDS}"
    package = f"adbc_driver_{driver}"
    with _reported(manager.Error, f"Cannot connect to {without_passwords(source)}", source):
        if driver == "postgresql" or find_spec(package):
            connection = required(f"{package}.dbapi", needed_by=f"A {scheme}:// address", cure=_EXTRA).connect(uri)
        else:
            connection = _by_manifest(manager, driver, uri)
    with _reported(manager.Error, "The query failed", source, query), connection, connection.cursor() as cursor:
        if driver == "postgresql":  # It puts the query in brackets.
            query = _AFTER_STATEMENT.sub("", query) + "\n"
            query = postgresql_query(query, cursor.adbc_execute_schema(query))
        cursor.execute(query)
        yield from _tables(cursor.fetch_record_batch())


def _by_manifest(manager: Any, driver: str, uri: str) -> Any:
    try:
        return manager.connect(driver=driver, db_kwargs={"uri": uri})
    except manager.Error as error:
        if error.status_code != manager._lib.AdbcStatusCode.NOT_FOUND:
            raise
    raise InputError(
        f"A {driver}:// address needs the ADBC driver {driver!r}, which is not installed. Install it with "
        f"`dbc install {driver}`, or from its makers' package."
    )


def _tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    yield reader.schema.empty_table()
    yield from (pa.Table.from_batches([batch]) for batch in reader)


@contextmanager
def _reported(kind: type[Exception], what: str, *given: str) -> Iterator[None]:
    """The driver's own error is dropped, since it may quote the password."""
    try:
        yield
    except (kind, OSError, pa.ArrowException) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        cause = re.split(r"LINE \d+:|Query was:", str(error))[0]  # An excerpt of the query may cut a password short.
        reason = " ".join(scrubbed(cause, given).split())[:400]
        raise InputError(f"{what}: {reason}") from None
