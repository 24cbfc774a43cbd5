"""The nuisance estimates that a question needs, for the rows in memory and for any batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.carrying import sharing_contrasts
from logged_bandits.nuisance.cross_fitting import FitModel, cross_fit, predict_out_of_fold, probe_rows
from logged_bandits.nuisance.disagreement import outcome_error, propensity_error, refit_variances
from logged_bandits.nuisance.dose_logging import dose_logging
from logged_bandits.nuisance.fold_plans import FoldPlan, fold_plan
from logged_bandits.nuisance.follow_up import FollowUpEstimates, FollowUpFit
from logged_bandits.nuisance.item_estimates import ItemEstimates
from logged_bandits.nuisance.logging_policy import LoggingPolicy, evident_propensities, shows_every_propensity
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.other_outcomes import OtherEstimates, OtherFit
from logged_bandits.nuisance.response import response_chances, response_view
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.policies.regions import Gap
from logged_bandits.predictors.protocol import Predictor


@dataclass(frozen=True, eq=False)
class Nuisances:
    """For some rows, from models that were not fitted on them."""

    logging: LoggingPolicy
    outcomes: np.ndarray | None  # (n, k) expected, if they were asked for.
    every_propensity: np.ndarray | None  # (n, k), if they were estimated or asked for.
    response: np.ndarray | None  # (n,) the chance of having an outcome, if missing ones are adjusted for.
    items: ItemEstimates | None = None  # Of a catalogue, whose other estimates are of the logged item alone.
    follow_up: FollowUpEstimates | None = None
    others: Mapping[str, OtherEstimates] = field(default_factory=dict)  # By the column of each other outcome.
    of_amounts: LoggingPolicy | None = None  # Of the grid of a log of doses, whose `logging` is of their bands.

    @property
    def for_evidence(self) -> LoggingPolicy:
        """With the columns of `outcomes`."""
        return self.of_amounts or self.logging


@dataclass(frozen=True, eq=False, kw_only=True)
class NuisanceFit:
    """What gives further rows their estimates. It holds no rows, so it is cheap to send to a worker."""

    gaps: list[Gap]
    every_propensity: bool
    adds_offset: bool = True  # A user's propensity model cannot start from one.
    plan: FoldPlan | None = None
    predictors: dict[str, list[Predictor]] = field(default_factory=dict)  # By model, each fold's.
    outcome_error: np.ndarray | None = None  # See `disagreement`.
    propensity_error: np.ndarray | None = None
    follow_up: FollowUpFit | None = None
    others: Mapping[str, OtherFit] = field(default_factory=dict)

    def estimates(self, batch: Log) -> Nuisances:
        if self.plan is None or not (self.predictors or self.follow_up or self.others):
            return self.from_predictions(batch, {}, {})
        views = _views(batch, self.predictors)
        folds = self.plan.folds(batch)
        predictions = {name: predict_out_of_fold(each, views[name], folds) for name, each in self.predictors.items()}
        return replace(
            self.from_predictions(batch, views, predictions),
            follow_up=self.follow_up.estimates(batch, folds) if self.follow_up else None,
            others={column: one.estimates(batch, folds) for column, one in self.others.items()},
        )

    def propensities(self, logits: np.ndarray, view: Sample) -> np.ndarray:
        return softmax(logits + (view.offset if self.adds_offset and view.offset is not None else 0), view.available)

    def from_predictions(
        self, log: Log, views: Mapping[str, Sample], predictions: Mapping[str, np.ndarray]
    ) -> Nuisances:
        estimated = None
        if view := views.get("propensity"):
            estimated = self.propensities(predictions["propensity"], view)
        of_amounts = None
        if log.sample.doses and estimated is not None:
            grid = log.sample.doses.grid
            of_bands = estimated @ grid.in_band
            if view := views.get("bands"):  # Only this model starts from a group's own shares.
                within = estimated / of_bands.clip(min=1e-300)[:, grid.band]
                of_bands = self.propensities(predictions["bands"], view)
                estimated = within * of_bands[:, grid.band]
            logging = LoggingPolicy.of(log, self.gaps, of_bands)
            of_amounts = dose_logging(log, logging, estimated)
        else:
            logging = LoggingPolicy.of(log, self.gaps, estimated)
        every = logging.estimated
        if every is None and self.every_propensity:
            every = evident_propensities(log) if estimated is None else estimated
        response = response_chances(predictions["response"], views["response"]) if "response" in predictions else None
        return Nuisances(logging, predictions.get("outcome"), every, response, of_amounts=of_amounts)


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
    if log.roles.dose and log.groups:
        wanted["bands"] = models.fit_propensity
    if outcomes:
        wanted["outcome"] = sharing_contrasts(models.outcome_predictor_of_observed, log)
    if log.census.keeps_missing_outcomes:
        wanted["response"] = models.fit_response
    views = _views(log, wanted)
    plan = fold_plan(log, models.effort, models.seed)
    fits = cross_fit(wanted, views, plan.folds(log), keep_predictors=plan.places_new_rows) if wanted else {}
    fit = NuisanceFit(
        gaps=find_gaps(log.with_time, log.all_propensities, log.propensity),
        every_propensity=every_propensity,
        adds_offset=models.propensity_model is None,
        plan=plan,
        predictors={name: one.predictors for name, one in fits.items()},
    )
    nuisances = fit.from_predictions(log, views, {name: one.out_of_fold for name, one in fits.items()})
    if not (log.roles.records_propensities or log.roles.randomised):
        rows = probe_rows(log.cases)
        judged = nuisances.for_evidence.judged[rows]
        chances = [fit.propensities(logits, views["propensity"].take(rows)) for logits in fits["propensity"].probed]
        fit = replace(fit, propensity_error=propensity_error(np.array(chances), judged))
        if outcomes:
            variances = refit_variances(np.array(fits["outcome"].probed), judged)
            fit = replace(fit, outcome_error=outcome_error(variances, log.sample, fits["outcome"].out_of_fold))
    return nuisances, fit


def with_further_outcomes(
    log: Log, models: NuisanceModels, nuisances: Nuisances, fit: NuisanceFit
) -> tuple[Nuisances, NuisanceFit]:
    """What evidence needs beside `fit_nuisances`: the models of a follow-up, and of the other outcomes."""
    if fit.plan is None or not (log.sample.follow_up or log.other_outcomes):
        return nuisances, fit
    folds = fit.plan.folds(log)
    follow_up = FollowUpFit.of(log, folds, models.seed) if log.sample.follow_up else None
    judged = None if fit.propensity_error is None else nuisances.for_evidence.judged
    others = {one.column: OtherFit.of(log, one, models, fit.plan, judged) for one in log.other_outcomes}
    nuisances = replace(
        nuisances,
        follow_up=follow_up.estimates(log, folds) if follow_up else None,
        others={column: estimates for column, (estimates, _) in others.items()},
    )
    return nuisances, replace(fit, follow_up=follow_up, others={column: one for column, (_, one) in others.items()})


def _views(log: Log, names: Collection[str]) -> dict[str, Sample]:
    """What each of these models reads."""
    adjusting = log.adjusting
    views: dict[str, Callable[[], Sample]] = {
        "propensity": lambda: (log.for_propensities() if log.groups else adjusting).on_grid(),
        "bands": lambda: replace(log.for_propensities(), doses=None),
        "outcome": adjusting.on_grid,
        "response": lambda: response_view(log),
    }
    return {name: views[name]() for name in names}
