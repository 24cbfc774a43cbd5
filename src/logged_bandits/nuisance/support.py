"""Sizeable regions of the features in which an action was never taken."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logged_bandits.base.disclosure import rounded_cuts
from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.regions import Condition, Gap
from logged_bandits.predictors.decision_tree import ANY_NUMBER

_MOST_CELLS = 500_000  # Rows times features that one search sorts.
_DEPTH = 3
LARGEST_WEIGHT = 100.0  # The largest importance weight that counts as supported in a small log.
_ROWS_OF_USUAL_FLOOR = 1000
# The search tries many regions, and an action that is merely uncommon leaves small ones empty. So an absence counts
# only if its log probability under the overall rate is below minus this, for each feature that the region names.
SURPRISE = 20.0
_SLIGHT_SURPRISE = 3.0
_STRAY_SHARE = 0.1  # Of the expected rows. A model ranks some cases on the wrong side of a rule.


def propensity_floor(n_actions: int) -> float:
    """In a small log, an estimated propensity below this means that the action is practically never given."""
    return min(1 / LARGEST_WEIGHT, 0.1 / n_actions)


def shown_floors(sample: Sample, estimated: np.ndarray, cases: int) -> np.ndarray:
    """(k,) the least of these (n, k) held-out propensities that count as support, in a log of so many cases.

    The floor falls with the root of the cases, so that one row can move an estimate by as many standard errors in any
    log. But a model blurs a rule that bars an action. So the floor stays above the cases that got the action far less
    often than the model expects: on slight evidence up to a small log's floor, and on strong evidence beyond.
    """
    usual = propensity_floor(sample.n_actions)
    floors = np.full(sample.n_actions, usual / max(cases / _ROWS_OF_USUAL_FLOOR, 1) ** 0.5)
    choices = 1 / rows_per_choice(sample)
    for action, chances in enumerate(estimated.T):
        order = np.argsort(chances, kind="stable")
        chances, taken = chances[order], sample.action[order] == action
        expected, found = np.cumsum(chances * choices[order]), np.cumsum(taken * choices[order])
        ends_ties = np.diff(chances, append=np.inf) > 0  # Among equal chances, the order is only the file's.
        is_lacking = (found <= _STRAY_SHARE * expected) & ~taken & ends_ties
        is_lacking &= expected >= np.where(chances <= usual, _SLIGHT_SURPRISE, SURPRISE)
        floors[action] = max(floors[action], np.nextafter(chances[is_lacking].max(initial=0), 1))
    return floors


def find_gaps(sample: Sample, all_propensities: np.ndarray | None, propensity: np.ndarray | None = None) -> list[Gap]:
    """Grow a small tree on whether each action was taken, and keep its large leaves where it never was.

    Recorded probabilities, however small, are believed unless the absence contradicts them. Where only the logged
    action's `propensity` is recorded, the other actions share what it leaves.
    """
    if not sample.x.shape[1]:
        return []
    from sklearn.tree import DecisionTreeClassifier

    rows, x, centre = _subsample(sample.x)
    sizeable = min(0.05 * len(sample), 6 / propensity_floor(sample.n_actions))

    together = rows_per_choice(sample)

    def search(action: int) -> list[Gap]:
        taken = sample.action == action
        available = sample.available[:, action]
        if not 0 < taken.sum() < available.sum():
            return []
        chance = (
            np.full(len(sample), taken[available].mean()) if all_propensities is None else all_propensities[:, action]
        )
        if all_propensities is None and propensity is not None:
            chance = np.minimum(chance, (1 - propensity) / (sample.available.sum(axis=1) - 1).clip(min=1))
        surprise = -np.log1p(-chance.clip(max=0.99)) * available / together
        if surprise.sum() < SURPRISE:
            return []
        smallest = max(int(sizeable * len(rows) / len(sample) / 2), 5)
        tree = DecisionTreeClassifier(criterion="entropy", max_depth=_DEPTH, min_samples_leaf=smallest, random_state=0)
        tree.fit(x[available[rows]], taken[rows][available[rows]])
        gaps = []
        for conditions in _paths(tree.tree_, sample.x, centre, lambda share: share == 0):
            inside = Gap(action, conditions).covers(sample.x) & available
            needed = SURPRISE * len({condition.column for condition in conditions})
            if inside.sum() >= sizeable and not taken[inside].any() and surprise[inside].sum() >= needed:
                gaps.append(Gap(action, conditions))
        return gaps

    return [gap for gaps in parallel_map(search, range(sample.n_actions)) for gap in gaps]


def describe(x: np.ndarray, marked: np.ndarray) -> list[tuple[Condition, ...]]:
    """Regions of one or two conditions in which most rows are marked. None if that is so everywhere."""
    from sklearn.tree import DecisionTreeClassifier

    if not x.shape[1]:
        return []
    rows, some, centre = _subsample(x)
    tree = DecisionTreeClassifier(
        max_depth=2, min_samples_leaf=0.01, min_impurity_decrease=0.02 * marked.mean(), random_state=0
    )
    regions = list(_paths(tree.fit(some, marked[rows]).tree_, x, centre, lambda share: share > 0.5))
    return [] if tree.predict(some).all() else regions


def regions_by(x: np.ndarray, marked: np.ndarray, fewest_rows: int) -> list[tuple[Condition, ...]]:
    """Regions of up to three conditions in which all rows are marked, or none."""
    from sklearn.tree import DecisionTreeClassifier

    if not x.shape[1]:
        return []
    rows, some, centre = _subsample(x)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=_DEPTH, min_samples_leaf=fewest_rows, random_state=0)
    found = tree.fit(some, marked[rows]).tree_
    return [*_paths(found, x, centre, lambda share: share == 0), *_paths(found, x, centre, lambda share: share == 1)]


def _subsample(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows, and their values less a centre: a tree works in single precision, which needs values near 0."""
    rows = some_rows(len(x), max(_MOST_CELLS // x.shape[1], 5000))
    centre = np.nan_to_num(x[rows]).mean(axis=0)
    return rows, (x[rows] - centre).clip(-1e30, 1e30).astype(np.float32), centre


def _paths(
    tree: Any,
    x: np.ndarray,
    centre: np.ndarray,
    wanted: Callable[[float], bool],
    node: int = 0,
    path: tuple[Condition, ...] = (),
) -> Iterator[tuple[Condition, ...]]:
    """The conditions that lead to each leaf whose share of marked rows is `wanted`."""
    if tree.children_left[node] < 0:
        if path and wanted(tree.value[node, 0, -1]):
            yield path
        return
    column = int(tree.feature[node])
    missing_below = bool(tree.missing_go_to_left[node])
    (threshold,) = rounded_cuts(np.minimum(tree.threshold[[node]] + centre[column], ANY_NUMBER), x[:, column]).tolist()
    children = (False, tree.children_left[node]), (True, tree.children_right[node])
    sides = [(*path, Condition(column, threshold, above, missing_below != above)) for above, _ in children]
    found = [
        one
        for side, (_, child) in zip(sides, children, strict=True)
        for one in _paths(tree, x, centre, wanted, child, side)
    ]
    yield from [path] if path and found == sides else found
