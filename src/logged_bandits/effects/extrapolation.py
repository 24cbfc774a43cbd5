"""An action's outcome for cases unlike all those that got it.

A pooled model carries the action's effect over to them. Trees on the action's own rows carry over its outcome. No row
can say which is right there, so the interval holds both. The estimate lies between the two, by how well the effect
carries over among the rows that did get the action.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, log_ndtr

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.softmax import softmax
from logged_bandits.effects.base import FittedEffects
from logged_bandits.effects.calibration import HeldOutEffects, calibration_slope
from logged_bandits.effects.effect_trees import boosted_column
from logged_bandits.effects.meta import one_column
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.sample import Sample
from logged_bandits.policies.effect_model import Uncertainty
from logged_bandits.predictors.combined import SideBySide
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.unpooled import Unpooled, scarcity
from logged_bandits.regression.members import Member
from logged_bandits.regression.propensity import fit_propensity

_LEAST_SCARCITY = 0.05  # Of an action, on average. Under it, too few cases would move to be worth another model.
_MOST_CHECKED_ROWS = 1000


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
        own = one_column(sample, (rows, sample.outcome, 1.0), binary=sample.binary)
        trees = boosted_column(own, task.models.seed, rate=0.1)
        of_others = np.where(np.arange(sample.n_actions) == action, 0, shares)
        weights[action] = doubt_of_carrying_over(own, pooled.out_of_fold[rows] @ of_others / of_others.sum())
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
            f"For {share:.0%} of cases, the predicted effect is largely an extrapolation, since similar cases seldom "
            f"got {labels[action]!r}. Read each case's interval before you use its prediction. The model recommends "
            "that action to them only if it is best even on the cautious estimate.",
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


def doubt_of_carrying_over(own: Sample, prognosis: np.ndarray) -> float:
    """The posterior chance that an action's effect does not carry over, from its own rows, with even prior odds.

    If it does, their outcomes rise one for one with their `prognosis` under the other actions. If not, that slope is
    taken to lie anywhere from 0 to 1.
    """
    found = calibration_slope([HeldOutEffects(own.outcome, prognosis, own.weight, own.group)])
    if found.value is None or found.std_error is None or len(np.unique(own.group)) < FEWEST_CASES:
        return 0.5
    slope, error = found.value, max(found.std_error, 1e-9)
    # The normal mass from 0 to 1 is symmetric about a slope of 1/2, and this side of it keeps its digits.
    upper, lower = log_ndtr((np.array([0.5, -0.5]) - abs(slope - 0.5)) / error)
    anywhere = upper + np.log(-np.expm1(lower - upper))
    one_for_one = -(((slope - 1) / error) ** 2) / 2 - np.log(error * np.sqrt(2 * np.pi))
    return float(expit(anywhere - one_for_one))
