"""From a tally to intervals and verdicts."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from logged_bandits.base.estimate import UNKNOWN, Z_95, Estimate
from logged_bandits.base.moments import Statistic
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.margins import Margins, unseen_event_margins
from logged_bandits.evaluation.tally import Tally

MOST_UNSUPPORTED_SHARE = 0.05
_MUCH_WIDER = 1.25  # Than a normal interval, so that the result says why.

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


@dataclass(frozen=True)
class Bounds:
    """Where a gain or effect lies, whatever the missing outcomes were; and that with sampling error."""

    lower: float
    upper: float
    low: float
    high: float


class Ends(NamedTuple):
    """Unsupported mass scores the lowest outcome in `low`, the highest in `high`, and the guess in `centre`."""

    low: Statistic
    centre: Statistic
    high: Statistic


Kind = Literal["value", "gain", "difference"]


@dataclass(frozen=True, eq=False)
class Intervals:
    gain_rests_on: ClassVar[tuple[int, ...]] = (0,)  # The positions of the whole policies behind `gain`.

    tally: Tally
    outcome_range: tuple[float, float]
    sign: int
    binary: bool
    knows_every_propensity: bool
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
            knows_every_propensity=evidence.thin is not None,
            excess=evidence.excess(scored_rows or tally.rows.units),
        )

    def current_practice(self) -> Estimate:
        low, mean, high = ends = self._practice()
        errors = np.sqrt(np.maximum([self.tally.variance(end, None, self.estimator) for end in ends], 0))
        below, above = self._margins(None, "value", errors[::2], Z_95, self._unseen_events(None, Z_95))
        return self._as_rate(Estimate(mean.value, float(errors[1]), low.value - below, high.value + above))

    def value(self, policy: int) -> Estimate:
        return self._as_rate(self.unbounded_value(policy))

    def unbounded_value(self, policy: int, critical: float = Z_95) -> Estimate:
        """With its whole margins, even where they pass the ends of a rate."""
        return self._estimate(policy, "value", critical)

    def centre(self, policy: int, kind: Kind) -> Statistic:
        return self._ends(policy, kind).centre

    def gain(self, critical: float = Z_95) -> Estimate:
        """Of the tally's one policy."""
        return self._as_gain(self._estimate(0, "gain", critical)) if self.tally.total_weight else UNKNOWN

    def gain_without_support(self) -> float:
        """The share of the cases for which `gain` takes the worst case."""
        return self.unsupported_share(0)

    def gains(self) -> list[Estimate]:
        """Each policy's gain over current practice, paired row by row. The intervals hold all at once."""
        policies = range(len(self.tally.weights))
        critical = self.critical_value([self.centre(policy, "gain") for policy in policies])
        return [self._as_gain(self._estimate(policy, "gain", critical)) for policy in policies]

    def critical_value(self, statistics: list[Statistic]) -> float:
        """For intervals that hold for all these statistics at once."""
        covariance = self.tally.moments.covariance(statistics) + self._unshrinking_covariance(statistics)
        return simultaneous_critical_value(covariance, seed=self.seed)

    def difference(self) -> Estimate:
        """For a tally of a difference, and of the two policies that it is between, which never agree."""
        return self._as_difference(self.unbounded_difference())

    def unbounded_difference(self) -> Estimate:
        policy, first, second = range(3)
        if not self.tally.total_weight:
            return UNKNOWN
        if not (self.tally.weights[first].total and self.tally.weights[second].total):
            one = self.value(first)
            other = self.value(second)
            return Estimate(None, None, one.low - other.high, one.high - other.low)  # type: ignore[operator]
        least = np.hypot(self._unseen_events(first, Z_95), self._unseen_events(second, Z_95)[::-1])
        missing = self._missing_margins(first) + self._missing_margins(second)[::-1]
        return self._bracket(policy, "difference", Z_95, least, missing)

    def missing_outcome_bounds(self, policy: int, kind: Kind) -> Bounds | None:
        """For a gain or a difference, if outcomes were missing."""
        tally = self.tally
        if (policy, "filled low") not in tally.rows.names or not tally.total_weight:
            return None
        ends = self._ends(policy, kind)
        lower = ends.low + tally.mean((policy, "filled low"))
        upper = ends.high + tally.mean((policy, "filled high"))
        below, above = (self._widened(Z_95) * self._error(end, policy) for end in (lower, upper))
        if kind == "gain" and self.sign < 0:
            lower, upper, below, above = upper * -1.0, lower * -1.0, above, below
        bounds = np.array([lower.value, upper.value, lower.value - below, upper.value + above])
        return Bounds(*(bounds.clip(-1, 1) if self.binary else bounds).tolist())

    def unsupported_share(self, policy: int) -> float:
        return float(np.clip(self.tally.mean((policy, "mass")).value, 0, 1))

    def weight_gap(self, policy: int) -> tuple[float, float]:
        """How far the mean weight is above its expectation, and the standard error of that."""
        gap = self.tally.mean((policy, "weight")) - self.tally.supported_mass(policy)
        rows = self.tally.errors.residuals
        # The spread about no gap, since a row with a huge sampling weight draws the mean to itself.
        return gap.value, float(
            np.hypot(self._error(gap, None), gap.value * np.sqrt(rows.squared_weight) / rows.weight)
        )

    def missing_weight(self, policy: int) -> float:
        """The share of a policy that no logged row stands in for, beyond sampling error, though it has support."""
        gap, error = self.weight_gap(policy)
        # Weights that fall short by chance also understate their own spread, in the same proportion.
        expected = self.tally.supported_mass(policy).value
        shortfall = -gap - Z_95 * error * np.sqrt(expected / max(expected + gap, expected / 4, 1e-300))
        if self.knows_every_propensity:  # Only tiny ones can be missing, and a clear shortfall shows that all are.
            shortfall = min(2 * shortfall, self.tally.mean((policy, "thin")).value)
        return float(shortfall) if shortfall > 1e-9 else 0.0

    def is_sparse(self, policy: int) -> bool:
        """Whether few rows, few events or skew made a margin of the value much wider than a normal one."""
        if not self.tally.weights[policy].total:
            return False
        errors = self._errors(self._ends(policy, "value"), policy)
        margins = self._margins(policy, "value", errors, Z_95, self._unseen_events(policy, Z_95))
        return bool(np.any(margins > _MUCH_WIDER * self._widened(Z_95) * errors + 1e-12))

    def rests_on_unsure_models(self, policy: int) -> bool:
        """Whether the allowance for the models' bias made the gain's interval much wider."""
        error = self._error(self._ends(policy, "gain").centre, policy)
        return bool(np.hypot(error, self._bias(policy)) > _MUCH_WIDER * error + 1e-12)

    def _practice(self) -> Ends:
        """Its ends differ only where cases could not be followed to the horizon."""
        mean = self.tally.mean("outcome")
        return Ends(mean + self.tally.mean("practice low"), mean, mean + self.tally.mean("practice high"))

    def _ends(self, policy: int, kind: Kind) -> Ends:
        supported = self.tally.supported_value(policy, self.estimator)
        ends = self._ends_around(self._weighted_ends(policy, supported), policy)
        if kind != "gain":
            return ends
        return Ends(*(end - other for end, other in zip(ends, self._practice()[::-1], strict=True)))

    def _weighted_ends(self, policy: int, supported: Statistic) -> Ends:
        """Of a policy's supported part. Where some of that only seems supported, no model may speak for it: whatever
        the weights fall short by gets the worst case.
        """
        if not self.tally.hides_unsupported:
            return Ends(supported, supported, supported)
        tally = self.tally
        seen = tally.mean((policy, "weighted outcome")) + tally.mean((policy, "deferred_outcome"))
        unseen = tally.supported_mass(policy) - tally.mean((policy, "weight"))
        lowest, highest = self.outcome_range
        return Ends(seen + unseen * lowest, supported, seen + unseen * highest)

    def _ends_around(self, supported: Ends, policy: int) -> Ends:
        lowest, highest = self.outcome_range
        mass = self.tally.mean((policy, "mass"))
        negative = self.tally.mean((policy, "negative_mass"))
        by_odds = self.tally.mean((policy, "by_odds")).value  # No row shows on which scale a contrast carries.
        return Ends(
            low=supported.low + mass * lowest - negative * highest + min(by_odds, 0.0),
            centre=supported.centre + self.tally.mean((policy, "guess")),
            high=supported.high + mass * highest - negative * lowest + max(by_odds, 0.0),
        )

    def _unshrinking_covariance(self, statistics: list[Statistic]) -> np.ndarray:
        """The error of estimated propensities does not shrink with rows that they were not fitted on.

        This brings the covariance up to that of a random sample of as many rows as they were fitted on.
        """
        rows_per_unit = self.tally.rows.units / max(self.tally.moments.units, 1)
        return (self.excess - 1) * self.tally.rows.covariance(statistics) * rows_per_unit**2

    def _error(self, statistic: Statistic, policy: int | None) -> float:
        variance = self.tally.variance(statistic, policy, self.estimator)
        return float(np.sqrt(np.maximum(variance + self._unshrinking_covariance([statistic])[0, 0], 0)))

    def _errors(self, ends: Ends, policy: int) -> np.ndarray:
        return np.hypot([self._error(ends.low, policy), self._error(ends.high, policy)], self._bias(policy))

    def _bias(self, policy: int) -> float:
        return float(np.hypot(self.tally.mean((policy, "bias")).value, self._shrinkage_bias(policy)))

    def _shrinkage_bias(self, policy: int) -> float:
        """What weights that do not average to 1 add to the value, on a catalogue with estimated propensities.

        Both models shrink an item with few rows towards the rest. For a policy that favours what the logger did, the
        weights and the residuals are then both too large, and refits, which shrink alike, do not show it.
        """
        tally = self.tally
        weight = tally.mean((policy, "weight")).value
        if (policy, "weighted residual") not in tally.rows.names or weight == 0:
            return 0.0
        whole = ESTIMATORS[self.estimator].weighs_whole_outcome
        weighted = tally.mean((policy, "weighted outcome" if whole else "weighted residual"))
        return weighted.value * (1 - tally.supported_mass(policy).value / weight)

    def _as_rate(self, estimate: Estimate) -> Estimate:
        return estimate.within(0.0, 1.0) if self.binary else estimate

    def _as_difference(self, estimate: Estimate) -> Estimate:
        return estimate.within(-1.0, 1.0) if self.binary else estimate

    def _as_gain(self, estimate: Estimate) -> Estimate:
        return self._as_difference(estimate if self.sign > 0 else -estimate)

    def _widened(self, critical: float) -> float:
        """The t quantile that leaves the same tail."""
        return float(stdtrit(self.tally.moments.units - 1, ndtr(critical)))

    def _is_followed(self, policy: int) -> bool:
        """By any logged row. Every row follows a policy that always defers."""
        return bool(self.tally.weights[policy].total or self.tally.mean((policy, "deferred")).value > 1 - 1e-12)

    def _estimate(self, policy: int, kind: Kind, critical: float) -> Estimate:
        if self._is_followed(policy):
            least = self._unseen_events(policy, critical)
            estimate = self._bracket(policy, kind, critical, least, self._missing_margins(policy))
        else:
            estimate = self._never_followed(policy, kind, critical)
        return estimate if ESTIMATORS[self.estimator].uses_weights else estimate.without_limits()

    def _never_followed(self, policy: int, kind: Kind, critical: float) -> Estimate:
        """Whatever the policy does not defer may have any outcome in the range."""
        tally = self.tally
        known = tally.mean((policy, "deferred_outcome"))
        unknown = tally.mean((policy, "deferred")) * -1.0 + 1.0
        low, high = (
            known + unknown * end - practice * float(kind == "gain")
            for end, practice in zip(self.outcome_range, self._practice()[::-2], strict=True)
        )
        below, above = (self._widened(critical) * tally.moments.std_error(end) for end in (low, high))
        return Estimate(None, None, low.value - below, high.value + above)

    def _bracket(
        self, policy: int, kind: Kind, critical: float, least: np.ndarray | float = 0, missing: np.ndarray | float = 0
    ) -> Estimate:
        low, centre, high = ends = self._ends(policy, kind)
        below, above = self._margins(policy, kind, self._errors(ends, policy), critical, least) + missing
        limits = np.minimum(low.value - below, centre.value), np.maximum(high.value + above, centre.value)
        return Estimate(centre.value, self._error(centre, policy), float(limits[0]), float(limits[1]))

    def _margins(
        self, policy: int | None, kind: Kind, errors: np.ndarray, critical: float, least: np.ndarray | float
    ) -> np.ndarray:
        margins = Margins(
            sums=self.tally.errors,
            policy=policy,
            of_gain=kind == "gain",
            of_contrast=kind != "value",
            binary=self.binary,
            units=self.tally.moments.units,
            total_weight=self.tally.total_weight,
        )
        return np.maximum(margins.around(errors, critical) * self._widened(critical) / critical, least)

    def _unseen_events(self, policy: int | None, critical: float) -> np.ndarray:
        if not self.binary or (policy is not None and not self.tally.weights[policy].total):
            return np.zeros(2)
        return unseen_event_margins(self.tally.errors, policy, self.tally.total_weight, critical)

    def _missing_margins(self, policy: int) -> np.ndarray:
        return self._margins_for_share(policy, self.missing_weight(policy))

    def _margins_for_share(self, policy: int, share: float) -> np.ndarray:
        """That share of a policy may have any outcome, though that cannot take its value out of the range."""
        if self.tally.hides_unsupported:  # The ends allow for it already.
            return np.zeros(2)
        lowest, highest = self.outcome_range
        value = self._ends(policy, "value").centre.value
        return np.clip([value - lowest, highest - value], 0, share * (highest - lowest))
