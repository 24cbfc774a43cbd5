"""Costs, a budget and capacities: meeting them, and checking them on held-out rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import weighted_mean
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.learners.options import LearningOptions, by_action, cost_sources, read_capacities
from logged_bandits.learners.outcome_limits import OutcomeLimit, read_outcome_limits, within_limits
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_costs
from logged_bandits.logs.sample import Sample
from logged_bandits.policies.limits import Limits, exceeds
from logged_bandits.policies.rule import Rule, allowed_actions


@dataclass(frozen=True, kw_only=True)
class Spending:
    costs: dict[str, float | str]
    budget: float | None
    capacities: dict[str, float]
    outcome_worth: float | None
    per_case: Estimate
    current_practice: Estimate
    baseline: Estimate | None
    shares: dict[str, Estimate]

    def broken_limit(self) -> str | None:
        """A clause that names a limit which is exceeded by more than chance explains, if any is."""
        if self.budget is not None and exceeds(self.per_case, self.budget):
            return f"spent {self.per_case.value:.4g} per case, over the budget of {self.budget:g}"
        for label, limit in self.capacities.items():
            if exceeds(self.shares[label], limit):
                return f"gave {label!r} to {self.shares[label].value:.1%}, over the capacity of {limit:.1%}"
        return None


@dataclass(frozen=True, eq=False)
class Constraints:
    actions: tuple[str, ...]
    sources: tuple[float | str, ...]  # Each action's cost: a number or a column. Empty if none was given.
    limits: Limits
    outcome_worth: float | None
    outcome_limits: tuple[OutcomeLimit, ...] = ()

    @classmethod
    def of(cls, log: Log, options: LearningOptions) -> Self:
        per_cost = options.price_of_cost("LABEL=X for each action that has one")
        sources = cost_sources(log, by_action(log, options.cost, "--cost", 0.0)) if options.cost else ()
        capacities = read_capacities(log, options.capacity)
        allowed = allowed_actions(log.sample.permitted, log.rare_actions)
        weight = log.sample.weight
        if (room := np.minimum(capacities, weight @ allowed / weight.sum()).sum()) < 1 - 1e-9:
            raise InputError(
                f"--capacity leaves room for only {room:.0%} of the cases, and each needs an action. Raise one."
            )
        outcome_limits = read_outcome_limits(log, options.at_most, options.at_least)
        limits = Limits(options.budget, capacities, per_cost)
        constraints = cls(log.actions, sources, limits, options.outcome_worth, outcome_limits)
        constraints.check_budget(log, allowed, "cheapest actions")
        return constraints

    def check_budget(self, log: Log, allowed: np.ndarray, cheapest_named: str) -> None:
        """`allowed` (n, k) marks the actions that a policy may take."""
        costs = np.where(allowed, self.priced_costs(log), np.inf)
        least = np.average(costs.min(axis=1), weights=log.sample.weight)
        budget = self.limits.budget
        if budget is not None and not least - 1e-12 <= budget < np.inf:
            raise InputError(
                f"--budget {budget:g} cannot be met: the {cheapest_named} cost {least:g} a case. Raise it."
            )

    @classmethod
    def none(cls) -> Self:
        return cls(actions=(), sources=(), limits=Limits(None, np.ones(0), per_cost=0.0), outcome_worth=None)

    @property
    def priced_outcomes(self) -> tuple[OutcomeLimit, ...]:
        """The other outcomes that a rule weighs against the main one."""
        return self.outcome_limits

    @property
    def bind(self) -> bool:
        return self.limits.bind or bool(self.priced_outcomes)

    @property
    def set_prices(self) -> bool:
        """Whether the constraints change what the policy does. Costs alone are only reported."""
        return self.bind or self.outcome_worth is not None

    @property
    def columns(self) -> list[str]:
        return [source for source in self.sources if isinstance(source, str)]

    def costs(self, log: Log) -> np.ndarray:
        """(n, k)"""
        return read_costs(log.table, self.sources, len(self.actions))

    def priced_costs(self, log: Log) -> np.ndarray:
        """(n, k) the costs that a rule weighs against the outcome."""
        return self.costs(log)

    def priced(self, rule: Rule, task: PolicyTask, *, tailored: bool = True) -> tuple[Rule, list[Notice]]:
        """A rule that scores in the outcome's units, with the prices that meet the limits on the task's cases.

        One that is not `tailored` has one score for each action, from which the costs are taken off already.
        """
        cases = task.cases
        limits = self.limits if tailored else replace(self.limits, per_cost=0.0)
        if self.priced_outcomes:
            return within_limits(rule, task, limits, self.priced_outcomes, tailored=tailored)
        rewards = rule.rewards(rule.scorer.predict(cases.x), cases.available)
        return replace(rule, prices=limits.prices(rewards, cases.costs, cases.weight, task.models.seed)), []

    def spending(
        self, evidence: Evidence, policy: Assignment, baseline: Assignment | None, costs: np.ndarray
    ) -> Spending | None:
        if not (self.sources or self.limits.bind):
            return None
        sample = evidence.sample
        labels = self.actions
        capacities = zip(labels, self.limits.capacities, strict=False)
        chances = zip(labels, policy.probabilities.T, strict=False)
        return Spending(
            costs=dict(zip(labels, self.sources, strict=False)),
            budget=self.limits.budget,
            capacities={label: share for label, share in capacities if share < 1},
            outcome_worth=self.outcome_worth,
            per_case=_mean(spent(sample, policy, costs), sample),
            current_practice=_mean(sample.at_logged(costs), sample),
            baseline=None if baseline is None else _mean(spent(sample, baseline, costs), sample),
            shares={label: _mean(column, sample) for label, column in chances},
        )

    def net(self, evidence: Evidence, costs: np.ndarray) -> Evidence:
        """Outcomes in the costs' units, less the spending. Current practice pays for its own actions too."""
        assert evidence.predicted is not None
        assert self.outcome_worth is not None
        sample = evidence.sample
        worth = evidence.sign * self.outcome_worth
        ends = worth * np.array(evidence.outcome_range)
        return replace(
            evidence,
            sample=replace(sample, outcome=worth * sample.outcome - sample.at_logged(costs), binary=False),
            predicted=worth * evidence.predicted - costs,
            nearby=None if evidence.nearby is None else worth * evidence.nearby,
            outcome_type=evidence.outcome_type.scaled(worth, (ends.min() - costs.max(), ends.max() - costs.min())),
        )


def spent(sample: Sample, policy: Assignment, costs: np.ndarray) -> np.ndarray:
    """(n,) what a policy spends on each row. Where it defers, that is what the logged action cost."""
    return np.sum(policy.probabilities * costs, axis=1) + policy.deferred * sample.at_logged(costs)


def _mean(values: np.ndarray, sample: Sample) -> Estimate:
    return weighted_mean(values, sample.weight, sample.group)
