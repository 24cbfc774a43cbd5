"""Fixed expansions phi(x) of the encoded features, on which linear models are fitted."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from logged_bandits.core.scaler import Scaler
from logged_bandits.core.stored import stored


class Basis(Protocol):
    def expand(self, x: np.ndarray) -> np.ndarray:
        """Map (n, d) features to (n, m)."""


@stored("additive_basis")
@dataclass(frozen=True, eq=False)
class AdditiveBasis:
    """Terms in the scaled features z: some z_j, curves in one z_j that are linear between knots, and products."""

    scaler: Scaler
    straight: np.ndarray  # The scaled columns that enter as they are.
    curved: np.ndarray  # (c,) the scaled column that each curve reads.
    knots: np.ndarray  # (c, points) ascending.
    heights: np.ndarray  # (c, points)
    pairs: np.ndarray  # (2, p) the scaled columns that each product multiplies.

    def expand(self, x: np.ndarray) -> np.ndarray:
        z = self.scaler.transform(x).T
        curves = [np.interp(z[j], *points) for j, *points in zip(self.curved, self.knots, self.heights, strict=True)]
        return np.vstack([z[self.straight], *curves, z[self.pairs[0]] * z[self.pairs[1]]]).T


@stored("kernel_basis")
@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The similarity exp(-|z @ stretch - anchor|^2) of the scaled features z to each anchor."""

    scaler: Scaler
    columns: np.ndarray  # (c,) the scaled columns that distances are measured on.
    stretch: np.ndarray  # (c, c)
    anchors: np.ndarray  # (m, c) cluster centres, already stretched.

    def expand(self, x: np.ndarray) -> np.ndarray:
        points = self.scaler.transform(x)[:, self.columns] @ self.stretch
        return np.exp(-squared_distances(points, self.anchors))


def squared_distances(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(n, anchors) squared Euclidean distances."""
    distances = points @ (-2 * anchors.T)
    distances += (points**2).sum(axis=1)[:, None]
    distances += (anchors**2).sum(axis=1)
    return distances
