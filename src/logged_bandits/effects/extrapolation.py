"""An action's outcome for cases unlike all those that got it.

A pooled model carries the action's effect over to them. Trees on the action's own rows carry over its outcome. No row
can say which is right there, so the interval holds both. Unless pooling is clearly better on the rows that did get the
action, the estimate lies between the two, which bounds the error whichever is right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.moments import weighted_mean
from logged_bandits.base.softmax import softmax
from logged_bandits.effects.base import FittedEffects
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.sample import Sample
from logged_bandits.policies.effect_model import Uncertainty
from logged_bandits.predictors.combined import Blend, Clipped, SideBySide
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.unpooled import Unpooled, scarcity
from logged_bandits.regression.members import Fitting, Member
from logged_bandits.regression.outcome_members import boost_outcome, tree_member
from logged_bandits.regression.propensity import fit_propensity

_LEAST_SCARCITY = 0.05  # Of an action, on average. Under it, too few cases would move to be worth another model.
_MOST_CHECKED_ROWS = 1000
_UNDECIDED_WEIGHT = 2 / 3  # Scarcity is seldom quite 1, so the estimate lands a little past halfway.


def unpooled_where_scarce(fitted: FittedEffects, task: EffectTask) -> FittedEffects:
    sample = task.sample
    shares = np.bincount(sample.action, sample.weight, sample.n_actions) / sample.weight.sum()

    def is_scarce(propensities: np.ndarray) -> np.ndarray:
        mean = np.average(scarcity(propensities, shares), axis=0, weights=sample.weight)
        return (mean > _LEAST_SCARCITY) & sample.common_actions

    if not is_scarce(task.propensities).any():
        return fitted
    # Given the features alone: the model has no more to go on, whatever time, groups or availability also decided.
    # By our own model, since the user's could not be saved.
    unrestricted = replace(sample, available=np.ones_like(sample.available), offset=None)
    logits = fit_propensity(unrestricted.without_rare_actions(), effort=task.models.effort, seed=task.models.seed)
    propensities = softmax(logits.predict(sample.x))
    has_separate = is_scarce(propensities)
    if not has_separate.any():
        return fitted

    pooled = fitted.member
    scarce = scarcity(propensities, shares)
    weights = np.zeros(sample.n_actions)
    columns: list[Predictor] = [Constant(np.zeros(1))] * sample.n_actions
    out_of_fold = pooled.out_of_fold.copy()
    for action in np.flatnonzero(has_separate):
        rows = sample.action == action
        own = sample.take(rows)
        trees = _own_trees(own, task.models.seed)
        weights[action] = _weight_of_trees(own, trees.out_of_fold[:, 0], pooled.out_of_fold[rows, action])
        columns[action] = trees.predictor
        predicted = trees.predictor.predict(sample.x)[:, 0]
        predicted[rows] = trees.out_of_fold[:, 0]
        out_of_fold[:, action] += weights[action] * scarce[:, action] * (predicted - out_of_fold[:, action])
    estimate = Unpooled(pooled.predictor, SideBySide(tuple(columns)), logits, shares, has_separate, weights)
    assert fitted.uncertainty is not None
    guessed = _share_guessed(estimate, fitted.uncertainty, task)
    return fitted._replace(
        member=Member(estimate, out_of_fold),
        extrapolated={int(action): guessed[action] for action in np.flatnonzero(guessed > _LEAST_SCARCITY)},
    )


def extrapolation_notices(extrapolated: Mapping[int, float], labels: Sequence[str]) -> list[Notice]:
    return [
        Notice(
            "effects_extrapolated",
            f"For {share:.0%} of cases, the model's effects are largely a guess, since such cases seldom got "
            f"{labels[action]!r}. Read each one's interval. The model recommends it to them only if even its worse "
            "estimate is the best.",
        )
        for action, share in extrapolated.items()
    ]


def _share_guessed(estimate: Unpooled, uncertainty: Uncertainty, task: EffectTask) -> np.ndarray:
    """(k,) the share of cases that may get the action, and whose two estimates differ by more than a narrow margin.

    That margin is the 10th percentile of all the cases' margins, since extrapolated cases have wide ones already.
    """
    cases = task.sample.take(some_rows(len(task.sample), _MOST_CHECKED_ROWS))
    pooled, separate = estimate.extremes(cases.x)
    margins = np.quantile(uncertainty.margin(cases.x, task.against_reference(pooled), task.reference), 0.1, axis=0)
    margins[task.reference] = margins[task.others].min()
    return np.average((np.abs(separate - pooled) > margins) & cases.available, axis=0, weights=cases.weight)


def _own_trees(own: Sample, seed: int) -> Member:
    """Boosted trees on one action's rows; or their mean, if they are too few to learn from."""
    centre = np.average(own.outcome, weights=own.weight)
    scale = own.outcome.std() or 1.0
    single = replace(
        own,
        action=np.zeros(len(own), int),
        outcome=(own.outcome - centre) / scale,
        available=np.ones((len(own), 1), bool),
    )
    fitting = Fitting.of(single, single.outcome, folds=5, seed=seed, purpose="unpooled trees")
    if not fitting.learnable:
        return Member(Constant(np.array([centre])), np.full((len(own), 1), centre))
    trees = tree_member(fitting, boost_outcome(fitting, rate=0.1, rounds=150))
    predictor = Blend((trees.predictor,), np.array([scale]), np.array([centre]))
    return Member(Clipped(predictor, 0.0, 1.0) if own.binary else predictor, trees.out_of_fold * scale + centre)


def _weight_of_trees(own: Sample, trees: np.ndarray, pooled: np.ndarray) -> float:
    """The weight falls to 0 as the pooled model's lead in held-out error grows from two standard errors to three."""
    lead = weighted_mean((own.outcome - trees) ** 2 - (own.outcome - pooled) ** 2, own.weight, own.group)
    if lead.value is None or not lead.std_error:
        return 0.0
    return float(np.interp(lead.value / lead.std_error, [2, 3], [_UNDECIDED_WEIGHT, 0]))
