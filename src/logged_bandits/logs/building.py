"""From a table and the roles of its columns to a `Log`."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs import role_columns as read
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.doses import LoggedDoses, read_densities, read_doses
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.logged_items import LoggedItems
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.labels import position_of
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
    doses = _doses(table, roles)
    propensity, every_propensity = (None, None) if doses else _propensities(table, census, action)
    if propensity is not None and propensity.min(initial=1) < read.LEAST_PROPENSITY:
        complaint = (
            f"was taken with a recorded propensity under {read.LEAST_PROPENSITY:g}, which is too small to weight by. "
            "Check the propensities."
        )
        read.refuse_rows(table, roles.action, propensity < read.LEAST_PROPENSITY, complaint)
    weight = (
        np.broadcast_to(1.0, len(table)) if rows.weight is None else rows.weight * census.cases / census.total_weight
    )
    items = None
    if roles.items and rows.items is not None:
        items = LoggedItems.of(table, roles.items.catalogue, roles.action, roles.candidates, rows.items)
    unit = position if rows.cluster is None else rows.cluster
    allowed, allowed_columns = _allowed(table, census, available)
    sample = Sample(np.empty((len(table), 0)), action, rows.outcome.values, weight, unit, available, census.binary)
    return Log(
        census=census,
        scope=scope,
        notices=(),
        table=table,
        encoder=Encoder((), array_width),
        sample=replace(sample, allowed=allowed, follow_up=rows.follow_up, doses=doses),
        position=position,
        unit=unit,
        propensity=propensity,
        recorded_propensities=every_propensity,
        available_columns=tuple(available_columns),
        allowed_columns=tuple(allowed_columns),
        time=read.read_time(table, roles.time) if roles.time else None,
        items=items,
    )


def _doses(table: Table, roles: Roles) -> LoggedDoses | None:
    if roles.dose_grid is None:
        return None
    doses = LoggedDoses(roles.dose_grid, read_doses(table, roles.action))
    if chosen := roles.chosen_column(table):
        _check_followed(table, roles, chosen)
    return (
        doses if roles.propensity is None else replace(doses, recorded=read_densities(table, roles.propensity, doses))
    )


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
    # A misspelt column would leave its action open to all.
    if strays := [name for name in census.roles.allowed_columns(table) if name not in columns]:
        raise InputError(
            f"Column {strays[0]!r} starts with --allowed-prefix {prefix!r}, but names no action. Rename it: the "
            f"actions are {quoted(census.actions)}."
        )
    if not any(columns):
        raise InputError(f"--allowed-prefix {prefix!r} finds only columns that have another role. Give another.")
    allowed = read.read_availability(table, columns)
    complaint = "and its sibling columns leave this case no action. Allow at least one that is available."
    read.refuse_rows(table, next(filter(None, columns)), ~(allowed & available).any(axis=1), complaint)
    return allowed, columns


def _propensities(table: Table, census: Census, action: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The logged action's recorded probability, and every action's if they have columns."""
    roles = census.roles
    actions = census.actions
    if roles.propensity_prefix is not None:
        columns = read.columns_by_action(table, roles.propensity_prefix, actions, "--propensity-prefix")
        taken = np.flatnonzero(census.action_rows)
        if absent := [roles.propensity_prefix + actions[a] for a in taken if columns[a] is None]:
            raise InputError(f"The table has no column {quoted(absent)}. --propensity-prefix needs one per action.")
        return _logged_of(read.read_distributions(table, columns, "--propensity-prefix"), table, roles, action)
    if roles.propensity is None:
        return None, None
    cure = "Give the probability of the logged action, or leave out --propensity to have it estimated."
    if chosen := roles.chosen_column(table):
        cure = "Give it for every row or, to have all of them estimated, add it to --ignore and leave out --propensity."
        _check_followed(table, roles, chosen)
    of_one_action = roles.propensity_of is not None
    if isinstance(roles.propensity, str):
        given = read.read_probabilities(table, roles.propensity, zero_allowed=of_one_action, cure=cure)
    elif 0 < roles.propensity <= 1:
        given = np.full(len(table), float(roles.propensity))
    else:
        percent = "If it is a percentage, divide it by 100. " if 1 < roles.propensity <= 100 else ""
        raise InputError(f"--propensity {roles.propensity:g} is not a probability in (0, 1]. {percent}{cure}")
    return _logged_of(_both_propensities(given, census), table, roles, action) if of_one_action else (given, None)


def _check_followed(table: Table, roles: Roles, chosen: str) -> None:
    if chosen == roles.action:
        return
    taken = table.labels(roles.action)
    overridden = table.labels(chosen).recode(taken.names, unknown=-1, missing=-1) != taken.codes
    complaint = (
        f"is not the row's {chosen!r}, so {roles.propensity!r} is not its probability. Give --action {chosen!r} to "
        "judge the choices, whether or not they were followed; or leave out --propensity."
    )
    read.refuse_rows(table, roles.action, overridden, complaint)


def _both_propensities(given: np.ndarray, census: Census) -> np.ndarray:
    """(n, 2), from the probability of the action that --propensity-of names."""
    label = census.roles.propensity_of
    if len(census.actions) != 2:
        raise InputError(
            f"--propensity-of needs two actions, and the log has {len(census.actions)}. Give the logged action's "
            "probability without it, or every action's with --propensity-prefix."
        )
    if (named := position_of(label, census.actions)) is None:
        raise InputError(f"--propensity-of {label!r} is not an action. Name one of {quoted(census.actions)}.")
    return np.column_stack([given, 1 - given] if named == 0 else [1 - given, given])


def _logged_of(matrix: np.ndarray, table: Table, roles: Roles, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    logged = matrix[np.arange(len(table)), action]
    complaint = "was taken, though its recorded probability is 0. A logged action's must be in (0, 1]."
    read.refuse_rows(table, roles.action, logged == 0, complaint)
    return logged, matrix
