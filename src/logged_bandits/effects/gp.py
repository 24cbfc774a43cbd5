"""The causal multi-task Gaussian process (Alaa and van der Schaar)."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.matrices import inverse_root
from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.kernel_fitting import Criterion, FittedKernel, finished_kernel, likeliest_kernel
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.sample import Sample
from logged_bandits.policies.effect_model import Uncertainty
from logged_bandits.predictors.combined import Clipped
from logged_bandits.predictors.gaussian_process import GaussianProcess, KernelPart, similarity
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.anchors import summary_points
from logged_bandits.regression.boosting import action_codes, leading_columns
from logged_bandits.regression.members import Fitting, Member
from logged_bandits.regression.outcome_members import boost_outcome

_KERNEL_ROWS = {"quick": 448, "normal": 768, "thorough": 2000}
_ITERATIONS = {"quick": 30, "normal": 100, "thorough": 150}
_MOST_CHECKED_ROWS = 1000
_MOST_ADDED_VARIANCE = 0.002  # The share of the posterior variance that is given up for a small model file.
_INDUCING_POINTS = 500
_MOST_COLUMNS = 30


@dataclass(kw_only=True)
class CausalGP(EffectLearner):
    """All actions' outcomes as one Gaussian process, which gives each case's effect a credible interval.

    `criterion` fits the kernel by marginal "likelihood", or goes on to refine it on the paper's "risk".
    """

    name = "gp"
    always_in_auto = True

    criterion: Criterion = "likelihood"

    def learn(self, task: EffectTask) -> FittedEffects:
        if self.criterion not in ("likelihood", "risk"):
            raise InputError(f"--criterion {self.criterion!r} is not known. Choose 'likelihood' or 'risk'.")
        sample = task.sample
        effort = task.models.effort
        seed = task.models.seed
        standard, centre, scale = sample.standardised()
        fitting = Fitting.of(standard, standard.outcome, folds=5, seed=seed, purpose="gaussian process")
        columns = _columns(fitting)
        rows = replace(fitting.sample, x=fitting.scaler.transform(sample.x)[:, columns])
        few = rows.take(_evenly_by_action(rows.action, _KERNEL_ROWS[effort], seed))
        tested = task.tested_kernel
        near = tested.likeliest if tested and np.array_equal(tested.columns, columns) else None
        kernel = FittedKernel(columns, likeliest_kernel(few, _ITERATIONS[effort], near))
        parts, noise = finished_kernel(kernel.likeliest, few, self.criterion, _ITERATIONS[effort])
        points = _inducing_points(fitting, columns, parts)

        def process(coefficients: np.ndarray, explained: np.ndarray) -> GaussianProcess:
            centres = np.full(sample.n_actions, centre)
            return GaussianProcess(
                fitting.scaler, columns, parts, points.x, points.action, coefficients, explained, centres, scale
            )

        def bounded(inner: Predictor) -> Predictor:
            return Clipped(inner, 0.0, 1.0) if sample.binary else inner

        def solved(noise: np.ndarray) -> tuple[GaussianProcess, np.ndarray]:
            posterior = Posterior(rows, parts, noise, points)
            coefficients, explained, without_fold = posterior.solve(fitting.folds)
            held_out = [bounded(process(one, explained)) for one in without_fold]
            return process(coefficients, posterior.compressed(explained)), fitting.predict_held_out(held_out)

        whole, out_of_fold = solved(noise)
        # The kernel's few rows may lack the rare events or the outliers that make most of the noise.
        squares = rows.weight * ((sample.outcome - out_of_fold[sample.logged]) / scale) ** 2
        seen = np.bincount(rows.action, squares, len(noise)) / np.bincount(rows.action, None, len(noise)).clip(min=1)
        if len(few) < len(rows) and np.any(seen > 2 * noise):
            whole, out_of_fold = solved(noise := np.maximum(noise, seen))
        member = Member(bounded(whole), out_of_fold)
        settings = {
            "criterion": self.criterion,
            "exact": False,
            "kernel_rows": len(few),
            "columns": len(columns),
        }
        least_variance = scale**2 * _variance_of_constant_effect(task, rows.weight, noise)
        return FittedEffects(member, True, settings, Uncertainty(whole, least_variance=least_variance), kernel=kernel)


def _variance_of_constant_effect(task: EffectTask, weight: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(k,) a floor on each case's variance, since a kernel that was fitted to the same rows may rule effects out."""
    reference = task.propensities[:, [task.reference]]
    information = weight @ (task.propensities * reference / (task.propensities + reference).clip(min=1e-12))
    return np.maximum(noise, noise[task.reference]) / information.clip(min=1)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A posterior on inducing points, since the exact one would store every row, and disclose the outcomes."""

    rows: Sample
    parts: tuple[KernelPart, ...]
    noise: np.ndarray  # (k,)
    inducing: Sample

    def covariance(self, first: Sample, second: Sample) -> np.ndarray:
        return np.sum(
            [
                similarity(np, first.x @ part.projection, second.x @ part.projection)
                * part.between_actions[first.action][:, second.action]
                for part in self.parts
            ],
            axis=0,
        )

    def solve(self, folds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The inducing points' coefficients, the `explained` matrix, and the coefficients without each fold."""
        # Bayesian linear regression on F = K_nm chol(K_mm)^-T, from sums over chunks of rows.
        whitener = inverse_root(self.covariance(self.inducing, self.inducing))
        sums = [reduce(np.add, (self._sums(whitener, fold[rows]) for rows in row_chunks(len(fold)))) for fold in folds]
        total = np.sum(sums, axis=0)
        values, vectors = np.linalg.eigh(total[:-1, :-1])
        explained = np.sqrt(values.clip(min=0) / (1 + values))[:, None] * (vectors.T @ whitener)

        def coefficients(products: np.ndarray) -> np.ndarray:
            return whitener.T @ np.linalg.solve(products[:-1, :-1] + np.eye(len(whitener)), products[:-1, -1])

        return coefficients(total), explained, [coefficients(total - one) for one in sums]

    def compressed(self, explained: np.ndarray) -> np.ndarray:
        """The few directions of `explained` that matter to the rows. Leaving out the rest only adds variance."""
        cases = self.rows.take(some_rows(len(self.rows), _MOST_CHECKED_ROWS))
        # Under other actions too, since effects rest on those.
        turns = 1 + np.arange(len(cases)) % (len(self.noise) - 1)
        versions = (cases, replace(cases, action=(cases.action + turns) % len(self.noise)))
        removed = explained @ np.hstack([self.covariance(self.inducing, version) for version in versions])
        values, vectors = np.linalg.eigh(removed @ removed.T)
        prior = sum(part.between_actions.diagonal()[one.action].sum() for part in self.parts for one in versions)
        needed = np.cumsum(values) > _MOST_ADDED_VARIANCE * (prior - values.sum())
        return (vectors[:, needed].T @ explained).astype(np.float32)

    def _sums(self, whitener: np.ndarray, indices: np.ndarray) -> np.ndarray:
        rows = self.rows.take(indices)
        block = np.column_stack([self.covariance(rows, self.inducing) @ whitener.T, rows.outcome])
        block *= np.sqrt(rows.weight / self.noise[rows.action])[:, None]
        return block.T @ block


def _columns(fitting: Fitting) -> np.ndarray:
    """The varying columns; of too many for a length scale each, those that boosted trees use most."""
    columns = np.flatnonzero(fitting.varying)
    if len(columns) <= _MOST_COLUMNS or not fitting.learnable:
        return columns[:_MOST_COLUMNS]
    return leading_columns(boost_outcome(fitting, rate=0.3, rounds=40), _MOST_COLUMNS)


def _evenly_by_action(action: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Up to `most` random rows, as evenly over the actions as their counts allow."""
    shuffled = np.random.default_rng(seed).permutation(len(action))
    grouped = shuffled[np.argsort(action[shuffled], kind="stable")]
    turn = np.arange(len(action)) - np.searchsorted(action[grouped], action[grouped])
    return np.sort(grouped[np.argsort(turn, kind="stable")[:most]])


def _inducing_points(fitting: Fitting, columns: np.ndarray, parts: tuple[KernelPart, ...]) -> Sample:
    """Summaries of the rows, in the kernel's own distances. They take the actions in turn, and all if they are few."""
    projection = np.hstack([part.projection for part in parts])
    places = summary_points(fitting.subsample[:, columns], fitting.subsample_units, projection, _INDUCING_POINTS)
    sample = fitting.sample
    turn, place = np.divmod(np.arange(min(_INDUCING_POINTS, len(places) * sample.n_actions)), len(places))
    action = np.argsort(action_codes(sample))[(turn + place) % sample.n_actions]
    return replace(sample.take(np.zeros(len(place), int)), x=places[place], action=action)
