"""Finding a user's files, and telling their kinds."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.tables.labels import natural_order
from logged_bandits.tables.table import Table

FileKind = Literal["parquet", "workbook", "json lines", "delimited"]

_KINDS: dict[str, FileKind] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xls", ".xlsm", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json lines"),
}
_NOT_TABLES = frozenset({".zip", ".sav", ".dta", ".rds", ".sas7bdat"})


def find_files(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file, or several with a pattern such as '{path / '*.csv'}'.")
    matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file {source}. Check the path.")
    return [Path(match) for match in sorted(matches, key=natural_order)]


def kind_of(path: Path) -> FileKind:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as CSV or Parquet.")
    return _KINDS.get(suffix, "delimited")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read as bad input."""
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot be read ({reason!r}). Check that it is whole, or export it again.") from error


def matching_columns(tables: list[Table], paths: list[Path]) -> tuple[pa.Schema, list[dict[str, str]]]:
    """The files' common schema, and for each file its own spelling of each name."""
    first, spellings = tables[0], []
    for table, path in zip(tables, paths, strict=True):
        own = {name: found for name in first.names if (found := table.find(name)) is not None}
        if odd := [name for name in first.names if name not in own] + [n for n in table.names if n not in own.values()]:
            raise InputError(f"{path} and {paths[0]} differ in the columns {quoted(odd)}. Give files of one layout.")
        spellings.append(own)
    schemas = [
        pa.schema([(name, table.cells[own[name]].type) for name in own])
        for table, own in zip(tables, spellings, strict=True)
    ]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive"), spellings
    except pa.ArrowException as error:
        raise InputError(f"The files differ in a column's type ({error}). Give files of one layout.") from error


def check_marks(first: Table, other: Table, path: Path) -> None:
    """Files are read as one table, by one decimal mark."""
    if first.decimal_mark in (None, other.decimal_mark):
        return
    if first.decimal_mark == "," and other.decimal_mark is None:
        return
    rival = r"^\W*\d+,\d+\W*$" if first.decimal_mark == "." else r"^\W*\d+\.\d+\W*$"
    texts = [column for column in other.cells.slice(0, 200).columns if pa.types.is_string(column.type)]
    if any(pc.any(pc.match_substring_regex(column, rival)).as_py() for column in texts):
        raise InputError(f"{path} may use another decimal mark than the files before it. Save them all alike.")
