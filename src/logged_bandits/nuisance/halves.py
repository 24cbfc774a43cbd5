"""Models fitted on a sample of a streamed log, which score every row without having seen it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import draws
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.nuisance.logging_policy import shows_every_propensity
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.policies.regions import Gap
from logged_bandits.predictors.protocol import Predictor

_BLOCK_ROWS = 32_768

Pair = tuple[Predictor, Predictor]


@dataclass(frozen=True, eq=False)
class Halves:
    """A hash puts each row or cluster in one of two halves. Each half's models learn from the other's sampled rows."""

    seed: int
    cut: float  # The hash that parts the halves: the sample's median, so that even two clusters are parted.
    outcomes: Pair | None
    logits: Pair | None
    gaps: list[Gap]

    @classmethod
    def fit(cls, sample: Log, models: NuisanceModels, *, outcomes: bool, every_propensity: bool) -> Self:
        logits = sample.propensity is None or (every_propensity and not shows_every_propensity(sample))
        fits = [models.outcome_predictor] * outcomes + [models.fit_propensity] * logits
        rows, hashes = sample.adjusting, _hashes(sample, models.seed)
        if not np.ptp(hashes):
            raise InputError("The sample holds a single cluster, so no model can be tested. Raise --sample-rows.")
        cut = float(np.median(np.unique(hashes)))
        training = [rows.take(hashes > cut), rows.take(hashes <= cut)]
        jobs = [(fit, half) for fit in fits for half in training]
        fitted = list(distributed_map(lambda job: job[0](job[1]), jobs, label="Fitting the models")) if jobs else []
        return cls(
            models.seed,
            cut,
            (fitted[0], fitted[1]) if outcomes else None,
            (fitted[-2], fitted[-1]) if logits else None,
            find_gaps(rows, sample.all_propensities),
        )

    def expected_outcomes(self, log: Log) -> np.ndarray | None:
        return self._predict(self.outcomes, log) if self.outcomes else None

    def propensities(self, log: Log) -> np.ndarray | None:
        return softmax(self._predict(self.logits, log), log.sample.available) if self.logits else None

    def _predict(self, pair: Pair, log: Log) -> np.ndarray:
        x, second = log.adjusting.x, _hashes(log, self.seed) > self.cut
        predicted = np.empty(log.sample.available.shape)
        blocks = [
            (half, rows[start : start + _BLOCK_ROWS])
            for half, rows in enumerate((np.flatnonzero(~second), np.flatnonzero(second)))
            for start in range(0, len(rows), _BLOCK_ROWS)
        ]
        # The sample is scored in parallel. A batch is already on a thread or worker of its own, and stays there.
        found = distributed_map(lambda job: pair[job[0]].predict(job[1]), ((half, x[rows]) for half, rows in blocks))
        for (_, rows), values in zip(blocks, found, strict=True):
            predicted[rows] = values
        return predicted


def _hashes(log: Log, seed: int) -> np.ndarray:
    return draws(log.unit, seed=seed, purpose="halves")
