"""Which rows fit the models that score which others."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import draws
from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample

_ROWS_FOR_TWO_FOLDS = 50_000  # Half of that already fits the models well, at under a third of the cost.


class Fold(NamedTuple):
    """Masks. A model is fitted on the `training` rows, and gives the estimates for the `scored` ones."""

    training: np.ndarray
    scored: np.ndarray


class FoldPlan(Protocol):
    places_new_rows: ClassVar[bool]  # Whether it can give the fold of a row that was not there at fitting.

    def folds(self, log: Log) -> list[Fold]:
        """Every row is scored in exactly one, and clusters stay whole."""


@dataclass(frozen=True)
class StratifiedFolds:
    """Deals out the rows or clusters of each action in turn, and so needs them all at once."""

    places_new_rows: ClassVar[bool] = False

    effort: Effort
    seed: int

    def folds(self, log: Log) -> list[Fold]:
        return self.folds_of_sample(log.sample)

    def folds_of_sample(self, sample: Sample) -> list[Fold]:
        plenty = self.effort == "normal" and len(sample) >= _ROWS_FOR_TWO_FOLDS
        count = 2 if self.effort == "quick" or plenty else 5
        fold = assign_folds(sample, count, seed=self.seed, purpose="cross-fitting")
        if not fold.any():
            return [Fold(fold == 0, fold == 0)]  # One row or cluster: a part of a log, whose fit is no evidence.
        return [Fold(fold != scored, fold == scored) for scored in np.unique(fold)]


@dataclass(frozen=True)
class HashedFolds:
    """A hash puts each row or cluster in one of two folds, so a batch gets the same as the whole log."""

    places_new_rows: ClassVar[bool] = True

    seed: int
    cut: float  # The hash that parts the folds.

    @classmethod
    def of(cls, sample: Log, seed: int) -> Self:
        """Cut at the sample's median, so that even two clusters are parted."""
        hashes = np.unique(_hashes(sample, seed))
        if len(hashes) < 2:
            raise InputError("The sample holds a single cluster, so no model can be tested. Raise --sample-rows.")
        return cls(seed, float(np.median(hashes)))

    def folds(self, log: Log) -> list[Fold]:
        above = _hashes(log, self.seed) > self.cut
        return [Fold(above, ~above), Fold(~above, above)]


def fold_plan(log: Log, effort: Effort, seed: int) -> FoldPlan:
    """The models of a sample must score the rest of its log too."""
    return StratifiedFolds(effort, seed) if log.scope == "whole" else HashedFolds.of(log, seed)


def _hashes(log: Log, seed: int) -> np.ndarray:
    return draws(log.unit, seed=seed, purpose="halves")
