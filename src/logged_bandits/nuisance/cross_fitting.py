"""Estimates for each row from models that never saw its fold, in fitting, tuning or calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.user_models import UserLogits, UserOutcomes
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.outcome import OutcomeFit, fit_outcome
from logged_bandits.regression.propensity import fit_propensity, most_rows_used

# Our models have a fixed size, so their bias levels off. In simulations it nears a standard error of this many rows.
_MOST_ROWS_OF_PRECISION = 100_000
_ROWS_FOR_TWO_FOLDS = 50_000  # Half of that already fits the models well, at under a third of the cost.


@dataclass(frozen=True)
class NuisanceModels:
    """How the outcome and propensity models are made: ours, unless the user gave an estimator."""

    effort: Effort = "normal"
    seed: int = 0
    outcome_model: Any = None
    propensity_model: Any = None

    def fit_outcome(self, sample: Sample) -> OutcomeFit:
        if self.outcome_model is None:
            return fit_outcome(sample, effort=self.effort, seed=self.seed)
        return OutcomeFit(UserOutcomes.fit(self.outcome_model, sample, self.seed), self.cross_fit_outcomes(sample))

    def cross_fit_outcomes(self, sample: Sample) -> np.ndarray:
        """(n, k) expected outcomes."""
        return self.cross_fit(
            sample, lambda train, x: self.outcome_predictor(train).predict(x), "Modelling the outcome"
        )

    def outcome_predictor(self, sample: Sample) -> Predictor:
        if self.outcome_model is None:
            return fit_outcome(sample, effort=self.effort, seed=self.seed).predictor
        return UserOutcomes.fit(self.outcome_model, sample, self.seed)

    def fit_propensity(self, sample: Sample) -> Predictor:
        if self.propensity_model is None:
            return fit_propensity(sample, effort=self.effort, seed=self.seed)
        return UserLogits.fit(self.propensity_model, sample, self.seed)

    def cross_fit_propensities(self, sample: Sample) -> np.ndarray:
        """(n, k) probabilities, 0 where an action is not available."""
        logits = self.cross_fit(
            sample, lambda train, x: self.fit_propensity(train).predict(x), "Modelling who got which action"
        )
        return softmax(logits, sample.available)

    def propensity_rows(self, sample: Sample) -> int:
        """The most rows whose precision an estimate may claim, if it rests on the propensity model."""
        if self.propensity_model is not None:
            return len(sample)
        return min(len(sample), most_rows_used(sample.n_actions, self.effort), _MOST_ROWS_OF_PRECISION)

    def cross_fit(
        self, sample: Sample, predict: Callable[[Sample, np.ndarray], np.ndarray], label: str | None = None
    ) -> np.ndarray:
        plenty = self.effort == "normal" and len(sample) >= _ROWS_FOR_TWO_FOLDS
        fold = assign_folds(
            sample, 2 if self.effort == "quick" or plenty else 5, seed=self.seed, purpose="cross-fitting"
        )
        if not fold.any():
            return predict(sample, sample.x)  # One row or cluster: a part of a log, whose fit is no evidence.
        folds = [fold == held_out for held_out in np.unique(fold)]
        jobs = ((sample.take(~rows), sample.x[rows]) for rows in folds)
        estimates = np.empty((len(sample), sample.n_actions))
        for rows, predicted in zip(
            folds, distributed_map(lambda job: predict(*job), jobs, label=label, count=len(folds)), strict=True
        ):
            estimates[rows] = predicted
        return estimates
