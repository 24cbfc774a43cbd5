"""Delimited text as people save it. Every cell is kept as written."""

import csv
import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.io.layout import find_header, tidy_batches, tidy_cells
from logged_bandits.io.lines import LONGEST_LINE, not_text, open_bytes, read_lines
from logged_bandits.tables.table import Table

_SEPARATORS = ",;\t| "
_LINES_FOR_LAYOUT = 200
_BLOCK_BYTES = 2**20  # Of a stream. Arrow reads some thirty blocks ahead, so they are kept small.
_FIELD_LIMIT_LOCK = threading.Lock()


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    lines_above_data: int
    titles: int  # Lines with text above the header.
    longest_line: int

    def table(self, cells: pa.Table, notices: list[Notice]) -> Table:
        # Where commas part the cells, a comma inside a number parts thousands.
        return Table(cells, default_mark="." if self.separator == "," else None, notices=tuple(notices))


def read_delimited(path: Path, encoding: str) -> Table:
    layout = _find_layout(path, encoding)
    (cells,) = _blocks(path, encoding, layout, block_bytes=2 * LONGEST_LINE, rows=np.inf)
    return layout.table(*tidy_cells(cells, layout.names, titles=layout.titles))


def delimited_batches(path: Path, encoding: str, _columns: list[str], rows: int) -> Iterator[Table]:
    """Every column is read, since any may show that a row is not empty."""
    layout = _find_layout(path, encoding)
    blocks = _blocks(path, encoding, layout, block_bytes=max(_BLOCK_BYTES, 8 * layout.longest_line), rows=rows)
    return (layout.table(*tidied) for tidied in tidy_batches(blocks, layout.names, titles=layout.titles))


def _blocks(path: Path, encoding: str, layout: Layout, *, block_bytes: int, rows: float) -> Iterator[pa.Table]:
    """One or more tables, of at least `rows` rows but for the last."""
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f'{layout.separator} \t"`\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    positions = [str(position) for position in range(len(layout.names))]
    reading = pyarrow.csv.ReadOptions(
        column_names=positions, skip_rows=layout.lines_above_data, encoding=encoding, block_size=block_bytes
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string()))
    try:
        with pyarrow.csv.open_csv(open_bytes(path), reading, parsing, converting) as reader:
            held: list[pa.RecordBatch] = []
            for batch in reader:
                if sum(map(len, held)) >= rows:
                    yield pa.Table.from_batches(held)
                    held = []
                held.append(batch)
            yield pa.Table.from_batches(held, reader.schema)
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"{path} has {counted(len(positions), 'column')}, but this row has {ragged[0].actual_columns}: "
                f"{ragged[0].text[:120]!r}. Mend or remove it; a value that holds {layout.separator!r} needs quotes."
            ) from error
        if "UTF8" in str(error):
            raise not_text(path, encoding) from error
        raise


def _find_layout(path: Path, encoding: str) -> Layout:
    lines = list(itertools.islice(read_lines(path, encoding), _LINES_FOR_LAYOUT))
    if not any(line.strip(_SEPARATORS + '"\r\n') for line in lines):
        raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
    with _long_fields():
        splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _regularity(splits[separator], separator))
    rows = splits[separator]
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    header = find_header([cells for _, cells in rows])
    last_line, names = rows[header]
    if any(name.strip() for name in names[width:]):
        width = len(names)  # Then the rows are too short, which reading them reports.
    return Layout(separator, (names + [""] * width)[:width], last_line, header, max(map(len, lines)))


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module has one limit for the whole process, so it is raised by one thread at a time, and put back."""
    with _FIELD_LIMIT_LOCK:
        hosts_limit = csv.field_size_limit()
        csv.field_size_limit(max(hosts_limit, LONGEST_LINE * _LINES_FOR_LAYOUT))
        try:
            yield
        finally:
            csv.field_size_limit(hosts_limit)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator)
    return [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]


def _regularity(rows: list[tuple[int, list[str]]], separator: str) -> tuple[float, int]:
    """How well a separator cuts the lines into rows of one width, under a header of that width."""
    if not rows:
        return -1.0, 0
    width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
    header = rows[find_header([cells for _, cells in rows])][1]
    if width == 1:
        return 0.0, 0
    if separator == " ":
        # Spaces also occur inside values, so they count only if all else fails and every line agrees.
        return (0.01, width) if count == len(rows) else (-1.0, 0)
    # Decimal commas can cut rows evenly too, but not the header above them.
    first_regular = next(index for index, (_, cells) in enumerate(rows) if len(cells) == width)
    return (count - 0.5 * first_regular) / len(rows) * (1 if abs(len(header) - width) <= 1 else 0.5), width
