"""Estimates for each row from models that never saw its fold, in fitting, tuning or calibration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.fold_plans import Fold
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.protocol import Predictor

_BLOCK_ROWS = 32_768
_PROBE_ROWS = 500

FitModel = Callable[[Sample], Predictor]


class CrossFit(NamedTuple):
    out_of_fold: np.ndarray  # (n, k)
    predictors: list[Predictor]  # Each fold's, if they were kept.
    probed: list[np.ndarray]  # Each fold's predictions for the `probe_rows`.


def probe_rows(count: int) -> np.ndarray:
    """Those on which the folds' models are compared."""
    return some_rows(count, _PROBE_ROWS)


def cross_fit(
    models: Mapping[str, FitModel],
    samples: Mapping[str, Sample],
    folds: Sequence[Fold],
    *,
    keep_predictors: bool = False,
) -> dict[str, CrossFit]:
    """Fit each named model in each fold, all in parallel, on its own view of the same rows."""

    probes = {name: probe_rows(len(samples[name])) for name in models}

    def fit(job: tuple[str, Fold]) -> CrossFit:
        name, fold = job
        sample = samples[name]
        predictor = models[name](replace(sample.take(fold.training), is_for_evidence=True))
        probed = predictor.predict(sample.x[probes[name]])
        return CrossFit(_predict(predictor, sample.x, fold.scored), [predictor] if keep_predictors else [], [probed])

    jobs = [(name, fold) for name in models for fold in folds]
    fits = {name: CrossFit(np.empty(samples[name].available.shape), [], []) for name in models}
    results = distributed_map(fit, jobs, label="Cross-fitting the models")
    for (name, fold), (predicted, kept, probed) in zip(jobs, results, strict=True):
        fits[name].out_of_fold[fold.scored] = predicted
        fits[name].predictors.extend(kept)
        fits[name].probed.extend(probed)
    return fits


def predict_out_of_fold(predictors: Sequence[Predictor], sample: Sample, folds: Sequence[Fold]) -> np.ndarray:
    """(n, k) for further rows, each from the kept predictor of its fold."""
    predicted = np.empty(sample.available.shape)
    for predictor, fold in zip(predictors, folds, strict=True):
        if fold.scored.any():
            predicted[fold.scored] = _predict(predictor, sample.x, fold.scored)
    return predicted


def _predict(predictor: Predictor, x: np.ndarray, mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    blocks = [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]
    return np.concatenate(parallel_map(lambda block: predictor.predict(x[block]), blocks))
