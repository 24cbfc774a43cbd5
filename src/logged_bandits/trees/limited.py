"""The best decision tree for a matrix of scores, among those whose loads, such as costs, keep within limits."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.decision_tree import Node, Split, leaf_actions
from logged_bandits.trees.best import BestTree, search_tree, with_thresholds
from logged_bandits.trees.pairing import TOLERANCE, LimitedSearch
from logged_bandits.trees.ranking import Ranked
from logged_bandits.trees.shallow import Search

_FEWEST_BINS = 8
_ROUNDS = 2
_BINS_OF_STARTS, _SECONDS_OF_START = 16, 4.0
_PRICE_FACTORS = (0.5, 0.8, 1.0, 1.15, 1.3, 1.6, 2.0)


def search_tree_within(
    x: np.ndarray,
    scores: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
    depth: int,
    min_leaf: int,
    bins: int | None = None,
) -> BestTree | None:
    """`loads` is (n, k, m), and each one's sum over the rows is at most its limit. None if no such tree was found.

    Depths 1 and 2 are exact on small tables. Otherwise each side of the root is searched again in turn, within what the
    other side leaves of the limits: with finer cuts, or one level deeper. Depth 3 also starts from the best trees at a
    few prices of the loads.
    """
    amounts = np.dstack([scores, loads])
    least = amounts.min(axis=1, keepdims=True)  # Only the differences between a row's actions can be changed.
    sizes = (amounts - least).max(axis=1).sum(axis=0)
    sizes[0] = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1).sum()  # A score may be far lower, to forbid an action.
    sizes[sizes == 0] = 1
    problem = _Problem(x, (amounts - least) / sizes, min_leaf, bins)
    limits = (limits - least[:, 0, 1:].sum(axis=0)) / sizes[1:]
    rows = np.arange(len(x))
    root, is_exact, bins = problem.best(rows, limits, min(depth, 2))
    if depth == 3:
        root = problem.of_depth_three(root, limits)
    if root is None:
        return None
    if problem.bins is None and (depth == 3 or not is_exact):
        finer = problem.improved(root, limits, depth - 1)
        root = root if finer is None else finer
    total = float(scores[rows, leaf_actions(root, x)].sum())
    return BestTree(root, total, is_exact and depth < 3, bins, 0.0)


@dataclass(frozen=True, eq=False)
class _Problem:
    x: np.ndarray
    amounts: np.ndarray
    min_leaf: int
    bins: int | None

    def best(self, rows: np.ndarray, limits: np.ndarray, depth: int) -> tuple[Node | None, bool, int | None]:
        """The tree, whether it is exact, and any number of quantiles that its cuts were limited to."""
        x, amounts = self.x[rows], self.amounts[rows]
        ranked, bins = Ranked.of(x if depth else x[:, :0], self.bins), self.bins
        if depth == 2:
            ranked, bins = _with_few_cuts(x, ranked, bins, amounts)
        search = LimitedSearch(ranked, amounts, self.min_leaf)
        found, is_exact = search.two_levels(limits) if depth == 2 else (search.stump(limits), True)
        root = None if found is None else with_thresholds(found, ranked, x, np.arange(len(x)))
        return root, is_exact and ranked.exact, None if ranked.exact else bins

    def of_depth_three(self, shallow: Node | None, limits: np.ndarray) -> Node | None:
        coarse = replace(self, bins=self.bins or _BINS_OF_STARTS)
        ranked = _with_few_cuts(self.x, Ranked.of(self.x, coarse.bins), coarse.bins, self.amounts)[0]
        weights = LimitedSearch(ranked, self.amounts, self.min_leaf).prices(limits)[0]
        starts = [shallow]
        for factor in (1.0,) if self.bins else _PRICE_FACTORS:
            priced = self.amounts @ np.r_[1, factor * weights[1:]]
            seconds = _SECONDS_OF_START / (10 if self.bins else 1)
            starts.append(search_tree(self.x, priced, 3, self.min_leaf, coarse.bins, seconds).root)
        turns = itertools.product(dict.fromkeys(starts), (0,) if self.bins else (0, 1))
        found = parallel_map(lambda turn: coarse.improved(turn[0], limits, 2, first=turn[1]), list(turns))
        trees = [tree for tree in (shallow, *found) if tree is not None]
        return max(trees, key=lambda tree: self.sums(tree, np.arange(len(self.x)))[0], default=None)

    def improved(self, root: Node | None, limits: np.ndarray, depth: int, first: int = 0) -> Node | None:
        """With the best subtree of that depth on each side, given the other. None if it still breaks a limit."""
        if not isinstance(root, Split):
            return None
        goes_left = root.goes_left(self.x)
        parts, children = (np.flatnonzero(goes_left), np.flatnonzero(~goes_left)), [root.left, root.right]
        is_within = False
        for turn in range(2 * _ROUNDS):
            own = (first + turn) % 2
            left_over = limits - self.sums(children[1 - own], parts[1 - own])[1:]
            total, *loads = self.sums(children[own], parts[own])
            is_within = bool(np.all(loads <= left_over + 2 * TOLERANCE))
            found = self.best(parts[own], left_over, depth)[0]
            if found is not None and (not is_within or self.sums(found, parts[own])[0] > total + TOLERANCE):
                children[own], is_within = found, True
            elif turn:
                break
        if not is_within:
            return None
        return children[0] if children[0] == children[1] else replace(root, left=children[0], right=children[1])

    def sums(self, node: Node, rows: np.ndarray) -> np.ndarray:
        return self.amounts[rows, leaf_actions(node, self.x[rows])].sum(axis=0)


def _with_few_cuts(x: np.ndarray, ranked: Ranked, bins: int | None, amounts: np.ndarray) -> tuple[Ranked, int | None]:
    """Coarser cuts and, in a wide table, only the features whose own best cut earns most."""
    most = LimitedSearch.most_cuts(amounts)
    if np.sum(ranked.sizes - 1) <= most:
        return ranked, bins
    bins = _FEWEST_BINS
    while np.sum(np.minimum(ranked.sizes, bins + 1) - 1) <= most:
        bins += 1
    ranked = Ranked.of(x, bins)
    if np.sum(ranked.sizes - 1) <= most:
        return ranked, bins
    # What matters may be where an action is unusually good, though it is the best everywhere.
    scores = amounts[:, :, 0] - amounts[:, :, 0].mean(axis=0)
    search, rows = Search(ranked, scores, 1, 0.0), np.arange(len(x))
    earned = np.array([search.totals_by_cut(rows, entry, 1).max() for entry in range(len(ranked.sizes))])
    order = np.argsort(-earned, kind="stable")
    kept = np.sort(order[np.cumsum(ranked.sizes[order] - 1) <= most])
    return Ranked(ranked.ranks[kept], ranked.sizes[kept], ranked.columns[kept], exact=False), bins
