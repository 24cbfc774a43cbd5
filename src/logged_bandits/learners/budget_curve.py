"""What a budget buys."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.learners.block_scorer import BlockScorer
from logged_bandits.learners.constraints import spent
from logged_bandits.learners.held_out import HeldOutRows, HeldOutScorer
from logged_bandits.learners.procedure import FittedPolicy, PolicyFit
from logged_bandits.learners.task import Cases, PolicyTask
from logged_bandits.methods.split_log import Block
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.rule import Rule

_POINTS = 7


@dataclass(frozen=True)
class BudgetPoint:
    budget: float
    spending: float
    value: Estimate


def budget_curve(fit: PolicyFit, scorer: HeldOutScorer, rows: HeldOutRows) -> list[BudgetPoint]:
    """Held-out value at budgets from the least possible to the most of use. Each block has its own rule and prices."""
    constraints = scorer.constraints
    if not (constraints.sources and isinstance(scorer, BlockScorer)) or fit.tested.learned.rule.scores != "expected":
        return []
    test = rows.evidence.sample
    priced_costs = rows.own.priced_costs
    pricings = [_Pricing.of(block, constraints.limits) for block in fit.blocks]
    masks = [rows.block == block for block in range(len(pricings))]
    scores = [one.rule.scorer.predict(rows.x[mask]) for one, mask in zip(pricings, masks, strict=True)]

    def point(budget: float) -> BudgetPoint:
        target = np.empty(rows.costs.shape)
        for pricing, mask, own_scores in zip(pricings, masks, scores, strict=True):
            rule = pricing.within(budget)
            target[mask] = rule.distribution(rows.x[mask], test.permitted[mask], priced_costs[mask], own_scores)
        policy = scorer.as_tested(target, rows.evidence)
        spending = float(np.average(spent(test, policy, rows.costs), weights=test.weight))
        return BudgetPoint(budget, spending, rows.evidence.intervals(gain_tally(rows.evidence, policy)).value(0))

    least, most = pricings[-1].useful_budgets()
    return parallel_map(point, np.unique(np.linspace(least, max(most, least), _POINTS)).tolist())


@dataclass(frozen=True, eq=False)
class _Pricing:
    """A rule that scores expected outcomes, with the cases that it is priced on."""

    rule: Rule
    limits: Limits
    cases: Cases
    scores: np.ndarray
    seed: int

    @classmethod
    def of(cls, block: Block[PolicyTask, FittedPolicy], limits: Limits) -> Self:
        rule = replace(block.fitted.learned.rule, guard=None)
        cases = block.task.cases
        return cls(rule, limits, cases, rule.scorer.predict(cases.x), block.task.models.seed)

    def within(self, budget: float | None) -> Rule:
        rewards = self.rule.rewards(self.scores, self.cases.available)
        prices = replace(self.limits, budget=budget).prices(rewards, self.cases.costs, self.cases.weight, self.seed)
        return replace(self.rule, prices=prices)

    def useful_budgets(self) -> tuple[float, float]:
        """What the cheapest policy spends, and what the best one does."""
        limits = Limits(None, self.limits.capacities)
        cheapest = replace(self, rule=replace(self.rule, sign=1), limits=limits, scores=-self.cases.costs)
        return cheapest._spending_without_budget(), self._spending_without_budget()

    def _spending_without_budget(self) -> float:
        x, available, weight, costs = self.cases
        target = self.within(None).distribution(x, available, costs, self.scores)
        return float(np.average(np.sum(target * costs, axis=1), weights=weight))
