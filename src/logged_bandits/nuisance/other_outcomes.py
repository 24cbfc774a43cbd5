"""The cross-fitted models of an outcome beside the main one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import FitModel, cross_fit, predict_out_of_fold, probe_rows
from logged_bandits.nuisance.disagreement import outcome_error, refit_variances
from logged_bandits.nuisance.fold_plans import Fold, FoldPlan
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import MOST_UNSEEN_SHARE, response_chances, response_sample, unseen_share
from logged_bandits.predictors.protocol import Predictor


class OtherEstimates(NamedTuple):
    predicted: np.ndarray  # (n, k)
    response: np.ndarray | None  # (n,) if some of its cells are missing.
    outcome_error: np.ndarray | None
    often_unseen: bool  # Whether some kinds of case practically never have it.


@dataclass(frozen=True, eq=False)
class OtherFit:
    outcome: OtherOutcome
    predictors: Mapping[str, list[Predictor]]  # By model, each fold's.
    outcome_error: np.ndarray | None = None
    often_unseen: bool = False

    @classmethod
    def of(
        cls, log: Log, outcome: OtherOutcome, models: NuisanceModels, plan: FoldPlan, judged: np.ndarray | None
    ) -> tuple[OtherEstimates, Self]:
        """With the estimates for the log's own rows. `judged` is given if the propensities may be biased."""
        views = _views(log, outcome)
        own = models.for_other_outcomes()
        wanted: dict[str, FitModel] = {"outcome": own.outcome_predictor_of_observed}
        wanted |= {"response": own.fit_response} if outcome.missing else {}
        fits = cross_fit(wanted, views, plan.folds(log), keep_predictors=plan.places_new_rows)
        predictions = {name: one.out_of_fold for name, one in fits.items()}
        fit = cls(outcome, {name: one.predictors for name, one in fits.items()})
        if judged is not None and views["outcome"].observed.any():
            variances = refit_variances(np.array(fits["outcome"].probed), judged[probe_rows(log.cases)])
            fit = replace(fit, outcome_error=outcome_error(variances, views["outcome"], predictions["outcome"]))
        if (response := fit._from(views, predictions).response) is not None:
            fit = replace(fit, often_unseen=unseen_share(views["outcome"], response) > MOST_UNSEEN_SHARE)
        return fit._from(views, predictions), fit

    def estimates(self, batch: Log, folds: Sequence[Fold]) -> OtherEstimates:
        views = _views(batch, self.outcome)
        return self._from(
            views, {name: predict_out_of_fold(each, views[name], folds) for name, each in self.predictors.items()}
        )

    def _from(self, views: Mapping[str, Sample], predictions: Mapping[str, np.ndarray]) -> OtherEstimates:
        response = response_chances(predictions["response"], views["response"]) if self.outcome.missing else None
        return OtherEstimates(predictions["outcome"], response, self.outcome_error, self.often_unseen)


def _views(log: Log, outcome: OtherOutcome) -> dict[str, Sample]:
    sample = replace(log.adjusting, outcome=log.other_values[outcome.column], binary=outcome.binary, follow_up=None)
    return {"outcome": sample} | ({"response": response_sample(sample)} if outcome.missing else {})
