"""Penalised likelihood for a pair design, with each group's penalty chosen by marginal likelihood (MacKay 1992).

That needs no validation rows. The bases are orthogonal, so the Hessian's diagonal serves both to count the degrees of
freedom and to precondition Newton's steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from logged_bandits.catalogues.pair_design import PairDesign

_CONJUGATE_STEPS = 5
_FIRST_VARIANCE = 0.05  # The prior guess at the variance that each group adds to the score.
_PRIOR_FREEDOM = 0.1  # The weight of that guess. It keeps a group that the log says nothing of from drifting.
_MOST_CHANGE = 5.0  # The largest factor by which a prior variance changes in one round.
_INTERCEPT_PENALTY = 0.01


class Curvature(NamedTuple):
    """The derivatives of a loss at some scores."""

    gradient: np.ndarray  # (n, j)
    times: Callable[[np.ndarray], np.ndarray]  # The Hessian, applied to a change of the scores.
    diagonal: np.ndarray  # For each coefficient.


@dataclass(frozen=True, eq=False)
class OutcomeLikelihood:
    """Logistic or normal. Arrays are (n, 1)."""

    outcome: np.ndarray
    weight: np.ndarray
    binary: bool

    def losses(self, scores: np.ndarray) -> np.ndarray:
        of_rows = np.logaddexp(0, scores) - self.outcome * scores if self.binary else (scores - self.outcome) ** 2 / 2
        return self.weight * of_rows

    def loss(self, scores: np.ndarray) -> float:
        return float(self.losses(scores).sum())

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives."""
        if not self.binary:
            return self.weight * (scores - self.outcome), self.weight
        chance = expit(scores)
        return self.weight * (chance - self.outcome), self.weight * chance * (1 - chance)

    def at(self, scores: np.ndarray, design: PairDesign) -> Curvature:
        first, second = self.slopes(scores)
        return Curvature(first, lambda change: second * change, design.squared.transposed(second))

    def dispersion(self, scores: np.ndarray, freedom: float) -> float:
        """The residual variance of a normal outcome, by which its loss is to be divided."""
        return max(2 * self.loss(scores) / max(self.weight.sum() - freedom, self.weight.sum() / 10), 1e-4)


@dataclass(frozen=True, eq=False)
class ChoiceLikelihood:
    """A conditional logit, in which each row's first item was the one chosen."""

    listed: np.ndarray  # (n, j) bool: False where a short list is filled up.
    weight: np.ndarray  # (n,)

    def loss(self, scores: np.ndarray) -> float:
        return -float(self.weight @ self._log_chances(scores)[:, 0])

    def at(self, scores: np.ndarray, design: PairDesign) -> Curvature:
        chances = np.exp(self._log_chances(scores))
        weighted = self.weight[:, None].astype(np.float32) * chances
        gradient = weighted.copy()
        gradient[:, 0] -= self.weight
        diagonal = design.squared.transposed(weighted) - design.squared_means(chances, self.weight)

        def times(change: np.ndarray) -> np.ndarray:
            return weighted * (change - np.einsum("ij,ij->i", chances, change)[:, None])

        return Curvature(gradient, times, diagonal.clip(min=0))

    def _log_chances(self, scores: np.ndarray) -> np.ndarray:
        return log_softmax(np.where(self.listed, scores, -np.inf), axis=1)


class PairFit(NamedTuple):
    coefficients: np.ndarray
    scores: np.ndarray
    inverse_curvature: np.ndarray  # For each coefficient, of the loss and the penalty together.


def fit_pairs(
    design: PairDesign, likelihood: OutcomeLikelihood | ChoiceLikelihood, *, rounds: int, intercept: float = 0.0
) -> PairFit:
    groups = design.groups
    mean_squares = np.bincount(groups, design.squared.transposed(np.ones(design.chosen.shape))) / design.chosen.size
    guess = _FIRST_VARIANCE / mean_squares.clip(min=1e-9)
    variances = guess
    dispersion = 1.0
    coefficients = np.zeros(len(groups))
    coefficients[0] = intercept
    scores = design.scores(coefficients)
    for done in range(rounds):
        penalty = dispersion / variances[groups]
        penalty[0] = _INTERCEPT_PENALTY
        curvature = likelihood.at(scores, design)
        inverse = 1 / (curvature.diagonal + penalty)
        gradient = design.transposed(curvature.gradient) + penalty * coefficients
        step, change = _newton_step(design, curvature, penalty, gradient, inverse)
        before = likelihood.loss(scores) + penalty @ coefficients**2 / 2
        for share in 0.5 ** np.arange(8, dtype=np.float32):
            moved = coefficients + share * step
            if likelihood.loss(scores + share * change) + penalty @ moved**2 / 2 <= before:
                coefficients, scores = moved, scores + share * change
                break
        if done < rounds - 2:  # The last rounds only converge.
            freedom = np.bincount(groups, curvature.diagonal * inverse)
            wanted = (np.bincount(groups, coefficients**2) + _PRIOR_FREEDOM * guess) / (freedom + _PRIOR_FREEDOM)
            variances = wanted.clip(variances / _MOST_CHANGE, variances * _MOST_CHANGE)
            if isinstance(likelihood, OutcomeLikelihood) and not likelihood.binary:
                dispersion = likelihood.dispersion(scores, freedom.sum())
    return PairFit(coefficients, scores, inverse)


def _newton_step(
    design: PairDesign, curvature: Curvature, penalty: np.ndarray, gradient: np.ndarray, inverse: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step, found by conjugate gradients, and the change that it makes to the scores."""
    step = np.zeros_like(gradient)
    change = np.zeros(design.chosen.shape, np.float32)
    residual = -gradient
    direction = inverse * residual
    size = residual @ direction
    for _ in range(_CONJUGATE_STEPS):
        if size < 1e-4:
            break
        along = design.scores(direction)
        curved = design.transposed(curvature.times(along)) + penalty * direction
        length = float(size / (direction @ curved))
        step += length * direction
        change += length * along
        residual = residual - length * curved
        size, previous = residual @ (inverse * residual), size
        direction = inverse * residual + size / previous * direction
    return step, change
