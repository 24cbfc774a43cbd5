"""Sizeable regions of the features in which an action was never taken."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logged_bandits.core.decision_tree import ANY_NUMBER
from logged_bandits.core.folds import scramble
from logged_bandits.core.regions import Condition, Gap
from logged_bandits.core.sample import Sample
from logged_bandits.engine.parallel import parallel_map

_MOST_CELLS = 500_000  # Rows times features that one search sorts.
_DEPTH = 3
# The search tries many regions, so an absence counts only if chance gives it a probability under exp(-15).
_SURPRISE = 15.0


def propensity_floor(n_actions: int) -> float:
    """An estimated propensity below this means that the action is practically never given to such a case."""
    return min(0.01, 0.1 / n_actions)


def find_gaps(sample: Sample, all_propensities: np.ndarray | None) -> list[Gap]:
    """Grow a small tree on whether each action was taken, and keep its large leaves where it never was.

    Recorded probabilities, however small, are believed unless the absence contradicts them.
    """
    if not sample.x.shape[1]:
        return []
    from sklearn.tree import DecisionTreeClassifier

    rows = np.argsort(scramble(np.arange(len(sample))))[: max(_MOST_CELLS // sample.x.shape[1], 5000)]
    # The tree works in single precision, which needs values near 0.
    centre = np.nan_to_num(sample.x[rows]).mean(axis=0)
    x = (sample.x[rows] - centre).clip(-1e30, 1e30).astype(np.float32)
    sizeable = min(0.05 * len(sample), 6 / propensity_floor(sample.n_actions))

    def search(action: int) -> list[Gap]:
        taken, available = sample.action == action, sample.available[:, action]
        if not 0 < taken.sum() < available.sum():
            return []
        chance = (
            np.full(len(sample), taken[available].mean()) if all_propensities is None else all_propensities[:, action]
        )
        surprise = -np.log1p(-chance.clip(max=0.99)) * available
        if surprise.sum() < _SURPRISE:
            return []
        smallest = max(int(sizeable * len(rows) / len(sample) / 2), 5)
        tree = DecisionTreeClassifier(criterion="entropy", max_depth=_DEPTH, min_samples_leaf=smallest, random_state=0)
        tree.fit(x[available[rows]], taken[rows][available[rows]])
        gaps = []
        for conditions in _paths_without_action(tree.tree_, centre, node=0, path=()):
            inside = Gap(action, conditions).covers(sample.x) & available
            if inside.sum() >= sizeable and not taken[inside].any() and surprise[inside].sum() >= _SURPRISE:
                gaps.append(Gap(action, conditions))
        return gaps

    return [gap for gaps in parallel_map(search, range(sample.n_actions)) for gap in gaps]


def _paths_without_action(
    tree: Any, centre: np.ndarray, node: int, path: tuple[Condition, ...]
) -> Iterator[tuple[Condition, ...]]:
    if tree.children_left[node] < 0:
        if path and tree.value[node, 0, -1] == 0:
            yield path
        return
    column, missing_below = int(tree.feature[node]), bool(tree.missing_go_to_left[node])
    for above, child in ((False, tree.children_left[node]), (True, tree.children_right[node])):
        condition = Condition(
            column, min(float(tree.threshold[node] + centre[column]), ANY_NUMBER), above, missing_below != above
        )
        yield from _paths_without_action(tree, centre, child, (*path, condition))
