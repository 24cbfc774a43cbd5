"""Ridge regression with a part that all actions share and a part for each.

    y = b_a + phi(x) . (w + v_a) + noise,   penalty = sum_j shared_j w_j^2 + own_j sum_a v_aj^2

Everything is computed from each action's sums of squares and products, in O(k m^3).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag, lapack

from logged_bandits.base.chunks import row_chunks
from logged_bandits.logs.sample import Sample
from logged_bandits.regression.designs import Design, KernelDesign, TailDesign

PRIOR_ROWS = 3  # Rows' worth of belief that an action's intercept is like the others'.
POOLING = 0.1  # Degrees of freedom's worth of belief that a block's penalty is like the others'.


def product_sums(design: Design | TailDesign, sample: Sample, expanded: np.ndarray | None = None) -> np.ndarray:
    """(k, m + 2, m + 2): for each action, the weighted sum of u u' over its rows, where u = (phi(x), y, 1)."""
    size = len(design.whitener) if isinstance(design, KernelDesign) else design.width
    sums = np.zeros((sample.n_actions, size + 2, size + 2))
    by_action = np.argsort(sample.action, kind="stable")
    for chunk in row_chunks(len(sample)):
        rows = by_action[chunk]
        terms = design.basis.expand(sample.x[rows]) if expanded is None else expanded[rows]
        terms *= (root := np.sqrt(sample.weight[rows, None]))
        tails = np.column_stack([root * sample.outcome[rows, None], root])
        actions, starts = np.unique(sample.action[rows], return_index=True)
        for action, block, tail in zip(actions, np.split(terms, starts[1:]), np.split(tails, starts[1:]), strict=True):
            sums[action, :-2, :-2] += block.T @ block
            sums[action, -2:, :-2] += tail.T @ block
            sums[action, -2:, -2:] += tail.T @ tail
    sums[:, :-2, -2:] = sums[:, -2:, :-2].swapaxes(1, 2)
    if not isinstance(design, KernelDesign):
        return sums
    whitener = block_diag(design.whitener, np.eye(2))  # Far cheaper to apply to the sums than to the rows.
    return whitener.T @ sums @ whitener


def invert(matrix: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """(matrix + diag(ridge))^-1, for a positive semi-definite matrix."""
    factor, failed = lapack.dpotrf(matrix + np.diag(ridge), lower=True, clean=True)
    if failed:
        return np.linalg.pinv(matrix + np.diag(ridge), hermitian=True)
    triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = triangle + triangle.T
    np.fill_diagonal(inverse, triangle.diagonal())
    return inverse


@dataclass(frozen=True, eq=False)
class Penalties:
    shared: np.ndarray  # (m,)
    own: np.ndarray  # (m,)

    @classmethod
    def first(cls, design: Design | TailDesign) -> Self:
        """A kernel's terms have a variance of 1 together, and other terms each on its own."""
        shared, own = (3.0, 3.0) if isinstance(design, KernelDesign) else (100.0, 300.0)
        return cls(np.full(design.width, shared), np.full(design.width, own))


@dataclass(frozen=True, eq=False)
class JointRidge:
    """The regression problem, centred within each action so that the b_a go unpenalised."""

    totals: np.ndarray  # (k,) weight of each action's rows.
    means: np.ndarray  # (k, m + 1) of (phi, y).
    scatter: np.ndarray  # (k, m + 1, m + 1) of (phi, y) about those means.

    @classmethod
    def of(cls, sums: np.ndarray) -> Self:
        totals = sums[:, -1, -1]
        means = sums[:, -1, :-1] / np.where(totals > 0, totals, 1)[:, None]
        return cls(totals, means, sums[:, :-1, :-1] - means[:, :, None] * sums[:, None, -1, :-1])

    def solve(self, penalties: Penalties) -> tuple[np.ndarray, np.ndarray]:
        """Slopes w + v_a (m, k) and intercepts (k,). An action without rows gets the shared part."""
        shared, own, _, _ = self._posterior(penalties)
        slopes = shared + own
        intercepts = self.means[:, -1] - (self.means[:, :-1] * slopes).sum(axis=1)
        common = np.average(intercepts, weights=self.totals)
        rows = (self.totals - 1).clip(min=0)  # One row alone shows nothing of its action.
        return slopes.T, common + (intercepts - common) * rows / (rows + PRIOR_ROWS)

    def tune(self, start: Penalties, blocks: np.ndarray, rounds: int) -> Penalties:
        """Raise the marginal likelihood by MacKay's (1992) updates. Columns in a block share their penalties.

        A block's new penalty is the noise variance times its degrees of freedom over its squared coefficients.
        """
        penalties, k = start, len(self.totals)
        for _ in range(rounds):
            shared, own, covariance, inverses = self._posterior(penalties)
            shared_freedom = 1 - penalties.shared * covariance.diagonal()
            coupling = np.eye(len(shared)) - inverses * penalties.own  # How each v_a moves with w.
            own_variance = np.einsum("ajj->j", inverses) + np.einsum("ajl,ajl->j", coupling @ covariance, coupling)
            own_freedom = k - penalties.own * own_variance
            misfit = self.scatter[:, -1, -1].sum() - (self.scatter[:, -1, :-1] * (shared + own)).sum()
            noise = max(misfit / max(self.totals.sum() - (self.totals > 0).sum(), 1), 1e-6)
            penalties = Penalties(
                _block_penalties(shared_freedom, shared**2 / noise, blocks),
                _block_penalties(own_freedom, (own**2).sum(axis=0) / noise, blocks),
            )
        return penalties

    def _posterior(self, penalties: Penalties) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """w (m,), v (k, m), the covariance of w over the noise variance, and each A_a = (G_a + L)^-1.

        With L = diag(own), eliminating v_a = A_a (c_a - G_a w) leaves
        (diag(shared) + sum_a L A_a G_a) w = sum_a L A_a c_a, where A_a G_a = I - A_a L.
        """
        own = penalties.own
        inverses = np.array([invert(scatter[:-1, :-1], own) for scatter in self.scatter])
        alone = (inverses @ self.scatter[:, :-1, -1:])[:, :, 0]
        precision = np.diag(len(inverses) * own) - own[:, None] * inverses.sum(axis=0) * own
        covariance = invert(precision, penalties.shared)
        shared = covariance @ (own * alone.sum(axis=0))
        return shared, alone - shared + inverses @ (own * shared), covariance, inverses


def _block_penalties(freedom: np.ndarray, squares: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    freedom, squares = np.bincount(blocks, freedom.clip(0)), np.bincount(blocks, squares)
    typical = (squares.sum() + 1e-12) / (freedom.sum() + 1e-6)
    # A little pooling keeps a block from being dropped for good on slight evidence.
    return ((freedom + POOLING) / (squares + POOLING * typical)).clip(1e-4, 1e6)[blocks]
