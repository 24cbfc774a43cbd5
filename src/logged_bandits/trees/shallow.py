"""The best tree of depth 0, 1 or 2 on a set of rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logged_bandits.parallel.threads import parallel_map
from logged_bandits.trees.ranking import Ranked

_MOST_CELLS = 4_000_000


class Cut(NamedTuple):
    entry: int
    rank: int  # Rows up to this one go left.
    left: "Found"
    right: "Found"


class Found(NamedTuple):
    total: float
    node: Cut | int

    @property
    def leaves(self) -> int:
        return self.node.left.leaves + self.node.right.leaves if isinstance(self.node, Cut) else 1


@dataclass(frozen=True, eq=False)
class Search:
    """Totals within `tolerance` are equal. Then fewer leaves win, then the lower feature, cut and action."""

    ranked: Ranked
    scores: np.ndarray
    min_leaf: int
    tolerance: float

    def best(self, rows: np.ndarray, depth: int) -> Found:
        if depth == 0:
            totals = self.scores[rows].sum(axis=0)
            action = int(np.argmax(totals >= totals.max() - self.tolerance))
            return Found(totals[action], action)
        best = self.best(rows, depth - 1)
        if len(rows) < 2 * self.min_leaf or best.total >= -self.tolerance:
            return best
        entries = range(len(self.ranked.ranks))
        by_cut = parallel_map(lambda entry: self.totals_by_cut(rows, entry, depth), entries)
        top = max((totals.max() for totals in by_cut), default=-np.inf)
        if top <= best.total + self.tolerance:
            return best
        tied = [
            (entry, int(np.argmax(by_cut[entry] >= top - self.tolerance)))
            for entry in entries
            if by_cut[entry].max() >= top - self.tolerance
        ]
        return min((self.split(rows, *cut, depth) for cut in tied[:8]), key=lambda found: found.leaves)

    def split(self, rows: np.ndarray, entry: int, rank: int, depth: int) -> Found:
        goes_left = self.ranked.ranks[entry, rows] <= rank
        left, right = self.best(rows[goes_left], depth - 1), self.best(rows[~goes_left], depth - 1)
        return Found(left.total + right.total, Cut(entry, rank, left, right))

    def nanoseconds(self, rows: int) -> float:
        """A rough cost of depth 2. Budgets count this and not the clock, so that an answer can be repeated."""
        sizes, k = self.ranked.sizes, self.scores.shape[1]
        histogram, swept = self._costs(np.outer(sizes, sizes), rows, k)
        return float(np.minimum(histogram, swept).sum() + len(sizes) ** 2 * 5e3 + len(sizes) * (rows * 200 + 2e5))

    @staticmethod
    def _costs(cells: np.ndarray, rows: int, k: int) -> tuple[np.ndarray, float]:
        histogram = np.where(cells * (k + 1) <= _MOST_CELLS, (rows + 8.0 * cells) * (k + 1), np.inf)
        return histogram, rows * np.log2(rows + 2) * (2 + k * (k - 1))

    def totals_by_cut(self, rows: np.ndarray, entry: int, depth: int) -> np.ndarray:
        """For each rank of the root, the best total if the rows up to it go left."""
        ranked, size = self.ranked, self.ranked.sizes[entry]
        root, scores = ranked.ranks[entry, rows], self.scores[rows]
        counts = np.bincount(root, minlength=size)
        sums = np.column_stack([np.bincount(root, column, size) for column in scores.T])
        left, right = sums.cumsum(axis=0).max(axis=1), sums[::-1].cumsum(axis=0).max(axis=1)[::-1].copy()
        if depth == 2:
            from logged_bandits.trees.kernels import scan_histogram, sweep  # Nothing else needs numba.

            histogram, swept = self._costs(size * ranked.sizes.astype(float), len(rows), scores.shape[1])
            if (histogram > swept).any():
                order = np.argsort(root, kind="stable")
                rows, root, scores = rows[order], root[order], scores[order]
            for child, child_size, cost in zip(ranked.ranks, ranked.sizes, histogram, strict=True):
                kernel = scan_histogram if cost <= swept else sweep
                kernel(root, child[rows], int(child_size), scores, self.min_leaf, left, right)
        present, below = np.flatnonzero(counts), counts.cumsum()
        totals = np.full(size, -np.inf)
        totals[present[:-1]] = left[present[:-1]] + right[present[1:]]
        return np.where((below >= self.min_leaf) & (len(rows) - below >= self.min_leaf), totals, -np.inf)
