"""JSON Lines: one object a line. Nested objects become columns named `outer.inner`.

Arrow's reader would refuse a column whose numbers are sometimes quoted, or sometimes "NA".
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.io.files import cached_while_unchanged
from logged_bandits.io.lines import BATCH_BYTES, read_lines
from logged_bandits.io.objects import File
from logged_bandits.tables.arrow_types import common_type
from logged_bandits.tables.columns import as_text, from_columns, to_column
from logged_bandits.tables.labels import written
from logged_bandits.tables.table import Table

MOST_KEYS = 20_000
_MOST_BATCH_RECORDS = 16_384
# Typed records would each take room for every key, so with more keys they are kept as their JSON text.
_MOST_KEYS_IN_LISTS, _JSON_ITEMS = 100, pa.large_list(pa.large_string())


class Keys(NamedTuple):
    """What a pass over a whole file shows, so that all its batches get the same columns and types."""

    schema: pa.Schema
    rows: int
    partly_filled: frozenset[str]


class _Cells(NamedTuple):
    """Of one key, in a batch. Records that lack it take no room."""

    rows: list[int]
    values: list[Any]


def parse_object(line: str, where: str, pairs: Callable[[Any], dict[str, Any]] | None = None) -> dict[str, Any]:
    try:
        record = json.loads(line, object_pairs_hook=pairs)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). Give one whole object a line.") from error
    if not isinstance(record, dict):
        raise InputError(f"{where} is not a JSON object. Give one object a line, as pandas does with lines=True.")
    return record


def read_json_lines(path: File, encoding: str) -> Table:
    schema = json_lines_keys(path, encoding).schema
    batches = json_lines_batches(path, encoding, schema, schema.names, _MOST_BATCH_RECORDS)
    return Table(pa.concat_tables(batch.cells for batch in batches))


def json_lines_head(path: File, encoding: str, rows: int) -> Table:
    """The first records, typed by their own values, which takes no pass over the file."""
    count, cells = next(_batches(path, encoding, rows), (0, {}))
    return Table(from_columns(((name, _array(one, count, _type_of(one.values))) for name, one in cells.items()), count))


def json_lines_batches(path: File, encoding: str, schema: pa.Schema, columns: list[str], rows: int) -> Iterator[Table]:
    for count, cells in _batches(path, encoding, min(rows, _MOST_BATCH_RECORDS)):
        arrays = {name: _array(cells.get(name, _Cells([], [])), count, schema.field(name).type) for name in columns}
        yield Table(from_columns(arrays.items(), count))


@cached_while_unchanged(files=64)
def json_lines_keys(path: File, encoding: str) -> Keys:
    types: dict[str, pa.DataType] = {}
    filled: Counter[str] = Counter()
    rows = 0
    for count, cells in _batches(path, encoding, _MOST_BATCH_RECORDS):
        rows += count
        for name, (_, values) in cells.items():
            kind = _type_of(values)
            types[name] = common_type(types.get(name, kind), kind) or pa.large_string()
            filled[name] += len(values)
        _check_keys(len(types), path)
    if not types:
        raise InputError(f"{path} is empty. Give one JSON object a line.")
    if "_label_cost" in types:
        raise InputError(f"{path} looks like a Vowpal Wabbit decision log. Read it with --format dsjson.")
    return Keys(pa.schema(types), rows, frozenset(name for name, count in filled.items() if 0 < count < rows))


def _check_keys(count: int, path: File) -> None:
    if count > MOST_KEYS:
        raise InputError(f"{path} has over {MOST_KEYS:,} different keys, the limit. Use the same on each line.")


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values))
    if kinds == {list}:
        keys = {key for items in values for item in items if isinstance(item, dict) for key in item}
        return _JSON_ITEMS if len(keys) > _MOST_KEYS_IN_LISTS else to_column(values).type
    if not kinds or kinds == {bool}:
        return pa.bool_() if kinds else pa.null()
    # A whole number that is too large for its type is an ID, whose every digit counts.
    if kinds <= {int, float} and all(abs(value) < 2**63 for value in values if type(value) is int):
        return pa.float64() if float in kinds else pa.int64()
    return pa.string()


def _array(cells: _Cells, count: int, kind: pa.DataType) -> pa.Array:
    values = cells.values
    if kind in (pa.string(), pa.large_string()):
        values = [as_text(value if isinstance(value, str) else written(value)) for value in values]
    elif kind == _JSON_ITEMS:
        values = [[json.dumps(item) for item in items] for items in values]
    elif kind == pa.float64():
        values = list(map(float, values))
    array = pa.array(values, kind, from_pandas=True)
    if len(values) == count:
        return array
    places = np.full(count, -1)
    places[cells.rows] = np.arange(len(values))
    return array.take(pa.array(places, mask=places < 0))


def _batches(path: File, encoding: str, rows: int) -> Iterator[tuple[int, dict[str, _Cells]]]:
    """The number of records in each, and their cells by key."""
    cells: dict[str, _Cells] = {}
    count = size = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        for name, value in _flattened(parse_object(line, where), where).items():
            if (column := cells.get(name)) is None:
                column = cells[name] = _Cells([], [])
                _check_keys(len(cells), path)
            if value is not None:
                column.rows.append(count)
                column.values.append(value)
        count, size = count + 1, size + len(line)
        if count == rows or size > BATCH_BYTES:
            yield count, cells
            cells, count, size = {}, 0, 0
    if count:
        yield count, cells


def _flattened(record: dict[str, Any], where: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    unfinished = [("", iter(record.items()))]
    while unfinished:
        prefix, items = unfinished[-1]
        for key, value in items:
            if isinstance(value, dict):
                unfinished.append((f"{prefix}{key}.", iter(value.items())))
                break
            if (name := f"{prefix}{key}".strip()) in flat:
                raise InputError(f"{where} has two values for the column {name!r}. Give each its own key.")
            flat[name] = value
        else:
            unfinished.pop()
    return flat
