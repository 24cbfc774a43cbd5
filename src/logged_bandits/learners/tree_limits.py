"""A budget, capacities and limits on other outcomes, as loads that a tree's search must keep within."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.outcome_limits import ModelledOutcome
from logged_bandits.learners.task import PolicyTask
from logged_bandits.predictors.decision_tree import leaf_actions
from logged_bandits.trees.best import BestTree

_MOST_SEARCHES = 4


@dataclass(frozen=True, eq=False)
class TreeLoads:
    """Sums over the rows are means, since each row's loads hold its share of the weight."""

    predicted: np.ndarray  # (n, k, m) for a leaf of each action.
    estimated: np.ndarray  # The same, but with doubly robust scores for other outcomes.
    limits: np.ndarray  # (m,)
    options: tuple[str, ...]

    @classmethod
    def of(cls, task: PolicyTask, constraints: Constraints, taken: np.ndarray) -> Self:
        """`taken` (n, k) is the action that a row gets in a leaf of each action."""
        rows = np.arange(len(taken))[:, None]
        loads: list[tuple[np.ndarray, np.ndarray, float, str]] = []
        if (budget := constraints.limits.budget) is not None:
            loads.append((task.costs[rows, taken], task.costs[rows, taken], budget, f"--budget {budget:g}"))
        for action, capacity in enumerate(constraints.limits.capacities):
            if capacity < 1:
                option = f"--capacity {constraints.actions[action]}={capacity:g}"
                loads.append((taken == action, taken == action, capacity, option))
        for limit in constraints.outcome_limits:
            model, sign = ModelledOutcome.of(task, limit.column, tailored=True), limit.sign
            predicted, estimated = (sign * one[rows, taken] for one in (model.out_of_fold, model.scores))
            loads.append((predicted, estimated, sign * limit.bound, limit.option))
        shares = (task.sample.weight / task.sample.weight.sum())[:, None, None]
        of_models, of_scores, limits, options = zip(*loads, strict=True)
        return cls(shares * np.dstack(of_models), shares * np.dstack(of_scores), np.array(limits, float), options)

    def met_by(self, search: Callable[[Self], BestTree | None], x: np.ndarray) -> tuple[BestTree, Self]:
        """The best tree whose estimated loads are within the limits, and the limits that it was found under.

        A search of the scores would pick the leaves where noise hides a harm, so it reads the model's predictions. Each
        limit is then moved by the error that the scores show in the found tree's prediction.
        """
        loads, found = self, []
        for _ in range(_MOST_SEARCHES):
            if (tree := search(loads)) is None:
                break
            cells = np.arange(len(x)), leaf_actions(tree.root, x)
            estimated = self.estimated[cells].sum(axis=0)
            errors = estimated - self.predicted[cells].sum(axis=0)
            if np.all(estimated <= self.limits + 1e-9 * np.abs(self.estimated).sum(axis=(0, 1))):
                found.append((tree, loads))
                if loads is not self or not errors.any():
                    break
            loads = replace(self, limits=self.limits - errors)
        # Where the model is too far out to steer by, the scores are all that there is.
        by_scores = replace(self, predicted=self.estimated)
        if not found and not np.array_equal(self.predicted, self.estimated) and (tree := search(by_scores)):
            return tree, by_scores
        if not found:
            raise InputError(
                f"No tree was found that meets {' and '.join(self.options)}. Loosen a limit, allow a greater --depth "
                "or a smaller --min-leaf, or use --method outcome."
            )
        return max(found, key=lambda one: one[0].total)
