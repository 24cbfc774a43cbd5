"""The classifiers that the propensity model pools. Each gives logits to be added to those of the action frequencies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.lightgbm_text import without_values
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.boosting import Boosted, action_codes, boost, common_settings, leading_columns
from logged_bandits.regression.designs import AdditiveDesign, Design, KernelDesign, Metric, learn_metric
from logged_bandits.regression.members import Fitting, Member
from logged_bandits.regression.softmax_regression import fit_softmax, fit_sparse_softmax

UNAVAILABLE = -50.0  # Added to a logit, it leaves a probability below rounding error.
EXCLUDED = -3.0  # The logit in a region that an action avoids, before pooling scales it.
MOST_TERMS = 200
MOST_METRIC_ROWS = 5000


def starting_logits(intercepts: np.ndarray, sample: Sample) -> np.ndarray:
    """(n, k)"""
    return intercepts + UNAVAILABLE * ~sample.available + (0 if sample.offset is None else sample.offset)


@dataclass(frozen=True, eq=False)
class Classification:
    fitting: Fitting
    offset: np.ndarray  # (n, k) masked logits of the action frequencies.
    most_rows: int  # For each fold's fit.

    def boost(self, *, rate: float, rounds: int) -> list[Boosted]:
        k = self.fitting.sample.n_actions
        settings = {"objective": "multiclass", "num_class": k, "learning_rate": rate, "num_leaves": 6}
        rounds = min(rounds, max(10 * rounds // k, 5))  # A round grows a tree per action.
        return self.fitting.each_fold(
            lambda fold: boost(
                self.fitting, fold, self._table, settings, rounds=rounds, patience=4, most_rows=self.most_rows
            )
        )

    def tree_member(self, trees: list[Boosted]) -> Member:
        codes = action_codes(self.fitting.sample)
        return self.fitting.bag([Trees(fit.model, codes, reads_action=False) for fit in trees])

    def exclusion_member(self) -> Member:
        """Marks the leaves of one small tree per action in which that action is all but never given.

        Boosting stalls where a handful of rows are still expected, which leaves a hard rule looking like a rare choice.
        """
        import lightgbm

        sample, codes = self.fitting.sample, action_codes(self.fitting.sample)
        settings = common_settings(self.fitting)
        settings.update(objective="multiclass", num_class=len(codes), num_leaves=6, max_bin=255)

        def fit(fold: int) -> Predictor:
            rows = self.fitting.training_rows(fold, self.most_rows)
            booster = lightgbm.Booster(settings, lightgbm.Dataset(**self._table(rows), params=settings))
            booster.update()
            leaves = np.reshape(booster.predict(sample.x[rows], pred_leaf=True, num_threads=1), (len(rows), -1))
            chance, weight, found = softmax(self.offset[rows]), sample.weight[rows], False
            for action, code in enumerate(codes):
                given, expected, offered = (
                    np.bincount(leaves[:, code], weight * column)
                    for column in (sample.action[rows] == action, chance[:, action], sample.available[rows, action])
                )
                # Enough rows that the absence is no accident, and room for a stray one at the boundary.
                avoided = (offered >= 60) & (expected >= 12) & (given <= np.minimum(expected / 20, offered / 100))
                found |= bool(avoided.any())
                for leaf, value in enumerate(EXCLUDED * avoided):
                    booster.set_leaf_output(int(code), leaf, value)
            if not found:
                return Constant(0.0 * codes)
            return Trees(without_values(booster.model_to_string(), sample.x[rows]), codes, reads_action=False)

        return self.fitting.bag(self.fitting.each_fold(fit))

    def additive_member(self, trees: list[Boosted], *, curves: int, paired: int) -> Member:
        """Multinomial logistic regression on a line and waves in each feature, and products of `paired` ones."""

        def fit(fold: int) -> Predictor:
            columns = self.fitting.strongest_columns(fold, np.ones(len(self.offset)), MOST_TERMS // (1 + curves))
            leading = leading_columns([trees[fold]], paired)
            design = AdditiveDesign.of(self.fitting, columns, curves=curves, paired=leading)
            data = self._data(design, self.fitting.training_rows(fold, self.most_rows))
            return design.predictor(*fit_sparse_softmax(*data, blocks=design.blocks))

        return self.fitting.bag(self.fitting.each_fold(fit))

    def kernel_member(self, trees: list[Boosted], *, anchors: int, steps: int) -> Member:
        """The same on a kernel, whose metric starts from each fold's trees and is refined `steps` times."""
        fitting = self.fitting

        def fit(fold: int) -> Predictor:
            metric, rows = Metric.weighted(trees[fold].relevance ** 2), fitting.training_rows(fold, self.most_rows)
            for _ in range(steps):
                design = KernelDesign.of(fitting, metric, reach=1, anchors=anchors * 3 // 5, saved=False)
                slopes = design.whitener @ fit_softmax(*self._data(design, fitting.thin(rows, MOST_METRIC_ROWS)))[0]
                metric = learn_metric(design.basis, slopes, fitting.subsample, oblique=False)
            design = KernelDesign.of(fitting, metric, reach=1, anchors=anchors)
            return design.predictor(*fit_softmax(*self._data(design, rows)))

        return fitting.bag(fitting.each_fold(fit))

    def _data(self, design: Design, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        sample = self.fitting.sample
        return design.matrix(sample.x[rows]), self.offset[rows], sample.action[rows], sample.weight[rows]

    def _table(self, rows: np.ndarray) -> dict[str, Any]:
        sample, codes = self.fitting.sample, action_codes(self.fitting.sample)
        return {
            "data": sample.x[rows],
            "label": codes[sample.action[rows]],
            "weight": sample.weight[rows],
            "init_score": self.offset[rows][:, np.argsort(codes)],
        }


def rough_propensity(fitting: Fitting) -> np.ndarray:
    """(n, k) probabilities from one quick linear fit: neither held out nor calibrated."""
    sample = fitting.sample
    offset = starting_logits(np.log(np.bincount(sample.action, sample.weight, sample.n_actions) + 1e-3), sample)
    design = AdditiveDesign.of(fitting, fitting.strongest_columns(0, np.ones(len(sample)), MOST_TERMS), curves=0)
    rows = fitting.thin(np.arange(len(sample)), 20_000)
    fit = fit_softmax(design.matrix(sample.x[rows]), offset[rows], sample.action[rows], sample.weight[rows])
    return softmax(offset + design.predictor(*fit).predict(sample.x))
