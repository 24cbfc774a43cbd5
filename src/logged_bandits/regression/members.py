"""What the members of an ensemble have in common: the rows, their folds, and a fit with held-out predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.combined import mean_of
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.scaler import Scaler

Fit = TypeVar("Fit")

SUBSAMPLE_ROWS = 5000
MOST_ROWS = 200_000  # For each fold's fit.
FEWEST_ROWS = 20  # With fewer, no member could be told from noise.


@dataclass(frozen=True, eq=False)
class Member:
    predictor: Predictor
    out_of_fold: np.ndarray  # (n, k), each row's from a fit that did not see its fold.


@dataclass(frozen=True, eq=False)
class Fitting:
    sample: Sample  # Its weights are rescaled so that a weight of 1 is worth one independent row.
    folds: list[np.ndarray]  # The rows that each fold holds out. None is empty.
    scaler: Scaler
    subsample: np.ndarray  # Some scaled rows in random order, from which to choose knots and anchors.
    subsample_units: np.ndarray  # The unit ID of each. An anchor or a knot must summarise ten units.
    varying: np.ndarray  # A mask of the scaled columns that are not constant.
    seed: int

    @classmethod
    def of(cls, sample: Sample, target: np.ndarray, *, folds: int, seed: int, purpose: str) -> Self:
        """`target` (n,) is the thing to predict, from which the dependence within groups is measured."""
        fold = assign_folds(sample, folds, seed=seed, purpose=purpose)
        rows, scaler, subsample = _scaled(sample, seed)
        # Anchors that average ten units cannot tell a few sites apart, so only a saved model's anchors must do so.
        units = rows if sample.is_for_evidence else sample.group[rows]
        weighted = replace(sample, weight=sample.weight / design_effect(sample, target, scaler))
        held_out = [np.flatnonzero(fold == f) for f in np.unique(fold)]
        return cls(weighted, held_out, scaler, subsample, units, np.ptp(subsample, axis=0) > 0, seed)

    @property
    def learnable(self) -> bool:
        return bool(self.varying.any()) and len(self.folds) > 1 and len(self.sample) >= FEWEST_ROWS

    @property
    def shares(self) -> np.ndarray:
        """(k,) of the actions."""
        return np.bincount(self.sample.action, self.sample.weight, self.sample.n_actions) / self.sample.weight.sum()

    def with_outcome(self, outcome: np.ndarray) -> Self:
        return replace(self, sample=replace(self.sample, outcome=outcome))

    def with_features(self, x: np.ndarray) -> Self:
        sample = replace(self.sample, x=x)
        _, scaler, subsample = _scaled(sample, self.seed)
        varying = np.ptp(subsample, axis=0) > 0
        return replace(self, sample=sample, scaler=scaler, subsample=subsample, varying=varying)

    def training_rows(self, fold: int, most: int = MOST_ROWS) -> np.ndarray:
        return self.thin(np.delete(np.arange(len(self.sample)), self.folds[fold]), most)

    def thin(self, rows: np.ndarray, most: int) -> np.ndarray:
        if len(rows) <= most:
            return rows
        return np.sort(np.random.default_rng(self.seed).choice(rows, most, replace=False))

    def strongest_columns(self, fold: int, target: np.ndarray, most: int) -> np.ndarray:
        """The varying scaled columns; of more than `most`, those that best track `target` within some action."""
        columns = np.flatnonzero(self.varying)
        if len(columns) <= most:
            return columns
        rows = self.training_rows(fold, 10_000)
        z = self.scaler.transform(self.sample.x[rows])
        action, weight = self.sample.action[rows], self.sample.weight[rows]
        strength = np.zeros(z.shape[1])
        for a in np.unique(action):
            own = action == a
            strength += ((weight * target[rows])[own] @ z[own]) ** 2 / weight[own].sum()
        return np.sort(columns[np.argsort(-strength[columns], kind="stable")[:most]])

    def predict_held_out(self, fits: Sequence[Predictor]) -> np.ndarray:
        """(n, k) predictions, each fold's from the fit that left it out."""
        predicted = np.empty(self.sample.available.shape)

        def fill(fold: int) -> None:
            predicted[self.folds[fold]] = fits[fold].predict(self.sample.x[self.folds[fold]])

        self.each_fold(fill)
        return predicted

    def each_fold(self, fit: Callable[[int], Fit]) -> list[Fit]:
        return parallel_map(fit, range(len(self.folds)))

    def bag(self, fits: Sequence[Predictor], *, keep: int | None = None) -> Member:
        """A member from one fit per fold. New rows get the average of the first `keep`, or of all."""
        return Member(mean_of(fits[:keep], self.sample.n_actions), self.predict_held_out(fits))


def _scaled(sample: Sample, seed: int) -> tuple[np.ndarray, Scaler, np.ndarray]:
    """Some rows, the scaler, and those rows as a `Fitting.subsample`."""
    rows = np.random.default_rng(seed).permutation(len(sample))[:SUBSAMPLE_ROWS]
    scaler = Scaler.fit(sample.x, exact=sample.is_for_evidence)
    return rows, scaler, scaler.transform(sample.x[rows])


def fold_count(sample: Sample, usual: int, effort: Effort, *, plenty: int = 100_000) -> int:
    """With `plenty` of rows, the mean of two halves' fits is nearly as good, at half the cost."""
    return 2 if len(sample) >= plenty and effort != "thorough" else usual


def design_effect(sample: Sample, target: np.ndarray, scaler: Scaler) -> float:
    """How much weight is worth one independent row: 1 for plain rows, 10 if each is there ten times.

    For a slope's terms t = (target - mean) z_j it is sum_groups (sum w t)^2 / sum w t^2. That is averaged
    on the log scale over some columns j, and is never less than what unequal weights alone would give.
    """
    weight = sample.weight
    group = np.unique(sample.group, return_inverse=True)[1]
    effects = []
    if group.max() + 1 < len(sample):
        centred, varying = target - np.average(target, weights=weight), np.flatnonzero(np.isfinite(scaler.scale))
        for j in varying[:: len(varying) // 20 + 1]:
            terms = centred * np.nan_to_num((sample.x[:, j] - scaler.centre[j]) / scaler.scale[j]).clip(-5, 5)
            if terms.any():
                effects.append((np.bincount(group, weight * terms) ** 2).sum() / (weight @ terms**2))
    least = weight @ weight / weight.sum()
    return float(np.exp(np.log(np.maximum(effects or [least], least)).mean()))
