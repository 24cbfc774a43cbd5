"""JSON Lines: one object a line. Nested objects become columns named `outer.inner`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from logged_bandits.core.errors import InputError
from logged_bandits.core.table import Table
from logged_bandits.io.lines import read_lines

_MOST_KEYS = 20_000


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
    lines = enumerate(read_lines(path, encoding), 1)
    records = [dict(_flattened(parse_object(line, f"{path}, line {number}"))) for number, line in lines if line.strip()]
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise InputError(f"{path} is empty. Give one JSON object a line.")
    if "_label_cost" in names:
        raise InputError(f"{path} looks like a Vowpal Wabbit decision log. Read it with --format dsjson.")
    if len(names) > _MOST_KEYS:
        raise InputError(
            f"{path} has {len(names):,} different keys; the limit is {_MOST_KEYS:,}. Use the same keys on each line."
        )
    return Table.of({name: [record.get(name) for record in records] for name in names})


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".strip(), value
