"""The default models of a catalogue: one of the outcome over (case, item) pairs, and one of the logger's choice."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from logged_bandits.base.hashing import some_rows
from logged_bandits.catalogues.offers import NO_ITEM, LoggedItems
from logged_bandits.catalogues.pair_design import PairSpace
from logged_bandits.catalogues.pair_fitting import ChoiceLikelihood, OutcomeLikelihood, fit_pairs
from logged_bandits.catalogues.pair_scorer import PairModel, tree_inputs
from logged_bandits.logs.folds import set_aside
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.lightgbm_text import without_values

MOST_CHOICE_ROWS = 100_000
_MOST_RIVALS = 23  # Other candidates that the choice model compares with the logged item.
_ROUNDS = {"quick": 8, "normal": 12, "thorough": 20}
_MOST_TREES = {"quick": 40, "normal": 120, "thorough": 300}
_FEWEST_ROWS_FOR_TREES = 500
_CHECK_SHARE = 0.2
_PATIENCE = 10
_TREES_NEED = 1.5  # Standard errors, since the best round is picked on the same rows.


@dataclass(frozen=True, eq=False)
class PairOutcomeFit:
    model: PairModel
    left_out: np.ndarray  # (n,) approximate leave-one-out predictions.


def fit_pair_outcome(cases: Sample, logged: np.ndarray, space: PairSpace, models: NuisanceModels) -> PairOutcomeFit:
    effort, seed = models.effort, models.seed
    # Unequal weights hold less information than their sum says.
    weight = cases.weight * cases.weight.sum() / (cases.weight @ cases.weight)
    mean = float(np.average(cases.outcome, weights=weight))
    spread = float(np.sqrt(np.average((cases.outcome - mean) ** 2, weights=weight)))
    binary = cases.binary and spread > 0
    outcome = cases.outcome if binary else (cases.outcome - mean) / (spread or 1.0)
    likelihood = OutcomeLikelihood(outcome[:, None], weight[:, None], binary)
    design = space.design(cases.x, logged[:, None])
    fit = fit_pairs(design, likelihood, rounds=_ROUNDS[effort], intercept=logit(mean) if binary else 0.0)
    model = replace(design.model(fit.coefficients), logistic=binary, centre=mean, scale=spread or 1.0)

    # Leave-one-out scores, by one Newton step. Trees on in-sample scores would only learn about overfitting.
    first, second = likelihood.slopes(fit.scores)
    reach = design.squared.scores(fit.inverse_curvature)
    left_out = fit.scores + reach * first / (1 - reach * second).clip(min=0.2)
    if len(cases) >= _FEWEST_ROWS_FOR_TREES and spread:
        sides = model.cases.for_trees(cases.x), model.items.for_trees(space.item_x[design.used])
        inputs = tree_inputs(left_out, *sides, design.chosen)
        checks = set_aside(cases, _CHECK_SHARE, seed=seed, purpose="pair trees")
        model = replace(model, trees=_boosted(inputs, likelihood, checks, most=_MOST_TREES[effort], seed=seed))
        left_out = left_out + (model.trees.predict(inputs) if model.trees else 0)
    return PairOutcomeFit(model, model.expected(left_out[:, 0]))


def fit_pair_choice(cases: Sample, shown: LoggedItems, space: PairSpace, models: NuisanceModels) -> PairModel:
    """Its scores are logits. Uniform draws stand in for a long list, which leaves the fit consistent."""
    rows = np.sort(some_rows(len(cases), MOST_CHOICE_ROWS))
    offers = shown.offers.take(rows)
    logged = shown.logged[rows, None]
    short = np.flatnonzero(offers.sizes <= _MOST_RIVALS + 1)
    rivals = offers.drawn(min(_MOST_RIVALS, offers.sizes.max() - 1), np.random.default_rng(models.seed))
    lists = offers.padded(short)
    others = -np.sort(-np.where(lists == logged[short], NO_ITEM, lists), axis=1)[:, :-1]
    rivals[short] = NO_ITEM
    rivals[short, : others.shape[1]] = others
    items = np.hstack([logged, rivals])
    design = space.design(cases.x[rows], np.where(items == NO_ITEM, logged, items))
    weight = cases.weight[rows]
    likelihood = ChoiceLikelihood(items != NO_ITEM, weight * weight.sum() / (weight @ weight))
    return design.model(fit_pairs(design, likelihood, rounds=_ROUNDS[models.effort] - 2).coefficients)


def _boosted(
    inputs: np.ndarray, likelihood: OutcomeLikelihood, checks: np.ndarray, *, most: int, seed: int
) -> Trees | None:
    """Trees that start from the scores in the first column, if they clearly help on the rows of `checks`."""
    import lightgbm

    if checks.all() or not checks.any():
        return None
    settings = {
        "objective": "binary" if likelihood.binary else "l2",
        "learning_rate": 0.1,
        "num_leaves": 15,
        "min_data_in_leaf": 40,
        "lambda_l2": 5.0,
        "max_bin": 63,
        "bin_construct_sample_cnt": 10_000,
        "feature_pre_filter": False,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "seed": seed,
        "verbose": -1,
    }

    def rows(mask: np.ndarray, **more: object) -> lightgbm.Dataset:
        outcome, weight = likelihood.outcome[mask, 0], likelihood.weight[mask, 0]
        return lightgbm.Dataset(inputs[mask], outcome, weight=weight, init_score=inputs[mask, 0], **more)  # type: ignore[arg-type]

    training = rows(~checks)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    booster = lightgbm.train(settings, training, most, [rows(checks, reference=training)], callbacks=[stopping])
    text = without_values(booster.model_to_string(booster.best_iteration), inputs[~checks])
    trees = Trees(text, np.zeros(1, int), reads_action=False)
    check = OutcomeLikelihood(likelihood.outcome[checks], likelihood.weight[checks], likelihood.binary)
    start = inputs[checks, :1]
    saved = check.losses(start) - check.losses(start + trees.predict(inputs[checks]))
    return trees if saved.sum() > _TREES_NEED * np.sqrt(np.sum(saved**2)) else None
