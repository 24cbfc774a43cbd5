"""The contest between the two best actions of a `Rule`."""

from typing import TYPE_CHECKING

import numpy as np

from logged_bandits.policies.reasons import Contest
from logged_bandits.predictors.decision_tree import DecisionTree, leaves
from logged_bandits.predictors.fused import fused

if TYPE_CHECKING:
    from logged_bandits.policies.chooser import Choices
    from logged_bandits.policies.rule import Rule


def contest_of(
    found: "Choices", rule: "Rule", costs: tuple[float | str, ...], mean_costs: np.ndarray, units: np.ndarray | float
) -> Contest:
    """`costs` has each action's number or column, and `units` says how many times the action is charged that."""
    rewards, rows = found.rewards.values, np.arange(len(found.x))
    best = np.where(found.deferred, 0, found.ranked[:, 0])
    others = np.where(best[:, None] == np.arange(rewards.shape[1]), -np.inf, rewards)
    second = others.argmax(axis=1)
    has_choice = (others[rows, second] > -np.inf) & ~found.deferred
    margin = np.zeros(len(rows))
    np.subtract(rewards[rows, best], others[rows, second], out=margin, where=has_choice)

    scorer = fused(rule.scorer)

    def lead(x: np.ndarray, cases: np.ndarray) -> np.ndarray:
        scores, places = scorer.predict(x), np.arange(len(x))
        return rule.sign * (scores[places, best[cases]] - scores[places, second[cases]])

    of_costs: dict[str, np.ndarray] = {}
    if rule.prices and rule.prices.per_cost and len(mean_costs):
        savings = rule.prices.per_cost * (mean_costs * units - found.costs)
        for action, column in enumerate(costs):
            if isinstance(column, str):
                side = 1.0 * (best == action) - (second == action)
                of_costs[column] = of_costs.get(column, 0) + side * savings[:, action]
    return Contest(np.where(has_choice, second, -1), margin, lead, _columns_read(rule, found.x.shape[1]), of_costs)


def _columns_read(rule: "Rule", width: int) -> np.ndarray:
    """A tree reads so few features that their values are exact."""
    if not isinstance(rule.scorer, DecisionTree):
        return np.ones(width, bool)
    splits = {split for path, _ in leaves(rule.scorer.root) for split, _ in path}
    return np.isin(np.arange(width), [column for split in splits for column in split.columns])
