"""The default outcome model: a stack of regressions that pool what the actions have in common."""

from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.core.predictors import Blend, Clipped, Predictor
from logged_bandits.core.sample import Effort, Sample
from logged_bandits.models.members import Member, Task, fold_count
from logged_bandits.models.outcome_members import (
    adaptive_kernel_member,
    additive_member,
    boost_outcome,
    local_kernel_member,
    tree_member,
)
from logged_bandits.models.propensity_members import rough_propensity
from logged_bandits.models.stacking import Stack, stack


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    predictor: Predictor  # The expected outcome of every action, in the outcome's units.
    out_of_fold: np.ndarray  # (n, k) for the training rows, from members that did not train on the row's group.


@dataclass(frozen=True)
class _Budget:
    folds: int
    learning_rate: float
    rounds: int
    local_anchors: int
    adaptive_anchors: int
    metric_steps: int
    oblique: bool


_BUDGETS = {
    "quick": _Budget(3, 0.3, 60, 300, 120, 2, oblique=False),
    "normal": _Budget(5, 0.2, 150, 400, 200, 3, oblique=False),
    "thorough": _Budget(8, 0.1, 250, 600, 250, 3, oblique=True),
}


def fit_outcome(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> OutcomeFit:
    """Estimate E[outcome | x, action] for every action.

    A held-out row does have a say in the stacking weights, in when boosting stops and in two penalties.
    """
    budget, varies = _BUDGETS[effort], np.ptp(sample.outcome) > 0
    centre = np.average(sample.outcome, weights=sample.weight) if varies else sample.outcome[0]
    scale = np.sqrt(np.average((sample.outcome - centre) ** 2, weights=sample.weight)) or 1.0
    standard = replace(sample, outcome=(sample.outcome - centre) / scale)
    task = Task.of(
        standard, standard.outcome, folds=fold_count(sample, budget.folds, effort), seed=seed, purpose="outcome model"
    )
    fitted = _fit_stack(task, budget) if varies and task.learnable else stack(task.sample, [], sample.available)
    predictor = Blend((fitted.blend,), np.array([scale]), np.full(sample.n_actions, centre))
    out_of_fold = fitted.out_of_fold * scale + centre
    if sample.binary:
        return OutcomeFit(Clipped(predictor, 0.0, 1.0), out_of_fold.clip(0, 1))
    return OutcomeFit(predictor, out_of_fold)


def _fit_stack(task: Task, budget: _Budget) -> Stack:
    """Fit members to the outcome, then further ones to what is left once the prognosis is taken out."""
    n, k = task.sample.available.shape
    widest = max(int(1600 / np.sqrt(k)), 10)  # Ridge members hold a width x width matrix per action.
    anchors = min(budget.adaptive_anchors, widest, 10 + n // 25)
    trees = boost_outcome(task, rate=budget.learning_rate, rounds=budget.rounds)
    members: list[Member] = [
        tree_member(task, trees),
        additive_member(task, curves=0, most_terms=min(widest, 200)),
        additive_member(task, curves=3, most_terms=min(widest, 250)),
        local_kernel_member(task, anchors=min(budget.local_anchors, widest, n // 4, 25 * int(task.varying.sum()))),
        adaptive_kernel_member(task, trees, anchors=anchors, reach=1, steps=1, contrasts=False),
    ]
    propensity = rough_propensity(task)
    rest = task.with_outcome(task.sample.outcome - stack(task.sample, members, propensity).level)
    members += [
        adaptive_kernel_member(
            rest, trees, anchors=anchors, reach=2, steps=budget.metric_steps, contrasts=True, oblique=oblique
        )
        for oblique in sorted({False, budget.oblique})
    ]
    return stack(task.sample, members, propensity)
