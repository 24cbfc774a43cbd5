"""The policies that `evaluate` takes, and what each does with rows of a log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation import dose_targets, item_targets
from logged_bandits.evaluation.item_columns import ItemChoices
from logged_bandits.evaluation.policy_kinds import (
    Always,
    AppliedPolicy,
    PolicyColumn,
    PolicyPrefix,
    PolicyProbability,
    Shift,
)
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.catalogue import NO_ID, distinct_ids
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM
from logged_bandits.logs.role_columns import read_distributions, read_probabilities
from logged_bandits.policies.event_policy import EventPolicy, EventRanker
from logged_bandits.policies.item_policy import ItemPolicy, Ranker
from logged_bandits.policies.policy import Policy
from logged_bandits.tables.columns import to_column
from logged_bandits.tables.frames import user_frame
from logged_bandits.tables.labels import Labels, key_of, position_of
from logged_bandits.tables.served_columns import may_hold_own_outcomes
from logged_bandits.tables.table import Table
from logged_bandits.tables.wide_integers import without_wide_integers

_MOST_UNKNOWN_NAMED = 100


def columns_to_read(policies: Sequence[Any], table: Table) -> list[str]:
    """Those that the policies may read, known before any of them is applied."""
    names = ["position"]  # An array may have a layer for each.
    for policy in map(unwrapped, policies):
        if isinstance(policy, PolicyColumn | PolicyProbability):
            names.append(policy.column)
        elif isinstance(policy, PolicyPrefix):
            names += table.with_prefix(policy.prefix).values()
        elif isinstance(policy, Policy):
            names += policy.columns
        elif callable(policy):
            return table.names
    return names


def unwrapped(policy: Any) -> Any:
    """The policy in a result, in a fitted learner, or behind its own `predict`."""
    policy = without_wide_integers(policy)
    if getattr(policy, "__name__", None) == "predict" and isinstance(
        owner := unwrapped(getattr(policy, "__self__", None)), Policy
    ):
        return owner
    held = (getattr(policy, holder, None) for holder in ("policy", "model", "policy_", "model_"))
    return next((one for one in held if isinstance(one, Policy)), policy)


def prepared(name: str, policy: Any, log: Log) -> Any:
    """The policy in a form that any batch of the log can take. A function runs now, if `log` is the whole log."""
    policy = unwrapped(policy)
    if log.roles.dose and isinstance(policy, ItemPolicy | EventPolicy):
        raise InputError("A model of items does not combine with --dose. Give the policy's amounts in a column.")
    if isinstance(policy, ItemPolicy):
        return item_targets.ranker_for(policy, log)
    if isinstance(policy, EventPolicy):
        return EventRanker(policy)
    if isinstance(policy, Always | PolicyColumn | PolicyPrefix | PolicyProbability | Shift | Policy):
        return policy
    if callable(policy):
        if log.cases < log.census.cases:
            return policy
        policy = without_wide_integers(_call(name, policy, log))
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
    if isinstance(policy, Shift):
        return dose_targets.from_shift(policy.amount, log)
    if isinstance(policy, Always):
        if not (log.items or log.roles.dose) and (action := position_of(policy.label, log.actions)) is not None:
            return AppliedPolicy(log, action)
        return _from_distributions([str(policy.label)], np.ones((log.cases, 1)), log)
    if isinstance(policy, PolicyColumn):
        return _from_column(policy.column, log)
    if isinstance(policy, PolicyPrefix):
        return _from_prefix(policy.prefix, log)
    if isinstance(policy, PolicyProbability):
        return _from_probability(name, policy.column, log)
    if isinstance(policy, Ranker | EventRanker):
        return _from_ranker(policy, log)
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
    if log.roles.dose:
        return dose_targets.from_mixture(dose_targets.amounts_of(labels, "A policy", log), matrix, log, **more)
    if log.catalogue:
        items = log.catalogue.places_of(labels)
        unknown = tuple(labels[place] for place in np.flatnonzero((items < 0) & matrix.any(axis=0)).tolist())
        return AppliedPolicy(log, 0, unknown, choices=ItemChoices.of_matrix(items, matrix), **more)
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


def _from_choices(cells: pa.ChunkedArray, log: Log, refuse: Callable[[int], None], **more: Any) -> AppliedPolicy:
    """`refuse` is given the first row that names no action."""
    if log.catalogue:
        items = log.catalogue.places(cells)
        if np.any(items == NO_ID):
            refuse(int(np.argmax(items == NO_ID)))
        unknown = distinct_ids(cells.filter(items < 0))[0][:_MOST_UNKNOWN_NAMED]
        return AppliedPolicy(log, 0, tuple(unknown), choices=ItemChoices.certain(items.clip(min=NO_ITEM)), **more)
    chosen = Labels.of(cells)
    if chosen.counts.sum() < log.cases:
        refuse(int(chosen.codes.argmin()))
    action = chosen.recode(log.actions, unknown=-1, missing=-1)
    known = set(map(key_of, log.actions))
    if not (never_logged := tuple(label for label in chosen.names if key_of(label) not in known)):
        return AppliedPolicy(log, action, **more)
    return AppliedPolicy(log, (action[:, None] == np.arange(len(log.actions))).astype(float), never_logged, **more)


def _from_column(given: str, log: Log) -> AppliedPolicy:
    column = log.table.require(given, "--policy-column")
    if column in log.after_action:
        raise InputError(
            f"Column {column!r} is the logged action or the outcome, which no rule knows beforehand. "
            "Current practice is always reported; name a column of recommendations."
        )

    def refuse(row: int) -> None:
        raise InputError(f"{log.table.place(column, row)} names no action. Give the policy's action for every row.")

    more: dict[str, Any] = {"held_in": (column,), "reads": (column,), "notices": _of_a_model(column, log)}
    if log.roles.dose:
        return dose_targets.from_column(log.table, column, log, refuse, **more)
    return _from_choices(log.table.plain_column(column), log, refuse, **more)


def _of_a_model(column: str, log: Log) -> list[Notice]:
    if not may_hold_own_outcomes(column, log.table.names, log.roles.action):
        return []
    message = (
        f"If {column!r} comes from a model that was learned from these rows, its score here is too kind, and a column "
        "cannot show that. Give the model itself or, if it never saw these rows, rename the column."
    )
    reason = f"`predict` made {column!r}, with a model that may have been learned from these very rows"
    return [Notice("column_of_a_model", message, no_verdict_reason=reason)]


def _from_probability(name: str, given: str, log: Log) -> AppliedPolicy:
    column = log.table.require(given, "--policy-probability")
    if column in log.after_action:
        raise InputError(f"Column {column!r} is the logged action or the outcome. Name a column of probabilities.")
    cure = "Give the policy's probability of taking the row's logged action."
    of_logged = read_probabilities(log.table, column, zero_allowed=True, cure=cure)
    message = (
        f"Policy {name!r} is known only by its probability of the logged action. That it keeps to actions which the "
        "log supports is checked by its mean weight alone."
    )
    return AppliedPolicy(
        log,
        0,
        held_in=(column,),
        reads=(column,),
        notices=[Notice("black_box_policy", message)],
        choices=item_targets.black_box_choices(of_logged, log),
        of_logged=of_logged,
    )


def _from_ranker(ranker: Ranker | EventRanker, log: Log) -> AppliedPolicy:
    policy = ranker.policy
    _check_reads(policy, log)
    found = ranker.recommend(log.table)
    reads = (*policy.columns, *([ranker.candidates] if isinstance(ranker, Ranker) and ranker.candidates else []))
    return _from_choices(
        item_targets.own_choices(found, log),
        log,
        refuse=lambda row: None,
        reads=tuple(column for name in reads if (column := log.table.find(name))),
        **_about_training(policy, found.x, log),
        notices=[*ranker.notices, *(one for one in found.notices if one.code != "too_few_candidates")],
    )


def _from_prefix(prefix: str, log: Log) -> AppliedPolicy:
    taken = log.roles.single_columns.values()
    columns = {label: name for label, name in log.table.with_prefix(prefix).items() if name not in taken}
    if not columns:
        expected = quoted(prefix + label for label in log.actions)
        raise InputError(f"No column starts with {prefix!r} (for --policy-prefix). Expected {expected}.")
    matrix = read_distributions(log.table, list(columns.values()), "--policy-prefix")
    matrix /= matrix.sum(axis=1, keepdims=True)
    return _from_distributions(
        list(columns),
        matrix,
        log,
        held_in=tuple(columns.values()),
        reads=tuple(columns.values()),
        notices=_of_a_model(next(iter(columns.values())), log),
    )


def _check_reads(policy: Policy, log: Log) -> None:
    if read := {log.table.find(name) for name in policy.features} & set(log.after_action):
        raise InputError(f"The policy reads {quoted(read)}, the action or outcome here. Learn it without that column.")


def _from_model(policy: Policy, log: Log) -> AppliedPolicy:
    _check_reads(policy, log)
    decisions = policy.decisions(log.table, intervals=False)
    return _from_distributions(
        policy.actions,
        decisions.probabilities,
        log,
        reads=tuple(found for name in policy.columns if (found := log.table.find(name))),
        deferred=1.0 * (decisions.action == len(policy.actions)) if policy.rule.guard else None,
        notices=[notice for notice in decisions.notices if notice.code != "mixed_alone"],
        **_about_training(policy, decisions.x, log),
    )


def _about_training(policy: Policy, x: np.ndarray, log: Log) -> dict[str, Any]:
    logged = policy.places_of_logged(log)
    matches = policy.training_rows.matches_in(x, logged, log)
    return {"training_rows": policy.training_rows, "matches": matches, "x": x, "logged": logged}


def _call(name: str, rule: Callable[[Any], Any], log: Log) -> Any:
    """A rule sees neither what was done nor how it turned out."""
    roles = log.roles
    hidden = [name for name in (*log.after_action, roles.propensity) if isinstance(name, str)]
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

        def refuse(row: int) -> None:
            raise InputError(f"Policy {name!r} names no action for row {log.position[row] + 1}. Give one for each.")

        if log.roles.dose:
            return dose_targets.from_column(Table.of({name: values}), name, log, refuse)
        return _from_choices(pa.chunked_array([to_column(values)]), log, refuse)
    if log.roles.dose:
        raise InputError(f"Policy {name!r} has {values.shape[1]} columns. With --dose, give one amount for each row.")
    matrix = np.asarray(values, dtype=float)
    totals = matrix @ np.ones(matrix.shape[1])
    if not (matrix.min() >= 0 and (off := np.abs(totals - 1).max()) < 1e-3):
        raise InputError(f"Policy {name!r} gives no probabilities: each row must be non-negative and sum to 1.")
    return _from_distributions(given.labels, matrix / totals[:, None] if off > 1e-12 else matrix, log)
