"""A linear policy on doubly robust scores."""

from dataclasses import dataclass

import numpy as np
import scipy

from logged_bandits.base.softmax import softmax
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.folds import assign_folds
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.linear import Linear
from logged_bandits.predictors.scaler import Scaler

_PENALTIES = (300.0, 30.0, 3.0, 0.3)
_FOLDS = 3
_MOST_TUNING_ROWS = 30_000


@dataclass(kw_only=True)
class LinearPolicy(Learner):
    """Maximise sum_i sum_a softmax(W x_i + b)_a G_ia - penalty |W|^2 / 2, then take the likeliest action.

    G is the doubly robust score matrix, scaled to unit spread. Without a `penalty`, cross-validation picks one.
    """

    name = "linear"
    rivals_our_model = False

    penalty: float | None = None

    def learn(self, task: PolicyTask) -> Learned:
        scaler = Scaler.fit(task.sample.x)
        x = np.column_stack([scaler.transform(task.sample.x), np.ones(len(task.sample))])
        scores = (task.scores - task.scores.mean(axis=1, keepdims=True)) * task.sample.weight[:, None]
        scores /= np.abs(scores).mean() or 1.0
        barred = np.where(task.allowed, 0.0, -np.inf)
        penalty = self.penalty
        if penalty is None:
            shares = max(1, len(x) // _MOST_TUNING_ROWS)
            fold = assign_folds(task.sample, _FOLDS * shares, seed=task.models.seed, purpose="linear policy")
            rows = fold < _FOLDS
            penalty = _tune(x[rows], scores[rows], barred[rows], fold[rows])
        weights = _fit_path(x, scores, barred, [*(larger for larger in _PENALTIES if larger > penalty), penalty])[-1]
        return Learned(task.rule(Linear(scaler, weights[:-1], weights[-1])), {"penalty": penalty})


def _tune(x: np.ndarray, scores: np.ndarray, barred: np.ndarray, fold: np.ndarray) -> float:
    def held_out_totals(held_out: int) -> list[float]:
        fit = fold != held_out
        check = fold == held_out
        path = _fit_path(x[fit], scores[fit], barred[fit], list(_PENALTIES))
        choices = [(x[check] @ weights + barred[check]).argmax(axis=1) for weights in path]
        return [scores[np.flatnonzero(check), chosen].sum() for chosen in choices]

    return _PENALTIES[int(np.sum(parallel_map(held_out_totals, range(_FOLDS)), axis=0).argmax())]


def _fit_path(x: np.ndarray, scores: np.ndarray, barred: np.ndarray, penalties: list[float]) -> list[np.ndarray]:
    """One fit per penalty, each started from the last: the objective is not concave, but nearly so at first."""
    weights = np.zeros((x.shape[1], scores.shape[1]))
    path = []
    rows = max(len(x), 1)

    def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(weights.shape)
        policy = softmax(x @ matrix + barred)
        value = np.einsum("ij,ij->i", policy, scores)
        gradient = x.T @ (policy * (scores - value[:, None]))
        # The intercepts are penalised too, or the first fit runs off to one action and its gradient dies.
        return (penalty * flat @ flat / 2 - value.sum()) / rows, (penalty * flat - gradient.ravel()) / rows

    for penalty in penalties:
        fit = scipy.optimize.minimize(
            loss, weights.ravel(), (penalty,), "L-BFGS-B", jac=True, options={"maxiter": 60, "ftol": 1e-6}
        )
        weights = fit.x.reshape(weights.shape)
        path.append(weights)
    return path
