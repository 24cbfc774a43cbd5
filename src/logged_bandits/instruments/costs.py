"""Costs that fall on those who take up an offer. What a case costs is then an outcome, to be modelled and estimated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import weighted_mean
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.tally import Tally
from logged_bandits.instruments.received import Received
from logged_bandits.learners.constraints import Constraints, Spending
from logged_bandits.learners.options import Costs, LearningOptions, by_action, cost_source, cost_sources
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.outcome_limits import OutcomeLimit
from logged_bandits.learners.procedure import PolicyProcedure
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_costs
from logged_bandits.nuisance.outcome_types import ObservedOutcome
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.linear import Constant
from logged_bandits.sources.source import LogSource
from logged_bandits.tables.labels import position_of

COST = "cost of a case"


def charges_uptake(received: Received, costs: Costs) -> bool:
    """A label that both columns have means what was received."""
    return any(position_of(label, received.labels) is not None for label in costs)


@dataclass(frozen=True)
class _Cost:
    received: Received
    of_received: tuple[float | str, ...]
    of_offers: tuple[float | str, ...]

    @property
    def columns(self) -> Sequence[str]:
        return [one for one in (*self.of_received, *self.of_offers) if isinstance(one, str)]

    def values(self, log: Log) -> np.ndarray:
        untreated, treated = read_costs(log.table, self.of_received, 2).T
        of_offer = log.sample.at_logged(read_costs(log.table, self.of_offers, len(self.of_offers)))
        return of_offer + untreated + self.received.values(log) * (treated - untreated)


def with_costs(source: LogSource, received: Received, costs: Costs) -> LogSource:
    if not charges_uptake(received, costs):
        return source
    log = source.log
    places = {label: position_of(label, received.labels) for label in costs}
    of_received = {place: cost_source(log, costs[label]) for label, place in places.items() if place is not None}
    of_offers = by_action(log, {label: costs[label] for label, place in places.items() if place is None}, "--cost", 0.0)
    cost = _Cost(received, (of_received.get(0, 0.0), of_received.get(1, 0.0)), cost_sources(log, of_offers))
    return source.with_derived_outcomes({COST: cost})


class _Budget(OutcomeLimit):
    @property
    def option(self) -> str:
        return f"--budget {self.bound:g}"


@dataclass(frozen=True, eq=False, kw_only=True)
class _UptakeConstraints(Constraints):
    given: Costs
    budget: float | None
    of_cost: _Budget

    @property
    def priced_outcomes(self) -> tuple[OutcomeLimit, ...]:
        is_priced = self.budget is not None or self.outcome_worth is not None
        return (*self.outcome_limits, *[self.of_cost] * is_priced)

    def priced(self, rule: Rule, task: PolicyTask, *, tailored: bool = True) -> tuple[Rule, list[Notice]]:
        rule, notices = super().priced(rule, task, tailored=tailored)
        if rule.prices and self.budget is None and not (self.limits.bind or self.outcome_limits):
            rule = replace(rule, prices=replace(rule.prices, meets_limits=False))
        return rule, notices

    def spending(
        self, evidence: Evidence, policy: Assignment, baseline: Assignment | None, costs: np.ndarray
    ) -> Spending:
        cost, sample = evidence.of_other(COST), evidence.sample

        def spent(by: Assignment) -> Estimate:
            return cost.intervals(Tally.of(cost.scored, [by.terms(cost)])).value(0)

        shares = zip(self.actions, policy.probabilities.T, strict=True)
        return Spending(
            costs={str(label): one for label, one in self.given.items()},
            budget=self.budget,
            capacities={label: one for label, one in zip(self.actions, self.limits.capacities, strict=True) if one < 1},
            outcome_worth=self.outcome_worth,
            per_case=spent(policy),
            current_practice=weighted_mean(cost.outcome, sample.weight, sample.group),
            baseline=baseline and spent(baseline),
            shares={label: weighted_mean(column, sample.weight, sample.group) for label, column in shares},
        )

    def net(self, evidence: Evidence, costs: np.ndarray) -> Evidence:
        cost, worth = evidence.of_other(COST), evidence.sign * cast(float, self.outcome_worth)
        assert evidence.predicted is not None
        assert cost.predicted is not None
        ends, (cheapest, dearest) = worth * np.array(evidence.outcome_range), cost.outcome_range
        mean = worth * evidence.outcome_type.mean - cost.outcome_type.mean
        return replace(
            evidence,
            sample=replace(evidence.sample, outcome=worth * evidence.outcome - cost.outcome, binary=False),
            predicted=worth * evidence.predicted - cost.predicted,
            nearby=None if evidence.nearby is None else worth * evidence.nearby,
            outcome_type=ObservedOutcome(range=(ends.min() - dearest, ends.max() - cheapest), mean=mean),
        )


class UptakeProcedure(PolicyProcedure):
    @classmethod
    def of(cls, log: Log, options: LearningOptions) -> Self:
        price = options.price_of_cost("LABEL=X")
        if (price or options.budget is not None) and (options.cautious or type(options.learner) is not OutcomePolicy):
            raise InputError(
                f"{'--cautious' if options.cautious else f'--method {options.learner.name}'} cannot weigh a cost of "
                f"{quoted(options.cost)} that falls on those who take it up. Leave that option out."
            )
        plain = super().of(log, replace(options, cost={}, budget=None, outcome_worth=None))
        dearest = next(one.extremes[1] for one in log.other_outcomes if one.column == COST)
        bound = 2 * abs(dearest) + 1 if options.budget is None else min(options.budget, 2 * abs(dearest) + 1)
        own: dict[str, Any] = {"outcome_worth": options.outcome_worth, "given": options.cost, "budget": options.budget}
        constraints = _UptakeConstraints(**vars(plain.constraints) | own, of_cost=_Budget(COST, bound, 1, price))
        return replace(plain, constraints=constraints)

    def untailored(self, task: PolicyTask) -> tuple[int, Rule]:
        """The best offer for all, net of what it costs."""
        if not (price := cast(_UptakeConstraints, self.constraints).of_cost.price):
            return super().untailored(task)
        of_cost, _ = task.other_tasks[COST]
        spent = np.average(of_cost.scores, axis=0, weights=of_cost.sample.weight)
        values = task.best_single_action[1].scorer.predict(task.sample.x[:1]) - price * spent
        rule = task.rule(Constant(values[0]))
        return int(rule.best(values, np.atleast_2d(task.sample.permitted.any(axis=0)))[0]), rule
