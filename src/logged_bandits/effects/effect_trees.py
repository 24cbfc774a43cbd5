"""Trees on the R loss. They follow an effect that jumps at a threshold, which the other models smooth over."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from logged_bandits.base.moments import weighted_mean
from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.meta import one_column, regress_each, steadied_problem
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.combined import Blend, Clipped, SideBySide
from logged_bandits.predictors.lightgbm_text import without_values
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.boosting import common_settings
from logged_bandits.regression.members import Fitting, Member
from logged_bandits.regression.outcome_members import boost_outcome, tree_member

_FOLDS = 5
_SUBGROUPS = {"objective": "l2", "num_leaves": 8, "min_data_in_leaf": 20, "min_sum_hessian_in_leaf": 10}
_PRICE_OF_SPLIT = 9.0  # In squared standard errors, so that a search of noise seldom finds a subgroup.
_NO_EFFECT = Constant(np.zeros(1))


@dataclass(kw_only=True)
class TreeEffects(EffectLearner):
    """A member of `auto`, and no method on its own: it makes stairs of a smooth effect."""

    name = "trees"
    always_in_auto = True
    trust_in_auto = 3

    def learn(self, task: EffectTask) -> FittedEffects:
        member = regress_each(
            task,
            lambda rows: boosted_column(rows, task.models.seed, rate=0.2, size=0.3),
            task.others,
            lambda action: steadied_problem(task, task.outcome.out_of_fold, action),
        )
        return FittedEffects(member, False, {})


def boosted_column(rows: Sample, seed: int, *, rate: float, size: float = 1.0) -> Member:
    """Boosted trees on a sample of one action; or its mean, if the rows are too few to learn from."""
    standard, centre, scale = rows.standardised()
    fitting = Fitting.of(standard, standard.outcome, folds=_FOLDS, seed=seed, purpose="trees of effects")
    if not fitting.learnable:
        return Member(Constant(np.array([centre])), np.full((len(rows), 1), centre))
    trees = tree_member(fitting, boost_outcome(fitting, rate=rate, rounds=round(15 / rate), size=size))
    predictor = Blend((trees.predictor,), np.array([scale]), np.array([centre]))
    return Member(Clipped(predictor, 0.0, 1.0) if rows.binary else predictor, trees.out_of_fold * scale + centre)


def subgroup_misfits(task: EffectTask, outcomes: np.ndarray) -> tuple[Predictor, ...]:
    """How far the effects in these out-of-fold `outcomes` are from those observed, in subgroups whose effects differ.

    A model shrinks a small subgroup's effect towards the others', and the mean error in the subgroup shows by how much.
    Each predictor has the subgroups that were found without one fold, so together they blur an unsure border.
    """

    def of_action(action: int) -> list[Predictor]:
        if action == task.reference:
            return [_NO_EFFECT] * _FOLDS
        rows, observed, weight = steadied_problem(task, outcomes, action)
        if not rows.any():
            return [_NO_EFFECT] * _FOLDS
        error = observed - task.against_reference(outcomes)[:, action]
        return _misfits(one_column(task.sample, (rows, observed, weight)), error[rows], task.models.seed)

    return tuple(map(SideBySide, zip(*parallel_map(of_action, range(task.sample.n_actions)), strict=True)))


def _misfits(observed: Sample, error: np.ndarray, seed: int) -> list[Predictor]:
    import lightgbm

    fitting = Fitting.of(observed, error, folds=_FOLDS, seed=seed, purpose="trees of effects")
    noise = np.sqrt(np.average(error**2, weights=observed.weight))
    if not fitting.learnable or not noise:
        return [_NO_EFFECT] * _FOLDS
    x, weight, settings = observed.x, fitting.sample.weight, common_settings(fitting) | _SUBGROUPS

    def without(fold: int) -> Predictor:
        rows = fitting.training_rows(fold % len(fitting.folds))
        table = lightgbm.Dataset(x[rows], observed.outcome[rows] / noise, weight=weight[rows], params=settings)
        booster = lightgbm.Booster(settings, table)
        booster.update()
        leaves = np.ravel(booster.predict(x, pred_leaf=True, num_threads=1))
        for subgroup in _pruned(booster.dump_model()["tree_info"][0]["tree_structure"])[0]:
            inside = np.isin(leaves, subgroup)
            misfit = np.average(error[inside], weights=weight[inside]) * _stands_out(observed, inside)
            for leaf in subgroup:
                booster.set_leaf_output(0, leaf, misfit)
        return Trees(without_values(booster.model_to_string(), x[rows]), np.zeros(1, int), reads_action=False)

    return list(map(without, range(_FOLDS)))


def _stands_out(observed: Sample, inside: np.ndarray) -> bool:
    """Whether a subgroup's mean differs from that of all, by its own rows' spread. A few outliers' does not.

    Clusters are ignored, since the subgroup may be a single one, and a false find only widens its intervals.
    """
    gaps = observed.outcome[inside] - np.average(observed.outcome, weights=observed.weight)
    return weighted_mean(gaps, observed.weight[inside], None).sign_shown != 0


def _pruned(node: dict[str, Any]) -> tuple[list[list[int]], float]:
    """The leaves under a node, joined where their splits do not earn their price; and what the other splits earn.

    LightGBM's own least gain would not do, since it drops a feature from all splits below one where it gained little.
    """
    if "split_gain" not in node:
        return [[node.get("leaf_index", 0)]], 0.0
    (left, of_left), (right, of_right) = _pruned(node["left_child"]), _pruned(node["right_child"])
    earned = node["split_gain"] - _PRICE_OF_SPLIT + of_left + of_right
    return (left + right, earned) if earned > 0 else ([list(chain(*left, *right))], 0.0)
