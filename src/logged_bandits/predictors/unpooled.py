"""Outcomes where overlap is poor, so that a pooled and a separate model of an action are equally plausible."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.predictors.protocol import Predictor


def scarcity(propensities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(n, k): 1 where an action is never given, falling to 0 where it is a third as common as in the whole log."""
    return (1 - 3 * propensities / shares.clip(min=1e-12)).clip(min=0)


@stored("unpooled")
@dataclass(frozen=True, eq=False)
class Unpooled:
    """`pooled`, moved towards `separate` for the cases among which an action is scarce."""

    pooled: Predictor
    separate: Predictor
    logits: Predictor  # Of the propensities.
    shares: np.ndarray  # (k,) of the log's rows.
    has_separate: np.ndarray  # (k,) bool
    weights: np.ndarray  # (k,) how far the estimate moves where the action is never given.

    def check(self) -> None:
        ensure(self.shares.shape == self.has_separate.shape == self.weights.shape, "the separate models")

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.between(*self.extremes(x))

    def extremes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two extrapolations to those cases: of the treatment effects (pooled), and of the outcomes (separate)."""
        pooled = self.pooled.predict(x)
        moved = self.has_separate * scarcity(softmax(self.logits.predict(x)), self.shares)
        return pooled, pooled + moved * (self.separate.predict(x) - pooled)

    def between(self, pooled: np.ndarray, separate: np.ndarray) -> np.ndarray:
        return pooled + self.weights * (separate - pooled)


@stored("worse extreme")
@dataclass(frozen=True, eq=False)
class WorseExtreme:
    """The worse of the two extrapolations, so that a policy gives a scarce action only if both models favour it."""

    unpooled: Unpooled
    sign: int  # -1 if lower outcomes are better.

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (np.minimum if self.sign > 0 else np.maximum)(*self.unpooled.extremes(x))
