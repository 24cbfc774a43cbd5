"""A log of sequences with its weights, and regimes with their cross-fitted models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from logged_bandits.base.errors import InputError, Notice, by_kind, no_verdict_reason
from logged_bandits.base.merging import total
from logged_bandits.base.wording import quoted
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.tally import Tally
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.user_models import is_classifier
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sequences.checks import StepSupport, log_notices, reach_notices, support_by_step
from logged_bandits.sequences.evidence import Limits, UnitTerms, intervals_of
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.reach import Reach, testable_follow
from logged_bandits.sequences.reading import Batch, StepReader
from logged_bandits.sequences.regimes import PRACTICE, GivenRegime
from logged_bandits.sequences.steps import Steps, UnitFolds
from logged_bandits.sequences.terms import Regime
from logged_bandits.sequences.values import ValueModels, fit_values
from logged_bandits.sequences.weights import WeightModels, Weights
from logged_bandits.tables.table import Table

Summary = TypeVar("Summary")


@dataclass(frozen=True, eq=False)
class FittedRegime:
    """It holds no rows, and serves any batch."""

    given: GivenRegime
    folds: UnitFolds
    models: list[ValueModels]  # By fold.
    reach: Reach
    limits: Limits
    notices: list[Notice]

    def unit_terms(self, steps: Steps, weights: Weights, regime: Regime) -> UnitTerms:
        units = len(steps.first)
        found = UnitTerms(np.empty((4, units)), np.empty(units), np.empty(units))
        for rows, models in zip(self.folds.masks(steps), self.models, strict=True):
            if rows.any():
                part = UnitTerms.of(steps.take(rows), weights.take(rows), regime.take(rows), models, self.limits)
                for whole, values in zip(found, part, strict=True):
                    whole[..., rows[steps.first]] = values
        return found


@dataclass(frozen=True, eq=False)
class ModelledUnits:
    source: UnitSource
    models: NuisanceModels
    weight_models: WeightModels
    weights: Weights  # Of the units in memory.
    notices: list[Notice]  # From the checks of the log.

    @classmethod
    def of(cls, source: UnitSource, models: NuisanceModels) -> Self:
        if is_classifier(models.outcome_model):
            raise InputError("With --step, outcome_model is fitted to expected outcomes. Give a regressor.")
        return cls(source, models, *WeightModels.of(source, models), log_notices(source))

    @property
    def steps(self) -> Steps:
        return self.source.held.steps

    @property
    def obstacle(self) -> str | None:
        """Why no interval on this log holds, if that is known."""
        return no_verdict_reason(self.notices)

    def reach(self, regime: Regime) -> Reach:
        return Reach.of(self.steps, self.weights, regime, self.source.history.steps)

    def testable_follow(self, regime: Regime, units: int) -> float:
        return testable_follow(self.steps, self.weights, regime, self.source.history.steps, units)

    def limits(self, reach: Reach, units: int) -> Limits:
        """In a test on so many units. The cap leans on the outcome model, so a user's own gets none."""
        return Limits(reach.steps_tested(units), np.sqrt(units) if self.models.outcome_model is None else np.inf)

    def checked(self, given: GivenRegime, units: int) -> tuple[Regime, Reach, list[Notice]]:
        """For a test on so many units."""
        regime, policy = given.on(self.source.held)
        reach = self.reach(regime)
        subject = "Current practice" if given is PRACTICE else f"Regime {given.name!r}"

        def cure() -> float:
            in_part = replace(given, follow=given.follow / 2).on(self.source.held).regime
            return self.testable_follow(in_part, 0) if given.follow else 1.0

        notices = [*policy.origin.notices, *reach_notices(subject, reach, units, cure)]
        if policy.never_logged:
            message = f"{subject} takes {quoted(policy.never_logged)}, which the log never did. Check the spelling."
            notices.insert(0, Notice("action_never_logged", message))
        return regime, reach, notices

    def fitted(self, given: GivenRegime, units: int) -> FittedRegime:
        regime, reach, notices = self.checked(given, units)
        folds, fits = UnitFolds(self.models.seed, np.zeros(0)), [ValueModels()]
        if given.follow:
            folds, fits = self.cross_fitted(self.steps, self.weights, regime, self.models)
        elif self.source.counts.lost:  # Current practice needs models only for those units, and quick ones do as well.
            models = self.models if self.models.effort == "thorough" else replace(self.models, effort="quick")
            folds, fits = self.cross_fitted(self.steps, self.weights, regime, models)
        return FittedRegime(given, folds, fits, reach, self.limits(reach, units), notices)

    def cross_fitted(
        self, steps: Steps, weights: Weights, regime: Regime, models: NuisanceModels
    ) -> tuple[UnitFolds, list[ValueModels]]:
        """The whole recursion is fitted without each fold, so no unit's outcome shapes the models that score it."""
        stages, folds = self.source.history.stages, UnitFolds.of(steps, models.effort, models.seed)

        def fit(scored: np.ndarray) -> ValueModels:
            return fit_values(steps.take(~scored), weights.take(~scored), regime.take(~scored), stages, models)

        return folds, list(distributed_map(fit, folds.masks(steps), label="Modelling the outcomes"))

    def total(self, summarise: Callable[[Batch, Weights], Summary]) -> tuple[Summary, list[Notice]]:
        """The merged summaries of all the units, and what could not be read in them.

        `summarise` is sent to the workers, so it must not refer to the rows in memory.
        """
        if (buckets := self.source.buckets) is None:
            return summarise(self.source.held, self.weights), []
        task = partial(_summarised, self.source.reader, self.weight_models, summarise)
        found: Any = total(distributed_map(task, buckets.tables(), label="Scoring every unit"))
        return found[0], [one for one in found[1].values() if one.code != "unexpected_missing"]

    def intervals(self, tally: Tally, **changes: Any) -> Intervals:
        return intervals_of(tally, self.source, self.models, **changes)

    def support(self, reaches: Mapping[str, Reach], units: int) -> list[StepSupport]:
        return support_by_step(self.source, self.weights, reaches, units, units / len(self.steps.first))


def _summarised(
    reader: StepReader, weight_models: WeightModels, summarise: Callable[[Batch, Weights], Any], table: Table
) -> Any:
    batch = reader.read(table)
    return batch and (summarise(batch, weight_models.weights(batch.steps)), by_kind(batch.log.notices))
