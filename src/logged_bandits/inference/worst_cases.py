"""What the log cannot show gets the worst and the best outcome. These ends hold no sampling error."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logged_bandits.base.moments import Statistic
from logged_bandits.inference.tally import BASELINE, ONLY_BASELINE, ONLY_POLICY, POLICY, Tally
from logged_bandits.inference.terms import Term


class Ends(NamedTuple):
    """Unsupported mass scores the lowest outcome in `low`, the highest in `high`, and the guess in `centre`."""

    low: Statistic
    centre: Statistic
    high: Statistic


Quantity = Literal["value", "gain", "difference"]


@dataclass(frozen=True, eq=False)
class WorstCases:
    tally: Tally
    estimator: str
    outcome_range: tuple[float, float]

    def of_practice(self) -> Ends:
        """Current practice's ends differ only where some outcomes were unobservable."""
        mean = self.tally.mean(Term.OUTCOME)
        return Ends(mean + self.tally.mean(Term.PRACTICE_LOW), mean, mean + self.tally.mean(Term.PRACTICE_HIGH))

    def of(self, policy: int, kind: Quantity) -> Ends:
        if self.tally.is_paired_difference(policy):
            return self._with_unsupported(self._of_supported_difference(), policy)
        supported = self.tally.supported_value(policy, self.estimator)
        ends = self._with_unsupported(self._of_supported(policy, supported), policy)
        if kind != "gain":
            return ends
        return Ends(*(end - other for end, other in zip(ends, self.of_practice()[::-1], strict=True)))

    def never_followed(self, policy: int, kind: Quantity) -> tuple[Statistic, Statistic]:
        """Low and high. Whatever the policy does not defer may have any outcome in the range."""
        known = self.tally.mean(Term.DEFERRED_OUTCOME, policy)
        unknown = self.tally.mean(Term.DEFERRED, policy) * -1.0 + 1.0
        low, high = (
            known + unknown * end - practice * float(kind == "gain")
            for end, practice in zip(self.outcome_range, self.of_practice()[::-2], strict=True)
        )
        return low, high

    def with_missing_outcomes(self, policy: int, kind: Quantity) -> tuple[Statistic, Statistic]:
        """Low and high, whatever the missing outcomes were."""
        low, _, high = self.of(policy, kind)
        return low + self.tally.mean(Term.FILLED_LOW, policy), high + self.tally.mean(Term.FILLED_HIGH, policy)

    def margins_for_share(self, policy: int, share: float) -> np.ndarray:
        """That share of a policy may have any outcome, though that cannot take its value out of the range."""
        if self.tally.support_is_unsure:  # The ends allow for it already.
            return np.zeros(2)
        lowest, highest = self.outcome_range
        value = self.of(policy, "value").centre.value
        return np.clip([value - lowest, highest - value], 0, share * (highest - lowest))

    def _of_supported(self, policy: int, supported: Statistic) -> Ends:
        """Where support is unsure, the share by which the weights fall short gets the worst cases, not a prediction."""
        tally = self.tally
        if not tally.support_is_unsure:
            return Ends(supported, supported, supported)
        seen = tally.mean(Term.WEIGHTED_OUTCOME, policy) + tally.mean(Term.DEFERRED_OUTCOME, policy)
        unseen = tally.supported_mass(policy) - tally.mean(Term.WEIGHT, policy)
        lowest, highest = self.outcome_range
        return Ends(seen + unseen * lowest, supported, seen + unseen * highest)

    def _of_supported_difference(self) -> Ends:
        tally = self.tally
        supported = tally.supported_value(POLICY, self.estimator) - tally.supported_value(BASELINE, self.estimator)
        if not tally.support_is_unsure:
            return Ends(supported, supported, supported)
        own, other = (self._of_supported(part, supported) for part in (ONLY_POLICY, ONLY_BASELINE))
        deferred = tally.mean(Term.DEFERRED_OUTCOME, POLICY) - tally.mean(Term.DEFERRED_OUTCOME, BASELINE)
        return Ends(own.low - other.high + deferred, supported, own.high - other.low + deferred)

    def _with_unsupported(self, supported: Ends, policy: int) -> Ends:
        lowest, highest = self.outcome_range
        mass = self.tally.mean(Term.MASS, policy)
        negative = self.tally.mean(Term.NEGATIVE_MASS, policy)
        by_odds = self.tally.mean(Term.BY_ODDS, policy).value  # A carried contrast may be a ratio or a difference.
        return Ends(
            low=supported.low + mass * lowest - negative * highest + min(by_odds, 0.0),
            centre=supported.centre + self.tally.mean(Term.GUESS, policy),
            high=supported.high + mass * highest - negative * lowest + max(by_odds, 0.0),
        )
