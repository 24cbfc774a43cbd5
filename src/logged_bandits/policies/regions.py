"""Regions of the encoded features."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.stored import ensure, stored


@stored("condition")
@dataclass(frozen=True)
class Condition:
    column: int
    threshold: float  # ANY_NUMBER for a split on whether the value is missing.
    above: bool
    holds_if_missing: bool

    def holds(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self.column]
        return np.where(np.isnan(values), self.holds_if_missing, (values > self.threshold) == self.above)


@stored("gap")
@dataclass(frozen=True)
class Gap:
    """Where an action was never taken."""

    action: int
    conditions: tuple[Condition, ...]

    def check(self) -> None:
        ensure(min([self.action, *(condition.column for condition in self.conditions)]) >= 0, "a gap")

    def covers(self, x: np.ndarray) -> np.ndarray:
        return covered(self.conditions, x)


def covered(conditions: tuple[Condition, ...], x: np.ndarray) -> np.ndarray:
    return np.all([np.ones(len(x), bool), *(condition.holds(x) for condition in conditions)], axis=0)
