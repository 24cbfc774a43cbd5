"""Choosing a Gaussian process's kernel, by marginal likelihood or by risk-based empirical Bayes.

The kernel has three parts, each with its own k x k covariance between actions: two with a length scale per
feature, and one along a learned index w.x, for outcomes and effects that follow a risk score.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import scipy
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.gaussian_process import KernelPart, similarity

Criterion = Literal["likelihood", "risk"]

_LEAST_NOISE = 1e-4
_STRIP_ROWS = 128


class Kernel(NamedTuple):
    """A kernel, or a gradient in its shape."""

    projections: list[np.ndarray]
    betweens: list[np.ndarray]
    noise: np.ndarray


class Parameters(NamedTuple):
    """Each covariance between actions is rank one plus a diagonal, which for two actions is any at all."""

    log_relevance: np.ndarray  # (2, d)
    direction: np.ndarray  # (d,) the index.
    shared: np.ndarray  # (3, k)
    own: np.ndarray  # (3, k)
    log_noise: np.ndarray  # (k,)

    def kernel(self) -> Kernel:
        projections = [*(np.diag(np.exp(row)) for row in self.log_relevance), self.direction[:, None]]
        betweens = [
            np.outer(shared, shared) + np.diag(own**2) for shared, own in zip(self.shared, self.own, strict=True)
        ]
        return Kernel(projections, betweens, np.exp(self.log_noise) + _LEAST_NOISE)

    def pull_back(self, gradient: Kernel) -> "Parameters":
        return Parameters(
            np.array([np.diag(one) for one in gradient.projections[:2]]) * np.exp(self.log_relevance),
            gradient.projections[2][:, 0],
            np.array([(one + one.T) @ shared for one, shared in zip(gradient.betweens, self.shared, strict=True)]),
            2 * np.array([np.diag(one) for one in gradient.betweens]) * self.own,
            gradient.noise * np.exp(self.log_noise),
        )

    def flat(self) -> np.ndarray:
        return np.concatenate([np.ravel(one) for one in self])

    def like(self, flat: np.ndarray) -> "Parameters":
        pieces = np.split(flat, np.cumsum([one.size for one in self])[:-1])
        return Parameters(*(piece.reshape(one.shape) for piece, one in zip(pieces, self, strict=True)))

    def filled(self, *values: float) -> np.ndarray:
        return np.repeat(values, [one.size for one in self])


class FittedKernel(NamedTuple):
    columns: np.ndarray  # The scaled columns that it reads.
    likeliest: Parameters


def likeliest_kernel(rows: Sample, iterations: int, near: Parameters | None) -> Parameters:
    """For standardised features and outcome. A step costs the cube of the rows, so most are taken on fewer rows.

    `near` is such a fit, if one is at hand. It is given up if it suits all the rows worse than no fit does, as when
    the fewer rows lack the rare events or the outliers that set the noise.
    """
    start, criterion = starting_point(rows), partial(negative_log_likelihood, rows=rows)
    if near is None:
        near = _minimise(partial(criterion, rows=rows.take(np.arange(len(rows)) % 3 < 2)), start, iterations)
    if criterion(near.kernel())[0] > criterion(start.kernel())[0]:
        return _minimise(criterion, start, iterations)
    return _minimise(criterion, start, iterations // 6, resumed=near)


def finished_kernel(
    fitted: Parameters, rows: Sample, criterion: Criterion, iterations: int
) -> tuple[tuple[KernelPart, ...], np.ndarray]:
    """The kernel's parts and each action's noise variance, from the likeliest parameters."""
    scale = 1.0
    if criterion == "risk":
        from logged_bandits.nets.gp_risk import risk_with_gradient

        arrays = rows.x, rows.action, rows.outcome, rows.weight

        def log_risk(kernel: Kernel) -> tuple[float, Kernel]:
            # A tenth of a log likelihood's weight, so that the prior holds it near the likelihood's answer.
            value, _, slopes = risk_with_gradient(kernel, *arrays)
            factor = len(rows) / 20 / (value + 1e-12)
            scaled = Kernel(
                [factor * one for one in slopes[0]], [factor * one for one in slopes[1]], factor * slopes[2]
            )
            return len(rows) / 20 * np.log(value + 1e-12), scaled

        fitted = _minimise(log_risk, fitted, iterations // 3)
        scale = risk_with_gradient(fitted.kernel(), *arrays)[1] or 1.0
    projections, betweens, noise = fitted.kernel()
    return tuple(KernelPart(p, scale * b) for p, b in zip(projections, betweens, strict=True)), scale * noise


def starting_point(rows: Sample) -> Parameters:
    """Long length scales, actions that move together, and an index along the linear trend."""
    z = rows.x
    k = rows.n_actions
    design = np.column_stack([z, np.eye(k)[rows.action]])
    slopes = np.linalg.solve(design.T @ design + 10 * np.eye(design.shape[1]), design.T @ rows.outcome)
    noise = max(np.mean((rows.outcome - design @ slopes) ** 2), 1e-2)
    trend = slopes[: z.shape[1]]
    return Parameters(
        np.log([[0.3], [1.0]] / np.sqrt(max(z.shape[1], 1))) * np.ones(z.shape[1]),
        0.4 * trend / (np.std(z @ trend) + 1e-3),
        np.array([[0.5], [0.2], [1.0]]) * np.ones(k),
        np.array([[0.2], [0.1], [0.4]]) * np.ones(k),
        np.full(k, np.log(noise / 2)),
    )


def negative_log_likelihood(kernel: Kernel, rows: Sample) -> tuple[float, Kernel]:
    """(y' C^-1 y + log det C) / 2, and its gradient tr((C^-1 - a a') dC) / 2.

    By hand, and on strips of one triangle of C, which is several times faster than a compiled gradient.
    """
    one_hot = np.eye(rows.n_actions)[rows.action]
    points = [rows.x @ projection for projection in kernel.projections]
    strips = [slice(start, min(start + _STRIP_ROWS, len(rows))) for start in range(0, len(rows), _STRIP_ROWS)]
    covariance = np.diag(kernel.noise[rows.action] / rows.weight)
    pieces = {}
    for strip, part in product(strips, range(len(points))):
        near = similarity(np, points[part][strip], points[part][: strip.stop])
        covariance[strip, : strip.stop] += (
            term := near * (kernel.betweens[part][rows.action[strip]] @ one_hot[: strip.stop].T)
        )
        pieces[strip.start, part] = near, term
    root, failed = dpotrf(covariance.T, overwrite_a=True)
    if failed:
        return np.inf, kernel
    log_determinant = np.log(np.diag(root)).sum()
    alpha = dpotrs(root, rows.outcome)[0]
    inverse = dpotri(root, overwrite_c=True)[0].T
    betweens = [np.zeros(one.shape) for one in kernel.betweens]
    pulls = [np.zeros((len(rows), one.shape[1] + 1)) for one in points]
    with_ones = [np.column_stack([one, np.ones(len(rows))]) for one in points]
    for strip in strips:
        earlier = slice(strip.stop)
        slope = inverse[strip, earlier] - np.outer(alpha[strip], alpha[earlier])
        # Each pair of rows is counted once, and a row with itself half.
        slope[:, strip] *= np.tri(len(slope)) - np.eye(len(slope)) / 2
        for part, (between, pull, one) in enumerate(zip(betweens, pulls, with_ones, strict=True)):
            near, term = pieces[strip.start, part]
            between += one_hot[strip].T @ (np.multiply(near, slope, out=near) @ one_hot[earlier])
            term *= slope
            pull[strip] += term @ one[earlier]
            pull[earlier] += term.T @ one[strip]
    gradient = Kernel(
        [rows.x.T @ (pull[:, :-1] - pull[:, -1:] * one) for pull, one in zip(pulls, points, strict=True)],
        [(one + one.T) / 2 for one in betweens],
        one_hot.T @ ((inverse.diagonal() - alpha**2) / rows.weight) / 2,
    )
    return rows.outcome @ alpha / 2 + log_determinant, gradient


def _minimise(
    criterion: Callable[[Kernel], tuple[float, Kernel]],
    start: Parameters,
    iterations: int,
    resumed: Parameters | None = None,
) -> Parameters:
    # A Gaussian prior about the start: mild, but enough to keep dozens of length scales from fitting noise.
    precision = start.filled(1, 4 * len(start.direction), 0.25, 0.25, 0.1)
    # The index is far more sensitive than the rest, and L-BFGS needs many fewer steps once that is evened out.
    unit = start.filled(1, 0.03, 0.5, 0.3, 0.3)

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        gap = step.clip(-50, 50) * unit
        parameters = start.like(start.flat() + gap)
        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may be far too long.
            value, gradient = criterion(parameters.kernel())
        if not np.isfinite(value):
            return 1e10, np.zeros(len(unit))
        return value + precision @ gap**2 / 2, (parameters.pull_back(gradient).flat() + precision * gap) * unit

    options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 1e-5, "maxcor": 30}
    best = scipy.optimize.minimize(
        objective, ((resumed or start).flat() - start.flat()) / unit, jac=True, method="L-BFGS-B", options=options
    )
    return start.like(start.flat() + best.x.clip(-50, 50) * unit)
