"""A log with its nuisance models: the evidence of the rows in memory, and of every batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from logged_bandits.base.merging import Summary
from logged_bandits.evaluation.evidence import TOLERATED_SHORTFALL, Evidence
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.logs.source import LogSource, Scores, Summed
from logged_bandits.nuisance.estimates import NuisanceFit, Nuisances, fit_nuisances
from logged_bandits.nuisance.logging_policy import shows_every_propensity
from logged_bandits.nuisance.models import NuisanceModels

# Empty regions are searched for in the sample at most, so only missing weight can show those that it lacks.
_SHORTFALL_OF_STREAM = 0.001

BatchSummary = TypeVar("BatchSummary", covariant=True)


class Batch(Protocol):
    @property
    def log(self) -> Log: ...

    @property
    def evidence(self) -> Evidence: ...

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        """Of the masked rows alone, which spares the models the others."""


class Scorer(Protocol[Scores, BatchSummary]):
    """What a question does with each batch. It is sent to workers, so it holds models and no rows."""

    @property
    def columns(self) -> Sequence[str]:
        """Those that it reads, beside the roles and the features."""

    def score(self, batch: Batch) -> Scores:
        """What it finds for each row."""

    def summarise(self, log: Log, scores: Scores) -> BatchSummary:
        """Those of several batches merge."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _EvidenceModel:
    """Turns any rows of the log into evidence."""

    nuisance_fit: NuisanceFit
    predictions: UserArray | None  # The user's own, in place of an outcome model.
    median_outcome: float
    propensity_rows: float
    every_propensity_rows: float

    def evidence(self, log: Log, nuisances: Nuisances) -> Evidence:
        gaps_may_be_missed = log.scope != "whole" and log.propensity is not None
        return Evidence(
            sample=log.sample,
            propensity=nuisances.logging.propensity,
            predicted=self.predictions.predictions(log) if self.predictions else nuisances.outcomes,
            supported=nuisances.logging.supported,
            outcome_range=log.outcome_range,
            mean_outcome=log.census.outcome_total / log.census.total_weight,
            median_outcome=self.median_outcome,
            sign=log.sign,
            clustered=log.roles.cluster is not None,
            propensity_rows=self.propensity_rows,
            every_propensity=nuisances.every_propensity,
            every_propensity_rows=self.every_propensity_rows,
            tolerated_shortfall=_SHORTFALL_OF_STREAM if gaps_may_be_missed else TOLERATED_SHORTFALL,
            scope=log.scope,
        )


@dataclass(frozen=True, eq=False)
class _NewBatch:
    log: Log
    model: _EvidenceModel

    @property
    def evidence(self) -> Evidence:
        return self.model.evidence(self.log, self.model.nuisance_fit.estimates(self.log))

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        return _NewBatch(self.log.take(rows), self.model).evidence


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
        log = source.log
        nuisances, nuisance_fit = fit_nuisances(log, models, outcomes=outcomes, every_propensity=every_propensity)
        fitted_rows = models.propensity_rows(log.sample)
        model = _EvidenceModel(
            nuisance_fit=nuisance_fit,
            predictions=predictions,
            median_outcome=float(np.median(log.sample.outcome)),
            propensity_rows=fitted_rows if log.propensity is None else np.inf,
            every_propensity_rows=fitted_rows if every_propensity and not shows_every_propensity(log) else np.inf,
        )
        return cls(source, nuisances, model.evidence(log, nuisances), model)

    @property
    def log(self) -> Log:
        return self.source.log

    def evidence_of(self, rows: np.ndarray) -> Evidence:
        return self.evidence.take(rows)

    def total(self, scorer: Scorer[Scores, Summary], scores_in_memory: Scores) -> Summed[Summary]:
        """The scorer's summary of the whole log. `scores_in_memory` is `scorer.score(self)`."""
        model = self._model  # The task must not refer to `self`, or each worker would be sent the sample.
        return self.source.total(
            lambda batch: scorer.score(_NewBatch(batch, model)),
            scorer.summarise,
            scores_in_memory=scores_in_memory,
            columns=scorer.columns,
        )
