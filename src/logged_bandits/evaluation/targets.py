"""The policies that `evaluate` takes, and what each does with rows of a log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox, Origin, SpacePolicy, Training
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyPrefix, PolicyProbability
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_distributions, read_probabilities
from logged_bandits.policies.chooser import Choices, Chooser
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommender
from logged_bandits.tables.columns import without_wide_integers
from logged_bandits.tables.frames import user_frame
from logged_bandits.tables.served_columns import may_hold_own_outcomes
from logged_bandits.tables.table import Table

_ABOUT_SERVING = ("mixed_alone", "too_few_candidates")  # These warnings do not concern evidence.


def columns_to_read(policies: Sequence[Any], table: Table) -> list[str]:
    """The columns that the policies may read, known before any policy is applied."""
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
    is_predict = getattr(policy, "__name__", None) == "predict"
    if is_predict and isinstance(owner := unwrapped(getattr(policy, "__self__", None)), Policy):
        return owner
    held = (getattr(policy, holder, None) for holder in ("policy", "model", "policy_", "model_"))
    return next((one for one in held if isinstance(one, Policy)), policy)


def prepared(name: str, policy: Any, log: Log) -> Any:
    """The policy in a form that any batch of the log can take. A function runs now, if `log` is the whole log."""
    policy = unwrapped(policy)
    if isinstance(policy, Policy):
        return policy.recommender.on_log(log)
    if isinstance(policy, Always | PolicyColumn | PolicyPrefix | PolicyProbability | SpacePolicy):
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
    # An array holds labels, or probabilities in the order of the log's actions unless their columns are named.
    return UserArray.of(policy, log, f"Policy {name!r}", "one label per row, or probabilities", dimensions=(1, 2, 3))


def applied(name: str, policy: Any, log: Log) -> AppliedPolicy:
    """What a `prepared` policy does on these rows."""
    if isinstance(policy, SpacePolicy):
        return policy.applied(log)
    if isinstance(policy, Always):
        return log.space.from_mixture(log, [str(policy.label)], np.broadcast_to(1.0, (log.cases, 1)))
    if isinstance(policy, PolicyColumn):
        return _from_column(policy.column, log)
    if isinstance(policy, PolicyPrefix):
        return _from_prefix(policy.prefix, log)
    if isinstance(policy, PolicyProbability):
        return _from_probability(name, policy.column, log)
    if isinstance(policy, Recommender):
        return _from_model(policy, log)
    if isinstance(policy, UserArray):
        return _from_values(name, policy, log)
    message = (
        f"Policy {name!r} was called on one batch of rows at a time. That is right only if it treats each row on its "
        "own: a median or a rank of the table differs between batches."
    )
    found = called_on_batch(name, policy, log)
    origin = found.origin._replace(reads=tuple(log.table.names), notices=[Notice("rule_run_in_batches", message)])
    return replace(found, origin=origin)


def called_on_batch(name: str, function: Callable[[Any], Any], log: Log) -> AppliedPolicy:
    """To the function, these rows are the whole log."""
    census = replace(log.census, cases=log.cases, rows=log.cases, dropped={})
    alone = replace(log, census=census, position=np.arange(log.cases))
    return applied(name, prepared(name, function, alone), alone)


def _from_column(given: str, log: Log) -> AppliedPolicy:
    column = log.table.require(given, "--policy-column")
    if column in log.after_action:
        raise InputError(
            f"Column {column!r} is the logged action or the outcome, which no policy can know beforehand. Current "
            "practice is always reported; name a column of recommendations."
        )

    def refuse(row: int) -> None:
        raise InputError(
            f"{log.table.place(column, row)} does not name an action. Give the policy's action for every row."
        )

    origin = Origin(held_in=(column,), reads=(column,), notices=_of_a_model(column, log))
    return replace(log.space.from_column(log, log.table, column, refuse), origin=origin)


def _of_a_model(column: str, log: Log) -> list[Notice]:
    if not may_hold_own_outcomes(column, log.table.names, log.roles.action):
        return []
    message = (
        f"If {column!r} comes from a model that was learned from these rows, its value here is too optimistic, and a "
        "column cannot show that. Give the model itself or, if it never saw these rows, rename the column."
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
        f"Policy {name!r} is known only by its probability of the logged action. So overlap can be checked only by "
        "its mean importance weight. For a full check, give its actions or all its probabilities."
    )
    origin = Origin(held_in=(column,), reads=(column,), notices=[Notice("black_box_policy", message)])
    return BlackBox(log, 0, origin=origin, of_logged=of_logged)


def _from_prefix(prefix: str, log: Log) -> AppliedPolicy:
    taken = log.roles.single_columns.values()
    columns = {label: name for label, name in log.table.with_prefix(prefix).items() if name not in taken}
    if not columns:
        expected = quoted(prefix + label for label in log.actions)
        raise InputError(f"No column starts with {prefix!r} (for --policy-prefix). Expected {expected}.")
    matrix = read_distributions(log.table, list(columns.values()), "--policy-prefix")
    matrix /= matrix.sum(axis=1, keepdims=True)
    names = tuple(columns.values())
    origin = Origin(held_in=names, reads=names, notices=_of_a_model(names[0], log))
    return replace(log.space.from_mixture(log, list(columns), matrix), origin=origin)


def _from_model(recommender: Recommender, log: Log) -> AppliedPolicy:
    policy = recommender.policy
    if read := {log.table.find(name) for name in policy.features} & set(log.after_action):
        raise InputError(f"The policy reads {quoted(read)}, the action or outcome here. Learn it without that column.")
    found = recommender.recommend(log.table, intervals=False)
    logged = recommender.places_of_logged(log)
    origin = Origin(
        reads=tuple(filter(None, map(log.table.find, [*policy.columns, *recommender.columns]))),
        notices=[*recommender.notices, *(one for one in found.notices if one.code not in _ABOUT_SERVING)],
        training=Training(policy.training_rows, policy.training_rows.matches_in(found.x, logged, log), found.x, logged),
    )
    if not isinstance(found, Choices):
        return replace(_from_actions("the model", recommender.own_choices(found, log), log), origin=origin)
    deferred = 1.0 * found.deferred if cast(Chooser, recommender).rule.guard else None
    return replace(log.space.from_mixture(log, policy.actions, found.probabilities), origin=origin, deferred=deferred)


def _from_actions(name: str, actions: np.ndarray | pa.Array, log: Log) -> AppliedPolicy:
    def refuse(row: int) -> None:
        raise InputError(f"Policy {name!r} names no action for row {log.position[row] + 1}. Give one for each.")

    table = Table.of({name: actions})
    return log.space.from_column(log, table, table.names[0], refuse)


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


def _from_values(name: str, given: UserArray, log: Log) -> AppliedPolicy:
    values = given.at(log)
    if values.ndim == 1:
        return _from_actions(name, values, log)
    if log.space.reads_amounts:
        raise InputError(f"Policy {name!r} has {values.shape[1]} columns. Give one amount for each row.")
    try:
        matrix = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Policy {name!r} is a table, so it must hold probabilities. Give labels as a Series or a list."
        ) from error
    totals = matrix @ np.ones(matrix.shape[1])
    if not (matrix.min() >= 0 and (off := np.abs(totals - 1).max()) < 1e-3):
        raise InputError(f"Policy {name!r} does not give probabilities: each row must be non-negative and sum to 1.")
    return log.space.from_mixture(log, given.labels, matrix / totals[:, None] if off > 1e-12 else matrix)
