"""Points that stand for the rows in a kernel. Models store them, so each is a rounded mean of ten cases."""

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.predictors.bases import closeness

ROWS_PER_ANCHOR = 4  # At least. An anchor shares some of its cases with its neighbours.
# In standard deviations. Two exact means that share nine cases would give the tenth away.
_RESOLUTION = 0.25


def summary_points(z: np.ndarray, unit: np.ndarray, stretch: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points among the scaled rows z, which are in random order, by distances in z @ stretch.

    After one round of Lloyd's algorithm, each centre moves to the mean of its nearest rows, all of different units.
    """
    points = z @ stretch
    near = closeness(_cluster_centres(points, max(min(count, len(z) // ROWS_PER_ANCHOR), 1)), points)
    means = z[_nearest_of_different_units(near, unit)].mean(axis=1)
    return np.unique(np.round(means / _RESOLUTION), axis=0) * _RESOLUTION


def _cluster_centres(points: np.ndarray, count: int) -> np.ndarray:
    """The means of the points that lie nearest to each of the first distinct ones."""
    fingerprints = (points * np.cos(np.arange(points.shape[1]))).sum(axis=1)
    starts = points[np.sort(np.unique(fingerprints, return_index=True)[1])[:count]]
    nearest = closeness(points, starts).argmax(axis=1)
    sizes = np.bincount(nearest)
    sums = np.reshape([np.bincount(nearest, column) for column in points.T], (-1, len(sizes))).T
    return sums[sizes > 0] / sizes[sizes > 0, None]


def _nearest_of_different_units(near: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """(centres, 10) rows, from the closeness of each centre to each row. Of under ten units, each gives several."""
    unit = np.unique(unit, return_inverse=True)[1]
    rows = np.argsort(unit, kind="stable")
    if unit.max() + 1 < len(unit):
        parts = -(-FEWEST_CASES // (unit.max() + 1))
        unit[rows] = unit[rows] * parts + np.arange(len(rows)) % parts
        rows = np.argsort(unit, kind="stable")
        _, starts, sizes = np.unique(unit[rows], return_index=True, return_counts=True)
        near = near[:, rows]
        of_units = np.maximum.reduceat(near, starts, axis=1)
        nearest = np.maximum.reduceat(np.where(near == of_units.repeat(sizes, axis=1), rows, 0), starts, axis=1)
        return np.take_along_axis(nearest, _largest(of_units), axis=1)
    return _largest(near)


def _largest(near: np.ndarray) -> np.ndarray:
    count = min(FEWEST_CASES, near.shape[1])
    return np.argpartition(near, -count, axis=1)[:, -count:]
