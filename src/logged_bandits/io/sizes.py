"""How large a table is, at a small part of the cost of reading it."""

import itertools
from collections.abc import Iterator

from logged_bandits.io.delimited import delimited_batches
from logged_bandits.io.files import kind_of, reading
from logged_bandits.io.json_lines import json_lines_head
from logged_bandits.io.lines import read_lines
from logged_bandits.io.objects import File
from logged_bandits.io.parquet import footer_of, parquet_batches, parquet_schema
from logged_bandits.tables.table import Table

HEAD_ROWS = 2000
_LINES_AROUND_TABLE = 100  # Allowed for a header, titles and footnotes.


def head_of(path: File, encoding: str) -> Table | None:
    """The first rows. None if there are none, or if the file can only be read whole."""
    with reading(path):
        kind = kind_of(path)
        if kind == "json lines":
            return json_lines_head(path, encoding, HEAD_ROWS)
        if kind == "delimited":
            return next(delimited_batches(path, encoding, [], HEAD_ROWS), None)
        if kind != "parquet" or not footer_of(path).num_rows:
            return None
        groups = list(range(footer_of(path).num_row_groups))
        return next(parquet_batches(path, groups, parquet_schema(path).names, HEAD_ROWS)).decoded()


def fewest_rows(paths: list[File], encoding: str, *, enough: int) -> int:
    """A lower bound on the files' rows. Counting stops once it is above `enough`."""
    rows = 0
    for path in paths:
        with reading(path):
            if kind_of(path) == "parquet":
                rows += footer_of(path).num_rows
            elif kind_of(path) in ("delimited", "json lines"):
                is_json = kind_of(path) == "json lines"
                lines = read_lines(path, encoding)
                records = filter(str.strip, lines) if is_json else _delimited_records(lines)
                skipped = 0 if is_json else _LINES_AROUND_TABLE
                rows += sum(1 for _ in itertools.islice(records, skipped, skipped + enough + 1 - rows))
        if rows > enough:
            break
    return rows


def _delimited_records(lines: Iterator[str]) -> Iterator[str]:
    """The last line of each record that holds a value. A quoted cell may span lines."""
    in_quotes = False
    for line in lines:
        in_quotes ^= '"' in line and line.count('"') % 2 == 1
        if not in_quotes and line.strip(' ,;|"\t\r\n'):
            yield line
