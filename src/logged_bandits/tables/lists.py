"""Columns whose cells are lists: typed ones, or text as people and programs write them."""

import ast
import json
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.tables.arrow_types import plain
from logged_bandits.tables.columns import as_text
from logged_bandits.tables.labels import filled_text
from logged_bandits.tables.table import Table

_BRACKETED = r"(?s)^\[.*\]$"
_IN_ANY_BRACKETS = r"(?s)^[\[({].*[\])}]$"
_ALL_IN_QUOTES = r"""^\s*(('([^'\\]|\\.)*'|"([^"\\]|\\.)*")[\s,]*)+$"""
_SEPARATOR = "\x1f"
_ROWS_FOR_KIND = 2000


class Lists(NamedTuple):
    sizes: np.ndarray  # (n,) 0 for an empty cell.
    entries: pa.ChunkedArray  # Each row's in turn.
    amounts: np.ndarray | None = None  # One for each entry, if the cells are maps.

    @property
    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def holds_lists(table: Table, name: str) -> bool:
    """Text counts if it is in brackets, or if a good part of its cells have a `|`."""
    if not table.is_text(name):
        return table.is_nested(name)
    text = filled_text(table.column(name)[:_ROWS_FOR_KIND]).drop_null()
    shares = (pc.mean(pc.match_substring_regex(text, sign)).as_py() or 0 for sign in (_BRACKETED, r"\|"))
    return next(shares) > 0.9 or next(shares) > 0.2


def read_lists(table: Table, name: str, *, whole: np.ndarray | None = None) -> Lists:
    """`whole` marks the cells of text that are one entry. Without it, only `|` parts text outside brackets."""
    column = table.column(name)
    kind = column.type
    if pa.types.is_map(kind):
        pairs = _of_lists(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        keys, values = pairs.entries.flatten()
        return Lists(pairs.sizes, plain(keys), _amounts(values, name))
    if pa.types.is_struct(kind):
        return _of_records(column, name)
    if not table.is_nested(name):
        return _of_text(table, name, whole)
    lists = _of_lists(column)
    if pa.types.is_nested(lists.entries.type):
        raise InputError(f"Column {name!r} holds lists of lists or of records. Flatten it, or add it to --ignore.")
    return lists


def _of_lists(column: pa.ChunkedArray) -> Lists:
    sizes = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    return Lists(sizes, plain(pc.list_flatten(column)))


def _of_records(column: pa.ChunkedArray, name: str) -> Lists:
    """A sparse vector's `indices` and `values`, or else a field for each entry."""
    fields = dict(zip(column.type.names, column.flatten(), strict=True))
    if {"indices", "values"} <= fields.keys():
        indices, values = _of_lists(fields["indices"]), _of_lists(fields["values"])
        if not np.array_equal(indices.sizes, values.sizes):
            raise InputError(f"Column {name!r} has rows with more indices than values, or fewer. Correct them.")
        return indices._replace(amounts=_amounts(values.entries, name))
    amounts = np.column_stack([np.zeros((len(column), 0)), *(_amounts(one, name) for one in fields.values())])
    given = ~np.isnan(amounts)
    return Lists(
        given.sum(axis=1), pa.chunked_array([list(fields)], pa.string()).take(given.nonzero()[1]), amounts[given]
    )


def _amounts(values: pa.ChunkedArray, name: str) -> np.ndarray:
    try:
        return values.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise InputError(
            f"Column {name!r} holds records whose values are not numbers. Give each a column, or add it to --ignore."
        ) from None


def _of_text(table: Table, name: str, whole: np.ndarray | None) -> Lists:
    """Each cell is parted by its quotes, or else by the first that it has of `|`, a comma or semicolon, and spaces."""
    text = filled_text(table.column(name).cast(pa.large_string()))
    undecided = np.ones(len(text), bool) if whole is None else ~whole

    def matching(pattern: str, among: np.ndarray) -> np.ndarray:
        return among & pc.match_substring_regex(text, pattern).fill_null(False).to_numpy() if among.any() else among

    def replaced(rows: np.ndarray, pattern: str, new: str) -> pa.ChunkedArray:
        return pc.if_else(rows, pc.replace_substring_regex(text, pattern, new), text) if rows.any() else text

    bracketed = matching(_BRACKETED if whole is None else _IN_ANY_BRACKETS, undecided)
    if (cut := matching(r"\s\.\.\.[\s,]", bracketed)).any():
        raise InputError(
            f"{table.place(name, int(cut.argmax()))} was cut short by '...'. Save whole lists, or Parquet."
        )
    text = replaced(matching(r"np\.", bracketed), r"np\.\w+\(([^()]*)\)", r"\1")
    text = replaced(bracketed, r"(?s)^.(.*).$", r"\1")
    in_quotes = matching(_ALL_IN_QUOTES, bracketed)
    escaped = matching(r"\\", in_quotes)
    text = replaced(in_quotes & ~escaped, r"""(?:'([^']*)'|"([^"]*)")[\s,]*""", rf"\1\2{_SEPARATOR}")
    if escaped.any():
        cells = pa.array(map(_unescaped, text.filter(escaped).to_pylist()), text.type)
        text = pa.chunked_array([pc.replace_with_mask(text.combine_chunks(), pa.array(escaped), cells)])
    undecided &= ~in_quotes
    for separator in (r"\|", "[,;]", r"\s+"):
        parted = matching(separator, undecided)
        text = replaced(parted, separator, _SEPARATOR)
        undecided &= ~parted & (bracketed | (whole is not None))
    lists = _of_lists(pc.split_pattern(text, _SEPARATOR))
    entries = pc.utf8_trim_whitespace(lists.entries)
    kept = pc.greater(pc.binary_length(entries), 0).to_numpy()
    return Lists(np.bincount(lists.row_of_entry[kept], minlength=len(text)), entries.filter(kept))


def _unescaped(cell: str) -> str:
    """As JSON or Python wrote it. A cell that is neither stays whole."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return _SEPARATOR.join(map(as_text, parse(f"[{cell}]")))
    return cell
