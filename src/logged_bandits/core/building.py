"""From a table and the roles of its columns to a `Log`. This is where input is validated."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from logged_bandits.core import role_columns as read
from logged_bandits.core.encoder import Encoder
from logged_bandits.core.errors import InputError, Notice, counted, quoted
from logged_bandits.core.labels import Labels, key_of, natural_order
from logged_bandits.core.log import FEWEST_ROWS_OF_ACTION, LabelType, Log, Roles
from logged_bandits.core.sample import Sample
from logged_bandits.core.screening import choose_features
from logged_bandits.core.table import Table

MOST_ACTIONS = 1000
MOST_ENCODED_FEATURES = 5000
_FEWEST_CLUSTERS = 30


def build_log(table: Table, roles: Roles, *, from_file: bool = False, array_width: int | None = None) -> Log:
    if not len(table):
        raise InputError("The table has a header but no rows. Give it one row per past decision.")
    roles = _with_table_spellings(table, roles)
    rows_given = len(table)
    outcome, notices = read.read_outcome(table, roles.outcome, roles.success)
    kept, dropped = _usable_rows(table, roles, outcome)
    notices = [*table.notices, *dropped, *notices]
    if len(kept) < rows_given:
        table, outcome = table.take(kept), outcome[kept]
    _check_range(table, roles, outcome)

    labels = table.labels(roles.action)
    actions = _list_actions(table, roles, labels)
    action = labels.recode(actions, unknown=-1, missing=-1)
    available, available_columns = _availability(table, roles, actions, action)
    propensity, all_propensities, propensity_columns = _propensities(table, roles, actions, action, available)
    weight = read.read_weights(table, roles.weight) if roles.weight else np.ones(len(table))
    group = read.read_clusters(table, roles.cluster) if roles.cluster else np.arange(len(table))
    binary = bool(np.all((outcome == 0) | (outcome == 1))) and roles.outcome_range in (None, (0, 1))
    sample = Sample(np.empty((len(table), 0)), action, outcome, weight / weight.mean(), group, available, binary)

    taken = {*_single_columns(roles).values(), *available_columns, *propensity_columns}
    features, screened = choose_features(table, roles, taken, sample, propensity)
    encoder = Encoder.of(features, array_width)
    if (width := len(encoder.columns)) > MOST_ENCODED_FEATURES:
        raise InputError(
            f"The features encode to {width:,} columns; the limit is {MOST_ENCODED_FEATURES:,}. "
            "Choose fewer with --features or --ignore."
        )
    x, unread = encoder.transform(table)
    return Log(
        actions=actions,
        warnings=(*notices, *_action_notices(labels, actions, sample), *screened, *unread, *_doubts(roles, sample)),
        roles=roles,
        label_type=_label_type(table.column(roles.action).type, actions),
        table=table,
        from_file=from_file,
        encoder=encoder,
        sample=replace(sample, x=x),
        propensity=propensity,
        all_propensities=all_propensities,
        available_columns=tuple(available_columns),
        time=read.read_time(table, roles.time) if roles.time else None,
        dropped_rows=rows_given - len(table),
    )


def _single_columns(roles: Roles) -> dict[str, str]:
    named = {role: getattr(roles, role) for role in ("action", "outcome", "propensity", "cluster", "weight", "time")}
    return {role: name for role, name in named.items() if isinstance(name, str)}


def _with_table_spellings(table: Table, roles: Roles) -> Roles:
    if roles.propensity is not None and roles.propensity_prefix is not None:
        raise InputError("Give --propensity or --propensity-prefix, not both.")
    if isinstance(roles.propensity, str) and table.find(roles.propensity) is None:
        number = _constant(roles.propensity)
        roles = roles if number is None else replace(roles, propensity=number)
    found = {role: table.require(name, f"--{role}") for role, name in _single_columns(roles).items()}
    for role in ("action", "outcome"):
        if twins := [other for other, name in found.items() if name == found[role] and other != role]:
            raise InputError(f"Column {found[role]!r} is both --{role} and --{twins[0]}. Name one column for each.")
    return replace(roles, **found)  # type: ignore[arg-type]


def _constant(text: str) -> float | None:
    """The number in `0.25` or `1/3`."""
    top, _, bottom = text.partition("/")
    try:
        return float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        return None


def _usable_rows(table: Table, roles: Roles, outcome: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
    no_action = table.labels(roles.action).codes < 0
    no_outcome = np.isnan(outcome) & ~no_action
    reasons = {f"no action in {roles.action!r}": no_action, f"no outcome in {roles.outcome!r}": no_outcome}
    if roles.weight:
        reasons["a weight of 0"] = (table.numbers(roles.weight).values == 0) & ~no_action & ~no_outcome
    kept = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
    if len(kept) == len(table):
        return kept, []
    why = ", ".join(f"{rows.sum():,} with {reason}" for reason, rows in reasons.items() if rows.any())
    if not len(kept):
        raise InputError(f"No row can be used: {why}. Check that these are the right columns.")
    message = f"Dropped {len(table) - len(kept):,} of {counted(len(table), 'row')}: {why}."
    if no_outcome.any():
        message += " If outcomes are missing for a reason, the rest may mislead."
    return kept, [Notice("rows_dropped", message)]


def _check_range(table: Table, roles: Roles, outcome: np.ndarray) -> None:
    if roles.outcome_range is None:
        return
    low, high = roles.outcome_range
    if not -np.inf < low < high < np.inf:
        raise InputError(f"--outcome-range {low:g},{high:g} is no range. Give two finite numbers, the lower first.")
    complaint = f"is outside --outcome-range {low:g},{high:g}. Widen the range, or correct the cell."
    read.refuse_rows(table, roles.outcome, (outcome < low) | (outcome > high), complaint)


def _list_actions(table: Table, roles: Roles, labels: Labels) -> tuple[str, ...]:
    count = len(labels.names)
    scattered = count > 30 and np.median(labels.counts) == 1 and not roles.known_actions
    if count > MOST_ACTIONS or (scattered and table.kind(roles.action) == "number"):
        raise InputError(
            f"Column {roles.action!r} has {count:,} different values in {counted(len(table), 'row')}: it looks like "
            f"a continuous dose or an ID, not a choice among at most {MOST_ACTIONS:,} actions. "
            "Group it into a few bands, or check --action."
        )
    # An action can be known only from its probability or availability column.
    names = {key_of(name): name for name in (*roles.known_actions, *labels.names)}
    for prefix in (roles.propensity_prefix, roles.available_prefix):
        for label, column in (table.with_prefix(prefix) if prefix else {}).items():
            if column not in _single_columns(roles).values():
                names.setdefault(key_of(label), label)
    if len(names) < 2:
        raise InputError(
            f"Column {roles.action!r} holds only one action, {labels.names[0]!r}, so there is nothing to compare. "
            "Give a log with two or more actions, or check --action."
        )
    return tuple(sorted(names.values(), key=natural_order))


def _availability(
    table: Table, roles: Roles, actions: tuple[str, ...], action: np.ndarray
) -> tuple[np.ndarray, list[str | None]]:
    if roles.available_prefix is None:
        return np.ones((len(table), len(actions)), bool), [None] * len(actions)
    columns = read.columns_by_action(table, roles.available_prefix, actions, "--available-prefix")
    available = read.read_availability(table, columns)
    complaint = f"was taken, though its {roles.available_prefix!r} column says that it was not available. Correct one."
    read.refuse_rows(table, roles.action, ~available[np.arange(len(table)), action], complaint)
    return available, columns


def _propensities(
    table: Table, roles: Roles, actions: tuple[str, ...], action: np.ndarray, available: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None, list[str | None]]:
    """The logged action's recorded probability, every action's if known, and the columns that held them."""
    logged = np.arange(len(table)), action
    if roles.propensity_prefix is not None:
        columns = read.columns_by_action(table, roles.propensity_prefix, actions, "--propensity-prefix")
        if absent := [roles.propensity_prefix + actions[a] for a in np.unique(action) if columns[a] is None]:
            raise InputError(f"The table has no column {quoted(absent)}. --propensity-prefix needs one per action.")
        matrix = read.read_distributions(table, columns, "--propensity-prefix")
        complaint = "was taken, though its recorded probability is 0. A logged action's must be in (0, 1]."
        read.refuse_rows(table, roles.action, matrix[logged] == 0, complaint)
        return matrix[logged], matrix, columns
    if roles.propensity is None:
        return None, None, []
    cure = "Give the probability of the logged action, or leave out --propensity to have it estimated."
    if isinstance(roles.propensity, str):
        propensity = read.read_probabilities(table, roles.propensity, zero_allowed=False, cure=cure)
    elif 0 < roles.propensity <= 1:
        propensity = np.full(len(table), float(roles.propensity))
    else:
        percent = "If it is a percentage, divide it by 100. " if 1 < roles.propensity <= 100 else ""
        raise InputError(f"--propensity {roles.propensity:g} is not a probability in (0, 1]. {percent}{cure}")
    if available.sum(axis=1).max() > 2:
        return propensity, None, []
    matrix = available * (1 - propensity)[:, None]
    matrix[logged] = propensity
    return propensity, matrix, []


def _action_notices(labels: Labels, actions: tuple[str, ...], sample: Sample) -> list[Notice]:
    notices = []
    if labels.merged:
        pairs = ", ".join(f"{spelling!r} as {name!r}" for spelling, name in labels.merged[:8])
        notices.append(Notice("labels_merged", f"Actions that differ only in spelling were merged: read {pairs}."))
    counts = np.bincount(sample.action, minlength=len(actions))
    if rare := [label for label, count in zip(actions, counts, strict=True) if count < FEWEST_ROWS_OF_ACTION]:
        message = (
            f"Too rare to judge, with under {FEWEST_ROWS_OF_ACTION} rows: {quoted(rare)}. A learned policy avoids "
            "such an action. Log more of it, or merge it with a similar one."
        )
        notices.append(Notice("rare_action", message))
    return notices


def _doubts(roles: Roles, sample: Sample) -> list[Notice]:
    notices = []
    if roles.cluster and (clusters := sample.group.max() + 1) < _FEWEST_CLUSTERS:
        message = f"{roles.cluster!r} has only {clusters} clusters. Intervals are rough with under {_FEWEST_CLUSTERS}."
        notices.append(Notice("few_clusters", message))
    if np.ptp(sample.outcome) == 0:
        message = f"Every row has the same outcome, {sample.outcome[0]:g}, so no action can differ. Check --outcome."
        notices.append(Notice("constant_outcome", message))
    return notices


def _label_type(arrow_type: pa.DataType, actions: tuple[str, ...]) -> LabelType:
    if pa.types.is_boolean(arrow_type) and len(actions) == 2:
        return "boolean"
    if not all(re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", label) for label in actions):
        return "text"  # An action known only from a column's name need not be a number.
    if pa.types.is_integer(arrow_type):
        return "integer"
    return "float" if pa.types.is_floating(arrow_type) else "text"
