"""Delimited text as people save it. Every cell is kept as written."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.io.dialect import STRAY_QUOTE, Dialect, find_dialect
from logged_bandits.io.files import cached_while_unchanged
from logged_bandits.io.layout import has_values, tidy_batches, tidy_cells
from logged_bandits.io.lines import BATCH_BYTES, LONGEST_LINE, open_bytes, read_lines
from logged_bandits.io.objects import File
from logged_bandits.io.row_faults import cells_with_room_for_a_row, checked_row_count, first_holding_rows
from logged_bandits.io.writing import without_defusing
from logged_bandits.tables.served_columns import RECOMMENDED_ACTION
from logged_bandits.tables.table import Table

_BLOCK_BYTES = 2**20  # Arrow reads some thirty blocks ahead, so they are kept small.
_BLOCK_OF_LONG_LINES = 4 * LONGEST_LINE + 2  # A character takes up to four bytes.


def read_delimited(path: File, encoding: str) -> Table:
    dialect = find_dialect(path, encoding)
    cells = pa.concat_tables(_batches(path, encoding, dialect, np.inf))
    return _table(dialect, *tidy_cells(cells, list(dialect.names), titles=dialect.titles))


def delimited_batches(path: File, encoding: str, _columns: list[str], rows: int) -> Iterator[Table]:
    """Every column is read, since any may show that a row is not empty."""
    dialect, kept = find_dialect(path, encoding), _columns_in_use(path, encoding)
    batches = tidy_batches(_batches(path, encoding, dialect, rows), list(dialect.names), kept, titles=dialect.titles)
    return (_table(dialect, cells, notices) for cells, notices in batches)


@cached_while_unchanged(files=256)
def _columns_in_use(path: File, encoding: str) -> list[int]:
    """The columns that have a name or a value. Showing that an unnamed column is empty takes an extra pass."""
    dialect = find_dialect(path, encoding)
    empty = {place for place, name in enumerate(dialect.names) if not name.strip()}
    for cells in _batches(path, encoding, dialect, 1) if empty else ():
        if not (empty := {place for place in empty if not has_values(cells[place])}):
            break
    return [place for place in range(len(dialect.names)) if place not in empty]


def _table(dialect: Dialect, cells: pa.Table, notices: list[Notice]) -> Table:
    if RECOMMENDED_ACTION in cells.column_names:
        cells = without_defusing(cells)
    # Where commas part the cells, a comma inside a number parts thousands.
    return Table(cells, default_mark="." if dialect.separator == "," else None, notices=tuple(notices))


def _batches(path: File, encoding: str, dialect: Dialect, rows: float) -> Iterator[pa.Table]:
    """One or more checked tables, of at least `rows` rows or half of `BATCH_BYTES`, but for the last."""
    done = 0
    for cells in _gathered(_blocks(path, encoding, dialect), dialect, rows):
        if suspects := cells_with_room_for_a_row(cells, dialect.separator):
            checked_row_count(path, encoding, dialect)
            if found := first_holding_rows(cells, suspects, dialect.separator):
                row, start = found
                raise InputError(f"{path}, row {done + row + 1}: the cell that starts {start[:40]!r} {STRAY_QUOTE}")
        if any(map(has_values, cells.columns[dialect.header_width :])):
            raise InputError(
                f"The header of {path} has {counted(dialect.header_width, 'cell')}, but its rows have "
                f"{cells.num_columns}. Name every column; a value that holds {dialect.separator!r} needs quotes."
            )
        done += cells.num_rows
        yield cells


def _gathered(blocks: Iterator[pa.RecordBatch], dialect: Dialect, rows: float) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    count = size = 0
    for block in blocks:
        if count >= rows or size >= BATCH_BYTES / 2:
            yield pa.Table.from_batches(held)
            held, count, size = [], 0, 0
        held.append(block)
        count, size = count + block.num_rows, size + block.get_total_buffer_size()
    yield pa.Table.from_batches(held, _schema(dialect))


def _blocks(path: File, encoding: str, dialect: Dialect) -> Iterator[pa.RecordBatch]:
    """Arrow lets a row span two blocks at most. If small blocks fail on a long row, large blocks are tried."""
    done = 0
    # Each block has an array for every column, so a wide file needs large ones.
    block_bytes = min(max(_BLOCK_BYTES, 1000 * len(dialect.names)), _BLOCK_OF_LONG_LINES)
    if 2 * block_bytes > LONGEST_LINE:
        deque(read_lines(path, encoding), maxlen=0)  # Only to hold the lines to their limit.
    try:
        for block in _parsed(path, encoding, dialect, block_bytes):
            done += block.num_rows
            yield block
    except pa.ArrowInvalid:
        if not checked_row_count(path, encoding, dialect):  # It names any fault, and Arrow fails without rows too.
            return
        for block in _parsed(path, encoding, dialect, _BLOCK_OF_LONG_LINES):
            yield block[done:]
            done = max(done - block.num_rows, 0)


def _parsed(path: File, encoding: str, dialect: Dialect, block_bytes: int) -> Iterator[pa.RecordBatch]:
    schema = _schema(dialect)
    reading = pyarrow.csv.ReadOptions(
        column_names=schema.names, skip_rows=dialect.lines_above_data, encoding=encoding, block_size=block_bytes
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=dialect.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "skip" if dialect.is_blank(row.text) else "error",
    )
    converting = pyarrow.csv.ConvertOptions(column_types=schema)
    with pyarrow.csv.open_csv(open_bytes(path), reading, parsing, converting) as reader:
        yield from reader


def _schema(dialect: Dialect) -> pa.Schema:
    return pa.schema(dict.fromkeys(map(str, range(len(dialect.names))), pa.string()))
