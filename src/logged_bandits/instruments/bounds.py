"""What an instrument shows of the effect on everyone, and whether the log contradicts its assumptions.

Where the offer moves nobody against itself, the bounds of Balke and Pearl have this closed form.
"""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.moments import Statistic
from logged_bandits.inference.intervals import Bounds
from logged_bandits.instruments.scores import OfferTotals, Score
from logged_bandits.screening.chance import CLEAR, critical_z

_TESTS = 5


@dataclass(frozen=True)
class Strata:
    """Compliers, and those who are always or never treated."""

    totals: OfferTotals
    outcome_range: tuple[float, float]
    excess: float  # See `SamplingError`.

    @property
    def encourages(self) -> bool:
        """Whether the offer raises the uptake, and not the reference."""
        return self.totals.change(Score.TREATED).value > 0

    @property
    def always_treated(self) -> float:
        return float(np.clip(self._mean(Score.TREATED, encouraged=False).value, 0, 1))

    @property
    def never_treated(self) -> float:
        return float(np.clip(1 - self._mean(Score.TREATED, encouraged=True).value, 0, 1))

    def bounds(self) -> Bounds:
        """The never treated may have any outcome under treatment, and the always treated any without."""
        seen = self._mean(Score.OUTCOME_IF_TREATED, encouraged=True) - self._if_untreated(encouraged=False)
        lower = seen - self._mean(Score.TREATED, encouraged=False) * self._span
        upper = seen - (self._mean(Score.TREATED, encouraged=True) - 1.0) * self._span
        ends = np.sort([lower.value - self._unsupported * self._span, upper.value + self._unsupported * self._span])
        limits = ends + CRITICAL_Z * np.array([-self._error(lower), self._error(upper)])
        return Bounds(*np.r_[ends, limits].clip(-self._span, self._span).tolist())

    def contradiction(self) -> str | None:
        """A clause on what the offer does that the assumptions rule out, if there is any."""
        totals, critical = self.totals, critical_z(CLEAR / _TESTS)

        def is_negative(statistic: Statistic, scale: float) -> bool:
            return statistic.value + scale * (self._unsupported + 1e-9) < -critical * self._error(statistic)

        if is_negative(totals.mean(Score.DETERRED), 1) and is_negative(totals.mean(Score.DRAWN) * -1.0, 1):
            return "raises the uptake of some kinds of case, and lowers that of others"
        # Summed over the compliers, the outcomes must lie within their range, with the treatment and without.
        most = self._change(Score.TREATED) * self._span
        untreated = self._if_untreated(encouraged=False) - self._if_untreated(encouraged=True)
        for total in (self._change(Score.OUTCOME_IF_TREATED), untreated):
            if is_negative(total, self._span) or is_negative(most - total, self._span):
                return "changes the outcomes by more than its uptake can explain"
        return None

    @property
    def _span(self) -> float:
        return self.outcome_range[1] - self.outcome_range[0]

    @property
    def _unsupported(self) -> float:
        return sum(self.totals.outcome.unsupported_share(side) for side in (1, 2))

    def _mean(self, score: Score, *, encouraged: bool) -> Statistic:
        return self.totals.mean((score, encouraged == self.encourages))

    def _change(self, score: Score) -> Statistic:
        return self._mean(score, encouraged=True) - self._mean(score, encouraged=False)

    def _if_untreated(self, *, encouraged: bool) -> Statistic:
        """As `OutcomeIfTreated`."""
        height = self._mean(Score.OUTCOME, encouraged=encouraged) - self.outcome_range[0]
        return height - self._mean(Score.OUTCOME_IF_TREATED, encouraged=encouraged)

    def _error(self, statistic: Statistic) -> float:
        return self.totals.moments.std_error(statistic) * float(np.sqrt(self.excess))
