"""What is known of the outcome. Each type supplies the corrected outcome that the estimators use."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedOutcome:
    range: tuple[float, float]
    mean: float  # Of the whole log, so that all batches share it.
    sign: int = 1  # -1 if lower outcomes are better.

    def corrected(self, logged: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
        """(n,) outcomes without gaps, whose mean for any kind of case and action is that of the true ones."""
        return logged

    def take(self, rows: np.ndarray) -> Self:
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class MissingAtRandom(ObservedOutcome):
    """Given the features and the action, whether an outcome is missing says nothing of what it was."""

    response: np.ndarray  # (n,) the chance that the row's outcome is observed.

    def corrected(self, logged: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
        """mu + R (y - mu) / g, which needs only one of the two models to be right."""
        return expected + np.nan_to_num(logged - expected) / self.response

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, response=self.response[rows])
