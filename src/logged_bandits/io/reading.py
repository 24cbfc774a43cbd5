"""Reading tables and logs, from files or from memory."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet

from logged_bandits.core.building import build_log
from logged_bandits.core.errors import InputError, Notice, quoted
from logged_bandits.core.labels import natural_order
from logged_bandits.core.log import Log, Roles
from logged_bandits.core.table import Table
from logged_bandits.io.delimited import read_delimited
from logged_bandits.io.dsjson import dsjson_events
from logged_bandits.io.events import Event, event_roles, events_table
from logged_bandits.io.json_lines import read_json_lines
from logged_bandits.io.lines import read_lines
from logged_bandits.io.obp import feedback_table, is_bandit_feedback
from logged_bandits.io.vw_text import vw_events
from logged_bandits.io.workbook import read_workbook

Format = Literal["vw", "dsjson"]

_WORKBOOKS = frozenset({".xlsx", ".xls", ".xlsm", ".xlsb", ".ods"})
_JSON_LINES = frozenset({".jsonl", ".ndjson", ".json"})
_NOT_TABLES = frozenset({".zip", ".sav", ".dta", ".rds", ".sas7bdat"})


def read_log(
    source: Any,
    *,
    action: str | None = None,
    outcome: str | None = None,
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
    format: Format | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Log:
    """Read a log of past decisions, one per row, from a path, a glob, or a pandas, Polars or Arrow table.

    Open Bandit Pipeline's `bandit_feedback`, and a file with a `format`, say themselves which column is what.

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
        format: "vw" for Vowpal Wabbit's --cb or --cb_adf text, or "dsjson". The outcome is then the cost, minimised.
        sheet: The sheet to read, of a workbook with several.
        encoding: The encoding of a text file.
    """
    columns: dict[str, Any] = {
        "action": action,
        "outcome": outcome,
        "propensity": propensity,
        "propensity_prefix": propensity_prefix,
        "available_prefix": available_prefix,
        "success": None if success is None else str(success),
        "weight": weight,
    }
    given = {role: name for role, name in columns.items() if name is not None}
    if is_bandit_feedback(source) and not given:
        table, given = feedback_table(source)
    elif format is not None and given:
        raise InputError(
            f"--format {format} says itself which column is what. Leave out --{next(iter(given)).replace('_', '-')}."
        )
    elif format is None and (action is None or outcome is None):
        raise InputError("Name the columns with --action and --outcome, or read a Vowpal Wabbit log with --format.")
    else:
        table = open_table(source, format=format, sheet=sheet, encoding=encoding)
        given = event_roles(table) if format else given | {"action": str(action), "outcome": str(outcome)}
    roles = Roles(
        **given,
        outcome_range=None if outcome_range is None else (float(outcome_range[0]), float(outcome_range[1])),
        features=None if features is None else table.split_names(features),
        ignore=table.split_names(ignore),
        minimize=minimize or format is not None,
        cluster=cluster,
        time=time,
        randomised=randomised,
    )
    return build_log(table, roles, from_file=isinstance(source, str | os.PathLike))


def read_table(source: str | os.PathLike[str], *, sheet: str | None = None, encoding: str = "utf-8") -> Any:
    """Read a file by the rules of `read_log`, as a pandas frame that `Policy.predict` takes."""
    return open_table(source, sheet=sheet, encoding=encoding).typed().for_rule(hidden=())


def open_table(
    source: Any, *, format: Format | None = None, sheet: str | None = None, encoding: str = "utf-8"
) -> Table:
    if format not in (None, "vw", "dsjson") or (format and not isinstance(source, str | os.PathLike)):
        raise InputError(f"--format {format!r} cannot be used here. Give 'vw' or 'dsjson', with the path of a file.")
    if not isinstance(source, str | os.PathLike):
        return Table.of(source)
    paths = _paths(os.fspath(source))
    if format:
        notices: list[Notice] = []
        events: list[Event] = []
        for path in paths:
            with _reading(path):
                lines = read_lines(path, encoding)
                events += vw_events(lines, str(path)) if format == "vw" else dsjson_events(lines, str(path), notices)
        return events_table(events, os.fspath(source), notices)
    tables = [_read_file(path, sheet, encoding) for path in paths]
    return tables[0] if len(tables) == 1 else _joined(tables, paths)


def _paths(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file, or several with a pattern such as '{path / '*.csv'}'.")
    matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file {source}. Check the path.")
    return [Path(match) for match in sorted(matches, key=natural_order)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot be read ({reason!r}). Check that it is whole, or export it again.") from error


def _read_file(path: Path, sheet: str | None, encoding: str) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _NOT_TABLES:
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as CSV or Parquet.")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet.")
    with _reading(path):
        if suffix in (".parquet", ".pq"):
            with pyarrow.parquet.ParquetFile(path) as file:
                return Table(file.read().replace_schema_metadata())
        if suffix in _WORKBOOKS:
            return read_workbook(path, sheet)
        return read_json_lines(path, encoding) if suffix in _JSON_LINES else read_delimited(path, encoding)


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
