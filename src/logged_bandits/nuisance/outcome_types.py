"""What is known of the outcome. Each type supplies the corrected outcome that the estimators use."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

# Why another outcome gets no interval: some kinds of case practically never have it, or censored cases have less
# of it, or more.
Doubt = Literal["never seen", "cut short", "goes with leaving"]


class Correction(NamedTuple):
    """The correction of an outcome that some rows show only in part."""

    shift: np.ndarray  # (n,) from the logged outcome to y*, whose mean is the true outcome's.
    weight: np.ndarray  # (n,) weights that make the rows with a fully seen outcome represent all rows.
    observable: np.ndarray  # (n, k) bool: could such a case's outcome be seen in full under that action?
    augmentation: np.ndarray | None = None  # (n, k) to add to the scores, if the logged action is an estimate.


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedOutcome:
    range: tuple[float, float]
    mean: float  # Of the whole log, so that all batches share it.
    sign: int = 1  # -1 if lower outcomes are better.
    correction: Correction | None = None

    def corrected(self, logged: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
        """(n,) outcomes without gaps, whose mean for any kind of case and action is that of the true ones."""
        return logged if self.correction is None else logged + self.correction.shift

    def take(self, rows: np.ndarray) -> Self:
        if self.correction is None:
            return self
        return replace(self, correction=Correction._make(one if one is None else one[rows] for one in self.correction))

    def with_response(self, response: np.ndarray | None) -> "ObservedOutcome":
        return self if response is None else MissingAtRandom(**vars(self), response=response)

    def scaled(self, factor: float, new_range: tuple[float, float]) -> Self:
        """For outcomes that were multiplied by this, and then shifted. More is then better."""
        if correction := self.correction:
            added = None if correction.augmentation is None else factor * correction.augmentation
            correction = correction._replace(shift=factor * correction.shift, augmentation=added)
        return replace(self, range=new_range, sign=1, correction=correction)


@dataclass(frozen=True, eq=False, kw_only=True)
class MissingAtRandom(ObservedOutcome):
    """Given the features and the action, whether an outcome is missing says nothing of what it was."""

    response: np.ndarray  # (n,) the chance that the row's outcome is observed.

    def corrected(self, logged: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
        """mu + R (y - mu) / g, which needs only one of the two models to be right."""
        return expected + np.nan_to_num(super().corrected(logged, expected) - expected) / self.response

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), response=self.response[rows])


@dataclass(frozen=True, eq=False, kw_only=True)
class FurtherOutcome:
    """What some rows' evidence needs in order to be about another outcome."""

    values: np.ndarray  # (n,)
    binary: bool
    predicted: np.ndarray  # (n, k)
    outcome_type: ObservedOutcome
    nearby: np.ndarray | None = None  # As in `Evidence`.
    has_limits: bool = True  # False if the log is known to misstate it.

    def take(self, rows: np.ndarray) -> Self:
        arrays = {
            name: one[rows] for name in ("values", "predicted", "nearby") if (one := getattr(self, name)) is not None
        }
        return replace(self, outcome_type=self.outcome_type.take(rows), **arrays)
