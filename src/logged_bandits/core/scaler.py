"""Features on a common scale, without gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.core.stored import stored


@stored("scaler")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises features, fills their gaps with the mean, and flags the gaps in further columns."""

    centre: np.ndarray
    scale: np.ndarray
    gappy: np.ndarray  # The columns that had gaps when fitted.

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        seen = ~np.isnan(x)
        count = np.maximum(seen.sum(axis=0), 1)
        centre = np.where(seen, x, 0).sum(axis=0) / count
        spread = np.sqrt((np.where(seen, x - centre, 0) ** 2).sum(axis=0) / count)
        varies = spread > 1e-12 * np.abs(centre)
        return cls(centre, np.where(varies, spread, np.inf), np.flatnonzero(~seen.all(axis=0)))

    def transform(self, x: np.ndarray) -> np.ndarray:
        # Clipped, so that one wild value cannot steer a fit or a decision.
        standard = np.nan_to_num((x - self.centre) / self.scale).clip(-5, 5)
        return np.hstack([standard, np.isnan(x[:, self.gappy])])
