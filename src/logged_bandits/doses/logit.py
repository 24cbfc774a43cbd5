"""A conditional logit over the amounts of a grid, which pools given logits and then adds smooth terms to them."""

from dataclasses import dataclass

import numpy as np
import scipy

from logged_bandits.base.softmax import softmax
from logged_bandits.regression.softmax_regression import log_loss

_NEWTON_STEPS, _PENALTY_ROUNDS = 3, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class DoseLogit:
    """As in `log_loss`, arrays of logits are (k, n)."""

    action: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    shares: np.ndarray  # (k,) smoothed. The intercepts are fitted to these, in place of the rows' own.
    members: np.ndarray  # (j, k, n), each with a weight of its own.
    sides: list[tuple[np.ndarray, np.ndarray]]  # Terms of the case (n, q), to be crossed with those of the dose (k, r).

    def solve(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], float]:
        """The members' weights, the intercepts, each side's (q, k) slopes, and the log likelihood that they gain.

        Each side is added to what went before, with penalties by which it fades if the log shows no need of it.
        """
        weights, intercepts, logits = self._pooled()
        slopes = []
        for terms, basis in self.sides:
            found, shift = self._crossed(logits, terms, basis)
            slopes.append(found)
            intercepts = intercepts + shift
            logits = logits + (terms @ found + shift).T
        return weights, intercepts, slopes, self._loss(self.offset) - self._loss(logits)

    def _loss(self, logits: np.ndarray) -> float:
        return log_loss(logits, self.action, self.weight)[0]

    def _pooled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, k, _ = self.members.shape
        totals = np.bincount(self.action, self.weight, k)
        unit = 1 / np.sqrt(1 + np.r_[np.full(count, totals.sum()), totals])
        excess = np.r_[np.zeros(count), totals - totals.sum() * self.shares]
        flat = self.members.reshape(count, -1)

        def logits(values: np.ndarray) -> np.ndarray:
            return self.offset + (values[:count] @ flat).reshape(k, -1) + values[count:, None]

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            values = scaled * unit
            loss, gradient = log_loss(logits(values), self.action, self.weight)
            prior = np.r_[values[:count], values[count:] / 9]
            slope = np.r_[flat @ gradient.ravel(), gradient.sum(axis=1)] + prior + excess
            return loss + (prior / 2 + excess) @ values, slope * unit

        bounds = [(0, None)] * count + [(None, None)] * k
        options = {"maxiter": 40, "gtol": 0.03}
        start = np.r_[np.full(count, 0.4), np.zeros(k)] / unit
        values = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
        values *= unit
        return values[:count], values[count:], logits(values)

    def _crossed(self, logits: np.ndarray, terms: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (q, k) slopes and (k,) intercepts, by Newton's method. Each of the dose's terms has its own penalty."""
        terms = np.column_stack([terms, np.ones(len(terms))])
        width, shapes = terms.shape[1], basis.shape[1]
        squares = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
        values = np.zeros((shapes, width))
        penalty = np.full(values.shape, 30.0 * width)
        penalty[:, -1] = 1.0
        for _ in range(_NEWTON_STEPS):
            current = logits + basis @ values @ terms.T
            chances = softmax(current.T)
            means = chances @ basis
            spread = (chances @ squares).reshape(-1, shapes, shapes) - means[:, :, None] * means[:, None]
            weighted = terms.T * self.weight
            blocks = np.empty((shapes, width, shapes, width))
            for one in range(shapes):
                for other in range(one + 1):
                    blocks[one, :, other] = blocks[other, :, one] = (weighted * spread[:, one, other]) @ terms
            curvature = blocks.reshape(values.size, -1)
            pull = (weighted @ (basis[self.action] - means)).T.ravel() + curvature @ values.ravel()
            for _ in range(_PENALTY_ROUNDS):
                covariance = np.linalg.inv(curvature + np.diag(penalty.ravel()))
                wanted = (covariance @ pull).reshape(values.shape)
                freedom = (1 - penalty * covariance.diagonal().reshape(values.shape))[:, :-1].sum(axis=1)
                penalty[:, :-1] = (freedom / ((wanted[:, :-1] ** 2).sum(axis=1) + 1e-12)).clip(0.1, 1e7)[:, None]
            before = self._loss(current) + np.sum(penalty * values**2) / 2
            for share in (1, 0.3, 0.1):
                moved = values + share * (wanted - values)
                if self._loss(logits + basis @ moved @ terms.T) + np.sum(penalty * moved**2) / 2 < before:
                    values = moved
                    break
        found = (basis @ values).T
        return found[:-1], found[-1]
