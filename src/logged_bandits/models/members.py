"""What the members of an ensemble have in common: a task, its folds, and a fit with held-out predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.core.folds import assign_folds
from logged_bandits.core.predictors import Blend, Predictor, Scaler
from logged_bandits.core.sample import Sample
from logged_bandits.engine.parallel import parallel_map

GLIMPSE_ROWS = 5000
SMALLEST_SAMPLE = 12  # Groups. With fewer, no member could be told from noise.


@dataclass(frozen=True, eq=False)
class Member:
    predictor: Predictor
    out_of_fold: np.ndarray  # (n, k)


@dataclass(frozen=True, eq=False)
class Task:
    sample: Sample
    folds: list[np.ndarray]  # The rows that each fold holds out. None is empty.
    scaler: Scaler
    glimpse: np.ndarray  # Some scaled rows in random order, from which to choose knots and anchors.
    seed: int

    @classmethod
    def of(cls, sample: Sample, *, folds: int, seed: int, purpose: str) -> Self:
        fold = assign_folds(sample, folds, seed=seed, purpose=purpose)
        rows = np.random.default_rng(seed).permutation(len(sample))[:GLIMPSE_ROWS]
        scaler = Scaler.fit(sample.x)
        held_out = [np.flatnonzero(fold == f) for f in np.unique(fold)]
        return cls(sample, held_out, scaler, scaler.transform(sample.x[rows]), seed)

    @property
    def varying(self) -> np.ndarray:
        """A mask of the scaled columns that are not constant."""
        return np.ptp(self.glimpse, axis=0) > 0

    @property
    def learnable(self) -> bool:
        return bool(self.varying.any()) and len(np.unique(self.sample.group)) >= SMALLEST_SAMPLE

    def with_outcome(self, outcome: np.ndarray) -> Self:
        return replace(self, sample=replace(self.sample, outcome=outcome))

    def training_rows(self, fold: int, most: int) -> np.ndarray:
        return self.thin(np.delete(np.arange(len(self.sample)), self.folds[fold]), most)

    def thin(self, rows: np.ndarray, most: int) -> np.ndarray:
        if len(rows) <= most:
            return rows
        return np.sort(np.random.default_rng(self.seed).choice(rows, most, replace=False))

    def predict_held_out(self, predictors: Sequence[Predictor]) -> np.ndarray:
        """(n, k) predictions, each fold's from its own predictor."""
        predicted = np.empty(self.sample.available.shape)

        def fill(fold: int) -> None:
            predicted[self.folds[fold]] = predictors[fold].predict(self.sample.x[self.folds[fold]])

        parallel_map(fill, range(len(self.folds)))
        return predicted

    def bag(self, fit_fold: Callable[[int], Predictor]) -> Member:
        """Fit without each fold in turn. New rows get the average of the fits."""
        fits = parallel_map(fit_fold, range(len(self.folds)))
        average = Blend(tuple(fits), np.full(len(fits), 1 / len(fits)), np.zeros(self.sample.n_actions))
        return Member(average, self.predict_held_out(fits))


def design_effect(sample: Sample, residuals: np.ndarray) -> float:
    """How much weight is worth one independent row: sum_groups (sum w r)^2 / sum w r^2, for (n,) residuals r.

    It is 1 for unit weights and lone rows, and 10 if every row is there ten times.
    """
    squares = sample.weight @ residuals**2
    if squares <= 0:
        return float(sample.weight.mean())
    group_sums = np.bincount(np.unique(sample.group, return_inverse=True)[1], sample.weight * residuals)
    return float(max(group_sums @ group_sums, sample.weight**2 @ residuals**2) / squares)
