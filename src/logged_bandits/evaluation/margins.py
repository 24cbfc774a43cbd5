"""Margins of error that hold where few rows carry the weight, or the outcome is skewed.

An estimate errs by a sum of c r, where r is a row's residual and c its coefficient: the importance weight w in a value,
and w - 1 in a gain. The rows' own spread understates that error just when they were lucky. But the coefficients are
free of the outcome, and residuals pooled over all rows are many, so together they show how much luck is possible.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.evaluation.error_sums import Coefficients, ErrorSums

_NARROWEST = 0.9  # Of a normal margin. With very few events, Wilson's inner limit is too bold.


@dataclass(frozen=True, kw_only=True)
class Margins:
    """For one estimate. Its variances and residuals are taken as sums, and `total_weight` turns them into means."""

    sums: ErrorSums
    policy: int | None
    of_gain: bool
    of_contrast: bool  # Whether it compares actions, as a gain or an effect does.
    binary: bool
    units: int
    total_weight: float

    def around(self, std_errors: np.ndarray, critical: float) -> np.ndarray:
        """Below and above, from the standard errors of the two ends."""
        own = (std_errors * self.total_weight) ** 2
        variance = own + self._for_few_units(own, critical)
        normal = critical * np.sqrt(variance)
        # As in Wilson's interval, the variance is that which the limit itself would imply.
        shift = np.array([-1, 1]) * self._skew() * critical**2 / 2
        if self.binary:
            shift /= 1 + 2 * np.abs(shift) / self.total_weight
            return np.maximum(shift + np.hypot(shift, normal), _NARROWEST * normal) / self.total_weight
        widest = critical * np.sqrt(np.maximum(variance, self._pooled(own, critical)))
        # Yates's correction: with a few purchases in all, a contrast moves in steps.
        step = abs(self.sums.residuals.jump) if self.of_contrast and self._varies else 0.0
        return (np.clip(shift + np.hypot(shift, normal), normal, widest) + step) / self.total_weight

    @cached_property
    def _coefficients(self) -> Coefficients:
        return self.sums.of_estimate(self.policy, of_gain=self.of_gain)

    @property
    def _varies(self) -> bool:
        """The gain of a policy that leaves every row alone is exactly 0."""
        return bool(self._coefficients.plain[2] > 1e-9 * self.sums.residuals.rows)

    def _for_few_units(self, own: np.ndarray, critical: float) -> np.ndarray:
        """What Student's t would add at Satterthwaite's degrees of freedom, beyond what equal units call for."""
        total, squares = self.sums.variance_shares(self.policy, of_gain=self.of_gain)
        if total <= 1e-9 * self.sums.residuals.squared_weight:
            return 0 * own
        unevenness = np.clip(squares / total**2 - 1 / self.units, 0, 1)
        if self.sums.clusters is None:  # The squares of residuals with light tails, as of a coin's, vary less.
            unevenness *= min((self.sums.residuals.kurtosis - 1) / 2, 1)
        return (min(critical, 3.0) ** 2 + 1) / 2 * unevenness * np.maximum(own, total * self.sums.residuals.variance)

    def _skew(self) -> float:
        """The error's third moment over its second: how fast the variance grows with the true value."""
        residuals = self.sums.residuals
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
        residuals = self.sums.residuals
        if not residuals.squares:
            return own
        pooled = np.maximum(own, self._coefficients.plain[2] * residuals.squares / residuals.rows)
        return pooled * (1 if self.of_contrast else 1 + critical * np.sqrt(residuals.fourth_powers) / residuals.squares)


def unseen_event_margins(sums: ErrorSums, policy: int | None, total_weight: float, critical: float) -> np.ndarray:
    """Below and above, for a yes/no outcome. They stay when the telling rows all agree, as with no click at all."""
    own = sums.of_estimate(policy, of_gain=False)
    if own.plain[1] <= 0:
        return np.zeros(2)
    chances = np.array([own.event_rate, 1 - own.event_rate])
    one_row = own.plain[2] / own.plain[1] / total_weight * sums.residuals.outcome_sizes
    return chances * critical**2 * one_row / (1 + critical**2 * one_row)
