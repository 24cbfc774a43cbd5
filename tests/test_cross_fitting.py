"""Fold plans, and the cross-fitter that serves them all."""

from dataclasses import dataclass

import numpy as np
import pytest

import logged_bandits as lb
from logged_bandits.nuisance.cross_fitting import HashedFolds, StratifiedFolds, cross_fit, predict_out_of_fold
from tests.tables import visits

PLANS = {"stratified": lambda log: StratifiedFolds("normal", seed=0), "hashed": lambda log: HashedFolds.of(log, seed=0)}


@dataclass
class Memory:
    """Predicts whether it was fitted on a row, and on how many rows it was."""

    seen: np.ndarray

    @classmethod
    def fit(cls, sample):
        return cls(sample.x[:, 0])

    def predict(self, x):
        return np.column_stack([np.isin(x[:, 0], self.seen), np.full(len(x), len(self.seen))])


def clustered_log():
    """Its one feature tells the clusters apart."""
    table = visits(600).assign(x=lambda rows: rows.person.str[1:].astype(int) + 0.5)
    return lb.read_log(table, action="action", outcome="y", features="x", cluster="person")


@pytest.mark.parametrize("plan", PLANS)
def test_each_row_is_scored_once_by_a_model_of_all_the_other_folds(plan):
    log = clustered_log()
    folds = PLANS[plan](log).folds(log)
    assert np.sum([fold.scored for fold in folds], axis=0).tolist() == [1] * len(log)
    saw_its_cluster, rows_seen = cross_fit({"memory": Memory.fit}, {"memory": log.sample}, folds)[
        "memory"
    ].out_of_fold.T
    assert not saw_its_cluster.any()
    for fold in folds:
        assert set(rows_seen[fold.scored]) == {len(log) - fold.scored.sum()}


def test_a_batch_gets_the_estimates_that_its_rows_had_in_the_whole_log():
    log = clustered_log()
    plan = HashedFolds.of(log, seed=0)
    fit = cross_fit({"memory": Memory.fit}, {"memory": log.sample}, plan.folds(log), keep_predictors=True)["memory"]
    rows = np.arange(len(log)) % 7 == 0
    batch = log.take(rows)
    again = predict_out_of_fold(fit.predictors, batch.sample, plan.folds(batch))
    np.testing.assert_array_equal(again, fit.out_of_fold[rows])
