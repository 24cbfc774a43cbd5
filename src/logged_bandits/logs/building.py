"""From a table and the roles of its columns to a `Log`."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs import role_columns as read
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample
from logged_bandits.logs.screening import choose_features
from logged_bandits.tables.table import Table

MOST_ENCODED_FEATURES = 5000
NO_ROWS = "The table has a header but no rows. Give it one row per past decision."


def build_log(table: Table, roles: Roles, *, array_width: int | None = None) -> Log:
    if not len(table):
        raise InputError(NO_ROWS)
    roles = roles.checked(table)
    rows = UsableRows.of(table, roles)
    census = Census.of(rows, roles)
    census.check(rows.table)
    return with_features(featureless_log(rows, census, np.arange(census.rows), array_width, scope="whole"))


def featureless_log(
    rows: UsableRows, census: Census, position: np.ndarray, array_width: int | None, *, scope: Scope
) -> Log:
    """Some or all of the rows that the census counted, at these positions among them."""
    table = rows.table
    roles = census.roles
    action = rows.actions.recode(census.actions, unknown=-1, missing=-1)
    available, available_columns = _availability(table, census, action)
    propensity, every_propensity = _propensities(table, census, action)
    weight = (
        np.broadcast_to(1.0, len(table)) if rows.weight is None else rows.weight * census.rows / census.total_weight
    )
    unit = position if rows.cluster is None else rows.cluster
    return Log(
        census=census,
        scope=scope,
        warnings=(),
        table=table,
        encoder=Encoder((), array_width),
        sample=Sample(np.empty((len(table), 0)), action, rows.outcome.values, weight, unit, available, census.binary),
        position=position,
        unit=unit,
        propensity=propensity,
        recorded_propensities=every_propensity,
        available_columns=tuple(available_columns),
        time=read.read_time(table, roles.time) if roles.time else None,
    )


def with_features(log: Log) -> Log:
    """Choose and encode the features, and number the groups from 0 in order of appearance."""
    table = log.table
    roles = log.roles
    group = np.arange(len(log))
    if roles.cluster:
        _, first_row, group = np.unique(log.unit, return_index=True, return_inverse=True)
        group = np.argsort(np.argsort(first_row))[group]
    sample = replace(log.sample, group=group, weight=np.array(log.sample.weight))
    features, screened = choose_features(table, roles, sample, log.propensity)
    encoder = Encoder.of(features, log.encoder.array_width)
    if (width := len(encoder.columns)) > MOST_ENCODED_FEATURES:
        raise InputError(
            f"The features encode to {width:,} columns; the limit is {MOST_ENCODED_FEATURES:,}. "
            "Choose fewer with --features or --ignore."
        )
    return replace(log, sample=sample, warnings=(*log.census.notices, *screened)).encoded_by(encoder)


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


def _propensities(table: Table, census: Census, action: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The logged action's recorded probability, and every action's if they have columns."""
    roles = census.roles
    actions = census.actions
    if roles.propensity_prefix is not None:
        columns = read.columns_by_action(table, roles.propensity_prefix, actions, "--propensity-prefix")
        taken = np.flatnonzero(census.action_rows)
        if absent := [roles.propensity_prefix + actions[a] for a in taken if columns[a] is None]:
            raise InputError(f"The table has no column {quoted(absent)}. --propensity-prefix needs one per action.")
        matrix = read.read_distributions(table, columns, "--propensity-prefix")
        logged = matrix[np.arange(len(table)), action]
        complaint = "was taken, though its recorded probability is 0. A logged action's must be in (0, 1]."
        read.refuse_rows(table, roles.action, logged == 0, complaint)
        return logged, matrix
    if roles.propensity is None:
        return None, None
    cure = "Give the probability of the logged action, or leave out --propensity to have it estimated."
    if isinstance(roles.propensity, str):
        return read.read_probabilities(table, roles.propensity, zero_allowed=False, cure=cure), None
    if not 0 < roles.propensity <= 1:
        percent = "If it is a percentage, divide it by 100. " if 1 < roles.propensity <= 100 else ""
        raise InputError(f"--propensity {roles.propensity:g} is not a probability in (0, 1]. {percent}{cure}")
    return np.full(len(table), float(roles.propensity)), None
