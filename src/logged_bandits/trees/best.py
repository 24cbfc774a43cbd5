"""The best decision tree for a matrix of scores."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from logged_bandits.base.errors import InputError
from logged_bandits.options.values import check_numbers
from logged_bandits.parallel.threads import using_threads
from logged_bandits.predictors.decision_tree import Node, Split, leaf_actions
from logged_bandits.trees.deep import best_of_depth_three, split_leaves_once
from logged_bandits.trees.ranking import Ranked, threshold_between
from logged_bandits.trees.shallow import Cut, Found, Search

_MOST_EXACT_ROWS, _MOST_EXACT_SECONDS = 100_000, 120
_BINS, _BINS_AT_DEPTH_THREE = 64, 16
USUAL_TIME_LIMIT = 30


@dataclass(frozen=True)
class BestTree:
    root: Node
    total: float  # On the rows that chose it, so it is optimistic.
    exact: bool  # Whether no tree can do better: nothing was binned, and the search finished.
    bins: int | None  # If thresholds were limited to this many quantiles of some feature.
    gap: float  # How much more an unfinished search might still have found.

    def predict(self, x: ArrayLike) -> np.ndarray:
        """(n,) each row's column of the scores."""
        return leaf_actions(self.root, np.asarray(x, float))


def best_tree(
    x: ArrayLike,
    scores: ArrayLike,
    depth: int = 2,
    min_leaf: int = 1,
    *,
    bins: int | None = None,
    time_limit: float = USUAL_TIME_LIMIT,
    threads: int | None = None,
) -> BestTree:
    """Find the decision tree h that maximises the sum of `scores[i, h(x[i])]`.

    Args:
        x: (n, p) numbers. Missing values (NaN) go to whichever side is better.
        scores: (n, k), higher is better.
        depth: The greatest depth, from 1 to 3.
        min_leaf: The fewest rows in a leaf.
        bins: Cut only at this many quantiles of each feature. By default that is done only where an exact search
            would take too long: 64 bins at depth 2, and 16 at depth 3.
        time_limit: Seconds for the search at depth 3, after which the best tree so far is returned.
        threads: The number of threads: by default, one for each core. The answer does not depend on it.

    Returns:
        The tree, with `total`, `exact`, `bins`, `gap` and `predict(x)`.
    """
    check_numbers({"depth": depth, "min_leaf": min_leaf, "bins": bins, "time_limit": time_limit, "threads": threads})
    check_shape(depth, min_leaf, time_limit)
    x, scores = np.asarray(x, float), np.asarray(scores, float)
    if x.ndim != 2 or scores.ndim != 2 or len(x) != len(scores) or not scores.size:
        raise InputError(
            f"x has shape {x.shape} and scores {scores.shape}. Give (n, p) and (n, k), with n and k at least 1."
        )
    if np.isinf(x).any() or not np.isfinite(scores).all():
        raise InputError("scores must be finite, and x finite or NaN. Replace the other values.")
    with using_threads(threads):
        return search_tree(x, scores, depth, min_leaf, bins, time_limit)


def check_shape(depth: int, min_leaf: int | None, time_limit: float) -> None:
    """It needs no numba, so a learner can call it before any fitting."""
    if depth not in (0, 1, 2, 3):
        raise InputError(f"--depth {depth} cannot be searched. Give 0, 1, 2 or 3.")
    if not ((min_leaf is None or 1 <= min_leaf < float("inf")) and time_limit > 0):
        raise InputError("--min-leaf must be at least 1, and --time-limit above 0.")
    if depth < 3 and time_limit != USUAL_TIME_LIMIT:
        raise InputError("--time-limit would have no effect: only --depth 3 is searched against time. Leave it out.")


def search_tree(
    x: np.ndarray, scores: np.ndarray, depth: int, min_leaf: int, bins: int | None, time_limit: float
) -> BestTree:
    if bins is not None and bins < 2:
        raise InputError(f"bins must be at least 2, not {bins}.")
    rows, regrets = np.arange(len(x)), np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True))
    free = bins is None
    if free and depth > 1 and len(x) > _MOST_EXACT_ROWS:
        bins = _BINS
    search = Search(Ranked.of(x, bins), regrets, int(min_leaf), 1e-12 * np.abs(regrets).sum())
    if bins is None and depth > 1 and search.nanoseconds(len(x)) > _MOST_EXACT_SECONDS * 1e9:
        search, bins = replace(search, ranked=Ranked.of(x, _BINS)), _BINS
    found, gap = search.best(rows, min(depth, 2)), 0.0
    ranked, exact = search.ranked, search.ranked.exact
    if depth == 3:
        found = split_leaves_once(search, found, rows)
        if free and search.nanoseconds(len(x)) * ranked.sizes.sum() > 4e9 * time_limit:
            search, bins = replace(search, ranked=Ranked.of(x, _BINS_AT_DEPTH_THREE)), _BINS_AT_DEPTH_THREE
        better, ceiling = best_of_depth_three(search, found.total, time_limit)
        if better:
            found, ranked = better, search.ranked
        gap, exact = ceiling - found.total, search.ranked.exact
    root = with_thresholds(found, ranked, x, rows)
    total = float(scores[rows, leaf_actions(root, x)].sum())
    return BestTree(root, total, bool(exact and gap == 0), None if exact else bins, float(gap))


def with_thresholds(found: Found, ranked: Ranked, x: np.ndarray, rows: np.ndarray) -> Node:
    if not isinstance(found.node, Cut):
        return found.node
    cut, column = found.node, int(ranked.columns[found.node.entry])
    goes_left = ranked.ranks[cut.entry, rows] <= cut.rank
    left = with_thresholds(cut.left, ranked, x, rows[goes_left])
    right = with_thresholds(cut.right, ranked, x, rows[~goes_left])
    return left if left == right else Split((column,), *threshold_between(x[rows, column], goes_left), left, right)
