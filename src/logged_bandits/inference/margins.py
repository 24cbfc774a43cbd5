"""Margins of error that hold where few rows carry the weight, or the outcome is skewed.

An estimate errs by a sum of c r, where r is a row's residual and c its coefficient: the importance weight w in a value,
and w - 1 in a gain. The rows' own spread understates that error just when they were lucky. But the coefficients are
free of the outcome, and residuals pooled over all rows are many, so together they show how much luck is possible.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.inference.error_sums import Coefficients
from logged_bandits.inference.tally import Tally
from logged_bandits.inference.worst_cases import Quantity

_NARROWEST = 0.9  # Of a normal margin. With very few events, Wilson's inner limit is too bold.


@dataclass(frozen=True)
class Margins:
    """For one estimate. Its variances and residuals are taken as sums, which the total weight turns into means."""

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
        # Yates's correction: with a few purchases in all, a contrast moves in steps.
        step = abs(self.tally.errors.residuals.jump) if self.kind != "value" and self._varies else 0.0
        return (np.clip(shift + np.hypot(shift, normal), normal, widest) + step) / total_weight

    @cached_property
    def _coefficients(self) -> Coefficients:
        return self.tally.errors.of_estimate(self.policy, of_gain=self.kind == "gain")

    @property
    def _varies(self) -> bool:
        """The gain of a policy that leaves every row alone is exactly 0."""
        return bool(self._coefficients.plain[2] > 1e-9 * self.tally.errors.residuals.rows)

    def _for_few_units(self, own: np.ndarray, critical: float) -> np.ndarray:
        """What Student's t would add at Satterthwaite's degrees of freedom, beyond what equal units call for."""
        total, squares = self.tally.errors.variance_shares(self.policy, of_gain=self.kind == "gain")
        if total <= 1e-9 * self.tally.errors.residuals.squared_weight:
            return 0 * own
        unevenness = np.clip(squares / total**2 - 1 / self.tally.moments.units, 0, 1)
        if self.tally.errors.clusters is None:  # The squares of residuals with light tails, as of a coin's, vary less.
            unevenness *= min((self.tally.errors.residuals.kurtosis - 1) / 2, 1)
        return (
            (min(critical, 3.0) ** 2 + 1)
            / 2
            * unevenness
            * np.maximum(own, total * self.tally.errors.residuals.variance)
        )

    def _skew(self) -> float:
        """The error's third moment over its second: how fast the variance grows with the true value."""
        residuals = self.tally.errors.residuals
        if not self._varies:
            return 0.0
        if self.binary:
            jump = (1 - 2 * self._coefficients.event_rate) * residuals.outcome_sizes[
                int(self._coefficients.event_rate < 0.5)
            ]
        else:
            jump = residuals.jump
        return self._coefficients.plain[3] / self._coefficients.plain[2] * jump

    def _pooled(self, own: np.ndarray, critical: float) -> np.ndarray:
        """The most variance that skew can hide.

        Where no action matters, that of the pooled residuals is exact for a contrast. For a value, it is itself unsure.
        """
        residuals = self.tally.errors.residuals
        if not residuals.squares:
            return own
        pooled = np.maximum(own, self._coefficients.plain[2] * residuals.squares / residuals.rows)
        doubt = 1 + critical * np.sqrt(residuals.fourth_powers) / residuals.squares
        return pooled * (doubt if self.kind == "value" else 1)
