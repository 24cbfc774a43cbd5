"""Excel and OpenDocument workbooks."""

import itertools
import zipfile
import zlib
from datetime import time, timedelta
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.io.layout import find_header, tidy_cells
from logged_bandits.io.sheet_cells import SheetCells, cells_by_sheet
from logged_bandits.tables.labels import position_of, written
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import FRACTION

_MOST_UNPACKED_BYTES = 2_000_000_000
# The library makes room for every cell up to the last filled one. Past this many, a fair share must be filled.
_MOST_CELLS_IF_SPARSE, _LEAST_FILLED_SHARE = 10_000_000, 0.1


def read_workbook(path: Path, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        surveyed = _surveyed(path, sheet)
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None:
                if (position := position_of(sheet, names)) is None:
                    raise InputError(f"{path} has no sheet {sheet!r}. Name one of {quoted(names)}.")
                names = [names[position]]
            sheets = {name: one for name in names if (one := book.get_sheet_by_name(name)).height}
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    if len(sheets) > 1:
        raise InputError(f"{path} has several sheets: {quoted(sheets)}. Choose one with --sheet.")
    for name, one in sheets.items():
        rows, durations = _filled_rows(one)
        if rows:
            first_column = one.start[1] if one.start else 0
            percents = surveyed[name].percent_columns if name in surveyed else ()
            units = {column - first_column: FRACTION for column in percents} | dict.fromkeys(durations, "duration[s]")
            return _table(rows, units)
    raise InputError(f"{path} is empty. Give a table with a header and one row per case.")


def _surveyed(path: Path, sheet: str | None) -> dict[str, SheetCells]:
    """A workbook that the library could not hold is refused here, before it tries."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {_MOST_UNPACKED_BYTES:,} bytes. Save the table as CSV.")
        sheets = cells_by_sheet(archive, sheet)
    for name, cells in sheets.items():
        if cells.spanned > max(_MOST_CELLS_IF_SPARSE, cells.filled / _LEAST_FILLED_SHARE):
            raise InputError(
                f"Sheet {name!r} of {path} reaches to {cells.corner}, but only {cells.filled:,} of its "
                f"{cells.spanned:,} cells are filled; the limit for such a sheet is {_MOST_CELLS_IF_SPARSE:,}. "
                "Delete what lies beyond the table, or save it as CSV."
            )
    return sheets


def _filled_rows(sheet: Any) -> tuple[list[list[str]], set[int]]:
    """With the columns that hold durations. Those are written as seconds, and so is any number of days among them."""
    typed = [row for row in sheet.iter_rows() if row.count("") < len(row)]
    durations = {place for row in typed for place, cell in enumerate(row) if isinstance(cell, timedelta)}
    for row, place in itertools.product(typed, durations):
        row[place] = _in_seconds(row[place])
    rows = (list(map(written, row)) for row in typed)
    return [row for row in rows if any(row)], durations


def _in_seconds(cell: object) -> object:
    """A duration under a day may be typed as a time of day."""
    if isinstance(cell, time):
        cell = timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second, microseconds=cell.microsecond)
    elif isinstance(cell, int | float):
        return cell * timedelta(days=1).total_seconds()
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def _table(rows: list[list[str]], unit_at: dict[int, str]) -> Table:
    header = find_header(rows[:200])
    names = rows[header]
    columns = [pa.array([row[index] for row in rows[header + 1 :]], pa.string()) for index in range(len(names))]
    cells, notices = tidy_cells(pa.table(columns, names=list(map(str, range(len(columns))))), names, titles=header)
    units = {name: unit_at[place] for place, name in enumerate(names) if place in unit_at}
    return Table(cells, default_mark=".", notices=tuple(notices), units=units)
