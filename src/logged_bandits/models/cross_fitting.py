"""Estimates for each row from models that never saw its fold, in fitting, tuning or calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from logged_bandits.core.folds import assign_folds
from logged_bandits.core.predictors import Predictor
from logged_bandits.core.sample import Effort, Sample
from logged_bandits.engine.parallel import parallel_map
from logged_bandits.models.outcome import OutcomeFit, fit_outcome
from logged_bandits.models.propensity import fit_propensity
from logged_bandits.models.user_models import UserLogits, UserOutcomes

_ROWS_FOR_TWO_FOLDS = 50_000  # Half of that already fits the models well, at under a third of the cost.


@dataclass(frozen=True)
class Models:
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

        def predict(train: Sample, x: np.ndarray) -> np.ndarray:
            if self.outcome_model is None:
                return fit_outcome(train, effort=self.effort, seed=self.seed).predictor.predict(x)
            return UserOutcomes.fit(self.outcome_model, train, self.seed).predict(x)

        return self.cross_fit(sample, predict, "Modelling the outcome")

    def fit_propensity(self, sample: Sample) -> Predictor:
        if self.propensity_model is None:
            return fit_propensity(sample, effort=self.effort, seed=self.seed)
        return UserLogits.fit(self.propensity_model, sample, self.seed)

    def cross_fit_propensities(self, sample: Sample) -> np.ndarray:
        """(n, k) probabilities, 0 where an action is not available."""
        logits = self.cross_fit(
            sample, lambda train, x: self.fit_propensity(train).predict(x), "Modelling who got which action"
        )
        return softmax(np.where(sample.available, logits, -np.inf), axis=1)

    def cross_fit(
        self, sample: Sample, predict: Callable[[Sample, np.ndarray], np.ndarray], label: str | None = None
    ) -> np.ndarray:
        plenty = self.effort == "normal" and len(sample) >= _ROWS_FOR_TWO_FOLDS
        fold = assign_folds(
            sample, 2 if self.effort == "quick" or plenty else 5, seed=self.seed, purpose="cross-fitting"
        )
        if not fold.any():
            return predict(sample, sample.x)  # One row or cluster: a part of a log, whose fit is no evidence.
        estimates = np.empty((len(sample), sample.n_actions))

        def fill(held_out: int) -> None:
            estimates[fold == held_out] = predict(sample.take(fold != held_out), sample.x[fold == held_out])

        parallel_map(fill, np.unique(fold), label=label)
        return estimates
