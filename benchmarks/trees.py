"""Exact trees on 10 features and 3 actions: beside a quadratic search, EconML's greedy tree and pystreed."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

import logged_bandits as lb
from benchmarks.running import print_table


def problem(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The best action follows an exclusive or, which a greedy tree cannot see, and a weaker main effect."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 10))
    means = np.column_stack([np.sign(x[:, 0] - 0.2) * np.sign(x[:, 1]), 0.4 * x[:, 2], np.zeros(rows)])
    return x, means + rng.normal(0, 2, (rows, 3))


@njit
def quadratic_search(x: np.ndarray, scores: np.ndarray, orders: np.ndarray) -> float:
    """For every root cut, scan every presorted feature for the best stump on each side."""
    best, k = -np.inf, scores.shape[1]
    for root in orders:
        side, totals = np.ones(len(x), np.int64), np.zeros((2, k))
        totals[1] = scores.sum(axis=0)
        for moved in root[:-1]:
            side[moved] = 0
            totals[0] += scores[moved]
            totals[1] -= scores[moved]
            stumps = np.full(2, -np.inf)
            for order in orders:
                below = np.zeros((2, k))
                for row in order:
                    at, first, second = side[row], -np.inf, -np.inf
                    for action in range(k):
                        below[at, action] += scores[row, action]
                        first = max(first, below[at, action])
                        second = max(second, totals[at, action] - below[at, action])
                    stumps[at] = max(stumps[at], first + second)
            best = max(best, stumps.sum())
    return best


def quadratic(x: np.ndarray, scores: np.ndarray) -> float:
    return quadratic_search(x, scores, np.ascontiguousarray(x.argsort(axis=0).T))


def greedy(x: np.ndarray, scores: np.ndarray) -> float:
    from econml.policy import PolicyTree

    chosen = (
        PolicyTree(max_depth=2, honest=False, min_samples_leaf=1, min_balancedness_tol=0.5).fit(x, scores).predict(x)
    )
    return scores[np.arange(len(x)), chosen].sum()


def streed(x: np.ndarray, scores: np.ndarray) -> float:
    from pystreed import STreeDInstanceCostSensitiveClassifier

    binary = (x[:, :, None] <= np.quantile(x, np.arange(1, 64) / 64, axis=0).T).reshape(len(x), -1).astype(int)
    chosen = STreeDInstanceCostSensitiveClassifier(max_depth=2).fit(binary, scores.max() - scores).predict(binary)
    return scores[np.arange(len(x)), chosen].sum()


def timed(name: str, search: Callable[..., float], rows: int) -> list[Any]:
    search(*problem(200))  # Compiles and imports.
    x, scores = problem(rows)
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 3:  # The best of a few, where that is cheap.
        start = time.perf_counter()
        total = search(x, scores)
        seconds.append(time.perf_counter() - start)
    return [name, f"{rows:,}", min(seconds), f"{total / rows:.4f}"]


def main() -> None:
    def ours(**options: Any) -> Callable[..., float]:
        return lambda x, scores: lb.best_tree(x, scores, **options).total

    runs = [
        ("`best_tree`", ours(), 1500),
        ("Quadratic search, one thread", quadratic, 1500),
        ("`best_tree`, one thread", ours(threads=1), 1500),
        ("`best_tree`", ours(), 10_000),
        ("`best_tree`, leaves of 100", ours(min_leaf=100), 10_000),
        ("EconML `PolicyTree` (greedy)", greedy, 10_000),
        ("pystreed, 64 bins", streed, 10_000),
        ("`best_tree`, 64 bins", ours(), 1_000_000),
    ]
    print_table(["Depth 2", "Rows", "Seconds", "Mean score"], (timed(*run) for run in runs))


if __name__ == "__main__":
    main()
