"""Estimates for each row from models that never saw its fold, in fitting, tuning or calibration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from logged_bandits.base.chunks import CHUNK_ROWS
from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import draws
from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.protocol import Predictor

FitModel = Callable[[Sample], Predictor]
ROWS_FOR_TWO_FOLDS = 50_000  # Half of that already fits the models well, at under a third of the cost.


@runtime_checkable
class HelpedByOtherRows(Protocol):
    def predict_together(self, new: Sample, wanted: np.ndarray | slice) -> np.ndarray:
        """For the `wanted` among rows that it was not fitted on. It may read the outcomes of their other groups."""


class Fold(NamedTuple):
    """Masks. A model is fitted on the `training` rows, and gives the estimates for the `scored` ones."""

    training: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class StratifiedFolds:
    """Deals out the rows or clusters of each action in turn, and so needs them all at once."""

    places_new_rows: ClassVar[bool] = False  # Whether it can give the fold of a row that was not there at fitting.

    effort: Effort
    seed: int

    def folds(self, log: Log) -> list[Fold]:
        return self.folds_of_sample(log.sample)

    def folds_of_sample(self, sample: Sample) -> list[Fold]:
        plenty = self.effort == "normal" and len(sample) >= ROWS_FOR_TWO_FOLDS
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


# Either plan scores every row in exactly one fold, and keeps clusters whole.
FoldPlan = StratifiedFolds | HashedFolds


def fold_plan(log: Log, effort: Effort, seed: int) -> FoldPlan:
    """Models fitted on a sample must score the rest of the log too, so its folds go by a hash."""
    return StratifiedFolds(effort, seed) if log.scope == "whole" else HashedFolds.of(log, seed)


def _hashes(log: Log, seed: int) -> np.ndarray:
    return draws(log.unit, seed=seed, purpose="halves")


class CrossFit(NamedTuple):
    out_of_fold: np.ndarray  # (n, k)
    predictors: list[Predictor]  # Each fold's, if they were kept.


def cross_fit(
    models: Mapping[str, FitModel],
    samples: Mapping[str, Sample],
    folds: Sequence[Fold],
    *,
    keep_predictors: bool = False,
) -> dict[str, CrossFit]:
    """Fit each named model in each fold, all in parallel, on its own view of the same rows."""

    def fit(job: tuple[str, Fold]) -> CrossFit:
        name, fold = job
        sample = samples[name]
        predictor = models[name](replace(sample.take(fold.training), is_for_evidence=True))
        if keep_predictors:  # It must give a batch the same estimates, so no row may help another.
            return CrossFit(in_blocks(predictor, sample.x[fold.scored]), [predictor])
        if isinstance(predictor, HelpedByOtherRows):
            return CrossFit(predictor.predict_together(sample.take(fold.scored), slice(None)), [])
        return CrossFit(in_blocks(predictor, sample.x[fold.scored]), [])

    jobs = [(name, fold) for name in models for fold in folds]
    fits = {name: CrossFit(np.empty(samples[name].available.shape), []) for name in models}
    results = distributed_map(fit, jobs, label="Cross-fitting the models")
    for (name, fold), (predicted, kept) in zip(jobs, results, strict=True):
        fits[name].out_of_fold[fold.scored] = predicted
        fits[name].predictors.extend(kept)
    return fits


def predict_out_of_fold(predictors: Sequence[Predictor], sample: Sample, folds: Sequence[Fold]) -> np.ndarray:
    """(n, k) for further rows, each from the kept predictor of its fold."""
    predicted = np.empty(sample.available.shape)
    for predictor, fold in zip(predictors, folds, strict=True):
        if fold.scored.any():
            predicted[fold.scored] = in_blocks(predictor, sample.x[fold.scored])
    return predicted


def in_blocks(predictor: Predictor, x: np.ndarray) -> np.ndarray:
    """Its predictions, on all threads."""
    return np.concatenate(parallel_map(predictor.predict, np.split(x, range(CHUNK_ROWS, len(x), CHUNK_ROWS))))
