"""A number with its uncertainty."""

from dataclasses import dataclass

Z_95 = 1.959963984540054  # The normal quantile that leaves 2.5% above it.


@dataclass(frozen=True, slots=True)
class Estimate:
    """A number with its standard error and 95% interval. What the log cannot give is None."""

    value: float | None
    std_error: float | None
    low: float | None
    high: float | None

    @classmethod
    def around(cls, value: float, std_error: float, critical: float = Z_95) -> "Estimate":
        return cls(value, std_error, value - critical * std_error, value + critical * std_error)

    def without_limits(self) -> "Estimate":
        return Estimate(self.value, self.std_error, None, None)

    def moved(self, step: float) -> "Estimate":
        value, low, high = (None if number is None else number + step for number in (self.value, self.low, self.high))
        return Estimate(value, self.std_error, low, high)

    def within(self, lowest: float, highest: float) -> "Estimate":
        """With limits that stop at what is possible. An interval that misses that altogether stays as it is: cut to a
        point, it would look certain.
        """
        if self.low is None or self.high is None or not (self.low < highest and self.high > lowest):
            return self
        return Estimate(self.value, self.std_error, max(self.low, lowest), min(self.high, highest))

    def __neg__(self) -> "Estimate":
        value, low, high = (None if number is None else 0.0 - number for number in (self.value, self.high, self.low))
        return Estimate(value, self.std_error, low, high)


UNKNOWN = Estimate(None, None, None, None)
