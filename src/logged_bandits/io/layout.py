"""What surrounds the data in a sheet or a text file: titles, empty rows and totals."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.io.lines import BATCH_BYTES
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.numbers import Numbers, is_missing_number, is_number, read_numbers

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})
_TOTAL_SKIPPED = "Skipped the totals or averages at the end of the table."
_TELLING_ROWS = 200


def find_header(rows: list[list[str]]) -> int:
    """The first row that names (nearly) all the columns in use. Titles and notes above it name few."""
    filled = [{index for index, cell in enumerate(cells) if cell.strip()} for cells in rows]
    uses = Counter(index for row in filled for index in row)
    used = {index for index, count in uses.items() if count >= len(rows) / 2}
    for position, row in enumerate(filled[:50]):
        # The first column may be an unnamed row number.
        if len(used - row - {0}) <= len(used) // 5:
            # If this row is data, the header above it just leaves a column without a name.
            above_names_most = position and 2 * len(used & filled[position - 1]) > len(used)
            return position - 1 if above_names_most and is_like_the_rows_below(rows[position:]) else position
    return 0


def is_like_the_rows_below(rows: list[list[str]]) -> bool:
    """Whether the first row is data: it has a number above numbers or a label that recurs, and no word above them."""
    alike = False
    for first, *below in zip(*(row for row in rows[:20] if len(row) == len(rows[0])), strict=True):
        if is_missing_number(first):
            continue
        above_numbers = 2 * sum(map(is_number, below)) > len(below)
        if above_numbers and not is_number(first):
            return False
        alike = alike or above_numbers or first in below
    return alike


def tidy_cells(cells: pa.Table, names: list[str], *, titles: int) -> tuple[pa.Table, list[Notice]]:
    """Name the text columns, and drop what is no data: empty rows, unnamed empty columns, a closing total."""
    kept = [place for place, name in enumerate(names) if name.strip() or has_values(cells[place])]
    (tidied,) = tidy_batches([cells], names, kept, titles=titles)
    return tidied


def tidy_batches(
    batches: Iterable[pa.Table], names: list[str], kept: list[int], *, titles: int
) -> Iterator[tuple[pa.Table, list[Notice]]]:
    """`tidy_cells` for a stream, of whose columns those at `kept` have a name or a value."""
    notices = [Notice("title_skipped", f"Skipped {counted(titles, 'line')} above the header.")] if titles else []
    kept_names = [names[place].strip() or f"Unnamed: {place}" for place in kept]
    held = None
    is_first = True
    for cells in batches:
        cells = cells.select(kept).rename_columns(kept_names)
        cells = _without_empty_rows(cells) if len(kept) > 1 else cells
        # The first and last batches have enough rows to tell a row of units, or a total, from a case.
        if held is not None and (_is_short(held) or _is_short(cells)):
            held = pa.concat_tables([held, cells])
            continue
        if held is not None:
            yield _without_units(held, notices) if is_first else (held, notices)
            notices, is_first = [], False
        held = cells
    if held is not None:
        held, notices = _without_units(held, notices) if is_first else (held, notices)
        if totals := _closing_totals(held):
            held, notices = held[:-totals], [*notices, Notice.counting("total_skipped", _TOTAL_SKIPPED, None, totals)]
        yield held, notices


def has_values(column: pa.ChunkedArray) -> bool:
    return bool(_filled(column).any())


def _is_short(cells: pa.Table) -> bool:
    return cells.num_rows <= _TELLING_ROWS + len(_TOTALS) and cells.get_total_buffer_size() < BATCH_BYTES / 2


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()


def _without_empty_rows(cells: pa.Table) -> pa.Table:
    filled = np.zeros(cells.num_rows, bool)
    for column in cells.columns:
        filled |= _filled(column)
        if filled.all():
            return cells
    return cells.filter(filled)


def _closing_totals(cells: pa.Table) -> int:
    """How many of the last rows sum up those above them all."""
    worded = 0
    while worded < min(len(_TOTALS), cells.num_rows - 1) and _starts_with_total_word(cells, -worded - 1):
        worded += 1
    for count in range(worded, 0, -1):
        end = cells.num_rows - count
        above = cells[max(end - _TELLING_ROWS, 0) : end]
        if all(_ends_with_total(pa.concat_tables([above, cells.slice(end + row, 1)])) for row in range(count)):
            return count
    return 0


def _starts_with_total_word(cells: pa.Table, row: int) -> bool:
    texts = (key_of(column[row].as_py()) for column in cells.columns)
    return next(filter(None, texts), "").rstrip(":") in _TOTALS


def _ends_with_total(cells: pa.Table) -> bool:
    """Whether the last row, which starts with a word such as Total, is a total, and not a case with that label."""
    filled = (column for column in cells.columns if column[-1].as_py().strip())
    first = next(filled)
    if _repeats_a_label(first):
        return False
    if _is_numeric(read_numbers(first[:-1], None)):
        return True
    others = [(column, read_numbers(column, None)) for column in filled]
    if any(numbers.unreadable[-1] and _repeats_a_label(column) for column, numbers in others):
        return False
    figures = [one.values for _, one in others if np.isfinite(one.values[-1]) and np.isfinite(one.values[:-1]).any()]
    if not figures:
        return all(is_number(column[-1].as_py()) for column, _ in others)
    if not (new := [values for values in figures if values[-1] not in values[:-1]]):
        return False
    # A longer table may be streamed, and its sums unknown. But there, a label would have occurred before.
    return cells.num_rows > _TELLING_ROWS or all(2 * sum(map(_sums_up, some)) > len(some) for some in (figures, new))


def _repeats_a_label(column: pa.ChunkedArray) -> bool:
    *above, last = map(key_of, column.to_pylist())
    return last in above


def _is_numeric(numbers: Numbers) -> bool:
    return bool(np.isfinite(numbers.values).sum() > numbers.unreadable.sum())


def _sums_up(values: np.ndarray) -> bool:
    """Whether the last value is the sum or the mean of the others, which may have been rounded to some decimals."""
    above = values[:-1][np.isfinite(values[:-1])]
    decimals = len(f"{values[-1]:.6f}".rstrip("0").partition(".")[2]) or 2
    return bool(np.isclose([above.sum(), above.mean()], values[-1], rtol=0.001, atol=0.5 / 10**decimals).any())


def _without_units(cells: pa.Table, notices: list[Notice]) -> tuple[pa.Table, list[Notice]]:
    if not _starts_with_units(cells):
        return cells, notices
    skipped = Notice("title_skipped", "Skipped the row below the header, which holds units and no data.")
    return cells[1:], [*notices, skipped]


def _starts_with_units(cells: pa.Table) -> bool:
    """Whether the first row has no number, and has words in two or more columns that hold only numbers below it.

    Dashes stand for "no unit", if the row has nothing else and those columns have no other gap so written.
    """
    if cells.num_rows < 10 or any(is_number(column[0].as_py()) for column in cells.columns):
        return False
    top = cells.slice(0, 50).columns
    if not any(column[0].as_py().strip(" -") for column in top):
        dashes = (pc.match_substring_regex(column, r"^\s*-+\s*$").to_numpy() for column in top)
        return sum(one[0] and not one[1:].any() for one in dashes) >= 2
    columns = [read_numbers(column, None) for column in top]
    return sum(one.unreadable[0] and not one.unreadable[1:].any() and _is_numeric(one) for one in columns) >= 2
