"""Fixed expansions phi(x) of the encoded features, on which linear models are fitted."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from logged_bandits.base.stored import ensure, stored
from logged_bandits.predictors.scaler import Scaler

LEAST_EXPONENT = -50  # Arithmetic on numbers near underflow is very slow.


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

    def check(self) -> None:
        ensure(self.knots.shape == self.heights.shape and len(self.knots) == len(self.curved), "the curves of a basis")

    def expand(self, x: np.ndarray) -> np.ndarray:
        z = np.ascontiguousarray(self.scaler.transform(x).T)
        lines, curves = len(self.straight), len(self.curved)
        terms = np.empty((lines + curves + self.pairs.shape[1], len(x)))
        terms[:lines] = z[self.straight]
        np.multiply(z[self.pairs[0]], z[self.pairs[1]], out=terms[lines + curves :])
        # A column's curves are adjacent and share their knots, so one search among those serves them all.
        starts = np.flatnonzero(np.diff(self.curved, prepend=-1, append=-1))
        rises, steps = np.diff(self.heights, append=0.0), np.arange(self.knots.shape[1], dtype=float)
        for first, end in pairwise(starts):
            place = np.interp(z[self.curved[first]], self.knots[first], steps)
            knot, block = place.astype(np.intp), terms[lines + first : lines + end]
            np.multiply(rises[first:end].take(knot, axis=1), place - knot, out=block)
            block += self.heights[first:end].take(knot, axis=1)
        return terms.T


@stored("long_lines")
@dataclass(frozen=True, eq=False)
class LongLines:
    """Some scaled features z_j, each with a clip of its own, so that a line can follow a long tail."""

    scaler: Scaler
    straight: np.ndarray  # The scaled columns.
    clips: np.ndarray  # (d,) in standard deviations.

    def check(self) -> None:
        ensure(self.clips.shape == self.scaler.centre.shape, "the clips of a basis")

    def expand(self, x: np.ndarray) -> np.ndarray:
        return self.scaler.transform(x, self.clips)[:, self.straight]


@stored("kernel_basis")
@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The similarity exp(-|z @ stretch - anchor|^2) of the scaled features z to each anchor."""

    scaler: Scaler
    columns: np.ndarray  # (c,) the scaled columns that distances are measured on.
    stretch: np.ndarray  # (c, c)
    anchors: np.ndarray  # (m, c) cluster centres, already stretched.
    normalised: bool = False  # Whether each row's similarities are scaled to sum to 1.

    def expand(self, x: np.ndarray) -> np.ndarray:
        points = self.scaler.transform(x)[:, self.columns] @ self.stretch
        return (anchor_shares if self.normalised else gaussian_kernel)(points, self.anchors)


def gaussian_kernel(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(n, anchors): exp(-|point - anchor|^2)."""
    exponents = closeness(points, anchors)
    return np.exp(exponents, out=exponents)


def anchor_shares(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(n, anchors): `gaussian_kernel` over its sum for each point, however far that is from every anchor."""
    shares = closeness(points, anchors)
    shares -= shares.max(axis=1, keepdims=True)
    np.exp(shares.clip(min=LEAST_EXPONENT, out=shares), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def closeness(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(n, anchors): minus the squared distances. One product gives them, which spares passes over a large matrix."""
    left = np.column_stack([points, np.einsum("ij,ij->i", points, points), np.ones(len(points))])
    right = np.column_stack([2 * anchors, -np.ones(len(anchors)), -np.einsum("ij,ij->i", anchors, anchors)])
    return left @ right.T
