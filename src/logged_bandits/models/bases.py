"""Choose the knots and anchors of a basis. Only the features are read."""

import numpy as np

from logged_bandits.core.bases import AdditiveBasis, KernelBasis, squared_distances
from logged_bandits.core.scaler import Scaler

KNOTS = 12
ROWS_PER_ANCHOR = 4  # At least, on average, so that anchors are summaries and not records.


def additive_basis(scaler: Scaler, z: np.ndarray, columns: np.ndarray, curves: int) -> AdditiveBasis:
    """Each of `columns` of the scaled rows z, and up to `curves` cosine waves in its rank.

    The waves are made orthogonal to the straight line, and damped by their frequency, so that one
    penalty on all of them favours smooth shapes.
    """
    curved, knots, heights = [], [], []
    ranks = np.linspace(0, 1, KNOTS)
    for j in columns if curves else ():
        distinct = np.unique(np.quantile(z[:, j], ranks, method="nearest"))
        if len(distinct) < 3:
            continue
        points = np.interp(ranks, np.linspace(0, 1, len(distinct)), distinct) if len(distinct) < KNOTS else distinct
        # Half rank and half value: knots follow the data, yet the tails can bend.
        position = (ranks + (points - points[0]) / (points[-1] - points[0])) / 2
        waves = np.cos(np.pi * position[:, None] * np.array([2, 3, 4, 5, 6, 7, 8, 9])[:curves])
        shapes = np.linalg.qr(np.c_[np.ones(KNOTS), points, waves])[0][:, 2 : len(distinct)]
        for order, shape in enumerate(shapes.T):
            curved.append(j)
            knots.append(points)
            heights.append(shape * np.sqrt(KNOTS) / (1 + order))
    return AdditiveBasis(
        scaler, columns, np.array(curved, int), np.reshape(knots, (-1, KNOTS)), np.reshape(heights, (-1, KNOTS))
    )


def kernel_basis(scaler: Scaler, z: np.ndarray, relevance: np.ndarray, *, width: float, anchors: int) -> KernelBasis:
    """A Gaussian kernel that falls to exp(-1 / width) at the root mean square distance between rows.

    z holds scaled rows in random order. Squared distances weigh column j by relevance_j.
    """
    columns = np.flatnonzero(relevance > 1e-3 * relevance.max())
    points = z[: 10 * anchors, columns] * np.sqrt(relevance[columns])
    reach = np.sqrt(2 * width * points.var(axis=0).sum()) or 1.0
    centres = cluster_centres(points / reach, max(1, min(anchors, len(z) // ROWS_PER_ANCHOR)))
    values, vectors = np.linalg.eigh(np.exp(-squared_distances(centres, centres)))
    kept = values > 1e-7 * values[-1]
    whitener = vectors[:, kept] / np.sqrt(values[kept])
    return KernelBasis(scaler, columns, np.sqrt(relevance[columns]) / reach, centres, whitener)


def cluster_centres(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` centres, from two rounds of Lloyd's algorithm started at the first distinct points."""
    centres = points[np.sort(np.unique(points @ np.cos(np.arange(points.shape[1])), return_index=True)[1])[:count]]
    for _ in range(2):
        nearest = squared_distances(points, centres).argmin(axis=1)
        sums, sizes = np.zeros_like(centres), np.bincount(nearest, minlength=len(centres))
        np.add.at(sums, nearest, points)
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres
