"""Points that stand for the rows in a kernel. Models store them, so each is a rounded mean of ten cases or more."""

import math

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.predictors.bases import closeness

ROWS_PER_ANCHOR = 4  # At least, on average.
_FINEST, _COARSEST = 2.0**-8, 2.0**-2  # Steps of the rounding, in standard deviations.


def summary_points(z: np.ndarray, unit: np.ndarray, stretch: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points among the scaled rows z, which are in random order, by distances in z @ stretch.

    They are the centres of two rounds of Lloyd's algorithm. In the second, a cluster takes one row of each unit, and
    one that is too small borrows its nearest rows from the others.
    """
    points = z @ stretch
    near = closeness(_cluster_centres(points, max(min(count, len(z) // ROWS_PER_ANCHOR), 1)), points)
    rows, near_units = _nearest_of_each_unit(near, unit)
    is_member = near.argmax(axis=0)[rows] == np.arange(len(near))[:, None]
    fewest = min(FEWEST_CASES, rows.shape[1])
    small = np.flatnonzero(is_member.sum(axis=1) < fewest)
    is_member[small[:, None], np.argpartition(near_units[small], -fewest, axis=1)[:, -fewest:]] = True
    sizes = is_member.sum(axis=1)
    members = z[rows[is_member]]
    means = np.add.reduceat(members, sizes.cumsum() - sizes) / sizes[:, None]
    # Two exact means that share nine cases would give the tenth away. Rounded to half a cluster's spread, they place it
    # no better than its cluster does.
    spread = np.sqrt(np.mean((members - means.repeat(sizes, axis=0)) ** 2, axis=0))
    step = 2 ** np.round(np.log2((spread / 2).clip(_FINEST, _COARSEST)))
    return np.unique(np.round(means / step), axis=0) * step


def _cluster_centres(points: np.ndarray, count: int) -> np.ndarray:
    """The means of the points that lie nearest to each of the first distinct ones."""
    fingerprints = (points * np.cos(np.arange(points.shape[1]))).sum(axis=1)
    starts = points[np.sort(np.unique(fingerprints, return_index=True)[1])[:count]]
    nearest = closeness(points, starts).argmax(axis=1)
    sizes = np.bincount(nearest)
    sums = np.reshape([np.bincount(nearest, column) for column in points.T], (-1, len(sizes))).T
    return sums[sizes > 0] / sizes[sizes > 0, None]


def _nearest_of_each_unit(near: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(centres, units) rows and their closeness, from that of all rows. With under ten units, each is split up."""
    distinct, unit = np.unique(unit, return_inverse=True)
    if len(distinct) == len(unit):
        return np.broadcast_to(np.arange(len(unit)), near.shape), near
    rows = np.argsort(unit, kind="stable")
    parts = math.ceil(FEWEST_CASES / len(distinct))
    unit[rows] = unit[rows] * parts + np.arange(len(rows)) % parts
    rows = np.argsort(unit, kind="stable")
    _, starts, sizes = np.unique(unit[rows], return_index=True, return_counts=True)
    near = near[:, rows]
    of_units = np.maximum.reduceat(near, starts, axis=1)
    return np.maximum.reduceat(np.where(near == of_units.repeat(sizes, axis=1), rows, 0), starts, axis=1), of_units
