"""From a table and the roles of its columns to a `Log`."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs import role_columns as read
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.table import Table

NO_ROWS = "The table has a header but no rows. Give it one row per past decision."


def featureless_log(
    rows: UsableRows, census: Census, position: np.ndarray, array_width: int | None, *, scope: Scope
) -> Log:
    """Some or all of the rows that the census counted, at these positions among them."""
    table = rows.table
    roles = census.roles
    action = rows.actions.recode(census.actions, unknown=-1, missing=-1)
    available, available_columns = _availability(table, census, action)
    weight = (
        np.broadcast_to(1.0, len(table)) if rows.weight is None else rows.weight * census.cases / census.total_weight
    )
    unit = position if rows.cluster is None else rows.cluster
    allowed, allowed_columns = _allowed(table, census, available)
    sample = Sample(np.empty((len(table), 0)), action, rows.outcome.values, weight, unit, available, census.binary)
    log = Log(
        census=census,
        scope=scope,
        notices=(),
        table=table,
        encoder=Encoder((), array_width),
        sample=replace(sample, allowed=allowed, history=rows.outcome.history),
        position=position,
        unit=unit,
        available_columns=tuple(available_columns),
        allowed_columns=tuple(allowed_columns),
        time=read.read_time(table, roles.time) if roles.time else None,
    )
    return roles.space.completed(log, rows.read_actions)


def _availability(table: Table, census: Census, action: np.ndarray) -> tuple[np.ndarray, list[str | None]]:
    roles = census.roles
    actions = census.actions
    if roles.available_prefix is None:
        return np.broadcast_to(True, (len(table), len(actions))), [None] * len(actions)
    columns = read.columns_by_action(table, roles.available_prefix, actions, "--available-prefix")
    available = read.read_availability(table, columns)
    complaint = f"was taken, though its {roles.available_prefix!r} column says that it was not available. Correct one."
    read.refuse_rows(table, roles.action, ~available[np.arange(len(table)), action], complaint)
    return available, columns


def _allowed(table: Table, census: Census, available: np.ndarray) -> tuple[np.ndarray | None, list[str | None]]:
    prefix = census.roles.allowed_prefix
    if prefix is None:
        return None, []
    columns = read.columns_by_action(table, prefix, census.actions, "--allowed-prefix")
    # A misspelt column would leave its action open to all, so no pattern of --ignore excuses one.
    known = {*columns, *map(table.find, census.roles.ignore)}
    if strays := [name for name in census.roles.allowed_columns(table) if name not in known]:
        raise InputError(
            f"Column {strays[0]!r} starts with --allowed-prefix {prefix!r}, but does not name an action. Rename it, "
            f"or name it in --ignore. The actions are {quoted(census.actions)}."
        )
    if not any(columns):
        raise InputError(f"--allowed-prefix {prefix!r} finds only columns that have another role. Give another.")
    allowed = read.read_availability(table, columns)
    complaint = "and its sibling columns leave this case no action. Allow at least one that is available."
    read.refuse_rows(table, next(filter(None, columns)), ~(allowed & available).any(axis=1), complaint)
    return allowed, columns
