"""The default propensity model: log-linear pooling of linear, smooth and boosted classifiers."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from logged_bandits.core.bases import Basis
from logged_bandits.core.predictors import Blend, Constant, Expansion, Predictor, Trees
from logged_bandits.core.sample import Effort, Sample
from logged_bandits.models.bases import additive_basis, kernel_basis
from logged_bandits.models.boosting import action_codes, boost
from logged_bandits.models.members import Member, Task
from logged_bandits.models.softmax_regression import UNAVAILABLE, fit_softmax, log_loss


def fit_propensity(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> Predictor:
    """Estimate (n, k) logits, whose softmax over a row's available actions is P(action | x)."""
    sample = replace(sample, weight=sample.weight / sample.weight.mean())
    base = np.log(np.bincount(sample.action, sample.weight, sample.n_actions) + 0.01)
    task = Task.of(sample, folds=3, seed=seed, purpose="propensity model")
    if not task.learnable or sample.n_actions < 2:
        return Constant(base)
    offset = base + np.where(sample.available, 0, UNAVAILABLE)
    anchors = min(200, len(sample) // 20 + 1)
    members = [
        _softmax_member(task, additive_basis(task.scaler, task.glimpse, np.flatnonzero(task.varying), 0), offset),
        _softmax_member(
            task, kernel_basis(task.scaler, task.glimpse, task.varying * 1.0, width=1, anchors=anchors), offset
        ),
        _boosted_member(task, offset),
    ]
    logits = np.array([member.out_of_fold.T for member in members])

    def objective(p: np.ndarray) -> tuple[float, np.ndarray]:
        total = offset.T + np.tensordot(p[:3], logits, 1) + p[3:, None]
        loss, gradient = log_loss(total, sample.action, sample.weight)
        return loss, np.r_[np.tensordot(logits, gradient), gradient.sum(axis=1)]

    bounds = [(0, 3)] * 3 + [(-5, 5)] * len(base)
    p = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Blend(tuple(member.predictor for member in members), p[:3], base + p[3:])


def _softmax_member(task: Task, basis: Basis, offset: np.ndarray) -> Member:
    def fit(fold: int) -> Predictor:
        rows = task.training_rows(fold, 50_000)
        train = task.sample.take(rows)
        return Expansion(basis, *fit_softmax(basis.expand(train.x), offset[rows], train.action, train.weight))

    return task.bag(fit)


def _boosted_member(task: Task, offset: np.ndarray) -> Member:
    sample, codes = task.sample, action_codes(task.sample)
    settings = {
        "objective": "multiclass",
        "num_class": len(codes),
        "learning_rate": 0.25,
        "num_leaves": 6,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "seed": task.seed,
    }

    def table(rows: np.ndarray) -> dict[str, object]:
        return {
            "data": sample.x[rows],
            "label": codes[sample.action[rows]],
            "weight": sample.weight[rows],
            "init_score": offset[rows][:, np.argsort(codes)],
        }

    def fit(fold: int) -> Predictor:
        train, check = task.training_rows(fold, 50_000), task.thin(task.folds[fold], 20_000)
        booster = boost(settings, table(train), table(check), rounds=60, patience=5)
        return Trees(booster.model_to_string(), codes, reads_action=False)

    return task.bag(fit)
