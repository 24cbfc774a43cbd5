"""The policies that `evaluate` takes, each turned into (n, k) probabilities on a log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.core.errors import InputError, Notice, quoted
from logged_bandits.core.labels import Labels, position_of
from logged_bandits.core.log import Log
from logged_bandits.core.policy import Policy
from logged_bandits.core.role_columns import read_distributions, refuse_rows
from logged_bandits.core.table import to_column


@dataclass(frozen=True)
class Always:
    """The policy that gives every case this action."""

    label: object


@dataclass(frozen=True)
class PolicyColumn:
    """The policy whose action for each row is in this column."""

    column: str


@dataclass(frozen=True)
class PolicyPrefix:
    """The policy whose probabilities are in the columns `<prefix><label>`."""

    prefix: str


@dataclass(frozen=True, eq=False)
class Target:
    probabilities: np.ndarray  # (n, k) on the log's actions. The rest of a row is deferred, or went to `never_logged`.
    never_logged: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # The columns of the log that hold it.
    deferred: np.ndarray | float = 0.0  # The probability of leaving the row to current practice.
    saw_these_rows: bool = False
    notices: list[Notice] = field(default_factory=list)

    @property
    def elsewhere(self) -> np.ndarray | float:
        return 1 - self.deferred - self.probabilities.sum(axis=1) if self.never_logged else 0.0


def resolve(name: str, policy: Any, log: Log) -> Target:
    for holder in ("policy", "model", "policy_", "model_"):  # A result, or a fitted learner.
        if isinstance(held := getattr(policy, holder, None), Policy):
            policy = held
    if isinstance(policy, Always):
        return _from_choices([str(policy.label)], np.zeros(len(log), int), log)
    if isinstance(policy, PolicyColumn):
        return _from_column(policy.column, log)
    if isinstance(policy, PolicyPrefix):
        return _from_prefix(policy.prefix, log)
    if isinstance(policy, Policy):
        return _from_model(policy, log)
    if callable(policy):
        return _from_values(name, _call(name, policy, log), log)
    if np.ndim(policy) in (1, 2, 3):
        return _from_values(name, policy, log)
    raise InputError(
        f"Policy {name!r} is a {type(policy).__name__}. Give Always(label), PolicyColumn(column), "
        "PolicyPrefix(prefix), a learned policy, a function of the table, or an array."
    )


def _from_distributions(labels: Sequence[str], matrix: np.ndarray, log: Log, **more: Any) -> Target:
    probabilities, never_logged = np.zeros((len(log), len(log.actions))), []
    for label, column in zip(labels, matrix.T, strict=True):
        if (position := position_of(label, log.actions)) is not None:
            probabilities[:, position] += column
        elif column.any():
            never_logged.append(label)
    return Target(probabilities, tuple(never_logged), **more)


def _from_choices(labels: Sequence[str], chosen: np.ndarray, log: Log, **more: Any) -> Target:
    positions = [position_of(label, log.actions) for label in labels]
    action = np.array([-1 if position is None else position for position in positions])[chosen]
    never_logged = tuple(labels[index] for index in np.unique(chosen[action < 0]))
    return Target((action[:, None] == np.arange(len(log.actions))).astype(float), never_logged, **more)


def _from_column(given: str, log: Log) -> Target:
    column = log.table.require(given, "--policy-column")
    if column in (log.roles.action, log.roles.outcome):
        raise InputError(
            f"--policy-column {column!r} is the logged action or the outcome, which no rule knows beforehand. "
            "Current practice is always reported; name a column of recommendations."
        )
    labels = log.table.labels(column)
    refuse_rows(log.table, column, labels.codes < 0, "names no action. Give the policy's action for every row.")
    return _from_choices(labels.names, labels.codes, log, columns=(column,))


def _from_prefix(prefix: str, log: Log) -> Target:
    roles = log.roles
    taken = (roles.action, roles.outcome, roles.propensity, roles.weight, roles.cluster, roles.time)
    columns = {label: name for label, name in log.table.with_prefix(prefix).items() if name not in taken}
    if not columns:
        expected = quoted(prefix + label for label in log.actions)
        raise InputError(f"No column starts with {prefix!r} (for --policy-prefix). Expected {expected}.")
    matrix = read_distributions(log.table, list(columns.values()), "--policy-prefix")
    matrix /= matrix.sum(axis=1, keepdims=True)
    return _from_distributions(list(columns), matrix, log, columns=tuple(columns.values()))


def _from_model(policy: Policy, log: Log) -> Target:
    if read := {log.table.find(name) for name in policy.features} & {log.roles.action, log.roles.outcome}:
        raise InputError(f"The policy reads {quoted(read)}, the action or outcome here. Learn it without that column.")
    decisions = policy.decide(log.table, brief=True)
    logged = log.table.labels(log.roles.action).recode(policy.actions, unknown=-1, missing=-1)
    overlap = policy.training_rows.overlap(policy.encoder.transform(log.table)[0], logged, log)
    deferred = 1.0 * (decisions.action == len(policy.actions))
    return _from_distributions(
        policy.actions,
        decisions.probabilities,
        log,
        deferred=deferred,
        saw_these_rows=overlap,
        notices=decisions.notices,
    )


def _call(name: str, rule: Callable[[Any], Any], log: Log) -> Any:
    """A rule sees neither what was done nor how it turned out."""
    roles = log.roles
    hidden = [name for name in (roles.action, roles.outcome, roles.propensity) if isinstance(name, str)]
    table = log.table.typed() if log.from_file else log.table
    if table.origin == "array":
        hidden = table.names[log.encoder.array_width :]
    try:
        return rule(table.for_rule(hidden))
    except KeyError as error:
        if error.args and error.args[0] in hidden:
            raise InputError(
                f"Policy {name!r} reads {error.args[0]!r}, which is not known before the action."
            ) from error
        raise


def _from_values(name: str, values: Any, log: Log) -> Target:
    """Labels, or probabilities in the order of the log's actions unless their columns are named."""
    values = _at_positions(values, log)
    rows, labels = len(log), list(map(str, getattr(values, "columns", log.actions)))
    if np.ndim(values) == 0:
        return _from_choices([str(values)], np.zeros(rows, int), log)
    if np.shape(values) not in ((rows,), (rows, len(labels))):
        dropped = f" after {log.dropped_rows:,} were dropped" if log.dropped_rows else ""
        raise InputError(
            f"Policy {name!r} has shape {np.shape(values)}, but the log has {rows:,} rows{dropped}. "
            f"Give one label per row, or probabilities with one column for each of {quoted(log.actions)}."
        )
    if np.ndim(values) == 1:
        chosen = Labels.of(pa.chunked_array([to_column(values)]))
        if (chosen.codes < 0).any():
            raise InputError(f"Policy {name!r} names no action for row {chosen.codes.argmin() + 1}. Give one for each.")
        return _from_choices(chosen.names, chosen.codes, log)
    matrix = np.asarray(values, dtype=float)
    totals = matrix.sum(axis=1, keepdims=True)
    if not (matrix.min() >= 0 and np.abs(totals - 1).max() < 1e-3):
        raise InputError(f"Policy {name!r} gives no probabilities: each row must be non-negative and sum to 1.")
    return _from_distributions(labels, matrix / totals, log)


def given_predictions(values: Any, log: Log) -> np.ndarray:
    predicted = np.asarray(_at_positions(values, log), dtype=float)
    if predicted.shape != log.sample.available.shape or not np.isfinite(predicted).all():
        raise InputError(
            f"outcome_predictions must be finite, with a row for each of {len(log):,} and a column for each of "
            f"{quoted(log.actions)}."
        )
    return predicted


def _at_positions(values: Any, log: Log) -> Any:
    """Open Bandit Pipeline's [row, action, position] as [row, action], at each row's own position."""
    if np.ndim(values) != 3:
        return values
    position = log.table.numbers("position").values if "position" in log.table.names else np.zeros(len(log))
    if not log.roles.known_actions and "position" in log.table.names:
        raise InputError(
            "A 3-D array needs a log read from bandit_feedback, whose positions count from 0. Give (n, k)."
        )
    if len(values) != len(log) or not np.isin(position, np.arange(np.shape(values)[2])).all():
        raise InputError(
            f"An array of shape {np.shape(values)} does not cover the log's {len(log):,} rows and their positions."
        )
    return np.asarray(values)[np.arange(len(log)), :, position.astype(int)]
