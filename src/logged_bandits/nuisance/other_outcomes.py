"""The cross-fitted models that correct the main outcome, and those of the outcomes beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.sample import NO_WEIGHT, Sample
from logged_bandits.nuisance.cross_fitting import FitModel, Fold, FoldPlan, cross_fit, predict_out_of_fold
from logged_bandits.nuisance.estimates import Nuisances, OtherEstimates
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.outcome_types import Correction, Doubt, FurtherOutcome, ObservedOutcome
from logged_bandits.nuisance.outcomes_for_evidence import EvidenceOutcomes
from logged_bandits.nuisance.response import MOST_UNSEEN_SHARE, response_chances, response_sample, unseen_share
from logged_bandits.predictors.protocol import Predictor


@dataclass(frozen=True, eq=False)
class OtherFit:
    outcome: OtherOutcome
    predictors: Mapping[str, list[Predictor]]  # By model, each fold's.
    doubt: Doubt | None

    @classmethod
    def of(cls, log: Log, outcome: OtherOutcome, models: NuisanceModels, plan: FoldPlan) -> tuple[OtherEstimates, Self]:
        """The estimates for the log's rows, and the fit."""
        views = _views(log, outcome)
        own = models.for_other_outcomes()
        wanted: dict[str, FitModel] = {"outcome": EvidenceOutcomes.of(log, own, outcome).fit}
        wanted |= {"response": own.fit_response} if outcome.missing else {}
        fits = cross_fit(wanted, views, plan.folds(log), keep_predictors=plan.places_new_rows)
        view, predicted = log.for_models(_as_logged(log, outcome)), fits["outcome"].out_of_fold
        response = response_chances(fits["response"].out_of_fold, views["response"]) if outcome.missing else None
        doubt: Doubt | None = None
        if response is not None and unseen_share(view, response) > MOST_UNSEEN_SHARE:
            doubt = "never seen"
        elif log.sample.history and (growth := log.sample.history.growth_of(view, predicted)):
            doubt = "cut short" if growth > 0 else "goes with leaving"
        predictors = {name: one.predictors for name, one in fits.items()}
        return OtherEstimates(predicted, response, doubt), cls(outcome, predictors, doubt)

    def estimates(self, batch: Log, folds: Sequence[Fold]) -> OtherEstimates:
        views = _views(batch, self.outcome)
        predicted = {name: predict_out_of_fold(each, views[name], folds) for name, each in self.predictors.items()}
        response = response_chances(predicted["response"], views["response"]) if self.outcome.missing else None
        return OtherEstimates(predicted["outcome"], response, self.doubt)


def _as_logged(log: Log, outcome: OtherOutcome) -> Sample:
    return replace(log.adjusting, outcome=log.other_values[outcome.column], binary=outcome.binary, history=None)


def _views(log: Log, outcome: OtherOutcome) -> dict[str, Sample]:
    """Neither model learns from censored cases, whose record may be incomplete."""
    sample = whole = _as_logged(log, outcome)
    if (history := log.sample.history) and history.censored.any():
        whole = replace(sample, outcome=np.where(history.censored, np.nan, sample.outcome))
        sample = replace(sample, weight=sample.weight * np.where(history.censored, NO_WEIGHT, 1))
    views = {"outcome": log.for_models(whole)}
    if outcome.missing:
        views["response"] = response_sample(sample, log.space.mediators(log, outcome.column))
    return views


def completeness_weights(log: Log, nuisances: Nuisances, column: str) -> np.ndarray | None:
    """(n,) by which the cases that were followed throughout stand for all, if that other outcome is so corrected."""
    if nuisances.correction is None or not log.sample.needs_correction:
        return None
    return None if nuisances.others[column].doubt == "goes with leaving" else nuisances.correction.weight


class Corrector(Protocol):
    """The cross-fitted models by which a kind of outcome is corrected. It holds no rows."""

    def added_to(self, nuisances: Nuisances, batch: Log, folds: Sequence[Fold]) -> Nuisances:
        """The nuisances, with the outcome's `correction` and any `derived` outcomes added."""


@dataclass(frozen=True, eq=False)
class FurtherFit:
    """What evidence needs beside the action space's models."""

    plan: FoldPlan
    corrector: Corrector | None
    others: Mapping[str, OtherFit]

    @classmethod
    def of(cls, log: Log, models: NuisanceModels, plan: FoldPlan, nuisances: Nuisances) -> tuple[Nuisances, Self]:
        """Return `nuisances` with the further estimates for the log's own rows, and the fit."""
        folds = plan.folds(log)
        corrector = log.roles.outcome_kind.fit_corrector(log, folds, models.seed)
        others = {one.column: OtherFit.of(log, one, models, plan) for one in log.other_outcomes}
        nuisances = replace(nuisances, others={column: estimates for column, (estimates, _) in others.items()})
        fit = cls(plan, corrector, {column: one for column, (_, one) in others.items()})
        return corrector.added_to(nuisances, log, folds) if corrector else nuisances, fit

    def added_to(self, nuisances: Nuisances, batch: Log) -> Nuisances:
        folds = self.plan.folds(batch)
        others = {column: one.estimates(batch, folds) for column, one in self.others.items()}
        nuisances = replace(nuisances, others=others)
        return self.corrector.added_to(nuisances, batch, folds) if self.corrector else nuisances


def further_outcomes(log: Log, nuisances: Nuisances) -> dict[str, FurtherOutcome]:
    found = dict(nuisances.derived)
    for other in log.other_outcomes:
        estimates = nuisances.others[other.column]
        observed = ObservedOutcome(range=other.range, mean=other.total / other.weight)
        if nuisances.correction and (weight := completeness_weights(log, nuisances, other.column)) is not None:
            residual = np.nan_to_num(log.other_values[other.column] - log.sample.at_logged(estimates.predicted))
            correction = Correction((weight - 1) * residual, weight, nuisances.correction.observable)
            observed = replace(observed, correction=correction)
        found[other.column] = FurtherOutcome(
            values=log.other_values[other.column],
            binary=other.binary,
            predicted=estimates.predicted,
            outcome_type=observed.with_response(estimates.response),
            has_limits=estimates.doubt is None,
        )
    return found
