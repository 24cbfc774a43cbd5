"""From a tally to intervals and verdicts.

An interval has three parts: the worst cases give its two ends, and each end gets a margin for sampling error and the
allowance for bias.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z, UNKNOWN, Estimate
from logged_bandits.inference.bias import measured_bias
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.looks import IntervalKind
from logged_bandits.inference.sampling_error import SamplingError
from logged_bandits.inference.tally import BASELINE, DIFFERENCE, ONLY_BASELINE, ONLY_POLICY, POLICY, Tally
from logged_bandits.inference.terms import Term
from logged_bandits.inference.worst_cases import Ends, Quantity, WorstCases

MOST_UNSUPPORTED_SHARE = 0.05
_CLEAR_SHORTFALL = 3.0  # Standard errors. Estimated propensities are shrunk, so their weights often fall short.
_MUCH_WIDER = 1.25  # An interval this much wider than a normal one gets a warning that says why.

Verdict = Literal["better", "worse", "not_shown", "unsupported"]


def verdict_of(gain: Estimate, unsupported_share: float) -> Verdict:
    if gain.sign_shown:
        return "better" if gain.sign_shown > 0 else "worse"
    return "unsupported" if unsupported_share > MOST_UNSUPPORTED_SHARE else "not_shown"


@dataclass(frozen=True)
class Bounds:
    """Where a gain or effect lies, whatever the missing outcomes were; and that with sampling error."""

    lower: float
    upper: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Intervals:
    tally: Tally
    estimator: str
    outcome_range: tuple[float, float]
    sign: int
    binary: bool
    knows_every_propensity: bool
    estimates_propensities: bool
    copies: float  # See `SamplingError`, as for `excess`.
    excess: float
    kind: IntervalKind

    @property
    def worst_cases(self) -> WorstCases:
        return WorstCases(self.tally, self.estimator, self.outcome_range)

    @property
    def sampling(self) -> SamplingError:
        return SamplingError(self.tally, self.estimator, self.binary, self.excess, self.copies, self.kind)

    def current_practice(self) -> Estimate:
        low, mean, high = ends = self.worst_cases.of_practice()
        errors = np.sqrt(np.maximum([self.sampling.variance(end, None) for end in ends], 0))
        below, above = self._value_margins(None, errors[::2])
        return self._within(0.0, Estimate(mean.value, float(errors[1]), low.value - below, high.value + above))

    def value(self, policy: int) -> Estimate:
        return self._within(0.0, self.unbounded(policy))

    def unbounded(self, policy: int, kind: Quantity = "value", critical: float = CRITICAL_Z) -> Estimate:
        """The estimate with limits that are not clipped to the range of a rate."""
        if self.tally.is_followed(policy):
            least = self.sampling.unseen_events(policy, critical)
            estimate = self._bracket(policy, kind, critical, least, self._missing_margins(policy, policy))
        else:
            low, high = ends = self.worst_cases.never_followed(policy, kind)
            below, above = (self.sampling.t_quantile(critical) * self.tally.moments.std_error(end) for end in ends)
            estimate = Estimate(None, None, low.value - below, high.value + above)
        return estimate if ESTIMATORS[self.estimator].uses_weights else estimate.without_limits()

    def gain(self, critical: float = CRITICAL_Z, policy: int = 0) -> Estimate:
        """Over the baseline of a paired tally, or else over current practice."""
        if not self.tally.total_weight:
            return UNKNOWN
        gain = self._paired_difference(critical) if self.tally.is_paired else self.unbounded(policy, "gain", critical)
        return self._within(-1.0, gain if self.sign > 0 else -gain)

    def gain_without_support(self, policy: int = 0) -> float:
        """The share of the cases for which `gain` takes the worst case."""
        if not self.tally.is_paired:
            return self.tally.unsupported_share(policy)
        return max(map(self.tally.unsupported_share, (ONLY_POLICY, ONLY_BASELINE))) if self.tally.total_weight else 1.0

    def critical_value_of_gains(self, policies: int, *, over_next: bool, seed: int) -> float:
        """For simultaneous intervals of the first `policies`' gains: over the next policy, or else current practice."""
        gains = [self.worst_cases.of(policy, "gain").centre for policy in range(policies + over_next)]
        return self.sampling.critical_value([gain - gains[-1] for gain in gains[:-1]] if over_next else gains, seed)

    def difference(self) -> Estimate:
        """For a tally whose positions are a difference of two policies that never agree, and then those two."""
        return self._within(-1.0, self.unbounded_difference())

    def unbounded_difference(self) -> Estimate:
        if not self.tally.total_weight:
            return UNKNOWN
        if self.tally.weights[ONLY_POLICY].total and self.tally.weights[ONLY_BASELINE].total:
            return self._between_parts(CRITICAL_Z, ONLY_POLICY, ONLY_BASELINE)
        one, other = self.value(ONLY_POLICY), self.value(ONLY_BASELINE)
        return Estimate(None, None, one.low - other.high, one.high - other.low)  # type: ignore[operator]

    def missing_outcome_bounds(self, policy: int, kind: Quantity) -> Bounds | None:
        """For a gain or a difference, if outcomes were missing."""
        if not self.tally.has(Term.FILLED_LOW, policy) or not self.tally.total_weight:
            return None
        lower, upper = ends = self.worst_cases.with_missing_outcomes(policy, kind)
        below, above = (self.sampling.t_quantile(CRITICAL_Z) * self.sampling.std_error(end, policy) for end in ends)
        bounds = np.array([lower.value, upper.value, lower.value - below, upper.value + above])
        if kind == "gain" and self.sign < 0:
            bounds = -bounds[[1, 0, 3, 2]]
        return Bounds(*(bounds.clip(-1, 1) if self.binary else bounds).tolist())

    def missing_weight(self, policy: int) -> float:
        """How far the mean weight falls short of the policy's supported mass, beyond sampling error."""
        gap, error = self.sampling.weight_gap(policy)
        # Weights that fall short by chance also understate their own spread, in the same proportion.
        expected = max(self.tally.supported_mass(policy).value, 0.0)
        error *= np.sqrt(expected / max(expected + gap, expected / 4, 1e-300))
        shortfall = -gap - (_CLEAR_SHORTFALL if self.estimates_propensities else CRITICAL_Z) * error
        if self.knows_every_propensity:  # Only actions with tiny propensities can lack rows, so cap it at those.
            shortfall = min(2 * shortfall, self.tally.mean(Term.THIN, policy).value)
        return float(shortfall) if shortfall > 1e-9 else 0.0

    def is_sparse(self, policy: int, *, with_gain: bool) -> bool:
        """Whether few rows, few events or skew made a margin of the value, or of that gain, much wider than normal."""
        if not self.tally.weights[policy].total:
            return False
        errors = self._errors(self.worst_cases.of(policy, "value"), policy)
        margins = self._value_margins(policy, errors)
        if with_gain:
            of_gain = self._errors(self.worst_cases.of(policy, "gain"), policy)
            errors = np.r_[errors, of_gain]
            margins = np.r_[margins, self.sampling.margins(policy, "gain", of_gain, CRITICAL_Z)]
        return bool(np.any(margins > _MUCH_WIDER * self.sampling.t_quantile(CRITICAL_Z) * errors + 1e-12))

    def rests_on_unsure_models(self, policy: int) -> bool:
        """Whether the allowance for bias made the gain's interval much wider."""
        error = self.sampling.std_error(self.worst_cases.of(policy, "gain").centre, policy)
        return bool(measured_bias(self.tally, policy).mean() > (_MUCH_WIDER - 1) * CRITICAL_Z * error + 1e-12)

    def _paired_difference(self, critical: float) -> Estimate:
        estimate = self._between_parts(critical, POLICY, BASELINE)
        if not (self.tally.is_followed(POLICY) and self.tally.is_followed(BASELINE)):
            estimate = replace(estimate, value=None, std_error=None)
        return estimate if ESTIMATORS[self.estimator].uses_weights else estimate.without_limits()

    def _between_parts(self, critical: float, policy: int, baseline: int) -> Estimate:
        """`policy` and `baseline` are the whole policies that the two parts belong to."""
        first, second = (self.sampling.unseen_events(part, critical) for part in (ONLY_POLICY, ONLY_BASELINE))
        missing = self._missing_margins(ONLY_POLICY, policy) + self._missing_margins(ONLY_BASELINE, baseline)[::-1]
        return self._bracket(DIFFERENCE, "difference", critical, np.hypot(first, second[::-1]), missing)

    def _missing_margins(self, part: int, whole: int) -> np.ndarray:
        """Margins for the `missing_weight`. A part of a policy that no row followed may have any outcome."""
        if part == whole or self.tally.weights[part].total:
            return self.worst_cases.margins_for_share(whole, self.missing_weight(part))
        share = self.tally.supported_mass(part).value
        return np.full(2, share * np.ptp(self.outcome_range) if share > 1e-9 else 0.0)

    def _bracket(
        self, policy: int, kind: Quantity, critical: float, least: np.ndarray, missing: np.ndarray
    ) -> Estimate:
        low, centre, high = ends = self.worst_cases.of(policy, kind)
        parts = (ONLY_POLICY, ONLY_BASELINE) if kind == "difference" else (policy,)
        unseen = sum(self.sampling.unseen_variance(centre, part) for part in parts)
        margins = self.sampling.margins(policy, kind, np.sqrt(self._errors(ends, policy) ** 2 + unseen), critical)
        below, above = np.maximum(margins, least) + missing + measured_bias(self.tally, policy)
        limits = np.minimum(low.value - below, centre.value), np.maximum(high.value + above, centre.value)
        return Estimate(centre.value, self.sampling.std_error(centre, policy), *map(float, limits))

    def _errors(self, ends: Ends, policy: int) -> np.ndarray:
        """The standard errors of the low and the high end."""
        return np.array([self.sampling.std_error(end, policy) for end in (ends.low, ends.high)])

    def _value_margins(self, policy: int | None, errors: np.ndarray) -> np.ndarray:
        margins = self.sampling.margins(policy, "value", errors, CRITICAL_Z)
        return np.maximum(margins, self.sampling.unseen_events(policy, CRITICAL_Z))

    def _within(self, lowest: float, estimate: Estimate) -> Estimate:
        """A rate's limits stop at 0 and 1, and those of a difference of rates at -1 and 1."""
        return estimate.within(lowest, 1.0) if self.binary else estimate
