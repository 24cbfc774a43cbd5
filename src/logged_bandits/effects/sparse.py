"""Effects that are smooth in a few features: the R loss, with a spike-and-slab prior on each feature's curve."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.base.softmax import softmax
from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.meta import steadied_problem
from logged_bandits.effects.task import EffectTask
from logged_bandits.predictors.linear import Constant
from logged_bandits.regression.designs import AdditiveDesign
from logged_bandits.regression.members import Fitting, Member

_MOST_COLUMNS = 100
_CURVES = 5
_CURVE_SIZE = 0.4  # The prior scale of a curved term, relative to a straight one.
_SLABS = 4.0 ** np.arange(1, 6)  # Prior variances, as multiples of the variance of the average effect.
_SWEEPS = 6


@dataclass(kw_only=True)
class SparseEffects(EffectLearner):
    """A sum of curves, one in each feature, most of which are taken to be flat. It suits noisy outcomes."""

    name = "sparse"
    always_in_auto = True
    trust_in_auto = 4
    most_cells_in_auto = 150_000

    def learn(self, task: EffectTask) -> FittedEffects:
        sample = task.sample
        residual = sample.outcome - task.outcome.out_of_fold[sample.logged]
        fitting = Fitting.of(sample, residual, folds=5, seed=task.models.seed, purpose="sparse effects")
        if not fitting.learnable:
            average = np.average(task.outcome.out_of_fold, axis=0, weights=sample.weight)
            return FittedEffects(Member(Constant(average), np.tile(average, (len(sample), 1))), False, {})
        design = AdditiveDesign.of(fitting, fitting.strongest_columns(0, residual, _MOST_COLUMNS), curves=_CURVES)
        basis = design.basis
        feature = np.r_[basis.straight, basis.curved]
        size = np.r_[np.ones(len(basis.straight)), np.full(len(basis.curved), _CURVE_SIZE)]
        precision = fitting.sample.weight / _noise(task, residual)

        # With the intercepts last: of the fit to all rows, and then of those without each fold.
        fits = np.zeros((1 + len(fitting.folds), design.width + 1, sample.n_actions))
        for action in task.others:
            rows, target, weight = steadied_problem(task, task.outcome.out_of_fold, action)
            root = np.sqrt(precision * weight)
            sums = [_product_sums(design, size, sample.x, target, root, fold[rows[fold]]) for fold in fitting.folds]
            total = np.sum(sums, axis=0)
            fits[:, :, action] = [_solve(one, feature) for one in (total, *(total - part for part in sums))]
        whole, *without_fold = (design.predictor(size[:, None] * one[:-1], one[-1]) for one in fits)
        return FittedEffects(Member(whole, fitting.predict_held_out(without_fold)), False, {})


def _noise(task: EffectTask, residual: np.ndarray) -> np.ndarray:
    """(n,) each row's variance, as a parabola in its expected outcome."""
    expected = np.sum(task.outcome.out_of_fold * task.propensities, axis=1)
    powers = np.vander((expected - expected.mean()) / (expected.std() or 1.0), 3)
    squares = residual**2
    return (powers @ np.linalg.lstsq(powers, squares, rcond=None)[0]).clip(min=squares.mean() / 4 or 1.0)


def _product_sums(
    design: AdditiveDesign, size: np.ndarray, x: np.ndarray, target: np.ndarray, root: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The cross-products of (terms, target, 1) over these rows, weighted by the square of `root`."""
    sums = np.zeros((design.width + 2, design.width + 2))
    for chunk in row_chunks(len(rows)):
        some = rows[chunk]
        block = np.column_stack([design.matrix(x[some]) * size, target[some], np.ones(len(some))]) * root[some, None]
        sums += block.T @ block
    return sums


def _solve(sums: np.ndarray, feature: np.ndarray) -> np.ndarray:
    """The posterior means of the slopes and the intercept, by mean-field updates of one feature's terms at a time."""
    information = sums[-1, -1]
    if information <= 1e-12:
        return np.zeros(len(feature) + 1)
    means = sums[-1, :-1] / information
    scatter = sums[:-1, :-1] - information * np.outer(means, means)
    blocks = [np.flatnonzero(feature == one) for one in np.unique(feature)]
    axes = [np.linalg.eigh(scatter[np.ix_(block, block)]) for block in blocks]
    variances = np.r_[0, _SLABS][:, None] / information
    # One feature is expected to matter. The features' own evidence then has an equal say.
    share = 1 / max(len(blocks), 2)
    start = prior = np.r_[1 - share, np.full(len(_SLABS), share / len(_SLABS))]
    slopes = np.zeros(len(feature))
    for _ in range(_SWEEPS):
        posteriors = []
        for block, (values, vectors) in zip(blocks, axes, strict=True):
            slopes[block] = 0
            pull = vectors.T @ (scatter[block, -1] - scatter[block, :-1] @ slopes)
            gain = variances / (1 + variances * values.clip(min=0))
            evidence = (gain @ pull**2 - np.log1p(variances * values.clip(min=0)).sum(axis=1)) / 2
            posteriors.append(softmax((evidence + np.log(prior))[None])[0])
            slopes[block] = vectors @ (posteriors[-1] @ gain * pull)
        prior = (np.mean(posteriors, axis=0) + start) / 2
    return np.r_[slopes, means[-1] - means[:-1] @ slopes]
