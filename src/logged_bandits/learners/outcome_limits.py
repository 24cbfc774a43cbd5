"""`--at-most` and `--at-least`: reading a limit on another outcome, meeting it, and judging it on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.base.moments import weighted_mean
from logged_bandits.evaluation.gains import OtherOutcomeEvidence
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.policies.limits import Limits, Load, exceeds, number_or_percentage
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.combined import Blend
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor

_CORRECTIONS = 2


@dataclass(frozen=True)
class OutcomeLimit:
    column: str
    bound: float
    sign: int  # 1 for at most, and -1 for at least.
    price: float = 0.0  # What a unit of it takes off a tailored rule's reward, whatever the bound.

    @property
    def option(self) -> str:
        return f"--at-{'most' if self.sign > 0 else 'least'} {self.column}={self.bound:g}"

    def as_upper_limit(self, value: Estimate) -> Estimate:
        return value if self.sign > 0 else -value

    def is_shown(self, value: Estimate) -> bool:
        high = self.as_upper_limit(value).high
        return high is not None and high <= self.sign * self.bound


def read_outcome_limits(log: Log, at_most: Mapping[str, Any], at_least: Mapping[str, Any]) -> tuple[OutcomeLimit, ...]:
    others = {one.column: one for one in log.other_outcomes}
    limits = []
    for sign, option, given in ((1, "--at-most", at_most), (-1, "--at-least", at_least)):
        for name, written in given.items():
            limit = OutcomeLimit(log.table.require(name, option), number_or_percentage(written), sign)
            if not np.isfinite(limit.bound):
                raise InputError(f"{option} {name}={written} is not a limit. Give a number, such as 0.05 or 5%.")
            low, high = others[limit.column].range
            if sign * limit.bound < min(sign * low, sign * high) or (others[limit.column].binary and limit.bound > 1):
                raise InputError(
                    f"{limit.option} is outside the values of {limit.column!r}, which run from {low:g} to {high:g}. "
                    "Give a limit on their mean."
                )
            limits.append(limit)
    for upper, lower in combinations(limits, 2):  # The upper limits come first.
        if upper.column == lower.column and upper.sign > lower.sign and upper.bound < lower.bound:
            raise InputError(f"No policy can meet both {upper.option} and {lower.option}. Loosen one.")
    return tuple(limits)


class ModelledOutcome(NamedTuple):
    """Another outcome on a task's rows, as (n, k) arrays."""

    predictor: Predictor
    out_of_fold: np.ndarray
    scores: np.ndarray  # Doubly robust.

    @classmethod
    def of(cls, task: PolicyTask, column: str, *, tailored: bool) -> Self:
        own, observed = task.other_tasks[column]
        predictor = own.visible_outcome.predictor
        out_of_fold = np.empty(task.costs.shape)
        out_of_fold[observed] = own.visible_outcome.out_of_fold
        if not observed.all():
            out_of_fold[~observed] = predictor.predict(task.sample.x[~observed])
        # The rows that have this outcome stand for the others in the correction.
        stands_for = own.sample.weight / task.sample.weight[observed]
        stands_for *= task.sample.weight.sum() / own.sample.weight.sum()
        scores = out_of_fold.copy()
        scores[observed] += stands_for[:, None] * (own.scores - out_of_fold[observed])
        if tailored:
            return cls(predictor, out_of_fold, scores)
        means = np.average(scores, axis=0, weights=task.sample.weight)
        return cls(Constant(means), np.broadcast_to(means, scores.shape), scores)


def within_limits(
    rule: Rule, task: PolicyTask, limits: Limits, outcome_limits: Sequence[OutcomeLimit], *, tailored: bool
) -> tuple[Rule, list[Notice]]:
    """The rule, with a price on each limited outcome's model.

    A policy seeks out the cases whose harm its model understates. So each limit is moved by what the out-of-fold
    residuals show of that error, for the policy that out-of-fold predictions would give.
    """
    sample = task.sample
    seed = task.models.seed
    models = [ModelledOutcome.of(task, limit.column, tailored=tailored) for limit in outcome_limits]
    errors = [0.0] * len(models)

    def loads(predicted: Sequence[np.ndarray]) -> list[Load]:
        each = zip(outcome_limits, predicted, errors, strict=True)
        return [Load(limit.sign * values, limit.sign * (limit.bound - error)) for limit, values, error in each]

    rule, expected = _calmed(rule, task) if tailored else (rule, rule.scorer.predict(sample.x))
    fixed = _slopes(rule, outcome_limits, tailored * np.array([limit.price for limit in outcome_limits]))
    expected = expected + np.tensordot(fixed, np.array([one.out_of_fold for one in models]), 1)
    for _ in range(_CORRECTIONS):
        predicted = [one.out_of_fold for one in models]
        rewards = rule.rewards(expected, sample.permitted)
        solved = limits.solve(rewards, task.costs, sample.weight, seed, loads(predicted))
        charged = expected + np.tensordot(_slopes(rule, outcome_limits, solved.load_prices), np.array(predicted), 1)
        policy = replace(rule, prices=solved.prices).distribution(sample.x, sample.permitted, task.costs, charged)
        terms = [np.sum(policy * (one.scores - one.out_of_fold), axis=1) for one in models]
        errors = [float(np.average(one, weights=sample.weight)) for one in terms]

    notices = []
    for limit, model, is_met in zip(outcome_limits, models, solved.loads_met, strict=True):
        if tailored and task.reports and not is_met:
            reached = weighted_mean(np.sum(policy * model.scores, axis=1), sample.weight, sample.group)
            notices += _unreachable(limit, reached, alone=len(outcome_limits) == 1 and not limits.bind)

    cases = task.cases
    predicted = [one.predictor.predict(cases.x) for one in models]
    rewards = rule.rewards(rule.scorer.predict(cases.x) + np.tensordot(fixed, np.array(predicted), 1), cases.available)
    solved = limits.solve(rewards, cases.costs, cases.weight, seed, loads(predicted))
    scorer = Blend(
        (rule.scorer, *(one.predictor for one in models)),
        np.r_[1.0, fixed + _slopes(rule, outcome_limits, solved.load_prices)],
        np.zeros(sample.n_actions),
    )
    return replace(rule, scorer=scorer, scores="preference", prices=solved.prices), notices


def _calmed(rule: Rule, task: PolicyTask) -> tuple[Rule, np.ndarray]:
    """The rule and its out-of-fold scores, with differences between cases shrunk unless they are beyond chance.

    Under a limit, cases are ranked by benefit over harm, so noise in the benefit takes places from safer cases.
    """
    sample = task.sample
    expected = task.visible_outcome.out_of_fold
    means = np.average(expected, axis=0, weights=sample.weight)

    def differences(values: np.ndarray) -> np.ndarray:
        within_case = values - values.mean(axis=1, keepdims=True)
        return within_case - np.average(within_case, axis=0, weights=sample.weight)

    observed = task.sign * (task.scores + task.price_of_cost * task.costs)
    terms = np.sum(differences(expected) * differences(observed) * task.supported, axis=1)
    agreement = weighted_mean(terms, sample.weight, sample.group)
    if not agreement.std_error or agreement.value is None:
        return rule, expected
    kept = 1 - 1 / max(agreement.value / (CRITICAL_Z * agreement.std_error), 1) ** 2
    scorer = Blend((rule.scorer,), np.array([kept]), (1 - kept) * means)
    return replace(rule, scorer=scorer), kept * expected + (1 - kept) * means


def _slopes(rule: Rule, limits: Sequence[OutcomeLimit], prices: np.ndarray) -> np.ndarray:
    """What a unit of each outcome adds to the rule's score."""
    return -rule.sign * np.array([limit.sign for limit in limits]) * prices


def _unreachable(limit: OutcomeLimit, reached: Estimate, *, alone: bool) -> list[Notice]:
    upper = limit.as_upper_limit(reached)
    assert upper.value is not None
    within = "" if alone else ", beside the other limits,"
    nearest = f"the nearest that a learned policy comes{within} is about {reached.value:.3g}"
    if upper.low is not None and upper.low > limit.sign * limit.bound:
        raise InputError(f"{limit.option} cannot be met: {nearest}. Loosen it.")
    message = (
        f"{limit.option} may be out of reach: {nearest}. The policy comes as near as it can, at the expense of the "
        "main outcome. Loosen the limit."
    )
    return [Notice("limit_out_of_reach", message)] if upper.value > limit.sign * limit.bound else []


def judged(
    others: Mapping[str, OtherOutcomeEvidence], limits: Sequence[OutcomeLimit], *, intervals_hold: bool
) -> tuple[dict[str, OtherOutcomeEvidence], list[Notice]]:
    """Mark whether each outcome's limits are shown to hold. A clearly broken limit leaves the policy no verdict."""
    found = dict(others)
    notices = []
    for limit in limits:
        one = found[limit.column]
        shown = intervals_hold and limit.is_shown(one.value) and one.limit_shown is not False
        found[limit.column] = replace(one, limit_shown=shown)
        if exceeds(limit.as_upper_limit(one.value), limit.sign * limit.bound):
            message = (
                f"On the held-out rows, {limit.column!r} came to {one.value.value:.3g}, which breaks {limit.option}. "
                "Either the limit is out of reach, or those cases differ from the ones that were learned from."
            )
            reason = f"the tested policy breaks the limit on {limit.column!r}"
            notices.append(Notice("limit_exceeded", message, no_verdict_reason=reason))
    return found, notices
