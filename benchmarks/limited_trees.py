"""Trees within limits, beside the best of all such trees, which brute force finds on small tables."""

import numpy as np

from benchmarks.running import print_table
from logged_bandits.trees.limited import search_tree_within

ROWS, MIN_LEAF = 150, 5


def problem(seed: int, levels: int, limits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Features, gains over a free action, and the loads and limits of a budget, then of a capacity."""
    rng, k = np.random.default_rng(seed), 3 if limits > 1 else 2 + seed % 2
    x = rng.integers(levels, size=(ROWS, 3)).astype(float)
    z = 2 * x / levels - 1
    gains = rng.normal(0.5, 0.7, (ROWS, k)) + np.c_[z, z[:, 0] * z[:, 1]] @ rng.normal(size=(4, k))
    gains[:, 0] = 0
    loads = np.dstack([np.arange(k) * rng.uniform(0.5, 1.5, (ROWS, 1)), np.tile(np.arange(k) == 1, (ROWS, 1))]) / ROWS
    return x, gains, loads[:, :, :limits], np.array([rng.uniform(0.1, 0.4), 0.12])[:limits]


def best_gain(x: np.ndarray, gains: np.ndarray, loads: np.ndarray, limits: np.ndarray, depth: int) -> float:
    amounts = np.dstack([gains, loads])

    def totals(rows: np.ndarray, levels_left: int) -> np.ndarray:
        """The gain and loads of every tree on these rows that could be part of the best."""
        found = [amounts[rows].sum(axis=0)]
        for values in x[rows].T if levels_left else ():
            for cut in np.unique(values)[:-1]:
                if min(np.sum(values <= cut), np.sum(values > cut)) >= MIN_LEAF:
                    left, right = (totals(rows[side], levels_left - 1) for side in (values <= cut, values > cut))
                    found.append((left[:, None] + right).reshape(-1, amounts.shape[2]))
        within = np.vstack([one[(one[:, 1:] <= limits + 1e-9).all(axis=1)] for one in found])
        if len(limits) > 1:
            return within
        within = within[np.argsort(within[:, 1])]
        return within[within[:, 0] >= np.maximum.accumulate(within[:, 0])]

    return float(totals(np.arange(len(x)), depth)[:, 0].max())


def share_of_best(seed: int, depth: int, levels: int, limits: int) -> float:
    x, gains, loads, bounds = problem(seed, levels, limits)
    tree, best = search_tree_within(x, gains, loads, bounds, depth, MIN_LEAF), best_gain(x, gains, loads, bounds, depth)
    cells = np.arange(ROWS), tree.predict(x)
    assert np.all(loads[cells].sum(axis=0) <= bounds + 1e-9)
    return gains[cells].sum() / best if best > 0 else 1.0


def main() -> None:
    rows = []
    for depth, levels, limits in ((1, 30, 1), (2, 30, 1), (2, 10, 2), (3, 6, 1)):
        shares = [share_of_best(seed, depth, levels, limits) for seed in range(50)]
        rows.append([depth, limits, levels, np.mean(shares), min(shares)])
    print_table(["Depth", "Limits", "Values of a feature", "Mean share of the best gain", "Least"], rows)


if __name__ == "__main__":
    main()
