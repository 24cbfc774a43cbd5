"""The nuisance estimates that a question needs, for the rows in memory and for any batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import (
    FitModel,
    FoldPlan,
    cross_fit,
    fold_plan,
    predict_out_of_fold,
)
from logged_bandits.nuisance.logging_policy import LoggingPolicy, evident_propensities, shows_every_propensity
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.outcome_types import Correction, Doubt, FurtherOutcome
from logged_bandits.nuisance.outcomes_for_evidence import EvidenceOutcomes
from logged_bandits.nuisance.response import response_chances, response_view
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.policies.regions import Gap
from logged_bandits.predictors.protocol import Predictor


class OtherEstimates(NamedTuple):
    predicted: np.ndarray  # (n, k)
    response: np.ndarray | None  # (n,) if some of its cells are missing.
    doubt: Doubt | None


@dataclass(frozen=True, eq=False)
class Nuisances:
    """For some rows, from models that were not fitted on them."""

    logging: LoggingPolicy
    outcomes: np.ndarray | None  # (n, k) expected, if they were asked for.
    every_propensity: np.ndarray | None  # (n, k), if they were estimated or asked for.
    response: np.ndarray | None  # (n,) the chance of having an outcome, if missing ones are adjusted for.
    of_columns: LoggingPolicy | None = None  # By column, if the columns are finer than the labels of `logging`.
    correction: Correction | None = None
    derived: Mapping[str, FurtherOutcome] = field(default_factory=dict)  # By the kind of outcome.
    others: Mapping[str, OtherEstimates] = field(default_factory=dict)  # By the column of each other outcome.

    @property
    def for_evidence(self) -> LoggingPolicy:
        """The logging policy that has the same columns as `outcomes`."""
        return self.of_columns or self.logging


class FittedNuisances(Protocol):
    """What gives further rows their estimates. It holds no rows, so it is cheap to send to a worker."""

    @property
    def plan(self) -> FoldPlan | None: ...

    def estimates(self, batch: Log) -> Nuisances: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class NuisanceFit:
    """`FittedNuisances` that are (n, k) arrays."""

    gaps: list[Gap]
    every_propensity: bool
    adds_offset: bool = True  # A user's propensity model cannot start from one.
    floors: np.ndarray | None = None
    plan: FoldPlan | None = None
    predictors: dict[str, list[Predictor]] = field(default_factory=dict)  # By model, each fold's.

    @classmethod
    def of(
        cls, log: Log, models: NuisanceModels, *, outcomes: bool = False, every_propensity: bool = False
    ) -> tuple[Nuisances, Self]:
        """Cross-fit what is asked for and the log does not record. Return the estimates for its rows, and the fit."""
        if log.scope == "part":  # These rows are no random sample, so no model may be fitted on them.
            fit = cls(gaps=[], every_propensity=every_propensity)
            return fit.estimates(log), fit
        wanted: dict[str, FitModel] = {}
        if log.propensity is None or (every_propensity and not shows_every_propensity(log)):
            wanted["propensity"] = models.fit_propensity
        if cls.models_labels(log):
            wanted["labels"] = models.fit_propensity
        if outcomes:
            wanted["outcome"] = EvidenceOutcomes.of(log, models).fit
        if log.census.keeps_missing_outcomes:
            wanted["response"] = models.fit_response
        views = _views(log, wanted)
        plan = fold_plan(log, models.effort, models.seed)
        fits = cross_fit(wanted, views, plan.folds(log), keep_predictors=plan.places_new_rows) if wanted else {}
        fit = cls(
            gaps=find_gaps(log.sample if log.logger_learned else log.with_time, log.all_propensities, log.propensity),
            every_propensity=every_propensity,
            adds_offset=models.propensity_model is None,
            plan=plan,
            predictors={name: one.predictors for name, one in fits.items()},
        )
        nuisances = fit._from(log, views, {name: one.out_of_fold for name, one in fits.items()})
        return nuisances, replace(fit, floors=nuisances.logging.floors)

    @staticmethod
    def models_labels(log: Log) -> bool:
        """Whether the labels need a propensity model beside that of the columns."""
        return False

    def estimates(self, batch: Log) -> Nuisances:
        if self.plan is None or not self.predictors:
            return self._from(batch, {}, {})
        views = _views(batch, self.predictors)
        folds = self.plan.folds(batch)
        predictions = {name: predict_out_of_fold(each, views[name], folds) for name, each in self.predictors.items()}
        return self._from(batch, views, predictions)

    def of_logging(self, log: Log, estimated: Mapping[str, np.ndarray]) -> Nuisances:
        """The estimates that are about the logging policy, from each propensity model's probabilities."""
        logging = LoggingPolicy.of(log, self.gaps, estimated.get("propensity"), self.floors)
        every = logging.estimated
        if every is None and self.every_propensity:
            every = estimated["propensity"] if estimated else evident_propensities(log)
        return Nuisances(logging, None, every, None)

    def _from(self, log: Log, views: Mapping[str, Sample], predictions: Mapping[str, np.ndarray]) -> Nuisances:
        names = views.keys() & {"propensity", "labels"}
        found = self.of_logging(log, {name: self._propensities(predictions[name], views[name]) for name in names})
        response = response_chances(predictions["response"], views["response"]) if "response" in predictions else None
        return replace(found, outcomes=predictions.get("outcome"), response=response)

    def _propensities(self, logits: np.ndarray, view: Sample) -> np.ndarray:
        return softmax(logits + (view.offset if self.adds_offset and view.offset is not None else 0), view.available)


def _views(log: Log, names: Collection[str]) -> dict[str, Sample]:
    """What each of these models reads."""
    adjusting = log.adjusting
    views: dict[str, Callable[[], Sample]] = {
        "propensity": lambda: log.for_models(log.for_propensities() if log.groups else adjusting),
        "labels": log.for_propensities,
        "outcome": lambda: log.for_models(adjusting),
        "response": lambda: response_view(log),
    }
    return {name: views[name]() for name in names}
