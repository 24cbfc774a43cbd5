"""The cross-fitted models of an outcome beside the main one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from logged_bandits.logs.follow_up import FollowUp
from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.carrying import sharing_contrasts
from logged_bandits.nuisance.cross_fitting import FitModel, cross_fit, predict_out_of_fold, probe_rows
from logged_bandits.nuisance.disagreement import outcome_error, refit_variances
from logged_bandits.nuisance.fold_plans import Fold, FoldPlan
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import MOST_UNSEEN_SHARE, response_chances, response_sample, unseen_share
from logged_bandits.predictors.protocol import Predictor

# Why it gets no interval: some kinds of case practically never have it, or it is seen only while a case is followed.
Doubt = Literal["never seen", "cut short"]

_CUT_SHORT = 3.0  # Standard errors.


class OtherEstimates(NamedTuple):
    predicted: np.ndarray  # (n, k)
    response: np.ndarray | None  # (n,) if some of its cells are missing.
    outcome_error: np.ndarray | None
    doubt: Doubt | None


@dataclass(frozen=True, eq=False)
class OtherFit:
    outcome: OtherOutcome
    predictors: Mapping[str, list[Predictor]]  # By model, each fold's.
    outcome_error: np.ndarray | None = None
    doubt: Doubt | None = None

    @classmethod
    def of(
        cls, log: Log, outcome: OtherOutcome, models: NuisanceModels, plan: FoldPlan, judged: np.ndarray | None
    ) -> tuple[OtherEstimates, Self]:
        """With the estimates for the log's own rows. `judged` is given if the propensities may be biased."""
        views = _views(log, outcome)
        own = models.for_other_outcomes()
        wanted: dict[str, FitModel] = {"outcome": sharing_contrasts(own.outcome_predictor_of_observed, log)}
        wanted |= {"response": own.fit_response} if outcome.missing else {}
        fits = cross_fit(wanted, views, plan.folds(log), keep_predictors=plan.places_new_rows)
        predictions = {name: one.out_of_fold for name, one in fits.items()}
        fit = cls(outcome, {name: one.predictors for name, one in fits.items()})
        if judged is not None and views["outcome"].observed.any():
            variances = refit_variances(np.array(fits["outcome"].probed), judged[probe_rows(log.cases)])
            fit = replace(fit, outcome_error=outcome_error(variances, views["outcome"], predictions["outcome"]))
        response = fit._from(views, predictions).response
        if response is not None and unseen_share(views["outcome"], response) > MOST_UNSEEN_SHARE:
            fit = replace(fit, doubt="never seen")
        elif _is_cut_short(log.sample.follow_up, views["outcome"], predictions["outcome"]):
            fit = replace(fit, doubt="cut short")
        return fit._from(views, predictions), fit

    def estimates(self, batch: Log, folds: Sequence[Fold]) -> OtherEstimates:
        views = _views(batch, self.outcome)
        return self._from(
            views, {name: predict_out_of_fold(each, views[name], folds) for name, each in self.predictors.items()}
        )

    def _from(self, views: Mapping[str, Sample], predictions: Mapping[str, np.ndarray]) -> OtherEstimates:
        response = response_chances(predictions["response"], views["response"]) if self.outcome.missing else None
        return OtherEstimates(predictions["outcome"], response, self.outcome_error, self.doubt)


def _is_cut_short(follow_up: FollowUp | None, sample: Sample, predicted: np.ndarray) -> bool:
    """Among the cases without an event, do those that were followed for longer have more of it?

    A harm that makes patients leave goes the other way, and is seen in full.
    """
    if follow_up is None or not follow_up.censored.any():
        return False
    rows = sample.observed & (follow_up.censored | (follow_up.time >= follow_up.horizon))
    action = sample.action[rows]

    def within_actions(values: np.ndarray) -> np.ndarray:
        return values[rows] - (np.bincount(action, values[rows]) / np.bincount(action).clip(min=1))[action]

    residual = sample.outcome - predicted[sample.logged]
    counts_absence = sample.binary and np.nanmean(sample.outcome) > 0.5
    terms = within_actions(-residual if counts_absence else residual) * within_actions(
        follow_up.time.clip(max=follow_up.horizon)
    )
    sums = np.bincount(np.unique(sample.group[rows], return_inverse=True)[1], terms)
    return bool(sums.sum() > _CUT_SHORT * np.sqrt(sums @ sums) + 1e-9)


def _views(log: Log, outcome: OtherOutcome) -> dict[str, Sample]:
    sample = replace(log.adjusting, outcome=log.other_values[outcome.column], binary=outcome.binary, follow_up=None)
    return {"outcome": sample.on_grid()} | ({"response": response_sample(sample)} if outcome.missing else {})
