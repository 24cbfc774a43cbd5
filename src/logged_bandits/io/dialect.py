"""How a delimited file is laid out, from its first lines: its separator and its header."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from logged_bandits.base.errors import InputError
from logged_bandits.io.files import cached_while_unchanged
from logged_bandits.io.layout import find_header, is_like_the_rows_below
from logged_bandits.io.lines import LONGEST_LINE, read_lines
from logged_bandits.io.objects import File

MOST_COLUMNS = 100_000
STRAY_QUOTE = (
    "opens a quote that is not closed on its line, and so would swallow the rows below it. "
    'Remove that quote, or put the cell in quotes and write its own as "".'
)
_SEPARATORS = ",;\t| "
_MOST_LINES, _FEWEST_LINES, _MOST_CHARACTERS = 200, 5, 2_000_000  # That are looked at.
_FIELD_LIMIT_LOCK = threading.Lock()

_Rows = list[tuple[int, list[str]]]  # Those that hold something, each with the number of its last line.


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: tuple[str, ...]
    lines_above_data: int
    titles: int  # Lines with text above the header.
    header_width: int  # Rows may end in further separators, with nothing between them.

    def is_blank(self, line: str) -> bool:
        return not line.strip(f'{self.separator} \t"`\x1a')


@cached_while_unchanged(files=256)
def find_dialect(path: File, encoding: str) -> Dialect:
    lines = _first_lines(path, encoding)
    with long_fields(LONGEST_LINE * _FEWEST_LINES + _MOST_CHARACTERS):
        splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
    if not any(line.strip(_SEPARATORS + '"\r\n') for line in lines) or not all(splits.values()):
        raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
    quoted_names = bool(re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]))  # As R writes them.
    separator = max(splits, key=lambda one: _regularity(splits[one], one, quoted_names=quoted_names))
    rows = _with_row_names(splits[separator])
    width = _usual_width(rows)
    header = find_header([cells for _, cells in rows])
    last_line, names = rows[header]
    if any(sum(line.count(separator) >= len(names) - 1 for line in name.splitlines()) > 2 for name in names):
        raise InputError(f"{path}: a cell of the header {STRAY_QUOTE}")
    if any(name.strip() for name in names[width:]):
        width = len(names)  # Then the rows are too short, which reading them reports.
    if width > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}. Save only those that matter.")
    return Dialect(separator, tuple(names + [""] * width)[:width], last_line, header, len(names))


@contextmanager
def long_fields(limit: int) -> Iterator[None]:
    """The csv module has one limit for the whole process, so it is set by one thread at a time, and put back."""
    with _FIELD_LIMIT_LOCK:
        hosts_limit = csv.field_size_limit(limit)
        try:
            yield
        finally:
            csv.field_size_limit(hosts_limit)


def _first_lines(path: File, encoding: str) -> list[str]:
    lines = []
    size = 0
    for line in read_lines(path, encoding):
        lines.append(line)
        size += len(line)
        if len(lines) == _MOST_LINES or (len(lines) >= _FEWEST_LINES and size > _MOST_CHARACTERS):
            break
    return lines


def _split(lines: list[str], separator: str) -> _Rows:
    reader = csv.reader(lines, delimiter=separator)
    return [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]


def _usual_width(rows: _Rows) -> int:
    """Of two that are as common, the greater: a header may be short, and a title is."""
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _with_row_names(rows: _Rows) -> _Rows:
    """R's `write.table` starts each row with its name, for which the header has no cell. It gets an empty one."""
    width = _usual_width(rows)
    first = next(place for place, (_, cells) in enumerate(rows) if len(cells) == width)
    if first == 0:
        return rows
    last_line, names = rows[first - 1]
    below = [cells for _, cells in rows[first:] if len(cells) == width]
    is_header = len(names) == width - 1 > 1 and all(name.strip() for name in names)
    # Otherwise the short line is a title, above a header of full width.
    data_follows = is_like_the_rows_below(below)
    are_names = len({cells[0] for cells in below}) == len(below) > 1 and any(cells[-1].strip() for cells in below)
    if is_header and data_follows and are_names:
        return [*rows[: first - 1], (last_line, ["", *names]), *rows[first:]]
    return rows


def _regularity(rows: _Rows, separator: str, *, quoted_names: bool) -> tuple[float, int]:
    """How well a separator cuts the lines into rows of one width, under a header of that width."""
    width = _usual_width(rows)
    if width == 1:
        return 0.0, 0
    if separator == " ":
        # Spaces also occur inside values, so every line must agree, and all else fail unless the header shows them.
        if any(len(cells) != width for _, cells in _with_row_names(rows)):
            return -1.0, 0
        return (2.0 if quoted_names else 0.01), width
    count = sum(len(cells) == width for _, cells in rows)
    header = rows[find_header([cells for _, cells in rows])][1]
    # Decimal commas can cut rows evenly too, but not the header above them.
    first_regular = next(index for index, (_, cells) in enumerate(rows) if len(cells) == width)
    return (count - 0.5 * first_regular) / len(rows) * (1 if abs(len(header) - width) <= 1 else 0.5), width
