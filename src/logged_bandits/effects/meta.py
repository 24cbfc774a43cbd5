"""The S, T, X, R and DR learners: effects from ordinary regressions, ours or the user's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.user_models import UserJointOutcomes
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.combined import Crossed, Projected, SideBySide
from logged_bandits.predictors.linear import Constant
from logged_bandits.regression.members import Member
from logged_bandits.regression.outcome import OutcomeFit

_PULL = 0.04  # As a share of the mean weight that a row has in a trial.

# The rows of one action's regression, and its target and weight on all rows.
Regression = tuple[np.ndarray, np.ndarray, np.ndarray | float]


def one_column(sample: Sample, regression: Regression, *, binary: bool = False) -> Sample:
    """Its rows, as a sample of one action."""
    rows, target, weight = regression
    weight = (sample.weight * weight)[rows]
    return replace(
        sample.take(rows),
        action=np.zeros(rows.sum(), int),
        outcome=target[rows],
        weight=weight / weight.mean(),
        available=np.ones((rows.sum(), 1), bool),
        binary=binary,
    )


def _fit_by(estimator: Any, task: EffectTask) -> Callable[[Sample], OutcomeFit]:
    return replace(task.models, outcome_model=estimator).fit_outcome


def regress_each(
    task: EffectTask,
    fit_column: Callable[[Sample], OutcomeFit | Member],
    actions: list[int],
    problem: Callable[[int], Regression],
    *,
    binary: bool = False,
    otherwise: OutcomeFit | None = None,
) -> Member:
    """One regression per action, side by side. Other actions get their column of `otherwise`, or else 0."""
    sample = task.sample

    def regress(action: int) -> Member:
        rows, target, weight = (
            problem(action) if action in actions else (np.zeros(len(sample), bool), sample.outcome, 1.0)
        )
        if not rows.any() and otherwise:
            column = np.eye(sample.n_actions)[:, [action]]
            return Member(Projected(otherwise.predictor, column), otherwise.out_of_fold @ column)
        if not rows.any():
            return Member(Constant(np.zeros(1)), np.zeros((len(sample), 1)))
        fit = fit_column(one_column(sample, (rows, target, weight), binary=binary))
        out_of_fold = np.empty((len(sample), 1))
        out_of_fold[rows] = fit.out_of_fold
        if not rows.all():
            out_of_fold[~rows] = fit.predictor.predict(sample.x[~rows])
        return Member(fit.predictor, out_of_fold)

    members = parallel_map(regress, range(sample.n_actions))
    return Member(SideBySide(tuple(one.predictor for one in members)), np.hstack([one.out_of_fold for one in members]))


@dataclass(kw_only=True)
class SLearner(EffectLearner):
    """One model of the outcome given the features and the action. A linear `outcome_model` finds no differences."""

    name = "s"
    always_in_auto = True
    trust_in_auto = 10

    def learn(self, task: EffectTask) -> FittedEffects:
        models = task.models
        if models.outcome_model is None:
            fit = task.outcome
        else:
            fit_jointly = partial(UserJointOutcomes.fit, models.outcome_model, seed=models.seed)
            fit = models.fit_with_folds(fit_jointly, task.sample)
        return FittedEffects(Member(fit.predictor, fit.out_of_fold), True, {})


@dataclass(kw_only=True)
class TLearner(EffectLearner):
    """One model of the outcome per action. An action of under ten rows gets the joint model's."""

    name = "t"

    def learn(self, task: EffectTask) -> FittedEffects:
        sample = task.sample
        is_common = sample.common_actions
        member = regress_each(
            task,
            task.models.fit_outcome,
            np.flatnonzero(is_common).tolist(),
            lambda action: (sample.action == action, sample.outcome, 1.0),
            binary=sample.binary,
            otherwise=None if is_common.all() else task.outcome,
        )
        return FittedEffects(member, True, {})


@dataclass(kw_only=True)
class _TwoStageLearner(EffectLearner):
    """`effect_model` is a scikit-learn regressor for the second stage, in place of ours."""

    effect_model: Any = None


@dataclass(kw_only=True)
class XLearner(_TwoStageLearner):
    """Regress each row's outcome minus its imputed other outcome, within each arm, and mix by the propensity."""

    name = "x"

    def learn(self, task: EffectTask) -> FittedEffects:
        sample = task.sample
        reference = task.reference
        outcomes = task.outcome.out_of_fold
        treated = regress_each(
            task,
            _fit_by(self.effect_model, task),
            task.others,
            lambda a: (sample.action == a, sample.outcome - outcomes[:, reference], 1.0),
        )
        controls = regress_each(
            task,
            _fit_by(self.effect_model, task),
            task.others,
            lambda a: (sample.action == reference, outcomes[:, a] - sample.outcome, 1.0),
        )
        share = _against_reference_alone(task)
        logits = task.models.fit_propensity(sample.without_rare_actions())
        predictor = Crossed(treated.predictor, controls.predictor, logits, reference)
        out_of_fold = share * controls.out_of_fold + (1 - share) * treated.out_of_fold
        return FittedEffects(Member(predictor, out_of_fold), False, {})


@dataclass(kw_only=True)
class RLearner(_TwoStageLearner):
    """Minimise sum((y - m) - (a - e) tau(x))^2, on the rows of each action and the reference."""

    name = "r"

    def learn(self, task: EffectTask) -> FittedEffects:
        problem = partial(residual_problem, task, task.outcome.out_of_fold)
        member = regress_each(task, _fit_by(self.effect_model, task), task.others, problem)
        return FittedEffects(member, False, {})


def residual_problem(task: EffectTask, outcomes: np.ndarray, action: int) -> Regression:
    """The R loss of one action against the reference, as a weighted regression."""
    sample = task.sample
    e = _against_reference_alone(task, [action])[:, 0]
    surprise = (sample.action == action) - e
    residual = sample.outcome - e * outcomes[:, action] - (1 - e) * outcomes[:, task.reference]
    return np.isin(sample.action, (action, task.reference)), residual / surprise, surprise**2


def steadied_problem(task: EffectTask, outcomes: np.ndarray, action: int) -> Regression:
    """`residual_problem`, in which a row whose action was a foregone conclusion repeats the effect in `outcomes`.

    Such a row's own target is noise without bound, and where a rule chose the actions there are no others.
    """
    rows, target, weight = residual_problem(task, outcomes, action)
    share = np.mean(task.sample.action[rows] == action) if rows.any() else 0.0
    pull = _PULL * share * (1 - share)
    return rows, (weight * target + pull * task.against_reference(outcomes)[:, action]) / (weight + pull), weight + pull


@dataclass(kw_only=True)
class DRLearner(_TwoStageLearner):
    """Regress the difference of doubly robust scores on the features."""

    name = "dr"

    def learn(self, task: EffectTask) -> FittedEffects:
        differences = task.pseudo_effects(task.outcome.out_of_fold)
        everyone = np.ones(len(task.sample), bool)
        member = regress_each(
            task, _fit_by(self.effect_model, task), task.others, lambda a: (everyone, differences[:, a], 1.0)
        )
        return FittedEffects(member, False, {})


def _against_reference_alone(task: EffectTask, actions: list[int] | slice = slice(None)) -> np.ndarray:
    """(n, actions) e_a / (e_a + e_reference), kept off 0 and 1."""
    chances, of_reference = (task.propensities[:, one] + 1e-12 for one in (actions, [task.reference]))
    return (chances / (chances + of_reference)).clip(1e-3, 1 - 1e-3)
