"""The default propensity model: log-linear pooling of additive, kernel and boosted classifiers.

    logit(a | x) = b_a + sum_j weight_j f_j(x, a),   weight_j >= 0

The weights minimise held-out log loss. They need not sum to 1, so they also undo or add shrinkage.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from logged_bandits.base.effort import Effort
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.boosting import action_codes
from logged_bandits.regression.members import Fitting, Member, fold_count
from logged_bandits.regression.propensity_members import Classification, starting_logits
from logged_bandits.regression.softmax_regression import log_loss

LEAST_GAIN = 2.0  # In held-out log likelihood. Below it, the log is taken to be randomised.


@dataclass(frozen=True)
class _Budget:
    folds: int
    learning_rate: float
    rounds: int
    additive: tuple[tuple[int, int], ...]  # For each additive member, its curves per feature and its paired features.
    anchors: int
    metric_steps: int
    cells: int  # The most rows x actions that any one fit reads.


_BUDGETS = {
    "quick": _Budget(3, 0.4, 20, ((0, 0),), 50, 0, 300_000),
    "normal": _Budget(3, 0.33, 60, ((0, 0), (3, 6)), 64, 1, 1_000_000),
    "thorough": _Budget(5, 0.15, 200, ((0, 0), (4, 8)), 250, 2, 2_000_000),
}


def most_rows_used(n_actions: int, effort: Effort) -> int:
    """By all the folds together. Each reads at most a quarter of that."""
    return 4 * min(_BUDGETS[effort].cells // n_actions, 1_000_000 if effort == "thorough" else 100_000)


def fit_propensity(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> Predictor:
    """Estimate (n, k) finite logits, whose softmax over a row's available actions is P(action | x).

    If the sample has an offset, they are to be added to it.
    """
    budget, codes = _BUDGETS[effort], action_codes(sample)
    commonest = codes[sample.action] == np.bincount(codes[sample.action]).argmax()
    folds = fold_count(sample, budget.folds, effort, plenty=6000)
    fitting = Fitting.of(sample, commonest * 1.0, folds=folds, seed=seed, purpose="propensity model")
    pooling_rows = fitting.thin(np.arange(len(sample)), most_rows_used(sample.n_actions, effort))
    frequencies = np.log(np.bincount(sample.action, sample.weight / sample.weight.mean(), sample.n_actions) + 1e-3)
    if sample.offset is not None:
        frequencies = np.zeros(sample.n_actions)
    _, base, base_loss = _pool(fitting.sample, pooling_rows, [], frequencies)
    if not fitting.learnable or np.ptp(sample.action) == 0:
        return Constant(base)

    problem = Classification(fitting, starting_logits(base, sample), most_rows_used(sample.n_actions, effort) // 4)
    trees = problem.boost(rate=budget.learning_rate, rounds=budget.rounds)
    members = [
        problem.tree_member(trees),
        problem.exclusion_member(),
        *(problem.additive_member(trees, curves=curves, paired=paired) for curves, paired in budget.additive),
        problem.kernel_member(trees, anchors=min(budget.anchors, 30 + len(sample) // 30), steps=budget.metric_steps),
    ]
    weights, intercepts, loss = _pool(fitting.sample, pooling_rows, members, base)
    if base_loss - loss < LEAST_GAIN:
        return Constant(base)
    used = np.flatnonzero(weights)
    return Blend(tuple(members[j].predictor for j in used), weights[used], intercepts)


def _pool(
    sample: Sample, rows: np.ndarray, members: list[Member], base: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The members' weights, the intercepts (near `base`) and the penalised log loss that they reach on `rows`."""
    count, action, weight = len(members), sample.action[rows], sample.weight[rows]
    offset = np.ascontiguousarray(starting_logits(base, sample)[rows].T)
    logits = np.reshape([member.out_of_fold[rows].T for member in members], (count, offset.size))
    # Units in which every parameter has a curvature near 1.
    curvature = [weight @ member.out_of_fold[rows].var(axis=1) for member in members]
    unit = 1 / np.sqrt(1 + np.r_[curvature, np.bincount(action, weight, len(base))])

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = scaled * unit
        total = offset + (values[:count] @ logits).reshape(offset.shape) + values[count:, None]
        loss, gradient = log_loss(total, action, weight)
        slope = np.r_[logits @ gradient.ravel(), gradient.sum(axis=1)]
        # A standard normal prior keeps the weights finite where the actions can be told apart perfectly.
        return loss + values @ values / 2, (slope + values) * unit

    bounds = [(0, None)] * count + [(None, None)] * len(base)
    options = {"maxiter": 60, "gtol": 1e-3}
    best = scipy.optimize.minimize(
        objective, np.zeros(len(unit)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    values = best.x * unit
    return values[:count], base + values[count:], best.fun
