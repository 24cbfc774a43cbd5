"""The inner loops. For a root feature, they find the best stump on each side of every cut of it.

Features are ranks: equal values share one. `rows` are sorted by the root's rank, and `scores` and `child`
are in that order. `best[r]` is the highest total found so far for the rows up to and including rank r, or from
it on; -inf means that no legal tree has been found.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from logged_bandits.base.libraries import required

numba = required("numba", needed_by="The search for a tree", cure="Install it, or choose another method.")

_SUM, _HIGH, _LOW = 0, 1, 2
_PAIRS_AT_ONCE = 6


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # No folder can be written to, so each process compiles for itself.
        return numba.njit(nogil=True)(function)


@_compiled
def scan_histogram(
    root: np.ndarray,
    child: np.ndarray,
    child_size: int,
    scores: np.ndarray,
    min_leaf: int,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    """O((n + ranks of root x ranks of child) k): for binned or few-valued features."""
    root_size, k = len(left), scores.shape[1]
    cells = np.zeros((root_size, child_size, k + 1))
    for row in range(len(root)):
        for action in range(k):
            cells[root[row], child[row], action] += scores[row, action]
        cells[root[row], child[row], k] += 1
    total, below = np.zeros(k + 1), np.zeros(k + 1)
    for side in range(2):
        best, inside = right if side else left, np.zeros((child_size, k + 1))
        total[:] = 0
        for step in range(root_size):
            rank = root_size - 1 - step if side else step
            for cut in range(child_size):
                for action in range(k + 1):
                    inside[cut, action] += cells[rank, cut, action]
                    total[action] += cells[rank, cut, action]
            below[:] = 0
            for cut in range(child_size - 1):
                for action in range(k + 1):
                    below[action] += inside[cut, action]
                if min_leaf <= below[k] <= total[k] - min_leaf:
                    first = second = -np.inf
                    for action in range(k):
                        first = max(first, below[action])
                        second = max(second, total[action] - below[action])
                    best[rank] = max(best[rank], first + second)


@_compiled
def sweep(
    root: np.ndarray,
    child: np.ndarray,
    child_size: int,
    scores: np.ndarray,
    min_leaf: int,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    """O(k^2 n log n). Action a up to a cut and b beyond it earns T_b + P, with P a prefix sum of G_a - G_b.

    A segment tree over the child's ranks keeps the highest and lowest prefix as rows are inserted. Each side
    has its own insert-only pass, since deleting would let rounding drift. Several pairs share a walk up the tree.
    """
    n, k = scores.shape
    pairs = np.array([(a, b) for a in range(k) for b in range(a + 1, k)])
    slots = 1
    while slots < child_size:
        slots *= 2
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[start : start + _PAIRS_AT_ONCE]
        for side in range(2):
            best, total = right if side else left, np.zeros(k)
            nodes, counts = np.zeros((2 * slots, len(some), 3)), np.zeros(2 * slots, np.int32)
            for step in range(n):
                row = n - 1 - step if side else step
                for action in range(k):
                    total[action] += scores[row, action]
                node = slots + child[row]
                counts[node] += 1
                for pair in range(len(some)):
                    value = nodes[node, pair, _SUM] + scores[row, some[pair, 0]] - scores[row, some[pair, 1]]
                    nodes[node, pair, _SUM] = nodes[node, pair, _HIGH] = nodes[node, pair, _LOW] = value
                while node > 1:
                    node >>= 1
                    counts[node] += 1
                    for pair in range(len(some)):
                        before = nodes[2 * node, pair, _SUM]
                        nodes[node, pair, _SUM] = before + nodes[2 * node + 1, pair, _SUM]
                        nodes[node, pair, _HIGH] = max(
                            nodes[2 * node, pair, _HIGH], before + nodes[2 * node + 1, pair, _HIGH]
                        )
                        nodes[node, pair, _LOW] = min(
                            nodes[2 * node, pair, _LOW], before + nodes[2 * node + 1, pair, _LOW]
                        )
                rank = root[row]
                if step + 1 < 2 * min_leaf or (step + 1 < n and root[row - 1 if side else row + 1] == rank):
                    continue
                for pair in range(len(some)):
                    a, b = some[pair, 0], some[pair, 1]
                    found = max(total[b] + nodes[1, pair, _HIGH], total[a] - nodes[1, pair, _LOW])
                    # The unconstrained best is a ceiling, so the slower query is needed only when it would win.
                    if min_leaf > 1 and found > best[rank]:
                        high, low = _legal_prefixes(nodes, counts, pair, min_leaf)
                        found = max(total[b] + high, total[a] - low)
                    best[rank] = max(best[rank], found)


@_compiled
def _legal_prefixes(nodes: np.ndarray, counts: np.ndarray, pair: int, min_leaf: int) -> tuple[float, float]:
    """The highest and lowest prefix over the cuts that leave `min_leaf` rows on each side."""
    slots = len(counts) // 2
    first, needed, running = 1, min_leaf, 0.0  # Down to the slot of the min_leaf-th row from the left.
    while first < slots:
        first *= 2
        if counts[first] < needed:
            needed -= counts[first]
            running += nodes[first, pair, _SUM]
            first += 1
    end, needed = 1, min_leaf  # And from the right: cuts must come before that slot.
    while end < slots:
        end = 2 * end + 1
        if counts[end] < needed:
            needed -= counts[end]
            end -= 1
    high, low, tail_high, tail_low = -np.inf, np.inf, -np.inf, np.inf
    while first < end:
        if first & 1:
            high, low = max(high, running + nodes[first, pair, _HIGH]), min(low, running + nodes[first, pair, _LOW])
            running += nodes[first, pair, _SUM]
            first += 1
        if end & 1:
            end -= 1
            tail_high = max(nodes[end, pair, _HIGH], nodes[end, pair, _SUM] + tail_high)
            tail_low = min(nodes[end, pair, _LOW], nodes[end, pair, _SUM] + tail_low)
        first >>= 1
        end >>= 1
    return max(high, running + tail_high), min(low, running + tail_low)
