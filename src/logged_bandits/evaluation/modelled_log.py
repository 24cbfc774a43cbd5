"""A log with its nuisance models: the evidence of the rows in memory, and of every batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar

import numpy as np

from logged_bandits.base.merging import Summary
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.neighbourhoods import Neighbourhoods
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.inference.looks import Fixed, IntervalKind
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.carrying import CarryingFit
from logged_bandits.nuisance.estimates import FittedNuisances, Nuisances
from logged_bandits.nuisance.logging_policy import shows_every_propensity, thin_propensities
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.other_outcomes import FurtherFit, further_outcomes
from logged_bandits.nuisance.outcome_types import ObservedOutcome
from logged_bandits.nuisance.screens import screened_with_models
from logged_bandits.sources.source import LogSource, Scores, Summed

# A small --count may repeat one decision, so that the actions' shares stray further than those of separate cases.
_MOST_COPIES = 3.0

BatchSummary = TypeVar("BatchSummary", covariant=True)


class Batch(Protocol):
    @property
    def log(self) -> Log: ...

    @property
    def evidence(self) -> Evidence: ...

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        """The evidence of the masked rows alone, so that the models need not predict for the other rows."""


class Scorer(Protocol[Scores, BatchSummary]):
    """What a question does with each batch. It is sent to workers, so it holds models and no rows."""

    @property
    def columns(self) -> Sequence[str]:
        """The log's columns that it reads, beside the roles and the features."""

    def score(self, batch: Batch) -> Scores:
        """What it finds for each row."""

    def summarise(self, log: Log, scores: Scores) -> BatchSummary:
        """The totals of several batches can be merged."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _EvidenceModel:
    """Turns any rows of the log into evidence."""

    nuisance_fit: FittedNuisances
    further_fit: FurtherFit | None
    predictions: UserArray | None  # The user's own, in place of an outcome model.
    propensity_rows: float
    every_propensity_rows: float
    carrying: CarryingFit | None  # If the models adjust for groups.
    neighbourhoods: Neighbourhoods | None = None
    interval: IntervalKind = field(default_factory=Fixed)

    def of_batch(self, log: Log) -> Evidence:
        nuisances = self.nuisance_fit.estimates(log)
        evidence = self.evidence(log, self.further_fit.added_to(nuisances, log) if self.further_fit else nuisances)
        evidence = self.neighbourhoods.added_to(evidence, log.unit) if self.neighbourhoods else evidence
        return evidence.for_interval(self.interval, log.time)

    def evidence(self, log: Log, nuisances: Nuisances) -> Evidence:
        dependent = log.dependent
        correction = nuisances.correction
        mean = log.census.mean_outcome
        outcome_type = ObservedOutcome(range=log.outcome_range, mean=mean, sign=log.sign, correction=correction)
        logging = nuisances.for_evidence
        carrying = self.carrying.of_rows(log, nuisances.logging) if self.carrying else None
        supported = logging.supported & carrying.reached if carrying else logging.supported
        return log.space.evidence(
            nuisances,
            self.predictions.predictions(log) if self.predictions else None,
            sample=log.for_models(log.sample if dependent is None else dependent),
            propensity=logging.propensity,
            supported=supported if correction is None else supported & correction.observable,
            outcome_type=outcome_type.with_response(nuisances.response),
            clustered=dependent is not None,
            copies=_MOST_COPIES if log.roles.count and dependent is None else 1.0,
            propensity_rows=self.propensity_rows,
            every_propensity=nuisances.every_propensity,
            every_propensity_rows=self.every_propensity_rows,
            carrying=carrying,
            thin=thin_propensities(log),
            scope=log.scope,
            others=further_outcomes(log, nuisances),
        )


@dataclass(frozen=True, eq=False)
class _NewBatch:
    log: Log
    model: _EvidenceModel

    @property
    def evidence(self) -> Evidence:
        return self.model.of_batch(self.log)

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        return self.model.of_batch(self.log.take(rows))


@dataclass(frozen=True, eq=False)
class ModelledLog:
    """It is itself a `Batch`: the rows in memory."""

    source: LogSource
    nuisances: Nuisances
    evidence: Evidence
    _model: _EvidenceModel

    @classmethod
    def of(
        cls,
        source: LogSource,
        models: NuisanceModels,
        *,
        outcomes: bool = False,
        every_propensity: bool = False,
        predictions: UserArray | None = None,
    ) -> Self:
        """`outcomes` and `every_propensity` say what to estimate, beside the logged action's propensity."""
        source = screened_with_models(source, models.seed)
        log = source.log
        nuisances, fit = log.space.fit_nuisances(log, models, outcomes=outcomes, every_propensity=every_propensity)
        further_fit = None
        if fit.plan and (log.sample.history or log.other_outcomes):
            nuisances, further_fit = FurtherFit.of(log, models, fit.plan, nuisances)
        # A trial's propensities are simple to estimate, so their error keeps shrinking with more rows.
        fitted_rows = np.inf if log.roles.randomised else models.propensity_rows(log.sample)
        model = _EvidenceModel(
            nuisance_fit=fit,
            further_fit=further_fit,
            predictions=predictions,
            propensity_rows=np.inf if log.roles.records_propensities else fitted_rows,
            every_propensity_rows=fitted_rows if every_propensity and not shows_every_propensity(log) else np.inf,
            carrying=CarryingFit.of(log, nuisances.logging, models.seed) if log.groups else None,
        )
        evidence = model.evidence(log, nuisances)
        if predictions is None:
            evidence = evidence.with_cluster_levels(log)
        if log.may_be_confounded and (neighbourhoods := Neighbourhoods.of(evidence, log.unit, models.seed)):
            evidence = neighbourhoods.added_to(evidence, log.unit)
            model = replace(model, neighbourhoods=neighbourhoods)
        return cls(source, nuisances, evidence, model)

    def with_interval(self, interval: IntervalKind) -> Self:
        evidence = self.evidence.for_interval(interval, self.log.time)
        return replace(self, evidence=evidence, _model=replace(self._model, interval=interval))

    @property
    def log(self) -> Log:
        return self.source.log

    @property
    def has_own_predictions(self) -> bool:
        return self._model.predictions is not None

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        return self.evidence.take(rows)

    @property
    def further_fit(self) -> FurtherFit | None:
        return self._model.further_fit

    def total(self, scorer: Scorer[Scores, Summary], scores_in_memory: Scores) -> Summed[Summary]:
        """The scorer's summary of the whole log. `scores_in_memory` is `scorer.score(self)`."""
        return self.source.total(
            self.on_batches(scorer.score), scorer.summarise, scores_in_memory=scores_in_memory, columns=scorer.columns
        )

    def each_batch(self, score: Callable[[Batch], Scores], columns: Sequence[str]) -> Iterator[Scores]:
        """`score` of every batch in turn, for what is too large to be summed."""
        return self.source.each_batch(self.on_batches(score), in_memory=lambda: score(self), columns=columns)

    def on_batches(self, score: Callable[[Batch], Scores]) -> Callable[[Log], Scores]:
        """`score` as a task for workers. It must not refer to `self`, or each worker would be sent the sample."""
        model = self._model
        return lambda batch: score(_NewBatch(batch, model))
