"""Ridge regression on the products of a case's terms with a dose's, with penalties chosen by marginal likelihood.

    y = b + u . phi(a) + w . z(x) + z(x)' W phi(a) + noise

A coefficient's prior variance is a product of factors that others share: one for its term of the dose, and one for its
block of the case's terms. So features that do not change the curve fade together, and so do shapes that none changes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.doses.logged import doses_of
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.linear import Expansion
from logged_bandits.regression.designs import AdditiveDesign, Design
from logged_bandits.regression.joint_ridge import invert

_ROUNDS = 8
_BELIEF_IN_SHAPES, _BELIEF_IN_BLOCKS = 0.3, 1.0  # The weight of the prior that a factor is 1, in degrees of freedom.
_DECAY = 3.0  # The power by which the prior variance falls with the order of the dose's term.


@dataclass(frozen=True, eq=False)
class TensorRidge:
    design: Design
    basis: np.ndarray  # (k, r) of the dose.
    crossed: int  # How many of its leading terms multiply the case's.

    def sums(self, sample: Sample) -> np.ndarray:
        """The weighted sum of t t' over the rows, where t = (terms, y, 1)."""
        of_doses = doses_of(sample).of_amounts(self.basis)
        size = len(self._factors[0]) + 2
        sums = np.zeros((size, size))
        for rows in row_chunks(len(sample)):
            cases = self.design.matrix(sample.x[rows])
            products = (of_doses[rows, : self.crossed, None] * cases[:, None]).reshape(len(cases), -1)
            terms = np.column_stack([of_doses[rows], cases, products, sample.outcome[rows], np.ones(len(cases))])
            terms *= np.sqrt(sample.weight[rows, None])
            sums += terms.T @ terms
        return sums

    def penalties(self, sums: np.ndarray) -> np.ndarray:
        """By MacKay's (1992) updates, of each factor in turn."""
        rows, _, scatter = _centred(sums)
        start, *labels = self._factors
        factors = [np.ones(one.max() + 1) for one in labels]
        beliefs = (0.01, _BELIEF_IN_SHAPES, _BELIEF_IN_BLOCKS)
        for done in range(_ROUNDS + 1):
            variances = start * np.prod([one[at] for one, at in zip(factors, labels, strict=True)], axis=0)
            variances = variances.clip(1e-9, 1e4)
            if done == _ROUNDS:
                break
            covariance = invert(scatter[:-1, :-1], 1 / variances)
            slopes = covariance @ scatter[:-1, -1]
            noise = max((scatter[-1, -1] - slopes @ scatter[:-1, -1]) / max(rows - 1, 1), 1e-6)
            freedom = (1 - covariance.diagonal() / variances).clip(min=0)
            squares = slopes**2 / noise / variances
            for factor, at, belief in zip(factors, labels, beliefs, strict=True):
                wanted = (factor * np.bincount(at, squares) + belief) / (np.bincount(at, freedom) + belief)
                squares = squares * (factor / wanted)[at]
                factor[:] = wanted
        return 1 / variances

    def solved(self, sums: np.ndarray, penalties: np.ndarray) -> Expansion:
        _, means, scatter = _centred(sums)
        slopes = invert(scatter[:-1, :-1], penalties) @ scatter[:-1, -1]
        of_doses, of_cases = np.split(slopes, [self.basis.shape[1]])
        shapes = np.vstack([np.ones(len(self.basis)), self.basis[:, : self.crossed].T])
        intercepts = means[-1] - means[:-1] @ slopes + self.basis @ of_doses
        return self.design.predictor(of_cases.reshape(1 + self.crossed, self.design.width).T @ shapes, intercepts)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each term: its first prior variance, over the noise's; and its kind, its shape and its block."""
        width = self.design.width
        orders = np.arange(self.basis.shape[1])
        crossed = np.repeat(orders[: self.crossed], width)
        blocks, of_case = np.zeros(width, int), 0.3  # A kernel's terms have a variance of 1 in all,
        if isinstance(self.design, AdditiveDesign):  # and these have one each.
            blocks, of_case = self.design.blocks, 0.1 / max(width, 1)
        decay = np.maximum(orders, 1.0) ** -_DECAY
        return (
            np.r_[0.1 * decay, np.full(width, of_case), of_case / 4 * decay[crossed]],
            np.repeat([0, 1, 2], [len(orders), width, len(crossed)]),
            np.r_[1 + orders, np.zeros(width, int), 1 + len(orders) + crossed],
            np.r_[0 * orders, 1 + blocks, np.tile(2 + blocks.max(initial=0) + blocks, self.crossed)],
        )


def _centred(sums: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The weight, the means, and the sums of products about them."""
    means = sums[-1, :-1] / sums[-1, -1]
    return sums[-1, -1], means, sums[:-1, :-1] - np.outer(means, sums[-1, :-1])
