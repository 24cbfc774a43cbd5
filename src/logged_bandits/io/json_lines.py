"""JSON Lines: one object a line. Nested objects become columns named `outer.inner`."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.io.lines import read_lines
from logged_bandits.tables.labels import written
from logged_bandits.tables.table import Table

_MOST_KEYS, _MOST_BATCH_RECORDS = 20_000, 16_384


def parse_object(line: str, where: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). Give one whole object a line.") from error
    if not isinstance(record, dict):
        raise InputError(f"{where} is not a JSON object. Give one object a line, as pandas does with lines=True.")
    return record


def read_json_lines(path: Path, encoding: str) -> Table:
    """Arrow's reader would refuse a column whose numbers are sometimes quoted, or sometimes "NA"."""
    records = list(_records(path, encoding))
    columns = {name: [record.get(name) for record in records] for name in _keys(records, path)}
    return Table(Table.of(columns).cells)


def json_lines_keys(path: Path, encoding: str) -> list[str]:
    return _keys(_records(path, encoding), path)


def json_lines_batches(path: Path, encoding: str, columns: list[str], rows: int) -> Iterator[Table]:
    """Every value becomes text, as in a CSV file, so that all batches have the same types."""
    records = _records(path, encoding)
    while batch := list(itertools.islice(records, min(rows, _MOST_BATCH_RECORDS))):
        texts = {name: [None if one.get(name) is None else written(one[name]) for one in batch] for name in columns}
        yield Table(pa.table({name: pa.array(values, pa.string()) for name, values in texts.items()}))


def _records(path: Path, encoding: str) -> Iterator[dict[str, Any]]:
    lines = enumerate(read_lines(path, encoding), 1)
    return (dict(_flattened(parse_object(line, f"{path}, line {number}"))) for number, line in lines if line.strip())


def _keys(records: Iterable[dict[str, Any]], path: Path) -> list[str]:
    names: dict[str, Any] = {}
    for record in records:
        names |= record
        if len(names) > _MOST_KEYS:
            raise InputError(f"{path} has over {_MOST_KEYS:,} different keys, the limit. Use the same on each line.")
    if not names:
        raise InputError(f"{path} is empty. Give one JSON object a line.")
    if "_label_cost" in names:
        raise InputError(f"{path} looks like a Vowpal Wabbit decision log. Read it with --format dsjson.")
    return list(names)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".strip(), value
