"""Delimited text as people save it. Every cell is kept as written."""

import csv
import io
import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logged_bandits.core.errors import InputError, Notice, counted
from logged_bandits.core.table import Table

LONGEST_LINE = 4_000_000
_SEPARATORS = ",;\t| "
_LINES_FOR_LAYOUT = 200
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    lines_above_data: int
    titles: int  # Lines with text above the header.


def read_delimited(path: Path, encoding: str) -> Table:
    layout = _find_layout(path, encoding)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f'{layout.separator} \t"`\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    positions = [str(position) for position in range(len(layout.names))]
    try:
        cells = pyarrow.csv.read_csv(
            open_bytes(path),
            pyarrow.csv.ReadOptions(
                column_names=positions,
                skip_rows=layout.lines_above_data,
                encoding=encoding,
                block_size=2 * LONGEST_LINE,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"{path} has {counted(len(positions), 'column')}, but this row has {ragged[0].actual_columns}: "
                f"{ragged[0].text[:120]!r}. Mend or remove it; a value that holds {layout.separator!r} needs quotes."
            ) from error
        if "UTF8" in str(error):
            raise _not_text(path, encoding) from error
        raise
    cells, notices = tidy_cells(cells, layout.names)
    if layout.titles:
        notices.append(Notice("title_skipped", f"Skipped {counted(layout.titles, 'line')} above the header."))
    # Where commas part the cells, a comma inside a number parts thousands.
    return Table(cells, default_mark="." if layout.separator == "," else None, notices=tuple(notices))


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else "detect")


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding with --encoding "
        "(cp1252 for Western Windows, utf-16 for Excel's Unicode text)."
    )


def _find_layout(path: Path, encoding: str) -> Layout:
    try:
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
            lines = list(itertools.islice(iter(lambda: text.readline(LONGEST_LINE), ""), _LINES_FOR_LAYOUT))
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is not known. Try utf-8, cp1252 or utf-16.") from error
    if any(len(line) >= LONGEST_LINE for line in lines):
        raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters. Give a table with one row a line.")
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    if not any(line.strip(_SEPARATORS + '"\r\n') for line in lines):
        raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
    splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _regularity(splits[separator], separator))
    rows = splits[separator]
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    header = find_header([cells for _, cells in rows])
    last_line, names = rows[header]
    if any(name.strip() for name in names[width:]):
        width = len(names)  # Then the rows are too short, which reading them reports.
    return Layout(separator, (names + [""] * width)[:width], last_line, titles=header)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its last line."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE * _LINES_FOR_LAYOUT))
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


def find_header(rows: list[list[str]]) -> int:
    """The first row that names (nearly) all the columns in use. Titles and notes above it name few."""
    filled = [{index for index, cell in enumerate(cells) if cell.strip()} for cells in rows]
    uses = Counter(index for row in filled for index in row)
    used = {index for index, count in uses.items() if count >= len(rows) / 2}
    for position, row in enumerate(filled[:50]):
        # The first column may be an unnamed row number.
        if len(used - row - {0}) <= len(used) // 5:
            return position
    return 0


def tidy_cells(cells: pa.Table, names: list[str]) -> tuple[pa.Table, list[Notice]]:
    """Name the text columns, and drop what is no data: empty rows, unnamed empty columns, a closing total."""
    filled = [pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy() for column in cells.columns]
    kept = [index for index, name in enumerate(names) if name.strip() or filled[index].any()]
    cells = cells.select(kept).rename_columns([names[index].strip() or f"Unnamed: {index}" for index in kept])
    if len(kept) > 1:
        cells = cells.filter(np.any(filled, axis=0))
    if cells.num_rows > 1:
        for column in cells.columns:
            if first := column[-1].as_py().strip():
                if first.casefold().rstrip(":") in _TOTALS and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
                    notice = Notice("total_skipped", f"Skipped the last row, which starts with {first!r}.")
                    return cells.slice(0, cells.num_rows - 1), [notice]
                break
    return cells, []
