"""Faulty rows of a delimited file, which Arrow's reader lets pass or cannot place.

A cell that starts with a stray quote takes in all rows up to the next quote. That may even be valid CSV.
"""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import counted
from logged_bandits.io.dialect import STRAY_QUOTE, Dialect, long_fields
from logged_bandits.io.files import cached_while_unchanged
from logged_bandits.io.lines import LONGEST_LINE, read_lines
from logged_bandits.io.objects import File
from logged_bandits.tables.numbers import is_missing_number, is_number

_MOST_LINES = 20  # Of a cell, that are looked at.
_ROWS_FOR_LABELS = 200


@cached_while_unchanged(files=256)
def checked_row_count(path: File, encoding: str, dialect: Dialect) -> int:
    """Read the file slowly, and name the first row that is ragged, or that spans lines and is badly quoted."""
    lines_of_row: list[str] = []

    def noted_lines() -> Iterator[str]:
        for line in itertools.islice(read_lines(path, encoding), dialect.lines_above_data, None):
            lines_of_row.append(line)
            yield line

    rows, line_number = 0, dialect.lines_above_data + 1
    try:
        with long_fields(LONGEST_LINE):
            for cells in csv.reader(noted_lines(), delimiter=dialect.separator):
                if len(lines_of_row) > 1:
                    list(csv.reader(lines_of_row, delimiter=dialect.separator, strict=True))
                if not dialect.is_blank(text := "".join(lines_of_row).rstrip("\r\n")):
                    if len(cells) != len(dialect.names):
                        break
                    rows += 1
                line_number += len(lines_of_row)
                lines_of_row.clear()
            else:
                return rows
        complaint = (
            f"the table has {counted(len(dialect.names), 'column')}, but this row has {len(cells)}: {text[:120]!r}. "
            f"Correct or remove it; a value that holds {dialect.separator!r} needs quotes."
        )
    except csv.Error:
        complaint = ""
    if len(lines_of_row) > 1 or not complaint:
        complaint = f"a cell {STRAY_QUOTE}"
    raise InputError(f"{path}, row {rows + 1} (line {line_number}): {complaint}")


def cells_with_room_for_a_row(cells: pa.Table, separator: str) -> list[tuple[int, int]]:
    """The row and column of each that has a line end, and as many separators as a row."""
    found = []
    for place, column in enumerate(cells.columns):
        if any(map(_may_have_line_ends, column.chunks)):
            spans_lines = pc.match_substring_regex(column, r"[\r\n]")
            is_wide = pc.greater_equal(pc.count_substring(column, separator), cells.num_columns - 1)
            found += [(row, place) for row in np.flatnonzero(pc.and_(spans_lines, is_wide).to_numpy()).tolist()]
    return sorted(found)


def first_holding_rows(cells: pa.Table, suspects: list[tuple[int, int]], separator: str) -> tuple[int, str] | None:
    """The row and the first line of the first of these well-quoted cells whose lines are rows like the others."""
    tops = (column[:_ROWS_FOR_LABELS].to_pylist() for column in cells.columns)
    labels = [set(top) if 2 * len(set(top)) <= len(top) else set() for top in tops]
    for row, place in suspects:
        host = [column[row].as_py() for column in cells.columns]
        fits = [
            is_number(text) or is_missing_number(text) if is_number(host[column]) else text in labels[column]
            for column, text in _cells_if_rows(host[place], place, len(host), separator)
            if column != place and (is_number(host[column]) or labels[column])
        ]
        if fits and np.mean(fits) >= 0.75:
            return row, host[place].splitlines()[0]
    return None


def _may_have_line_ends(array: pa.Array) -> bool:
    data = array.buffers()[2]
    return bool(data) and np.frombuffer(data, np.uint8).min() <= ord("\r")


def _cells_if_rows(text: str, place: int, width: int, separator: str) -> list[tuple[int, str]]:
    """The (column, text) pairs that a cell would give if its quotes were plain text. Empty unless they fill rows."""
    first, *middle, last = (line.split(separator) for line in re.split(r"[\r\n]+", text))
    middle = middle[:_MOST_LINES]
    whole = [line for line in middle if len(line) == width]
    if len(first) < width - place or len(last) <= place or 2 * len(whole) < len(middle):
        return []
    # The cell's own text may hold separators, so its first line is matched from the end.
    ending = zip(range(width - 1, place, -1), first[::-1], strict=False)
    return [*ending, *(pair for line in (*whole, last[:place]) for pair in enumerate(line))]
