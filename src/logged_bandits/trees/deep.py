"""Depth 3, by branch and bound over the root's cuts.

Scores are regrets below each row's best, so a side's best total cannot rise when rows join it. Any cut between
two solved ones therefore earns at most the left total of the lower plus the right total of the upper.
"""

import heapq
import time
from dataclasses import replace

import numpy as np

from logged_bandits.parallel.threads import parallel_map
from logged_bandits.trees.shallow import Cut, Found, Search


def best_of_depth_three(search: Search, to_beat: float, seconds: float) -> tuple[Found | None, float]:
    """The best tree found that beats a total, if any; and the most that any tree could earn."""
    ranks, deadline = search.ranked.ranks, time.monotonic() + seconds
    rows, loose = np.arange(ranks.shape[1]), replace(search, min_leaf=1)  # The bound holds only without a leaf size.
    queue = []
    for entry, size in enumerate(search.ranked.sizes):
        counts = np.bincount(ranks[entry], minlength=size)
        below = counts.cumsum()
        legal = np.flatnonzero((counts > 0) & (below >= search.min_leaf) & (len(rows) - below >= search.min_leaf))
        if len(legal):
            queue.append((0.0, entry, legal.tolist(), 0.0, 0.0))
    best, work = None, 0.0
    while queue and -queue[0][0] > to_beat + search.tolerance:
        if work > seconds * 1e9 or time.monotonic() > deadline:
            return best, -queue[0][0]
        _, entry, cuts, left_ceiling, right_ceiling = heapq.heappop(queue)
        middle = len(cuts) // 2
        sides = rows[ranks[entry] <= cuts[middle]], rows[ranks[entry] > cuts[middle]]
        cost = sum(search.nanoseconds(len(side)) for side in sides)
        left, right = parallel_map(lambda side: loose.best(side, 2), sides)
        work += cost
        for part, ends in (
            (cuts[:middle], (left_ceiling, right.total)),
            (cuts[middle + 1 :], (left.total, right_ceiling)),
        ):
            if part:
                heapq.heappush(queue, (-sum(ends), entry, part, *ends))
        if search.min_leaf > 1 and left.total + right.total > to_beat + search.tolerance:
            left, right = parallel_map(lambda side: search.best(side, 2), sides)
            work += cost
        if left.total + right.total > to_beat + search.tolerance:
            to_beat = left.total + right.total
            best = Found(to_beat, Cut(entry, cuts[middle], left, right))
    return best, to_beat


def split_leaves_once(search: Search, found: Found, rows: np.ndarray) -> Found:
    if not isinstance(found.node, Cut):
        return search.best(rows, 1)
    cut = found.node
    goes_left = search.ranked.ranks[cut.entry, rows] <= cut.rank
    left = split_leaves_once(search, cut.left, rows[goes_left])
    right = split_leaves_once(search, cut.right, rows[~goes_left])
    return Found(left.total + right.total, cut._replace(left=left, right=right))
