"""The default outcome model: a stack of regressions that pool what the actions have in common."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend, Clipped
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.boosting import leading_columns
from logged_bandits.regression.designs import AdditiveDesign
from logged_bandits.regression.links import link_for
from logged_bandits.regression.members import Fitting, fold_count
from logged_bandits.regression.outcome_members import (
    adaptive_member,
    additive_member,
    boost_outcome,
    graph_member,
    line_member,
    smooth_member,
    tree_member,
)
from logged_bandits.regression.propensity_members import rough_propensity
from logged_bandits.regression.stacking import Stack, stack

_ROWS_FOR_STEPS = 5000  # With fewer, trees find nothing in what the curves leave.


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    predictor: Predictor  # The expected outcome of every action, in the outcome's units.
    out_of_fold: np.ndarray  # (n, k) for the training rows, from members that did not train on the row's group.


@dataclass(frozen=True)
class _Budget:
    folds: int
    learning_rate: float
    rounds: int
    terms: int  # Of the additive member.
    graph_anchors: int
    narrow_anchors: int
    wide_anchors: int
    metric_steps: int  # Between the first and the last kernel of the contrasts.


_BUDGETS = {
    "quick": _Budget(3, 0.3, 60, 130, 200, 120, 64, 1),
    "normal": _Budget(3, 0.3, 120, 160, 200, 160, 72, 2),
    "thorough": _Budget(6, 0.1, 250, 300, 400, 400, 200, 2),
}


def fit_outcome(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> OutcomeFit:
    """Estimate E[outcome | x, action] for every action.

    A held-out row does influence the stacking weights, when boosting stops, two penalties, which features are paired
    and, slightly, the residuals that later members are fitted to.
    """
    budget, (standard, centre, scale) = _BUDGETS[effort], sample.standardised()
    folds = fold_count(sample, budget.folds, effort)
    fitting = Fitting.of(standard, standard.outcome, folds=folds, seed=seed, purpose="outcome model")
    learns = standard.outcome.any() and fitting.learnable
    fitted = _fit_stack(fitting, budget) if learns else stack(fitting.sample, [], sample.available)
    predictor = Blend((fitted.blend,), np.array([scale]), np.full(sample.n_actions, centre))
    out_of_fold = fitted.out_of_fold * scale + centre
    if sample.binary:
        return OutcomeFit(Clipped(predictor, 0.0, 1.0), out_of_fold.clip(0, 1))
    return OutcomeFit(predictor, out_of_fold)


def _fit_stack(fitting: Fitting, budget: _Budget) -> Stack:
    """Fit members to the outcome, then further ones to what is left once the prognosis is taken out.

    Each comes with how far its contrasts are trusted. Where the action is confounded, a member's contrasts take
    up its errors in the prognosis, so the later members are trusted most. Rough ones must earn their weight.
    """
    n, k = fitting.sample.available.shape
    widest = max(int(1600 / np.sqrt(k)), 10)  # Ridge members hold a width x width matrix per action.
    most_anchors = min(widest, 25 * int(fitting.varying.sum()), n // 4)
    trees = boost_outcome(fitting, rate=budget.learning_rate, rounds=budget.rounds)
    outcome, link = fitting.sample.outcome, link_for(fitting.sample)
    lines = AdditiveDesign.of_folds(fitting, outcome, min(widest, 200), curves=0)
    paired = leading_columns(trees, 8)
    curves = AdditiveDesign.of_folds(fitting, outcome, min(widest, budget.terms), curves=5, paired=paired)
    # Under the log link, a kernel would overfit the few large outcomes.
    logit = link if link and link.name == "logit" else None
    anchors = min(budget.narrow_anchors, most_anchors)
    members = [
        (tree_member(fitting, trees), 1),
        (graph_member(fitting, anchors=min(budget.graph_anchors, most_anchors)), 1),
        (line_member(fitting, lines), 3),
        (curved := additive_member(fitting, curves), 3),
        (adaptive_member(fitting, trees, (0.7, 0.7), anchors=anchors, contrasts=False, link=logit), 5),
    ]
    if link:
        members.append((additive_member(fitting, lines, link), 3))
    if n >= _ROWS_FOR_STEPS:
        # Curves smooth over a step, and trees make stairs of a slope. No blend of them mends both, but their sum does.
        beyond_curves = fitting.with_outcome(outcome - curved.out_of_fold[fitting.sample.logged])
        steps = boost_outcome(beyond_curves, rate=budget.learning_rate, rounds=budget.rounds, size=0.2)
        members.append((tree_member(beyond_curves, steps), 1))
    propensity = rough_propensity(fitting)
    rest = fitting.with_outcome(outcome - stack(fitting.sample, members, propensity).level)
    anchors, reaches = min(budget.wide_anchors, most_anchors, 25 + n // 25), (2, *[1] * budget.metric_steps, 2)
    members.append((smooth_member(rest, anchors=anchors), 10))
    members.append((adaptive_member(rest, trees, reaches, anchors=anchors, contrasts=True, link=None), 12))
    return stack(fitting.sample, members, propensity)
