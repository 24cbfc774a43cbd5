"""The regressions that the outcome model stacks. Each expects an outcome of about unit variance."""

import numpy as np

from logged_bandits.core.bases import Basis
from logged_bandits.core.predictors import Expansion, Predictor, Trees
from logged_bandits.engine.parallel import parallel_map
from logged_bandits.models.bases import additive_basis, kernel_basis
from logged_bandits.models.boosting import action_codes, boost
from logged_bandits.models.joint_ridge import JointRidge, Penalties, product_sums
from logged_bandits.models.members import Member, Task


def _fold_sums(task: Task, basis: Basis) -> list[np.ndarray]:
    return parallel_map(lambda rows: product_sums(basis, task.sample.take(rows)), task.folds)


def _without(sums: list[np.ndarray], fold: int | None) -> JointRidge:
    return JointRidge.of(np.asarray(sum(part for f, part in enumerate(sums) if f != fold)))


def additive_member(task: Task, *, curves: int) -> Member:
    """A line and a curve in each feature, each with its own two penalties, so that idle features drop out."""
    columns = np.flatnonzero(task.varying)[:300]
    basis = additive_basis(task.scaler, task.glimpse, columns, min(curves, 300 // len(columns) - 1))
    blocks = np.unique(np.r_[basis.straight, -1 - basis.curved], return_inverse=True)[1]
    start = Penalties(np.full(len(blocks), 100.0), np.full(len(blocks), 300.0))
    sums = _fold_sums(task, basis)

    def fit(fold: int | None) -> Expansion:
        problem = _without(sums, fold)
        return Expansion(basis, *problem.solve(problem.tune(start, blocks, rounds=5)))

    *fits, whole = parallel_map(fit, [*range(len(sums)), None])
    return Member(whole, task.predict_held_out(fits))


def kernel_member(task: Task, *, width: float, anchors: int, relevance: np.ndarray | None = None) -> Member:
    relevance = task.varying * 1.0 if relevance is None else relevance
    basis = kernel_basis(task.scaler, task.glimpse, relevance, width=width, anchors=anchors)
    m = basis.whitener.shape[1]
    sums = _fold_sums(task, basis)
    penalties = _without(sums, None).tune(Penalties(np.full(m, 3.0), np.full(m, 3.0)), np.zeros(m, int), rounds=3)

    def fit(fold: int | None) -> Expansion:
        return Expansion(basis, *_without(sums, fold).solve(penalties))

    *fits, whole = parallel_map(fit, [*range(len(sums)), None])
    return Member(whole, task.predict_held_out(fits))


def boosted_member(task: Task, *, rate: float, rounds: int, **more: object) -> Member:
    sample, codes = task.sample, action_codes(task.sample)
    settings = {
        "objective": "l2",
        "learning_rate": rate,
        "num_leaves": 12,
        "min_data_in_leaf": 10,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "max_cat_to_onehot": 16,
        "seed": task.seed,
    } | more

    def table(rows: np.ndarray) -> dict[str, object]:
        return {
            "data": np.c_[sample.x[rows], codes[sample.action[rows]]],
            "label": sample.outcome[rows],
            "weight": sample.weight[rows],
            "categorical_feature": [sample.x.shape[1]],
        }

    def fit(fold: int) -> Predictor:
        train, check = task.training_rows(fold, 200_000), task.thin(task.folds[fold], 20_000)
        booster = boost(settings, table(train), table(check), rounds=rounds, patience=10)
        return Trees(booster.model_to_string(), codes, reads_action=True)

    return task.bag(fit)
