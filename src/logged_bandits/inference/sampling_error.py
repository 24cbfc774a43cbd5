"""How far a statistic of a tally may be off by chance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from logged_bandits.base.estimate import ALPHA
from logged_bandits.base.moments import Statistic
from logged_bandits.inference.error_sums import Coefficients
from logged_bandits.inference.looks import IntervalKind
from logged_bandits.inference.tally import BASELINE, POLICY, Tally
from logged_bandits.inference.terms import Column, Term
from logged_bandits.inference.worst_cases import Quantity

_LEAST_TAIL = 1e-30  # Far enough that no verdict depends on it, and within what the inverse of t can compute.
_NARROWEST = 0.9  # Of a normal margin. With very few events or much skew, Wilson's inner limit is too narrow.
_DILUTION = 3.0  # Light rows hide the size and the residual of the heavy ones, by about this much in simulations.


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
    copies: float  # How many rows may repeat one draw of an action, though they are no cluster.
    kind: IntervalKind  # Every critical value that is given here is that of one look.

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
        """The quantile of Student's t with the same tail probability as that normal critical value."""
        tail = max(ndtr(-self.kind.critical(critical)), _LEAST_TAIL)
        return max(-float(stdtrit(self.tally.moments.units - 1, tail)), self.kind.critical(critical))

    def margins(self, policy: int | None, kind: Quantity, errors: np.ndarray, critical: float) -> np.ndarray:
        """Below and above, from the errors of the two ends."""
        margins = _Margins(self.tally, policy, kind, self.binary)
        normal = self.kind.critical(critical)
        return margins.around(errors, normal) * self.t_quantile(critical) / normal

    def unseen_events(self, policy: int | None, critical: float) -> np.ndarray:
        """The least margins of a yes/no outcome. They stay above 0 even if all weighted rows have the same outcome."""
        tally = self.tally
        own = tally.errors.of_estimate(policy, of_gain=False)
        if not self.binary or own.power(1) <= 0 or (policy is not None and not tally.weights[policy].total):
            return np.zeros(2)
        critical = self.kind.critical(critical)
        chances = np.array([own.event_rate, 1 - own.event_rate])
        one_row = own.power(2) / own.power(1) / tally.total_weight * tally.errors.residuals.outcome_sizes
        return chances * critical**2 * one_row / (1 + critical**2 * one_row)

    def weight_gap(self, policy: int) -> tuple[float, float]:
        """How far the mean weight is above its expectation, and the standard error of that."""
        gap = self.tally.mean(Term.WEIGHT, policy) - self.tally.supported_mass(policy)
        rows = self.tally.errors.residuals
        # Measure the spread about a gap of 0, since a row with a huge sampling weight draws the mean to itself.
        about_zero = gap.value * np.sqrt(rows.squared_weight) / rows.weight
        # Where groups adjust, each one's weights sum to nearly its size, and the models' slightest error would show.
        error = max(self.std_error(gap, None), np.sqrt(self.copies * np.abs(self._as_of_rows([gap])[0, 0])))
        return gap.value, float(np.hypot(error, about_zero))

    def unseen_variance(self, statistic: Statistic, policy: int) -> float:
        """What the heavy rows that are lacking by chance would have added to the variance.

        Where their residuals do not average 0, the estimate errs just when they are few, and their spread is small.
        """
        tally = self.tally
        gap = tally.mean(Term.WEIGHT, policy) - tally.supported_mass(policy)
        weights = tally.errors.of_estimate(policy, of_gain=True)
        if not gap.value < 0 or min(weights.power(2), weights.power(3)) <= 0:
            return 0.0
        (_, shared), (_, of_gap) = tally.moments.covariance([statistic, gap])
        lacking_rows = -gap.value * tally.total_weight * weights.power(3) / weights.power(2) ** 2  # For each one seen.
        return float(_DILUTION * lacking_rows * shared**2 / of_gap) if of_gap > 0 else 0.0

    def _unshrinking_covariance(self, statistics: list[Statistic]) -> np.ndarray:
        """The error of estimated propensities does not shrink with rows that they were not fitted on.

        This brings the covariance up to that of a random sample of as many rows as they were fitted on.
        """
        return (self.excess - 1) * self._as_of_rows(statistics)

    def _as_of_rows(self, statistics: list[Statistic]) -> np.ndarray:
        """The covariance, were the rows independent."""
        rows_per_unit = self.tally.rows.units / max(self.tally.moments.units, 1)
        return self.tally.rows.covariance(statistics) * rows_per_unit**2


@dataclass(frozen=True)
class _Margins:
    """The margins of one estimate, which hold where few rows carry the weight, or the outcome is skewed.

    An estimate errs by a sum of c r, where r is a row's residual and c its coefficient: the importance weight w in a
    value, and w - 1 in a gain. The rows' own spread understates that error just when they were lucky. But c is free of
    the outcome, and residuals pooled over all rows are many, so together they show how much luck is possible.
    Variances and residuals are taken as sums, which the total weight turns into means.
    """

    tally: Tally
    policy: int | None
    kind: Quantity
    binary: bool

    def around(self, std_errors: np.ndarray, critical: float) -> np.ndarray:
        """Below and above, from the standard errors of the two ends."""
        total_weight = self.tally.total_weight
        own = (std_errors * total_weight) ** 2
        variance = own + self._for_few_units(own, critical)
        normal = critical * np.sqrt(variance)
        # As in Wilson's interval, the variance is that which the limit itself would imply.
        shift = np.array([-1, 1]) * self._skew() * critical**2 / 2
        if self.binary:
            shift /= 1 + 2 * np.abs(shift) / total_weight
            return np.maximum(shift + np.hypot(shift, normal), _NARROWEST * normal) / total_weight
        widest = critical * np.sqrt(np.maximum(variance, self._pooled(own, critical)))
        # With a few purchases in all, a contrast moves in steps. Some pseudo-events make it as strict as a sign test.
        step = abs(self.tally.errors.residuals.jump) if self.kind != "value" and self._varies else 0.0
        skewed = np.clip(shift + np.hypot(shift, normal), _NARROWEST * normal, widest)
        return np.hypot(skewed, (critical + 1) * step) / total_weight

    @cached_property
    def _coefficients(self) -> Coefficients:
        return self.tally.errors.of_estimate(self.policy, of_gain=self.kind == "gain")

    @property
    def _varies(self) -> bool:
        """The gain of a policy that leaves every row alone is exactly 0."""
        return bool(self._coefficients.power(2) > 1e-9 * self.tally.errors.residuals.rows)

    def _for_few_units(self, own: np.ndarray, critical: float) -> np.ndarray:
        """The variance to add where a few units dominate, as Student's t with Satterthwaite's correction would."""
        errors = self.tally.errors
        total, squares = errors.variance_shares(self.policy, of_gain=self.kind == "gain")
        if total <= 1e-9 * errors.residuals.squared_weight:
            return 0 * own
        unevenness = np.clip(squares / total**2 - 1 / self.tally.moments.units, 0, 1)
        if errors.clusters is None:  # The squares of residuals with light tails, as of a coin's, vary less.
            unevenness *= min((errors.residuals.kurtosis - 1) / 2, 1)
        return (min(critical, 3.0) ** 2 + 1) / 2 * unevenness * np.maximum(own, total * errors.residuals.variance)

    def _skew(self) -> float:
        """The error's third moment over its second: how fast the variance grows with the true value."""
        if not self._varies:
            return 0.0
        residuals, rate = self.tally.errors.residuals, self._coefficients.event_rate
        jump = (1 - 2 * rate) * residuals.outcome_sizes[int(rate < 0.5)] if self.binary else residuals.jump
        return self._coefficients.power(3) / self._coefficients.power(2) * jump

    def _pooled(self, own: np.ndarray, critical: float) -> np.ndarray:
        """The most variance that skew can hide.

        If no action has an effect, the pooled residuals give a contrast's exact variance. For a value, they may err.
        """
        residuals = self.tally.errors.residuals
        if not residuals.squares:
            return own
        pooled = np.maximum(own, self._coefficients.power(2) * residuals.squares / residuals.rows)
        doubt = 1 + critical * np.sqrt(residuals.fourth_powers) / residuals.squares
        return pooled * (doubt if self.kind == "value" else 1)
