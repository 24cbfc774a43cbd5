"""Reading the table of `--items`, unless it is plainly too large for a catalogue."""

import os
from collections.abc import Callable
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.catalogues.catalogue import most_items, size_limits
from logged_bandits.io.files import find_files
from logged_bandits.io.reading import whole_table
from logged_bandits.io.sizes import HEAD_ROWS, fewest_rows, head_of
from logged_bandits.tables.table import Table


def read_items(source: Any, encoding: str, least_width: Callable[[Table], int]) -> Table:
    """`least_width` gives, from the first rows, a lower bound on the number of encoded features."""
    if not isinstance(source, str | os.PathLike):
        table = Table.of(source)
        _refuse_if_more(lambda _: len(table), least_width(table.take(slice(HEAD_ROWS))))
        return table
    paths = find_files(os.fspath(source))
    head = head_of(paths[0], encoding)
    width = least_width(head.take(slice(HEAD_ROWS))) if head else 0
    _refuse_if_more(lambda most: fewest_rows(paths, encoding, enough=most), width)
    return whole_table(source, encoding=encoding)


def _refuse_if_more(count: Callable[[int], int], width: int) -> None:
    most = most_items(width)
    if count(most) > most:
        features = f" with {width:,} or more encoded features" if width else ""
        raise InputError(f"The catalogue has over {most:,} items{features}. {size_limits()}")
