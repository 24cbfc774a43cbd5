"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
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
        if rows := _filled_rows(one):
            first_column = one.start[1] if one.start else 0
            percents = surveyed[name].percent_columns if name in surveyed else ()
            return _table(rows, {column - first_column for column in percents})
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


def _filled_rows(sheet: Any) -> list[list[str]]:
    rows = (list(map(written, row)) for row in sheet.iter_rows() if row.count("") < len(row))
    return [row for row in rows if any(row)]


def _table(rows: list[list[str]], percent_columns: set[int]) -> Table:
    header = find_header(rows[:200])
    names = rows[header]
    columns = [pa.array([row[index] for row in rows[header + 1 :]], pa.string()) for index in range(len(names))]
    cells, notices = tidy_cells(pa.table(columns, names=list(map(str, range(len(columns))))), names, titles=header)
    units = {name: FRACTION for place, name in enumerate(names) if place in percent_columns}
    return Table(cells, default_mark=".", notices=tuple(notices), units=units)
