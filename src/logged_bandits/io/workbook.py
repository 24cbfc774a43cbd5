"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.io.layout import find_header, tidy_cells
from logged_bandits.tables.labels import position_of, written
from logged_bandits.tables.table import Table

_MOST_UNPACKED_BYTES = 2_000_000_000


def read_workbook(path: Path, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
                    raise InputError(f"{path} unpacks to over {_MOST_UNPACKED_BYTES:,} bytes. Save the table as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None:
                if (position := position_of(sheet, names)) is None:
                    raise InputError(f"{path} has no sheet {sheet!r}. Name one of {quoted(names)}.")
                names = [names[position]]
            sheets = {name: one for name in names if (one := book.get_sheet_by_name(name)).height}
            if len(sheets) > 1:
                raise InputError(f"{path} has several sheets: {quoted(sheets)}. Choose one with --sheet.")
            rows = [list(map(written, row)) for one in sheets.values() for row in one.to_python()]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    if not (rows := [row for row in rows if any(row)]):
        raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
    header = find_header(rows[:200])
    columns = [pa.array([row[index] for row in rows[header + 1 :]], pa.string()) for index in range(len(rows[header]))]
    cells, notices = tidy_cells(
        pa.table(columns, names=list(map(str, range(len(columns))))), rows[header], titles=header
    )
    return Table(cells, default_mark=".", notices=tuple(notices))
