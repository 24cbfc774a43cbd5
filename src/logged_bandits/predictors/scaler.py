"""Features on a common scale, without gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES, rounded_to_noise
from logged_bandits.base.stored import ensure, stored

CLIP = 5.0  # In standard deviations. One wild value must not steer a fit or a decision.


@stored("scaler")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises features, fills their gaps with the mean, and flags the gaps in further columns."""

    centre: np.ndarray
    scale: np.ndarray
    gappy: np.ndarray  # The columns that had gaps when fitted.

    @classmethod
    def fit(cls, x: np.ndarray, *, exact: bool = False) -> Self:
        """`exact` skips the rounding that protects cases: for a scaler that is never saved, or not fitted to cases."""
        moments = np.reshape([_centre_and_scale(column, exact) for column in x.T], (-1, 2))
        return cls(moments[:, 0].copy(), moments[:, 1].copy(), np.flatnonzero(np.isnan(x).any(axis=0)))

    def check(self) -> None:
        ensure(self.centre.ndim == 1 and self.centre.shape == self.scale.shape and np.all(self.scale > 0), "a scaler")

    def transform(self, x: np.ndarray, clip: np.ndarray | float = CLIP) -> np.ndarray:
        standard = x - self.centre
        standard /= self.scale
        standard.clip(-clip, clip, out=standard)
        standard[np.isnan(standard)] = 0
        return np.hstack([standard, np.isnan(x[:, self.gappy])]) if len(self.gappy) else standard


def _centre_and_scale(column: np.ndarray, exact: bool) -> tuple[float, float]:
    """The mean and standard deviation. A constant column gets an infinite scale, which maps it to 0.

    So does a column that is filled in only a few rows, since its mean would disclose their values.
    """
    values = column[~np.isnan(column)].astype(float)
    if len(values) < min(FEWEST_CASES, len(column)) or not len(values):
        return 0.0, np.inf
    ordered, tail = np.sort(values), len(values) // 100
    tamed = values.clip(ordered[tail], ordered[-1 - tail])
    # Where a few extremes make most of the spread, they would squeeze all other rows into one point.
    if ordered[tail] < ordered[-1 - tail] and tamed.std() < values.std() / 2:
        values = tamed
    centre, spread = values.mean(), values.std()
    if not spread > 1e-12 * abs(centre):
        return 0.0, np.inf
    error = 0.0 if exact else spread / np.sqrt(len(values))
    return rounded_to_noise(centre, error), rounded_to_noise(spread, error / 2)
