"""What surrounds the data in a sheet or a text file: titles, empty rows and totals."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.core.errors import Notice, counted
from logged_bandits.core.numbers import read_numbers

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})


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


def tidy_cells(cells: pa.Table, names: list[str], *, titles: int) -> tuple[pa.Table, list[Notice]]:
    """Name the text columns, and drop what is no data: empty rows, unnamed empty columns, a closing total."""
    notices = [Notice("title_skipped", f"Skipped {counted(titles, 'line')} above the header.")] if titles else []
    filled = [pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy() for column in cells.columns]
    kept = [index for index, name in enumerate(names) if name.strip() or filled[index].any()]
    cells = cells.select(kept).rename_columns([names[index].strip() or f"Unnamed: {index}" for index in kept])
    if len(kept) > 1:
        cells = cells.filter(np.any(filled, axis=0))
    if _starts_with_units(cells):
        notices.append(Notice("title_skipped", "Skipped the row below the header, which holds units and no data."))
        cells = cells.slice(1)
    if cells.num_rows > 1:
        for column in cells.columns:
            if first := column[-1].as_py().strip():
                if first.casefold().rstrip(":") in _TOTALS and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
                    notice = Notice("total_skipped", f"Skipped the last row, which starts with {first!r}.")
                    return cells.slice(0, cells.num_rows - 1), [*notices, notice]
                break
    return cells, notices


def _starts_with_units(cells: pa.Table) -> bool:
    """Whether the first row has no number, and has words in two or more columns that hold only numbers below it."""
    if cells.num_rows < 10:
        return False
    columns = [read_numbers(column, None) for column in cells.slice(0, 50).columns]
    labelled = [one.unreadable[0] and not one.unreadable[1:].any() and np.isfinite(one.values).any() for one in columns]
    return sum(labelled) >= 2 and all(np.isnan(one.values[0]) for one in columns)
