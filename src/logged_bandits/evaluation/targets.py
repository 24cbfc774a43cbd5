"""The policies that `evaluate` takes, and what each does with rows of a log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms, Target
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_distributions, refuse_rows
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.sketch import Matches
from logged_bandits.policies.training_rows import TrainingRows
from logged_bandits.tables.columns import to_column
from logged_bandits.tables.frames import user_frame
from logged_bandits.tables.labels import Labels, key_of, position_of
from logged_bandits.tables.table import Table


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
class AppliedPolicy:
    """A policy on some rows. What its `actions` leave of a row is deferred, or goes to `never_logged`."""

    log: Log
    actions: Target
    never_logged: tuple[str, ...] = ()
    held_in: tuple[str, ...] = ()  # The columns of the log that hold its choices.
    reads: tuple[str, ...] = ()  # Those, and any others that it needs.
    deferred: np.ndarray | None = None  # The probability of leaving the row to current practice.
    training_rows: TrainingRows | None = None
    matches: dict[str, Matches] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    x: np.ndarray | None = None  # The rows as a learned policy encodes them.

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(n, k)"""
        if np.ndim(self.actions) == 2:
            return np.asarray(self.actions)
        return np.eye(len(self.log.actions))[np.broadcast_to(self.actions, self.log.cases)]

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.probabilities, np.zeros(self.log.cases) if self.deferred is None else self.deferred)

    def terms(self, evidence: Evidence) -> PolicyTerms:
        kept = 1.0 if self.deferred is None else 1 - self.deferred
        elsewhere = kept - self.probabilities.sum(axis=1) if self.never_logged else None
        return evidence.terms(self.actions, elsewhere, self.deferred)


def columns_to_read(policies: Sequence[Any], table: Table) -> list[str]:
    """Those that the policies may read, known before any of them is applied."""
    names = ["position"]  # An array may have a layer for each.
    for policy in map(unwrapped, policies):
        if isinstance(policy, PolicyColumn):
            names.append(policy.column)
        elif isinstance(policy, PolicyPrefix):
            names += table.with_prefix(policy.prefix).values()
        elif isinstance(policy, Policy):
            names += policy.columns
        elif callable(policy):
            return table.names
    return names


def unwrapped(policy: Any) -> Any:
    """The policy in a result, or in a fitted learner."""
    held = (getattr(policy, holder, None) for holder in ("policy", "model", "policy_", "model_"))
    return next((one for one in held if isinstance(one, Policy)), policy)


def prepared(name: str, policy: Any, log: Log) -> Any:
    """The policy in a form that any batch of the log can take. A function runs now, if `log` is the whole log."""
    policy = unwrapped(policy)
    if isinstance(policy, Always | PolicyColumn | PolicyPrefix | Policy):
        return policy
    if callable(policy):
        if log.cases < log.census.cases:
            return policy
        policy = _call(name, policy, log)
        if np.ndim(policy) == 0:
            return Always(policy)
    elif np.ndim(policy) == 0:
        raise InputError(
            f"Policy {name!r} is a {type(policy).__name__}. Give Always(label), PolicyColumn(column), "
            "PolicyPrefix(prefix), a learned policy, a function of the table, or an array."
        )
    return _given(name, policy, log)


def applied(name: str, policy: Any, log: Log) -> AppliedPolicy:
    """Of a `prepared` policy."""
    if isinstance(policy, Always):
        if (action := position_of(policy.label, log.actions)) is not None:
            return AppliedPolicy(log, action)
        return _from_distributions([str(policy.label)], np.ones((log.cases, 1)), log)
    if isinstance(policy, PolicyColumn):
        return _from_column(policy.column, log)
    if isinstance(policy, PolicyPrefix):
        return _from_prefix(policy.prefix, log)
    if isinstance(policy, Policy):
        return _from_model(policy, log)
    if isinstance(policy, UserArray):
        return _from_values(name, policy, log)
    # To the function, the batch is the whole log.
    census = replace(log.census, cases=log.cases, rows=log.cases, dropped={})
    alone = replace(log, census=census, position=np.arange(log.cases))
    message = (
        f"Policy {name!r} was called on one batch of rows at a time. That is right only if it treats each row on its "
        "own: a median or a rank of the table differs between batches."
    )
    found = applied(name, prepared(name, policy, alone), alone)
    return replace(found, reads=tuple(log.table.names), notices=[Notice("rule_run_in_batches", message)])


def _from_distributions(labels: Sequence[str], matrix: np.ndarray, log: Log, **more: Any) -> AppliedPolicy:
    if tuple(labels) == log.actions:
        return AppliedPolicy(log, matrix, **more)
    probabilities = np.zeros((log.cases, len(log.actions)))
    never_logged = []
    for label, column in zip(labels, matrix.T, strict=True):
        if (position := position_of(label, log.actions)) is not None:
            probabilities[:, position] += column
        elif column.any():
            never_logged.append(label)
    return AppliedPolicy(log, probabilities, tuple(never_logged), **more)


def _from_choices(chosen: Labels, log: Log, **more: Any) -> AppliedPolicy:
    action = chosen.recode(log.actions, unknown=-1, missing=-1)
    known = set(map(key_of, log.actions))
    if not (never_logged := tuple(label for label in chosen.names if key_of(label) not in known)):
        return AppliedPolicy(log, action, **more)
    return AppliedPolicy(log, (action[:, None] == np.arange(len(log.actions))).astype(float), never_logged, **more)


def _from_column(given: str, log: Log) -> AppliedPolicy:
    column = log.table.require(given, "--policy-column")
    if column in (log.roles.action, log.roles.outcome):
        raise InputError(
            f"Column {column!r} is the logged action or the outcome, which no rule knows beforehand. "
            "Current practice is always reported; name a column of recommendations."
        )
    labels = log.table.labels(column)
    if labels.counts.sum() < log.cases:
        refuse_rows(log.table, column, labels.codes < 0, "names no action. Give the policy's action for every row.")
    return _from_choices(labels, log, held_in=(column,), reads=(column,))


def _from_prefix(prefix: str, log: Log) -> AppliedPolicy:
    taken = log.roles.single_columns.values()
    columns = {label: name for label, name in log.table.with_prefix(prefix).items() if name not in taken}
    if not columns:
        expected = quoted(prefix + label for label in log.actions)
        raise InputError(f"No column starts with {prefix!r} (for --policy-prefix). Expected {expected}.")
    matrix = read_distributions(log.table, list(columns.values()), "--policy-prefix")
    matrix /= matrix.sum(axis=1, keepdims=True)
    return _from_distributions(
        list(columns), matrix, log, held_in=tuple(columns.values()), reads=tuple(columns.values())
    )


def _from_model(policy: Policy, log: Log) -> AppliedPolicy:
    if read := {log.table.find(name) for name in policy.features} & {log.roles.action, log.roles.outcome}:
        raise InputError(f"The policy reads {quoted(read)}, the action or outcome here. Learn it without that column.")
    decisions = policy.decide(log.table, intervals=False)
    logged = log.table.labels(log.roles.action).recode(policy.actions, unknown=-1, missing=-1)
    return _from_distributions(
        policy.actions,
        decisions.probabilities,
        log,
        reads=tuple(found for name in policy.columns if (found := log.table.find(name))),
        deferred=1.0 * (decisions.action == len(policy.actions)) if policy.rule.guard else None,
        training_rows=policy.training_rows,
        matches=policy.training_rows.matches_in(decisions.x, logged, log),
        notices=decisions.notices,
        x=decisions.x,
    )


def _call(name: str, rule: Callable[[Any], Any], log: Log) -> Any:
    """A rule sees neither what was done nor how it turned out."""
    roles = log.roles
    hidden = [name for name in (roles.action, roles.outcome, roles.propensity) if isinstance(name, str)]
    table = log.table
    if table.origin == "array":
        hidden = table.names[log.encoder.array_width :]
    try:
        return rule(user_frame(table, hidden))
    except KeyError as error:
        if error.args and error.args[0] in hidden:
            raise InputError(
                f"Policy {name!r} reads {error.args[0]!r}, which is not known before the action."
            ) from error
        raise


def _given(name: str, values: Any, log: Log) -> UserArray:
    """Labels, or probabilities in the order of the log's actions unless their columns are named."""
    return UserArray.of(values, log, f"Policy {name!r}", "one label per row, or probabilities", dimensions=(1, 2, 3))


def _from_values(name: str, given: UserArray, log: Log) -> AppliedPolicy:
    values = given.at(log)
    if values.ndim == 1:
        chosen = Labels.of(pa.chunked_array([to_column(values)]))
        if chosen.counts.sum() < log.cases:
            row = log.position[chosen.codes.argmin()] + 1
            raise InputError(f"Policy {name!r} names no action for row {row}. Give one for each.")
        return _from_choices(chosen, log)
    matrix = np.asarray(values, dtype=float)
    totals = matrix @ np.ones(matrix.shape[1])
    if not (matrix.min() >= 0 and (off := np.abs(totals - 1).max()) < 1e-3):
        raise InputError(f"Policy {name!r} gives no probabilities: each row must be non-negative and sum to 1.")
    return _from_distributions(given.labels, matrix / totals[:, None] if off > 1e-12 else matrix, log)
