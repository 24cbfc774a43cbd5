"""Choose the knots and anchors of a basis from the features, and a kernel's metric from an earlier fit."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import ndtr

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.matrices import inverse_root
from logged_bandits.predictors.bases import (
    AdditiveBasis,
    KernelBasis,
    LongLines,
    anchor_shares,
    closeness,
    gaussian_kernel,
)
from logged_bandits.predictors.combined import Blend
from logged_bandits.predictors.linear import Expansion
from logged_bandits.predictors.scaler import CLIP
from logged_bandits.regression.anchors import summary_points
from logged_bandits.regression.members import Fitting

KNOT_RANKS = np.r_[0, ndtr(np.linspace(-2.4, 2.4, 22)), 1]  # Evenly spaced in a normal feature.
KNOTS = len(KNOT_RANKS)
MOST_KERNEL_COLUMNS = 200
LINKED_ANCHORS = 5  # Besides its nearest, a row of an anchor graph has a share of about so many.
PROBE_ROWS = 400


@dataclass(frozen=True, eq=False)
class AdditiveDesign:
    basis: AdditiveBasis

    @classmethod
    def of(cls, fitting: Fitting, columns: np.ndarray, *, curves: int, paired: np.ndarray | None = None) -> Self:
        """A straight line in each of the scaled `columns`, up to `curves` cosine waves, and all products of `paired`.

        The waves are made orthogonal to the line and damped by their frequency, so that one penalty on
        all of them favours smooth shapes.
        """
        curved, knots, heights = [], [], []
        for j in columns if curves else ():
            ordered = np.sort(fitting.subsample[:, j])
            distinct = np.unique(ordered[(KNOT_RANKS * (len(ordered) - 1)).astype(int)])
            if len(distinct) >= 3:
                distinct = np.unique(blurred(distinct, fitting.subsample[:, j], fitting.subsample_units))
            if len(distinct) < 3:
                continue
            points = np.interp(np.linspace(0, 1, KNOTS), np.linspace(0, 1, len(distinct)), distinct)
            ranks = np.searchsorted(ordered, points) / len(ordered)
            # Half rank and half value: the waves follow the data, yet the tails can bend.
            position = (ranks + (points - points[0]) / (points[-1] - points[0])) / 2
            waves = np.cos(np.pi * position[:, None] * np.arange(2, 2 + min(curves, len(distinct) - 2)))
            for order, shape in enumerate(np.linalg.qr(np.column_stack([np.ones(KNOTS), points, waves]))[0].T[2:]):
                curved.append(j)
                knots.append(points)
                heights.append(shape * np.sqrt(KNOTS) / (1 + order))
        tables = np.reshape(knots, (-1, KNOTS)), np.reshape(heights, (-1, KNOTS))
        pairs = np.array(list(combinations(() if paired is None else paired, 2)), int).reshape(-1, 2).T
        return cls(AdditiveBasis(fitting.scaler, columns, np.array(curved, int), *tables, pairs))

    @classmethod
    def of_folds(
        cls, fitting: Fitting, target: np.ndarray, most_terms: int, *, curves: int, paired: np.ndarray | None = None
    ) -> list["AdditiveDesign"]:
        """They are one and the same, unless each fold must choose among too many columns by its own rows."""

        def of_fold(fold: int) -> AdditiveDesign:
            columns = fitting.strongest_columns(fold, target, most_terms)
            return cls.of(fitting, columns, curves=min(curves, most_terms // len(columns) - 1), paired=paired)

        return fitting.each_fold(of_fold) if fitting.varying.sum() > most_terms else [of_fold(0)] * len(fitting.folds)

    @property
    def width(self) -> int:
        return len(self.basis.straight) + len(self.basis.curved) + self.basis.pairs.shape[1]

    @property
    def blocks(self) -> np.ndarray:
        """(width,) labels from 0: one for each line, one for each feature's curves together, one for each product."""
        basis = self.basis
        products = basis.straight.max(initial=0) + 1 + np.arange(basis.pairs.shape[1])
        return np.unique(np.r_[basis.straight, -1 - basis.curved, products], return_inverse=True)[1]

    def matrix(self, x: np.ndarray) -> np.ndarray:
        return self.basis.expand(x)

    def predictor(self, slopes: np.ndarray, intercepts: np.ndarray) -> Expansion:
        return Expansion(self.basis, slopes, intercepts)


@dataclass(frozen=True, eq=False)
class TailDesign:
    """Straight lines that go on where the scaler clips."""

    basis: LongLines
    shares: np.ndarray  # (k,) of the actions.

    @staticmethod
    def clips(fitting: Fitting) -> np.ndarray:
        """(d,) for an amount with rows beyond the scaler's clip, about ten times its farthest, since new rows pass it.

        A power of two discloses no value.
        """
        clips = np.full(fitting.sample.x.shape[1], CLIP)
        for j, column in enumerate(fitting.sample.x.T):
            z = np.abs(column[~np.isnan(column)] - fitting.scaler.centre[j]) / fitting.scaler.scale[j]
            if z.max(initial=0) > CLIP and len(np.unique(z)) > 2:
                clips[j] = 2 ** np.ceil(np.log2(8 * z.max()))
        return clips

    @property
    def width(self) -> int:
        return len(self.basis.straight)

    @property
    def blocks(self) -> np.ndarray:
        return np.arange(self.width)

    def predictor(self, slopes: np.ndarray, intercepts: np.ndarray) -> Blend:
        """Only the mean over the actions follows the tails, so that a wild value still steers no decision."""
        clipped = replace(self.basis, clips=np.minimum(self.basis.clips, CLIP))
        shared = np.outer(slopes @ self.shares, np.ones(len(intercepts)))
        lines = Expansion(self.basis, shared, intercepts), Expansion(clipped, slopes - shared, 0 * intercepts)
        return Blend(lines, np.ones(2), 0 * intercepts)


@dataclass(frozen=True, eq=False)
class Metric:
    """Distances between scaled rows z, measured on z[:, columns] @ stretch."""

    columns: np.ndarray
    stretch: np.ndarray

    @classmethod
    def weighted(cls, relevance: np.ndarray) -> Self:
        """Squared distances weigh scaled column j by relevance_j."""
        strongest = np.argsort(-relevance, kind="stable")[:MOST_KERNEL_COLUMNS]
        columns = np.sort(strongest[relevance[strongest] >= 1e-3 * relevance.max()])
        return cls(columns, np.diag(np.sqrt(relevance[columns])))


@dataclass(frozen=True, eq=False)
class KernelDesign:
    """Similarities to anchors, whitened so that their inner products approximate a kernel."""

    basis: KernelBasis
    whitener: np.ndarray  # (anchors, width)

    @classmethod
    def of(cls, fitting: Fitting, metric: Metric, *, reach: float, anchors: int, saved: bool = True) -> Self:
        """A Gaussian kernel that falls to exp(-1 / reach) at the root mean square distance between rows.

        One that is never `saved` can have rows for anchors, which is quicker.
        """
        rows = slice(max(10 * anchors, 1000))
        points = fitting.subsample[rows, metric.columns] @ metric.stretch
        unit = np.sqrt(2 * reach * points.var(axis=0).sum()) if np.ptp(points, axis=0).any() else 1.0
        centres = (_anchors(fitting, metric, rows, anchors) if saved else points[:anchors]) / unit
        basis = KernelBasis(fitting.scaler, metric.columns, metric.stretch / unit, centres)
        return cls(basis, inverse_root(gaussian_kernel(centres, centres), jitter=1e-6).T)

    @classmethod
    def on_graph(cls, fitting: Fitting, metric: Metric, *, anchors: int, width: int) -> Self:
        """The `width` smoothest functions on a graph whose anchors are linked by the rows that they share.

        After Liu, He and Chang (2010). These change little within a cluster of rows, whatever its shape.
        """
        points = fitting.subsample[:, metric.columns] @ metric.stretch
        centres = _anchors(fitting, metric, slice(None), anchors)
        nearest = np.sort(-closeness(points[:1000], centres), axis=1)[:, : 1 + LINKED_ANCHORS]
        unit = np.sqrt(np.ptp(nearest, axis=1).mean() / 4) or 1.0  # The last of them gets e^-4 of the first's share.
        shares = anchor_shares(points / unit, centres / unit)
        mass = shares.mean(axis=0)
        # As a covariance, so that the constant function, which the intercepts fit, has the eigenvalue 0.
        covariance = shares.T @ shares / len(shares) - np.outer(mass, mass)
        root_mass = np.sqrt(mass + 1e-12)
        values, vectors = np.linalg.eigh(covariance / np.outer(root_mass, root_mass))
        smoothness, functions = values[-width:], vectors[:, -width:] / root_mass[:, None]
        scale = 1 / (1.1 - smoothness)  # A Matern prior in the graph's Laplacian, whose eigenvalues are 1 - smoothness.
        basis = KernelBasis(fitting.scaler, metric.columns, metric.stretch / unit, centres / unit, normalised=True)
        return cls(basis, functions * scale / np.sqrt(1 + np.abs(smoothness) @ scale**2))

    @property
    def width(self) -> int:
        return self.whitener.shape[1]

    @property
    def blocks(self) -> np.ndarray:
        return np.zeros(self.width, int)

    def matrix(self, x: np.ndarray) -> np.ndarray:
        return self.basis.expand(x) @ self.whitener

    def predictor(self, slopes: np.ndarray, intercepts: np.ndarray) -> Expansion:
        return Expansion(self.basis, self.whitener @ slopes, intercepts)


Design = AdditiveDesign | KernelDesign


def _anchors(fitting: Fitting, metric: Metric, rows: slice, count: int) -> np.ndarray:
    """Of these rows of the subsample, already stretched."""
    z = fitting.subsample[rows, metric.columns]
    return summary_points(z, fitting.subsample_units[rows], metric.stretch, count) @ metric.stretch


def gradient_products(basis: KernelBasis, slopes: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(c, c): the sum of g g' over scaled rows z and functions f, the columns of basis(z) @ slopes, where g = df/dz."""
    points = z[:, basis.columns] @ basis.stretch
    similarities = gaussian_kernel(points, basis.anchors)
    products = np.zeros(basis.stretch.shape)
    for coefficients in slopes.T:
        pulls = similarities * coefficients
        gradients = 2 * (pulls @ basis.anchors - pulls.sum(axis=1, keepdims=True) * points)
        products += gradients.T @ gradients
    return basis.stretch @ products @ basis.stretch.T


def learn_metric(basis: KernelBasis, slopes: np.ndarray, z: np.ndarray, *, oblique: bool) -> Metric:
    """Stretch a kernel along the directions in which a fitted function changes (Radhakrishnan et al. 2024).

    The metric's matrix is the average gradient outer product, or only its diagonal unless `oblique`.
    """
    products = gradient_products(basis, slopes, z[:PROBE_ROWS])
    if not products.trace() > 1e-18:
        return Metric(basis.columns, basis.stretch)
    products = (products / products.trace()).round(6)  # Or rounding errors would break ties among the anchors.
    if oblique:  # A share of the diagonal keeps the directions that a first fit missed.
        values, vectors = np.linalg.eigh(products + np.diag(products.diagonal()) / 4)
        return Metric(basis.columns, vectors * np.sqrt(values.clip(0)))
    relevance = np.zeros(z.shape[1])
    relevance[basis.columns] = products.diagonal().clip(0)
    return Metric.weighted(relevance)
