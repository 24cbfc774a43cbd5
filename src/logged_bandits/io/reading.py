"""Reading tables, from files or from memory."""

import os
import warnings
from dataclasses import replace
from typing import Any, Literal, cast

import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice, combined
from logged_bandits.base.passwords import without_passwords
from logged_bandits.io.delimited import read_delimited
from logged_bandits.io.dsjson import dsjson_events
from logged_bandits.io.events import Event, events_table
from logged_bandits.io.files import check_file_options, find_files, kind_of, reading
from logged_bandits.io.joining import check_marks, columns_of_files
from logged_bandits.io.json_lines import read_json_lines
from logged_bandits.io.lines import read_lines
from logged_bandits.io.objects import File, on_disk
from logged_bandits.io.parquet import read_parquet
from logged_bandits.io.partitions import LargeTable, open_if_large
from logged_bandits.io.query_copy import open_query
from logged_bandits.io.statistical import read_statistical
from logged_bandits.io.vw_text import vw_events
from logged_bandits.io.workbook import read_workbook
from logged_bandits.tables.columns import Originals
from logged_bandits.tables.frames import file_frame
from logged_bandits.tables.table import Table

Format = Literal["vw", "dsjson"]


def read_table(
    source: str | os.PathLike[str], *, sheet: str | None = None, encoding: str = "utf-8", query: str | None = None
) -> Any:
    """Read new cases by the same rules as `read_log`. It warns of lines that it skips, and of cells that it cannot
    read.

    Args:
        source: A path, a glob, or a database.
        sheet: The sheet to read, in a workbook with several.
        encoding: The encoding of a text file.
        query: A SELECT statement, where `source` is a DuckDB or SQLite file, or an address such as `postgresql://`.

    Returns:
        A pandas frame, which `Policy.predict` takes.
    """
    check_file_options(source, None, format=None, sheet=sheet, encoding=encoding, query=query)
    if query is None:
        table = whole_table(source, sheet=sheet, encoding=encoding)
    else:
        table = cast(Table, open_query(os.fspath(source), query, whole=True))
    notices = list(table.notices)
    frame = file_frame(table, notices)
    for notice in notices:
        warnings.warn(notice.message, stacklevel=2)
    return frame


def whole_table(source: Any, *, sheet: str | None = None, encoding: str = "utf-8") -> Table:
    """In memory, however large its files are."""
    is_path = isinstance(source, str | os.PathLike)
    return _read_files(find_files(os.fspath(source)), sheet, encoding) if is_path else Table.of(source)


def open_source(
    source: Any,
    *,
    format: Format | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    query: str | None = None,
    multiline: bool | None = None,
) -> Table | LargeTable:
    """A table in memory, or one of large files, to be streamed. `multiline` is as in `vw_events`."""
    if format not in (None, "vw", "dsjson") or (format and not isinstance(source, str | os.PathLike)):
        raise InputError(f"--format {format!r} cannot be used here. Give 'vw' or 'dsjson', with the path of a file.")
    if not isinstance(source, str | os.PathLike):
        return Table.of(source)
    if query is not None:
        return open_query(os.fspath(source), query)
    paths = find_files(os.fspath(source))
    if format is None:
        return (open_if_large(paths, encoding) if sheet is None else None) or _read_files(paths, sheet, encoding)
    notices: list[Notice] = []
    events: list[Event] = []
    for path in paths:
        with reading(path):
            lines, name = read_lines(path, encoding), str(path)
            events += vw_events(lines, name, multiline) if format == "vw" else dsjson_events(lines, name, notices)
    return events_table(events, without_passwords(os.fspath(source)), combined(notices))


def _read_files(paths: list[File], sheet: str | None, encoding: str) -> Table:
    tables = [_read_file(path, sheet, encoding) for path in paths]
    first = next((table for table in tables if len(table)), tables[0])
    parts = []
    for table, columns, path in zip(tables, columns_of_files(tables, paths), paths, strict=True):
        if table is not first:
            check_marks(first, table, path)
        with reading(path):
            parts.append(columns.conformed(table, columns.schema.names).cells)
    notices = combined(notice for table in tables for notice in table.notices)
    cells = pa.concat_tables(parts)
    originals = {
        name: Originals.joined([table.originals[name] for table in tables], cells[name].type)
        for name in tables[0].originals
        if all(name in table.originals for table in tables)
    }
    odd_values: dict[str, dict[float, str]] = {}
    for table in tables:
        for name, odd in table.odd_values.items():
            odd_values.setdefault(first.find(name) or name, {}).update(odd)
    return replace(tables[0], cells=cells, notices=tuple(notices), originals=originals, odd_values=odd_values)


def _read_file(path: File, sheet: str | None, encoding: str) -> Table:
    kind = kind_of(path)
    if sheet is not None and kind != "workbook":
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    with reading(path):
        if kind == "parquet":
            return read_parquet(path)
        if kind in ("workbook", "statistical"):
            with on_disk(path) as local:
                return read_workbook(local, sheet) if kind == "workbook" else read_statistical(local, encoding)
        return read_json_lines(path, encoding) if kind == "json lines" else read_delimited(path, encoding)
