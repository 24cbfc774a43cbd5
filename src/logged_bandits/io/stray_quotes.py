"""A cell that starts with a stray quote takes in all rows up to the next quote, and may still be valid CSV."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.numbers import is_missing_number, is_number

_MOST_LINES = 20  # Of a cell, that are looked at.
STRAY_QUOTE = (
    "opens a quote that is not closed on its line, and so would swallow the rows below it. "
    'Remove that quote, or put the cell in quotes and write its own as "".'
)


def first_stray_quote(cells: pa.Table, separator: str) -> tuple[int, str] | None:
    """The row and the start of the first cell whose lines are rows of the table."""
    found = []
    for place, column in enumerate(cells.columns):
        if not any(_has_line_ends(chunk) for chunk in column.chunks):
            continue
        suspects = pc.and_(
            pc.match_substring_regex(column, r"[\r\n]"),
            pc.greater_equal(pc.count_substring(column, separator), cells.num_columns - 1),
        )
        for row in np.flatnonzero(suspects.to_numpy()).tolist():
            host = [one[row].as_py() for one in cells.columns]
            if _holds_rows(host, place, separator):
                found.append((row, '"' + host[place].splitlines()[0][:40]))
                break
    return min(found, default=None)


def _has_line_ends(array: pa.Array) -> bool:
    """Quick, and wrong only towards yes."""
    data = array.buffers()[2]
    return bool(data) and np.frombuffer(data, np.uint8).min() <= ord("\r")


def _holds_rows(host: list[str], place: int, separator: str) -> bool:
    """Whether the cell's first line would end a row and its next would start one, with numbers where the host has."""
    first, *others = (line.split(separator) for line in re.split(r"[\r\n]+", host[place])[:_MOST_LINES])
    *middle, last = others
    whole = [line for line in middle if any(map(str.strip, line))]
    if len(first) < len(host) - place or not (len(whole[0]) == len(host) if whole else place < len(last)):
        return False
    # The cell's own text may hold separators, so its first line is matched from the end.
    pairs = [*zip(first[:0:-1], host[:place:-1], strict=False), *zip(last, host[:place], strict=False)]
    pairs += [pair for line in whole for at, pair in enumerate(zip(line, host, strict=False)) if at != place]
    fits = [is_number(cell) or is_missing_number(cell) for cell, of_host in pairs if is_number(of_host)]
    return 2 * sum(fits) >= len(fits)
