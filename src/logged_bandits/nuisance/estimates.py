"""The nuisance estimates that a question needs, for the rows in memory and for any batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.cross_fitting import FitModel, cross_fit, predict_out_of_fold
from logged_bandits.nuisance.fold_plans import FoldPlan, fold_plan
from logged_bandits.nuisance.logging_policy import LoggingPolicy, evident_propensities, shows_every_propensity
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.policies.regions import Gap
from logged_bandits.predictors.protocol import Predictor


@dataclass(frozen=True, eq=False)
class Nuisances:
    """For some rows, from models that were not fitted on them."""

    logging: LoggingPolicy
    outcomes: np.ndarray | None  # (n, k) expected, if they were asked for.
    every_propensity: np.ndarray | None  # (n, k), if they were asked for.


@dataclass(frozen=True, eq=False, kw_only=True)
class NuisanceFit:
    """What gives further rows their estimates. It holds no rows, so it is cheap to send to a worker."""

    gaps: list[Gap]
    every_propensity: bool
    plan: FoldPlan | None = None
    predictors: dict[str, list[Predictor]] = field(default_factory=dict)  # By model, each fold's.

    def estimates(self, batch: Log) -> Nuisances:
        if self.plan is None or not self.predictors:
            return self.from_predictions(batch, {})
        sample = batch.adjusting
        folds = self.plan.folds(batch)
        predictions = {name: predict_out_of_fold(each, sample, folds) for name, each in self.predictors.items()}
        return self.from_predictions(batch, predictions)

    def from_predictions(self, log: Log, predictions: Mapping[str, np.ndarray]) -> Nuisances:
        estimated = softmax(predictions["propensity"], log.sample.available) if "propensity" in predictions else None
        logging = LoggingPolicy.of(log, self.gaps, estimated)
        if not self.every_propensity:
            every = None
        elif logging.estimated is not None:
            every = logging.estimated
        else:
            every = evident_propensities(log) if estimated is None else estimated
        return Nuisances(logging, predictions.get("outcome"), every)


def fit_nuisances(
    log: Log, models: NuisanceModels, *, outcomes: bool = False, every_propensity: bool = False
) -> tuple[Nuisances, NuisanceFit]:
    """Cross-fit what is asked for and the log does not record. Returns the estimates for its rows, and the fit."""
    if log.scope == "part":  # It stands for no other rows, so nothing may be learned from it.
        fit = NuisanceFit(gaps=[], every_propensity=every_propensity)
        return fit.estimates(log), fit
    wanted: dict[str, FitModel] = {}
    if log.propensity is None or (every_propensity and not shows_every_propensity(log)):
        wanted["propensity"] = models.fit_propensity
    if outcomes:
        wanted["outcome"] = models.outcome_predictor
    sample = log.adjusting
    plan = fold_plan(log, models.effort, models.seed)
    fits = cross_fit(wanted, sample, plan.folds(log), keep_predictors=plan.places_new_rows) if wanted else {}
    fit = NuisanceFit(
        gaps=find_gaps(sample, log.all_propensities),
        every_propensity=every_propensity,
        plan=plan,
        predictors={name: one.predictors for name, one in fits.items()},
    )
    return fit.from_predictions(log, {name: one.out_of_fold for name, one in fits.items()}), fit
