"""A number with its uncertainty."""

from dataclasses import dataclass
from statistics import NormalDist

ALPHA = 0.05  # The chance that an interval misses, and the size of every test that a result reports.
LEVEL = f"{1 - ALPHA:.0%}"  # The confidence level, as a result's words state it.
CRITICAL_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A number with its standard error and confidence interval. What the log cannot give is None."""

    value: float | None
    std_error: float | None
    low: float | None
    high: float | None

    @classmethod
    def around(cls, value: float, std_error: float, critical: float = CRITICAL_Z) -> "Estimate":
        return cls(value, std_error, value - critical * std_error, value + critical * std_error)

    @property
    def sign_shown(self) -> int:
        """1 if the interval is above 0, -1 if it is below, and otherwise 0."""
        return int(self.low is not None and self.low > 0) - int(self.high is not None and self.high < 0)

    def without_limits(self) -> "Estimate":
        return Estimate(self.value, self.std_error, None, None)

    def moved(self, step: float) -> "Estimate":
        value, low, high = (None if number is None else number + step for number in (self.value, self.low, self.high))
        return Estimate(value, self.std_error, low, high)

    def within(self, lowest: float, highest: float) -> "Estimate":
        """Clip the interval to the possible range. An interval wholly outside that range is left unchanged, since
        clipped to a point it would look certain.
        """
        if self.low is None or self.high is None or not (self.low < highest and self.high > lowest):
            return self
        return Estimate(self.value, self.std_error, max(self.low, lowest), min(self.high, highest))

    def __neg__(self) -> "Estimate":
        value, low, high = (None if number is None else 0.0 - number for number in (self.value, self.high, self.low))
        return Estimate(value, self.std_error, low, high)


UNKNOWN = Estimate(None, None, None, None)
