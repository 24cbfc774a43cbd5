"""From a tally to intervals and verdicts."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from logged_bandits.base.estimate import UNKNOWN, Z_95, Estimate
from logged_bandits.base.moments import Statistic
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.tally import Tally

MOST_UNSUPPORTED_SHARE = 0.05
_FEWEST_EVENTS = 10
_FEWEST_EFFECTIVE_ROWS = 30
_FEWEST_EFFECTIVE_CLUSTERS = 5


Verdict = Literal["better", "worse", "not_shown", "unsupported"]


def simultaneous_critical_value(covariance: np.ndarray, *, error: float = 0.05, sides: int = 2, seed: int = 0) -> float:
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


def verdict_of(gain: Estimate, unsupported_share: float) -> Verdict:
    if gain.low is not None and gain.low > 0:
        return "better"
    if gain.high is not None and gain.high < 0:
        return "worse"
    return "unsupported" if unsupported_share > MOST_UNSUPPORTED_SHARE else "not_shown"


@dataclass(frozen=True, eq=False)
class Intervals:
    tally: Tally
    outcome_range: tuple[float, float]
    sign: int
    binary: bool
    clustered: bool
    tolerated_shortfall: float
    excess: float  # See `Evidence.excess`.
    estimator: str = "dr"
    seed: int = 0

    @classmethod
    def of(cls, tally: Tally, evidence: Evidence, scored_rows: int | None = None) -> Self:
        """`evidence` is some or all of the tallied rows. If those are a group among the `scored_rows`, give that."""
        return cls(
            tally=tally,
            outcome_range=evidence.outcome_range,
            sign=evidence.sign,
            binary=evidence.sample.binary,
            clustered=evidence.clustered,
            tolerated_shortfall=evidence.tolerated_shortfall,
            excess=evidence.excess(scored_rows or tally.rows.units),
        )

    def current_practice(self) -> Estimate:
        mean = self.tally.mean("outcome")
        error = self.tally.moments.std_error(mean)
        below, above = np.maximum(self._widened(Z_95) * error, self._least_margins(None, Z_95))
        return Estimate(mean.value, error, mean.value - below, mean.value + above)

    def value(self, policy: int) -> Estimate:
        return self._estimate(policy, self._supported(policy), Z_95)

    def gains(self) -> list[Estimate]:
        """Each policy's gain over current practice, paired row by row. The intervals hold all at once."""
        policies = range(len(self.tally.weights))
        differences = [self._supported(policy) - self.tally.mean("outcome") for policy in policies]
        guessed = [difference + self.tally.mean((policy, "guess")) for policy, difference in enumerate(differences)]
        critical = simultaneous_critical_value(self._covariance(guessed), seed=self.seed)
        return [self._as_gain(self._estimate(policy, differences[policy], critical)) for policy in policies]

    def gain_of_difference(self, policy: int) -> Estimate:
        """The gain of one policy over another, where the tally's target was their difference."""
        return self._as_gain(self._bracket(policy, self._supported(policy), Z_95))

    def difference(self) -> Estimate:
        """For a tally of a difference, and of the two policies that it is between, which never agree."""
        policy, first, second = range(3)
        if not self.tally.moments.mean("rows").value:
            return UNKNOWN
        if not (self.tally.weights[first].total and self.tally.weights[second].total):
            one = self.value(first)
            other = self.value(second)
            return Estimate(None, None, one.low - other.high, one.high - other.low)  # type: ignore[operator]
        sparse = np.hypot(self._sparse_margins(first, Z_95), self._sparse_margins(second, Z_95)[::-1])
        missing = self._missing_margins(first) + self._missing_margins(second)[::-1]
        return self._bracket(policy, self._supported(policy), Z_95, tuple(sparse), missing)

    def unsupported_share(self, policy: int) -> float:
        return float(np.clip(self.tally.mean((policy, "mass")).value, 0, 1))

    def weight_gap(self, policy: int) -> tuple[float, float]:
        """How far the mean weight is above its expectation, and the standard error of that."""
        gap = self.tally.mean((policy, "weight")) - self.tally.supported_mass(policy)
        return gap.value, self._error(gap)

    def missing_weight(self, policy: int) -> float:
        """The share of a policy that no logged row stands in for, though no test found it unsupported."""
        gap, error = self.weight_gap(policy)
        return -gap if -gap > max(4 * error, self.tolerated_shortfall) else 0.0

    def is_sparse(self, policy: int) -> bool:
        """Whether so few rows, or events, carry the weight that their own spread cannot be trusted."""
        return any(self._sparse_margins(policy, Z_95))

    def _supported(self, policy: int) -> Statistic:
        return self.tally.supported_value(policy, self.estimator)

    def _covariance(self, statistics: list[Statistic]) -> np.ndarray:
        """The error of estimated propensities does not shrink with rows that they were not fitted on.

        So this is the covariance that a random sample of as many rows as they were fitted on would have.
        """
        covariance = self.tally.moments.covariance(statistics)
        return covariance + (self.excess - 1) * self.tally.rows.covariance(statistics) * self._rows_per_unit**2

    @property
    def _rows_per_unit(self) -> float:
        """Turns a gradient in the units' means into one in the rows' means."""
        return self.tally.rows.units / max(self.tally.moments.units, 1)

    def _error(self, statistic: Statistic) -> float:
        return float(np.sqrt(np.maximum(self._covariance([statistic])[0, 0], 0)))

    def _as_gain(self, estimate: Estimate) -> Estimate:
        return estimate if self.sign > 0 else -estimate

    def _widened(self, critical: float) -> float:
        """With clusters, the t quantile that leaves the same tail."""
        return float(stdtrit(self.tally.moments.units - 1, ndtr(critical))) if self.clustered else critical

    def _estimate(self, policy: int, supported: Statistic, critical: float) -> Estimate:
        estimate = self._with_interval(policy, supported, critical)
        return estimate if ESTIMATORS[self.estimator].uses_weights else replace(estimate, low=None, high=None)

    def _with_interval(self, policy: int, supported: Statistic, critical: float) -> Estimate:
        tally = self.tally
        if tally.weights[policy].total or tally.mean((policy, "deferred")).value > 1 - 1e-12:
            return self._bracket(
                policy, supported, critical, self._sparse_margins(policy, critical), self._missing_margins(policy)
            )
        # No logged row followed the policy, so whatever it does not defer may have any outcome in the range.
        known = supported - self._supported(policy) + tally.mean((policy, "deferred_outcome"))
        low, high = (known + (tally.mean((policy, "deferred")) * -1.0 + 1.0) * end for end in self.outcome_range)
        below, above = (self._widened(critical) * tally.moments.std_error(end) for end in (low, high))
        return Estimate(None, None, low.value - below, high.value + above)

    def _bracket(
        self,
        policy: int,
        supported: Statistic,
        critical: float,
        least_margins: tuple[float, ...] = (0, 0),
        missing: np.ndarray | float = 0,
    ) -> Estimate:
        """Unsupported mass scores the lowest outcome in `low`, the highest in `high`, and the guess in `value`."""
        lowest, highest = self.outcome_range
        mass = self.tally.mean((policy, "mass"))
        negative = self.tally.mean((policy, "negative_mass"))
        centre = supported + self.tally.mean((policy, "guess"))
        low = supported + mass * lowest - negative * highest
        high = supported + mass * highest - negative * lowest
        error = self._error
        margins = np.maximum(self._widened(critical) * np.array([error(low), error(high)]), least_margins)
        below, above = margins + missing
        ends = np.minimum(low.value - below, centre.value), np.maximum(high.value + above, centre.value)
        return Estimate(centre.value, error(centre), float(ends[0]), float(ends[1]))

    def _missing_margins(self, policy: int) -> np.ndarray:
        """The missing weight may have any outcome, though that cannot take the value out of the range."""
        lowest, highest = self.outcome_range
        value = (self._supported(policy) + self.tally.mean((policy, "guess"))).value
        return np.clip([value - lowest, highest - value], 0, self.missing_weight(policy) * (highest - lowest))

    def _sparse_margins(self, policy: int, critical: float) -> tuple[float, float]:
        """Margins that do not shrink when the few telling rows happen to agree, as with no click in 100 views."""
        tally = self.tally
        margins = tally.supported_mass(policy).value * self._least_margins(policy, critical)
        # A few huge sampling weights weaken every mean, whether or not those rows followed the policy.
        if tally.everyone.effective_rows < min(_FEWEST_EFFECTIVE_ROWS, tally.outcomes.units / 2):
            margins = np.hypot(margins, self._least_margins(None, critical).max())
        return margins[0], margins[1]

    def _least_margins(self, policy: int | None, critical: float) -> np.ndarray:
        """Below and above; zero where enough rows, events and clusters carry the policy's weight, or everyone's."""
        sums = self.tally.everyone if policy is None else self.tally.weights[policy]
        margins = np.zeros(2)
        rows = sums.effective_rows
        outcomes = self.tally.outcomes
        if not sums.total:
            return margins
        rate = sums.on_events / sums.total
        units = None
        if self.binary and rows * min(rate, 1 - rate) < _FEWEST_EVENTS:
            margins = np.array(_wilson_margins(rate, rows, critical))
        if not self.binary and (rows < _FEWEST_EFFECTIVE_ROWS or rows * rate < _FEWEST_EVENTS):
            units = rows
        clusters = self.tally.effective_units("rows" if policy is None else (policy, "weight"))
        if self.clustered and clusters < _FEWEST_EFFECTIVE_CLUSTERS:
            units = clusters
        if units is None:
            return margins
        spread = outcomes.std_error(outcomes.mean("outcome")) * np.sqrt(outcomes.units)
        return np.maximum(margins, stdtrit(max(units - 1, 2), ndtr(critical)) * spread / np.sqrt(units))


def _wilson_margins(rate: float, rows: float, critical: float) -> tuple[float, float]:
    rate = min(max(rate, 0.0), 1.0)
    pull = critical**2 / rows
    centre = (rate + pull / 2) / (1 + pull)
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return rate - centre + half, centre + half - rate
