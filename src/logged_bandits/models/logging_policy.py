"""What a log shows about how its actions were chosen. No outcome is read here."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.core.log import Log
from logged_bandits.core.regions import Gap
from logged_bandits.models.cross_fitting import Models
from logged_bandits.models.support import find_gaps, propensity_floor


@dataclass(frozen=True, eq=False)
class LoggingPolicy:
    propensity: np.ndarray  # (n,) of the logged action: as recorded, or estimated and floored.
    estimated: np.ndarray | None  # (n, k) before the floor, if they were not recorded.
    supported: np.ndarray  # (n, k) bool: does the log speak of this action for such a case?
    gaps: list[Gap]
    floored_rows: int

    @classmethod
    def of(cls, log: Log, models: Models) -> Self:
        sample = log.adjusting
        supported = sample.available & (np.bincount(sample.action, minlength=sample.n_actions) > 0)
        gaps = find_gaps(sample, log.all_propensities)
        for gap in gaps:
            supported[gap.covers(sample.x), gap.action] = False
        if log.propensity is None:
            estimated, floor = models.cross_fit_propensities(sample), propensity_floor(sample.n_actions)
            # What the model spread over a gap belongs to the actions that were taken there.
            estimated *= supported
            estimated /= estimated.sum(axis=1, keepdims=True).clip(min=1e-300)
            logged = estimated[sample.logged]
            return cls(logged.clip(min=floor), estimated, estimated >= floor, gaps, int(np.sum(logged < floor)))
        if log.all_propensities is not None:
            supported &= log.all_propensities > 0
        supported[log.propensity == 1] = False
        supported[sample.logged] = True
        return cls(log.propensity, None, supported, gaps, 0)

    def every_propensity(self, log: Log, models: Models) -> np.ndarray:
        """(n, k). Where only the logged action's was recorded, they are estimated, for the uses that need them all."""
        known = self.estimated if log.all_propensities is None else log.all_propensities
        if known is not None:
            return known
        assert log.propensity is not None
        if np.allclose(log.propensity * log.sample.available.sum(axis=1), 1, atol=0.02):
            return log.sample.available / log.sample.available.sum(axis=1, keepdims=True)
        return models.cross_fit_propensities(log.adjusting)
