"""Parting a log's units into earlier and later ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.hashing import draws


@dataclass(frozen=True)
class TimeCut:
    """Units that start at one time have no order, so a cut may fall among them, at random."""

    time: float
    tied_share: float  # Of the units that start at that very time, those that count as later.
    seed: int

    @classmethod
    def of(cls, times: np.ndarray, share: float, slack: float, seed: int) -> Self:
        """With this `share` of the rows after it. It moves by up to `slack` to keep a period whole."""
        moments, counts = np.unique(times, return_counts=True)
        later = 1 - np.cumsum(counts) / counts.sum()
        misses = np.abs(later[:-1] - share)
        if misses.min(initial=1) <= slack:
            return cls(float(moments[misses.argmin()]), 0.0, seed)
        split = int(np.argmax(later <= share))
        return cls(float(moments[split]), float((share - later[split]) * counts.sum() / counts[split]), seed)

    def is_later(self, times: np.ndarray, units: np.ndarray) -> np.ndarray:
        drawn = draws(units, seed=self.seed, purpose="tied times") < self.tied_share
        return (times > self.time) | ((times == self.time) & drawn)
