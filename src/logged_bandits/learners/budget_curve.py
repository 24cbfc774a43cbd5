"""What a budget buys."""

from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.scores import policy_intervals
from logged_bandits.learners.constraints import Constraints, spent
from logged_bandits.learners.held_out import HeldOutRows
from logged_bandits.learners.limits import Limits
from logged_bandits.learners.task import PolicyTask
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.rule import Rule

_POINTS = 7


@dataclass(frozen=True)
class BudgetPoint:
    budget: float
    spending: float
    value: Estimate


def budget_curve(rule: Rule, constraints: Constraints, task: PolicyTask, rows: HeldOutRows) -> list[BudgetPoint]:
    """Held-out value at budgets from the least possible to the most of use, each priced on the task's rows."""
    if not constraints.sources or rule.scores != "expected":
        return []
    training = task.sample
    test = rows.evidence.sample
    limits = constraints.limits
    training_scores = rule.scorer.predict(training.x)
    test_scores = rule.scorer.predict(rows.x)
    rewards = rule.rewards(training_scores, training.available)

    def priced(limits: Limits, rewards: np.ndarray) -> Rule:
        return replace(rule, prices=limits.prices(rewards, task.costs, training.weight, task.models.seed), guard=None)

    def spending_in_training(policy: Rule, scores: np.ndarray) -> float:
        target = policy.distribution(training.x, training.available, task.costs, scores)
        return float(np.average(spent(training, target, task.costs), weights=training.weight))

    def point(budget: float) -> BudgetPoint:
        policy = priced(replace(limits, budget=budget), rewards)
        target = policy.distribution(rows.x, test.available, rows.costs, test_scores)
        spending = float(np.average(spent(test, target, rows.costs), weights=test.weight))
        return BudgetPoint(budget, spending, policy_intervals(rows.evidence, target).value(0))

    savings = np.where(np.isfinite(rewards), -task.costs, -np.inf)
    cheapest = replace(priced(Limits(None, limits.capacities), savings), sign=1)
    least = spending_in_training(cheapest, -task.costs)
    most = spending_in_training(priced(replace(limits, budget=None), rewards), training_scores)
    return parallel_map(point, np.unique(np.linspace(least, max(most, least), _POINTS)).tolist())
