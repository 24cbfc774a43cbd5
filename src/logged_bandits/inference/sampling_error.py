"""How far a statistic of a tally may be off by chance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from logged_bandits.base.estimate import ALPHA
from logged_bandits.base.moments import Statistic
from logged_bandits.inference.margins import Margins
from logged_bandits.inference.tally import BASELINE, POLICY, Tally
from logged_bandits.inference.terms import Column, Term
from logged_bandits.inference.worst_cases import Quantity


def simultaneous_critical_value(
    covariance: np.ndarray, *, error: float = ALPHA, sides: int = 2, seed: int = 0
) -> float:
    """The c for which all of J normal estimates lie within c standard errors, with probability 1 - `error`."""
    alone = float(ndtri(1 - error / sides))
    varying = np.flatnonzero(np.diag(covariance) > 1e-24 * np.abs(covariance).max(initial=0))
    scale = np.sqrt(np.diag(covariance)[varying])
    correlation = covariance[np.ix_(varying, varying)] / np.outer(scale, scale)
    distinct = np.flatnonzero(~np.tril(correlation > 1 - 1e-9, -1).any(axis=1))
    if len(distinct) < 2:
        return alone
    values, vectors = np.linalg.eigh(correlation[np.ix_(distinct, distinct)])
    root = (vectors * np.sqrt(values.clip(min=0))) @ vectors.T  # The symmetric root exists even if it is singular.
    draws = np.random.default_rng(seed).standard_normal((10_000, len(distinct))) @ root
    return max(alone, float(np.quantile((np.abs(draws) if sides == 2 else draws).max(axis=1), 1 - error)))


@dataclass(frozen=True, eq=False)
class SamplingError:
    """A policy of None is current practice."""

    tally: Tally
    estimator: str
    binary: bool
    excess: float  # The rows that are scored for each one that the propensities were estimated from; at least 1.

    def std_error(self, statistic: Statistic, policy: int | None) -> float:
        # A self-normalised estimator's clusters have the leverage of either policy's weights.
        policies = (POLICY, BASELINE) if self.tally.is_paired_difference(policy) else (policy,)
        variance = max(self.variance(statistic, one) for one in policies)
        return float(np.sqrt(np.maximum(variance + self._unshrinking_covariance([statistic])[0, 0], 0)))

    def variance(self, statistic: Statistic, policy: int | None) -> float:
        """Over the independent units, by a jackknife if those are clusters."""
        tally = self.tally
        clusters = tally.sums.clusters
        if clusters is None:
            return float(tally.moments.covariance([statistic])[0, 0])
        weights = [Column(Term.ROWS)]
        if tally.has(Term.NORMALISED, policy, self.estimator) and tally.weights[policy or 0].total:
            weights.append(Column(Term.WEIGHT, policy))
        leverage = np.max([clusters.column(name) / clusters.column(name).sum() for name in weights], axis=0)
        return clusters.jackknife_variance(statistic, leverage)

    def critical_value(self, statistics: list[Statistic], seed: int) -> float:
        """For intervals that hold for all these statistics at once."""
        covariance = self.tally.moments.covariance(statistics) + self._unshrinking_covariance(statistics)
        return simultaneous_critical_value(covariance, seed=seed)

    def t_quantile(self, critical: float) -> float:
        """The one that leaves the same tail."""
        return float(stdtrit(self.tally.moments.units - 1, ndtr(critical)))

    def margins(self, policy: int | None, kind: Quantity, errors: np.ndarray, critical: float) -> np.ndarray:
        """Below and above, from the errors of the two ends."""
        margins = Margins(self.tally, policy, kind, self.binary)
        return margins.around(errors, critical) * self.t_quantile(critical) / critical

    def unseen_events(self, policy: int | None, critical: float) -> np.ndarray:
        """The least margins of a yes/no outcome. They stay when the telling rows all agree, as with no click at all."""
        tally = self.tally
        own = tally.errors.of_estimate(policy, of_gain=False)
        if not self.binary or own.plain[1] <= 0 or (policy is not None and not tally.weights[policy].total):
            return np.zeros(2)
        chances = np.array([own.event_rate, 1 - own.event_rate])
        one_row = own.plain[2] / own.plain[1] / tally.total_weight * tally.errors.residuals.outcome_sizes
        return chances * critical**2 * one_row / (1 + critical**2 * one_row)

    def weight_gap(self, policy: int) -> tuple[float, float]:
        """How far the mean weight is above its expectation, and the standard error of that."""
        gap = self.tally.mean(Term.WEIGHT, policy) - self.tally.supported_mass(policy)
        rows = self.tally.errors.residuals
        # The spread about no gap, since a row with a huge sampling weight draws the mean to itself.
        about_zero = gap.value * np.sqrt(rows.squared_weight) / rows.weight
        return gap.value, float(np.hypot(self.std_error(gap, None), about_zero))

    def _unshrinking_covariance(self, statistics: list[Statistic]) -> np.ndarray:
        """The error of estimated propensities does not shrink with rows that they were not fitted on.

        This brings the covariance up to that of a random sample of as many rows as they were fitted on.
        """
        rows_per_unit = self.tally.rows.units / max(self.tally.moments.units, 1)
        return (self.excess - 1) * self.tally.rows.covariance(statistics) * rows_per_unit**2
