"""Reading tables, from files or from memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.io.delimited import read_delimited
from logged_bandits.io.dsjson import dsjson_events
from logged_bandits.io.events import Event, events_table
from logged_bandits.io.files import check_marks, find_files, kind_of, matching_columns, reading
from logged_bandits.io.json_lines import read_json_lines
from logged_bandits.io.lines import read_lines
from logged_bandits.io.partitions import LargeTable, open_if_large
from logged_bandits.io.vw_text import vw_events
from logged_bandits.io.workbook import read_workbook
from logged_bandits.tables.frames import user_frame
from logged_bandits.tables.table import Table

Format = Literal["vw", "dsjson"]


def read_table(source: str | os.PathLike[str], *, sheet: str | None = None, encoding: str = "utf-8") -> Any:
    """Read a file by the rules of `read_log`, as a pandas frame that `Policy.predict` takes."""
    return user_frame(open_table(source, sheet=sheet, encoding=encoding))


def open_table(
    source: Any, *, format: Format | None = None, sheet: str | None = None, encoding: str = "utf-8"
) -> Table:
    if format not in (None, "vw", "dsjson") or (format and not isinstance(source, str | os.PathLike)):
        raise InputError(f"--format {format!r} cannot be used here. Give 'vw' or 'dsjson', with the path of a file.")
    if not isinstance(source, str | os.PathLike):
        return Table.of(source)
    paths = find_files(os.fspath(source))
    if format:
        notices: list[Notice] = []
        events: list[Event] = []
        for path in paths:
            with reading(path):
                lines = read_lines(path, encoding)
                events += vw_events(lines, str(path)) if format == "vw" else dsjson_events(lines, str(path), notices)
        return events_table(events, os.fspath(source), notices)
    tables = [_read_file(path, sheet, encoding) for path in paths]
    return tables[0] if len(tables) == 1 else _joined(tables, paths)


def open_source(source: Any, *, format: Format | None, sheet: str | None, encoding: str) -> Table | LargeTable:
    """`open_table`, except that large files are left to be streamed."""
    streams = isinstance(source, str | os.PathLike) and format is None and sheet is None
    large = open_if_large(os.fspath(source), encoding) if streams else None
    return large or open_table(source, format=format, sheet=sheet, encoding=encoding)


def _read_file(path: Path, sheet: str | None, encoding: str) -> Table:
    kind = kind_of(path)
    if sheet is not None and kind != "workbook":
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    with reading(path):
        if kind == "parquet":
            with pyarrow.parquet.ParquetFile(path) as file:
                return Table(file.read().replace_schema_metadata())
        if kind == "workbook":
            return read_workbook(path, sheet)
        return read_json_lines(path, encoding) if kind == "json lines" else read_delimited(path, encoding)


def _joined(tables: list[Table], paths: list[Path]) -> Table:
    schema, spellings = matching_columns(tables, paths)
    parts = []
    for table, own, path in zip(tables, spellings, paths, strict=True):
        check_marks(tables[0], table, path)
        with reading(path):
            parts.append(table.cells.select(list(own.values())).rename_columns(schema.names).cast(schema))
    notices = tuple(dict.fromkeys(notice for table in tables for notice in table.notices))
    return replace(tables[0], cells=pa.concat_tables(parts), notices=notices)
