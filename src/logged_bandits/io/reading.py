"""Reading tables and logs, from files or from memory."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from logged_bandits.core.building import build_log
from logged_bandits.core.errors import InputError, quoted
from logged_bandits.core.labels import natural_order
from logged_bandits.core.log import Log, Roles
from logged_bandits.core.table import Table
from logged_bandits.io.delimited import read_delimited

_NOT_TABLES = frozenset({".xlsx", ".xls", ".xlsm", ".ods", ".json", ".jsonl", ".zip", ".sav", ".dta", ".rds"})


def read_log(
    source: Any,
    *,
    action: str,
    outcome: str,
    propensity: str | float | None = None,
    propensity_prefix: str | None = None,
    available_prefix: str | None = None,
    outcome_range: tuple[float, float] | None = None,
    features: Sequence[str] | str | None = None,
    ignore: Sequence[str] | str = (),
    minimize: bool = False,
    success: object = None,
    cluster: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    randomised: bool = False,
    encoding: str = "utf-8",
) -> Log:
    """Read a log of past decisions, one per row, from a path, a glob, or a pandas, Polars or Arrow table.

    Args:
        action: The column that says what was done.
        outcome: The column that says how it turned out: numbers, yes/no, or text with `success`.
        propensity: The column with the probability of the logged action, or one number for all rows.
            Without this or `propensity_prefix`, probabilities are estimated.
        propensity_prefix: Columns `<prefix><label>` hold every action's probability.
        available_prefix: Columns `<prefix><label>` say whether the case may get that action.
        outcome_range: The lowest and highest outcome possible.
        features: Names or `*` patterns of what was known before the action. Default: every other usable column.
        ignore: Names or `*` patterns of columns that are not features.
        minimize: Whether a lower outcome is better.
        success: The outcome's label that counts as 1; the others count as 0.
        cluster: The column shared by rows that belong together, such as one person's.
        weight: The column of sampling weights.
        time: The column of dates or numbers by which the latest rows are held out.
        randomised: Whether the log is a trial, so that nothing hidden can have swayed the actions.
        encoding: The encoding of a text file.
    """
    table = open_table(source, encoding=encoding)
    roles = Roles(
        action=str(action),
        outcome=str(outcome),
        propensity=propensity,
        propensity_prefix=propensity_prefix,
        available_prefix=available_prefix,
        outcome_range=None if outcome_range is None else (float(outcome_range[0]), float(outcome_range[1])),
        features=None if features is None else table.split_names(features),
        ignore=table.split_names(ignore),
        minimize=minimize,
        success=None if success is None else str(success),
        cluster=cluster,
        weight=weight,
        time=time,
        randomised=randomised,
    )
    return build_log(table, roles, from_file=isinstance(source, str | os.PathLike))


def read_table(source: str | os.PathLike[str], *, encoding: str = "utf-8") -> Any:
    """Read a file by the rules of `read_log`, as a pandas frame that `Policy.predict` takes."""
    return open_table(source, encoding=encoding).typed().for_rule(hidden=())


def open_table(source: Any, *, encoding: str = "utf-8") -> Table:
    if not isinstance(source, str | os.PathLike):
        return Table.of(source)
    paths = _paths(os.fspath(source))
    tables = [_read_file(path, encoding) for path in paths]
    return tables[0] if len(tables) == 1 else _joined(tables, paths)


def _paths(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file, or several with a pattern such as '{path / '*.csv'}'.")
    matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file {source}. Check the path.")
    return [Path(match) for match in sorted(matches, key=natural_order)]


def _read_file(path: Path, encoding: str) -> Table:
    suffix = path.suffix.lower()
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as CSV or Parquet.")
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
        if suffix in (".parquet", ".pq"):
            with pyarrow.parquet.ParquetFile(path) as file:
                return Table(file.read().replace_schema_metadata())
        return read_delimited(path, encoding)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = str(error).splitlines()[0][:200]
        raise InputError(f"{path} cannot be read ({reason!r}). Check that it is whole, or export it again.") from error


def _joined(tables: list[Table], paths: list[Path]) -> Table:
    first, parts = tables[0], []
    for table, path in zip(tables, paths, strict=True):
        names = [table.find(name) for name in first.names]
        odd = [name for name in first.names if table.find(name) is None] + [n for n in table.names if n not in names]
        if odd:
            raise InputError(f"{path} and {paths[0]} differ in the columns {quoted(odd)}. Give files of one layout.")
        parts.append(table.cells.select(names).rename_columns(first.names))
    try:
        cells = pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files differ in a column's type ({error}). Give files of one layout.") from error
    return replace(first, cells=cells, notices=tuple(dict.fromkeys(n for table in tables for n in table.notices)))
