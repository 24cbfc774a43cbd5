"""A log's rows with their models: all in memory, or a sample that stands for a stream."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.merging import Summary
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog, LargeLog, most_rows
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.nuisance.halves import Halves
from logged_bandits.nuisance.logging_policy import LoggingPolicy, evident_propensities, shows_every_propensity

# Empty regions are searched for in the sample at most, so only missing weight can show those that it lacks.
_SHORTFALL_OF_STREAM = 0.001


@dataclass(frozen=True, eq=False)
class Rows:
    log: Log  # In memory: the whole log, a random sample of it or, if none is needed, its first rows.
    large: LargeLog | None  # The whole log, if it is streamed.
    representative: bool = True
    sampled_share: float | None = None

    @classmethod
    def of(cls, log: AnyLog, sample_rows: int | None, seed: int, *, needs_sample: bool = True) -> Self:
        fits = len(log) <= most_rows(log, sample_rows)
        if fits and isinstance(log, Log):
            return cls(log, None)
        large = LargeLog.of(log) if isinstance(log, Log) else log
        if not (fits or needs_sample):
            return cls(large.first_rows(), large, representative=False)
        held, share = large.sample(sample_rows, seed)
        return cls(held, None) if share == 1 else cls(held, large, sampled_share=share)

    def modelled(
        self, models: NuisanceModels, *, outcomes: bool | UserArray, every_propensity: bool = False
    ) -> "ModelledRows":
        """`outcomes` says whether to model them, or is the user's own predictions."""
        log, given = self.log, outcomes if isinstance(outcomes, UserArray) else None
        if self.large is None:
            logging, scorer = LoggingPolicy.of(log, models), None
            predicted = models.cross_fit_outcomes(log.adjusting) if outcomes is True else None
            evidence = Evidence.of(log, logging, given.predictions(log) if given else predicted)
            if every_propensity:
                evidence = replace(evidence, every_propensity=logging.every_propensity(log, models))
        else:
            halves = None
            if self.representative:
                halves = Halves.fit(log, models, outcomes=outcomes is True, every_propensity=every_propensity)
            scorer = _Scorer(halves, given, float(np.median(log.sample.outcome)), every_propensity)
            logging, evidence = scorer.score(log)
        fitted_rows = models.propensity_rows(log.sample)
        if log.propensity is None:
            evidence = replace(evidence, propensity_rows=fitted_rows)
        elif self.large:
            evidence = replace(evidence, tolerated_shortfall=_SHORTFALL_OF_STREAM)
        if every_propensity and not shows_every_propensity(log):
            evidence = replace(evidence, every_propensity_rows=fitted_rows)
        return ModelledRows(**vars(self), logging=logging, evidence=evidence, scorer=scorer)

    def facts(self, command: str, seed: int) -> dict[str, Any]:
        """The fields that every result has about its log."""
        log, census, roles = self.log, self.log.census, self.log.roles
        return {
            "command": command,
            "version": version("logged-bandits"),
            "seed": seed,
            "rows": census.rows,
            "dropped_rows": sum(census.dropped.values()),
            "sample_rows": None if self.large is None else len(log) * self.representative,
            "clusters": None if census.clusters is None else len(census.clusters),
            "action": roles.action,
            "actions": list(log.actions),
            "outcome": roles.outcome,
            "success": roles.success,
            "minimize": roles.minimize,
            "outcome_range": log.outcome_range,
            "features": log.features,
            "propensities": "recorded" if roles.records_propensities else "estimated",
            "randomised": roles.randomised,
            "logged_shares": census.logged_shares,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelledRows(Rows):
    logging: LoggingPolicy
    evidence: Evidence
    scorer: "_Scorer | None"

    def summed(
        self, summarise: Callable[[Log, Evidence], Summary], more_columns: Iterable[str] = ()
    ) -> tuple[Summary, list[Notice]]:
        """The summary of the whole log, and what could not be read in its batches."""
        if self.large is None or self.scorer is None:
            return summarise(self.log, self.evidence), []
        scorer = self.scorer  # Or the task would carry the whole sample to each worker.

        def of_batch(batch: Log) -> tuple[Summary, dict[object, Notice]]:
            return summarise(batch, scorer.score(batch)[1]), by_kind(batch.warnings)

        summary, notices = self.large.summed(of_batch, self.log.encoder, more_columns, "Scoring every row")
        # A gap that the sample lacked is still part of this log.
        return summary, [notice for notice in notices.values() if notice.code != "unexpected_missing"]

    def checked(self, from_batches: list[Notice]) -> CheckResult:
        """The checks of the log. Counts of unread cells in all the batches replace those in the sample."""
        if not self.representative:
            return CheckResult(None, list(self.log.warnings))
        facts, notices = run_checks(CheckInputs(self.log, self.logging, self.evidence.predicted))
        return CheckResult(facts, list((by_kind(notices) | by_kind(from_batches)).values()))


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Turns any rows of a streamed log into evidence."""

    halves: Halves | None
    given: UserArray | None
    median_outcome: float
    every_propensity: bool

    def score(self, log: Log) -> tuple[LoggingPolicy, Evidence]:
        halves = self.halves
        estimated = halves.propensities(log) if halves else None
        logging = LoggingPolicy.given(log, halves.gaps if halves else [], estimated)
        predicted = self.given.predictions(log) if self.given else halves.expected_outcomes(log) if halves else None
        evidence = Evidence.of(log, logging, predicted, self.median_outcome)
        if self.every_propensity:
            every = estimated if logging.estimated is None else logging.estimated
            evidence = replace(evidence, every_propensity=evident_propensities(log) if every is None else every)
        return logging, evidence
