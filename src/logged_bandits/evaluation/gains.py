"""One policy's gain: over current practice or, paired row by row, over another policy."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Z_95, Estimate
from logged_bandits.base.moments import Statistic
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms
from logged_bandits.evaluation.intervals import Ends, Intervals, Kind
from logged_bandits.evaluation.sensitivity import HiddenBias, of_gain
from logged_bandits.evaluation.tally import Parameters, Tally

# A paired tally's positions. Where the two policies agree, they cancel, so only their own parts can be in doubt.
_DIFFERENCE, _ONLY_POLICY, _ONLY_BASELINE, _POLICY, _BASELINE = range(5)


class PairedTally(Tally):
    """Of a policy against a baseline."""


class PairedIntervals(Intervals):
    gain_rests_on = (_POLICY, _BASELINE)

    def gain(self, critical: float = Z_95) -> Estimate:
        tally = self.tally
        if not tally.total_weight:
            return UNKNOWN
        least = np.hypot(
            self._unseen_events(_ONLY_POLICY, critical), self._unseen_events(_ONLY_BASELINE, critical)[::-1]
        )
        missing = self._missing_in_part(_ONLY_POLICY, _POLICY) + self._missing_in_part(_ONLY_BASELINE, _BASELINE)[::-1]
        gain = self._as_gain(self._bracket(_DIFFERENCE, "difference", critical, least, missing))
        if not (self._is_followed(_POLICY) and self._is_followed(_BASELINE)):
            gain = replace(gain, value=None, std_error=None)
        return gain if ESTIMATORS[self.estimator].uses_weights else gain.without_limits()

    def gain_without_support(self) -> float:
        if not self.tally.total_weight:
            return 1.0
        return max(self.unsupported_share(_ONLY_POLICY), self.unsupported_share(_ONLY_BASELINE))

    def _ends(self, policy: int, kind: Kind) -> Ends:
        if policy != _DIFFERENCE:
            return super()._ends(policy, kind)
        tally = self.tally
        supported = tally.supported_value(_POLICY, self.estimator) - tally.supported_value(_BASELINE, self.estimator)
        ends = Ends(supported, supported, supported)
        if self.tally.hides_unsupported:
            own, other = (self._weighted_ends(part, supported) for part in (_ONLY_POLICY, _ONLY_BASELINE))
            deferred = tally.mean((_POLICY, "deferred_outcome")) - tally.mean((_BASELINE, "deferred_outcome"))
            ends = Ends(own.low - other.high + deferred, supported, own.high - other.low + deferred)
        return self._ends_around(ends, policy)

    def _error(self, statistic: Statistic, policy: int | None) -> float:
        """A self-normalised estimator's clusters have the leverage of either policy's weights."""
        error = super()._error
        return max(error(statistic, one) for one in (self.gain_rests_on if policy == _DIFFERENCE else [policy]))

    def _shrinkage_bias(self, policy: int) -> float:
        bias = super()._shrinkage_bias
        return bias(_ONLY_POLICY) - bias(_ONLY_BASELINE) if policy == _DIFFERENCE else bias(policy)

    def _missing_in_part(self, part: int, whole: int) -> np.ndarray:
        """A part that no row followed may have any outcome."""
        tally = self.tally
        if tally.weights[part].total:
            return self._margins_for_share(whole, self.missing_weight(part))
        lowest, highest = self.outcome_range
        share = tally.supported_mass(part).value
        return np.full(2, share * (highest - lowest) if share > 1e-9 else 0.0)


def gain_tally(
    evidence: Evidence, policy: Assignment, baseline: Assignment | None = None, parameters: Parameters | None = None
) -> Tally:
    """`parameters` has the policy's, and then the baseline's."""
    if baseline is None:
        return Tally.of(evidence, [policy.terms(evidence)], parameters)
    only_policy = _own_part(evidence, policy, baseline)
    only_baseline = _own_part(evidence, baseline, policy)
    inputs, uncovered = only_policy.minus(only_baseline)
    deferred = policy.deferred - baseline.deferred
    difference = PolicyTerms(inputs, uncovered._replace(deferred=deferred))
    terms = [difference, only_policy, only_baseline, policy.terms(evidence), baseline.terms(evidence)]
    return PairedTally.of(evidence, terms, parameters, of_difference=True, first_estimated=_POLICY)


def gain_tally_of(rows: np.ndarray, evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> Tally:
    """Of the masked rows alone."""
    return gain_tally(evidence.take(rows), policy.take(rows), None if baseline is None else baseline.take(rows))


def gain_intervals(
    tally: Tally, evidence: Evidence, scored_rows: int | None = None, estimator: str = "dr"
) -> Intervals:
    """For a `gain_tally`. The other arguments are those of `Intervals.of`."""
    kind = PairedIntervals if isinstance(tally, PairedTally) else Intervals
    return replace(kind.of(tally, evidence, scored_rows), estimator=estimator)


def hidden_bias_of_gain(evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> HiddenBias:
    if baseline is None:
        return of_gain(evidence, policy.probabilities, policy.deferred)
    # Against current practice, which the 1 cancels.
    deferred = 1 + policy.deferred - baseline.deferred
    return of_gain(evidence, policy.probabilities - baseline.probabilities, deferred)


def _own_part(evidence: Evidence, one: Assignment, other: Assignment) -> PolicyTerms:
    """Of the actions that the one gives, and the other does not."""
    cancels = 1.0 * (one.supported is None and other.supported is None)  # What is judged in two ways does not.
    own = (one.probabilities - cancels * other.probabilities).clip(min=0)
    of_logged = None
    if one.of_logged is not None and other.of_logged is not None:
        of_logged = (one.of_logged - cancels * other.of_logged).clip(min=0)
    elsewhere = one.elsewhere
    inputs, uncovered = one.judged_on(evidence).terms(own, elsewhere, of_logged=of_logged)
    shared = 1 - own.sum(axis=1) - (0.0 if elsewhere is None else elsewhere)
    return PolicyTerms(inputs, uncovered._replace(shared=shared))
