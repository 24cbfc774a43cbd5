"""How the outcome and propensity models are made: ours, unless the user gave an estimator."""

from dataclasses import dataclass, replace
from typing import Any, Self

from logged_bandits.base.effort import Effort
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import FitModel, StratifiedFolds, cross_fit
from logged_bandits.nuisance.user_models import UserLogits, UserOutcomes, is_classifier
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.outcome import OutcomeFit, fit_outcome
from logged_bandits.regression.propensity import fit_propensity, most_rows_used

# Further rows do not shrink the models' errors. In simulations, those add a third of the standard error that the rows
# which they were fitted on would give.
_ROWS_FOR_EACH_FITTED = 10


@dataclass(frozen=True)
class NuisanceModels:
    effort: Effort = "normal"
    seed: int = 0
    outcome_model: Any = None
    propensity_model: Any = None

    def for_other_outcomes(self) -> Self:
        """The user's classifier was meant for the main outcome, and another need not be yes or no."""
        return replace(self, outcome_model=None) if is_classifier(self.outcome_model) else self

    def fit_outcome(self, sample: Sample) -> OutcomeFit:
        """The model of all these rows, with out-of-fold predictions for them. Ours yields those as it is fitted."""
        if self.outcome_model is None:
            return self._our_outcome(sample)
        return self.fit_with_folds(self.outcome_predictor, sample)

    def fit_with_folds(self, fit: FitModel, sample: Sample) -> OutcomeFit:
        """`fit_outcome` for any model, by cross-fitting."""
        predictor = fit(sample)
        folds = StratifiedFolds(self.effort, self.seed).folds_of_sample(sample)
        fits = cross_fit({"outcome": fit}, {"outcome": sample}, folds)
        return OutcomeFit(predictor, fits["outcome"].out_of_fold)

    def outcome_predictor(self, sample: Sample) -> Predictor:
        if self.outcome_model is None:
            return self._our_outcome(sample).predictor
        return UserOutcomes.fit(self.outcome_model, sample, self.seed)

    def _our_outcome(self, sample: Sample) -> OutcomeFit:
        fit = sample.structure.fit_outcome if sample.structure else fit_outcome
        return fit(sample, effort=self.effort, seed=self.seed)

    def fit_response(self, sample: Sample) -> Predictor:
        """The logits of a `response_sample`."""
        return fit_propensity(sample, effort=self.effort, seed=self.seed)

    def fit_propensity(self, sample: Sample) -> Predictor:
        """It predicts logits. Ours are to be added to the sample's offset, if it has one."""
        if self.propensity_model is None:
            fit = sample.structure.fit_propensity if sample.structure else fit_propensity
            return fit(sample, effort=self.effort, seed=self.seed)
        return UserLogits.fit(self.propensity_model, sample, self.seed)

    def propensity_rows(self, sample: Sample) -> int:
        """An estimate that rests on the propensity model is at most as precise as this many rows would make it."""
        most = len(sample) if self.propensity_model is not None else most_rows_used(sample.n_actions, self.effort)
        return _ROWS_FOR_EACH_FITTED * min(len(sample), most)
