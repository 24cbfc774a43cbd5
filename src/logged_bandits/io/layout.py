"""What surrounds the data in a sheet or a text file: titles, empty rows and totals."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.tables.numbers import read_numbers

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
    (tidied,) = tidy_batches([cells], names, titles=titles, telling_rows=cells.num_rows)
    return tidied


def tidy_batches(
    batches: Iterable[pa.Table], names: list[str], *, titles: int, telling_rows: int = 200
) -> Iterator[tuple[pa.Table, list[Notice]]]:
    """`tidy_cells` for a stream. The first `telling_rows` show which unnamed columns are empty."""
    notices = [Notice("title_skipped", f"Skipped {counted(titles, 'line')} above the header.")] if titles else []
    held = None
    for cells in batches:
        if held is None:
            kept = [at for at, name in enumerate(names) if name.strip() or _filled(cells[at][:telling_rows]).any()]
        for at in set(range(len(names))) - set(kept):
            if _filled(cells[at]).any():
                raise InputError(f"Column {at + 1} has no name and starts empty, but later holds values. Name it.")
        cells = cells.select(kept).rename_columns([names[at].strip() or f"Unnamed: {at}" for at in kept])
        cells = _without_empty_rows(cells) if len(kept) > 1 else cells
        if held is None and _starts_with_units(cells):
            notices.append(Notice("title_skipped", "Skipped the row below the header, which holds units and no data."))
            cells = cells.slice(1)
        if held is not None and min(held.num_rows, cells.num_rows) < 2:
            cells = pa.concat_tables([held, cells])  # So that the last batch holds any total, and rows above it.
        elif held is not None:
            yield held, notices
            notices = []
        held = cells
    if held is not None and (word := _total_word(held)):
        yield held[:-1], [*notices, Notice("total_skipped", f"Skipped the last row, which starts with {word!r}.")]
    elif held is not None:
        yield held, notices


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()


def _without_empty_rows(cells: pa.Table) -> pa.Table:
    filled = np.zeros(cells.num_rows, bool)
    for column in cells.columns:
        filled |= _filled(column)
        if filled.all():
            return cells
    return cells.filter(filled)


def _total_word(cells: pa.Table) -> str | None:
    """The word with which the last row starts, if it marks a total."""
    for column in cells.columns if cells.num_rows > 1 else ():
        if first := column[-1].as_py().strip():
            is_total = first.casefold().rstrip(":") in _TOTALS and pc.sum(pc.equal(column, column[-1])).as_py() == 1
            return first if is_total else None
    return None


def _starts_with_units(cells: pa.Table) -> bool:
    """Whether the first row has no number, and has words in two or more columns that hold only numbers below it."""
    if cells.num_rows < 10:
        return False
    columns = [read_numbers(column, None) for column in cells.slice(0, 50).columns]
    labelled = [one.unreadable[0] and not one.unreadable[1:].any() and np.isfinite(one.values).any() for one in columns]
    return sum(labelled) >= 2 and all(np.isnan(one.values[0]) for one in columns)
