"""Reading the recorded propensities of a log of labelled actions."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs import role_columns as read
from logged_bandits.logs.census import Census
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table


def with_propensities(log: Log) -> Log:
    logged, every = _propensities(log.table, log.census, log.sample.action)
    if logged is not None and logged.min(initial=1) < read.LEAST_PROPENSITY:
        complaint = (
            f"was taken with a recorded propensity under {read.LEAST_PROPENSITY:g}, which is too small to weight by. "
            "Check the propensities."
        )
        read.refuse_rows(log.table, log.roles.action, logged < read.LEAST_PROPENSITY, complaint)
    return replace(log, propensity=logged, recorded_propensities=every)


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
        check_followed(table, roles, chosen)
    of_one_action = roles.propensity_of is not None
    if isinstance(roles.propensity, str):
        given = read.read_probabilities(table, roles.propensity, zero_allowed=of_one_action, cure=cure)
    elif 0 < roles.propensity <= 1:
        given = np.full(len(table), float(roles.propensity))
    else:
        percent = "If it is a percentage, divide it by 100. " if 1 < roles.propensity <= 100 else ""
        raise InputError(f"--propensity {roles.propensity:g} is not a probability in (0, 1]. {percent}{cure}")
    return _logged_of(_both_propensities(given, census), table, roles, action) if of_one_action else (given, None)


def check_followed(table: Table, roles: Roles, chosen: str) -> None:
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
