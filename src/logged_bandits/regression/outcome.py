"""The default outcome model: a stack of regressions that pool what the actions have in common."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend, Clipped
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.scaler import CLIP
from logged_bandits.regression.designs import TailDesign
from logged_bandits.regression.links import link_for
from logged_bandits.regression.members import Fitting, Member, fold_count
from logged_bandits.regression.outcome_members import (
    adaptive_kernel_member,
    additive_member,
    boost_outcome,
    graph_member,
    local_kernel_member,
    tail_member,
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
    additive_terms: int
    local_anchors: int
    graph_anchors: int
    adaptive_anchors: int
    metric_steps: int
    oblique: bool  # Whether to add kernels that may stretch along combinations of features.


_BUDGETS = {
    "quick": _Budget(3, 0.3, 60, 130, 200, 200, 120, 2, oblique=False),
    "normal": _Budget(5, 0.2, 150, 200, 300, 250, 200, 3, oblique=False),
    "thorough": _Budget(8, 0.1, 250, 300, 600, 400, 250, 3, oblique=True),
}


def fit_outcome(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> OutcomeFit:
    """Estimate E[outcome | x, action] for every action.

    A held-out row does influence the stacking weights, when boosting stops, two penalties and,
    slightly, the residuals that later members are fitted to.
    """
    budget, varies = _BUDGETS[effort], np.ptp(sample.outcome) > 0
    centre = np.average(sample.outcome, weights=sample.weight) if varies else sample.outcome[0]
    scale = np.sqrt(np.average((sample.outcome - centre) ** 2, weights=sample.weight)) or 1.0
    standard = replace(sample, outcome=(sample.outcome - centre) / scale)
    fitting = Fitting.of(
        standard, standard.outcome, folds=fold_count(sample, budget.folds, effort), seed=seed, purpose="outcome model"
    )
    fitted = (
        _fit_stack(fitting, budget) if varies and fitting.learnable else stack(fitting.sample, [], sample.available)
    )
    predictor = Blend((fitted.blend,), np.array([scale]), np.full(sample.n_actions, centre))
    out_of_fold = fitted.out_of_fold * scale + centre
    if sample.binary:
        return OutcomeFit(Clipped(predictor, 0.0, 1.0), out_of_fold.clip(0, 1))
    return OutcomeFit(predictor, out_of_fold)


def _fit_stack(fitting: Fitting, budget: _Budget) -> Stack:
    """Fit members to the outcome, then further ones to what is left once the prognosis is taken out.

    Any `Member` fitted to `fitting` can join the list: the stack gives it the weight that it earns.
    """
    n, k = fitting.sample.available.shape
    widest = max(int(1600 / np.sqrt(k)), 10)  # Ridge members hold a width x width matrix per action.
    anchors = min(budget.adaptive_anchors, widest, 25 + n // 25)
    most_fixed = min(widest, 25 * int(fitting.varying.sum()))
    trees = boost_outcome(fitting, rate=budget.learning_rate, rounds=budget.rounds)
    straight = partial(additive_member, fitting, trees, curves=0, paired=0, most_terms=min(widest, 200))
    curved = additive_member(fitting, trees, curves=5, paired=8, most_terms=min(widest, budget.additive_terms))
    members: list[Member] = [
        tree_member(fitting, trees),
        straight(),
        curved,
        local_kernel_member(fitting, anchors=min(budget.local_anchors, most_fixed, n // 4)),
        graph_member(fitting, anchors=min(budget.graph_anchors, most_fixed)),
    ]
    if np.any((clips := TailDesign.clips(fitting)) > CLIP):
        members.append(tail_member(fitting, clips, most_terms=min(widest, 200)))
    if link := link_for(fitting.sample):  # Straight lines only: under a link, curves overfit the few events.
        members.append(straight(link=link))
    beyond_curves = fitting.with_outcome(fitting.sample.outcome - curved.out_of_fold[fitting.sample.logged])
    if n >= _ROWS_FOR_STEPS:
        # Curves smooth over a step, and trees make stairs of a slope. No blend of them mends both, but their sum does.
        steps = boost_outcome(beyond_curves, rate=budget.learning_rate, rounds=budget.rounds, size=0.2)
        members.append(curved + tree_member(beyond_curves, steps))
    # A kernel fitted to the curves' residuals, and not to the outcome, leaves less residual confounding.
    members.append(
        adaptive_kernel_member(
            beyond_curves, trees, anchors=anchors, reach=1, steps=budget.metric_steps - 1, contrasts=False
        )
    )
    if budget.oblique:
        members.append(
            adaptive_kernel_member(fitting, trees, anchors=anchors, reach=1, steps=2, contrasts=False, oblique=True)
        )
    propensity = rough_propensity(fitting)
    rest = fitting.with_outcome(fitting.sample.outcome - stack(fitting.sample, members, propensity).level)
    members += [
        adaptive_kernel_member(
            rest, trees, anchors=anchors, reach=2, steps=budget.metric_steps, contrasts=True, oblique=oblique
        )
        for oblique in sorted({False, budget.oblique})
    ]
    return stack(fitting.sample, members, propensity)
