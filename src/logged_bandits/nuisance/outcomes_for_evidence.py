"""The outcome model as the evidence uses it. Unlike a policy's, it is meant to leave no bias, not to predict best."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.carrying import SharedContrasts, TypicalGroup
from logged_bandits.nuisance.cross_fitting import in_blocks
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.rank_products import LinesAndProducts
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.outcome import OutcomeFit
from logged_bandits.regression.unshrinking import Unshrinking

# Held-out residuals overstate the model's shrinkage, and its own understate it. They are mixed as in Efron's bootstrap.
_HELD_OUT = 0.632


@dataclass(frozen=True, eq=False)
class EvidencePredictor:
    inner: Predictor
    range: tuple[float, float]  # A line may follow a wild value far beyond any outcome.
    unshrinking: Unshrinking | None = None

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.finished(self.inner.predict(x), x)

    def finished(self, of_inner: np.ndarray, x: np.ndarray) -> np.ndarray:
        predicted = of_inner.clip(*self.range)
        return (predicted + self.unshrinking.corrections(x)).clip(*self.range) if self.unshrinking else predicted

    def predict_together(self, new: Sample, wanted: np.ndarray | slice) -> np.ndarray:
        """See `HelpedByOtherRows`."""
        if self.unshrinking is None or new.needs_correction:
            return self.predict(new.x[wanted])
        predicted = in_blocks(self.inner, new.x).clip(*self.range)
        return (predicted + self.unshrinking.corrections_together(new, predicted))[wanted].clip(*self.range)


@dataclass(frozen=True, eq=False)
class EvidenceOutcomes:
    """A user's own model is taken as it is."""

    models: NuisanceModels
    typical: TypicalGroup | None
    range: tuple[float, float]
    unshrinks: bool  # That costs precision, and is of use only where some weights are estimated.

    @classmethod
    def of(cls, log: Log, models: NuisanceModels, other: OtherOutcome | None = None) -> Self:
        """For the main outcome, unless another is given."""
        typical = TypicalGroup.of(log)
        if models.outcome_model is not None:
            return cls(models, typical, (-np.inf, np.inf), unshrinks=False)
        if other:
            return cls(models, typical, other.range, log.may_be_confounded or bool(other.missing))
        ends = log.outcome_range if log.sample.needs_correction else log.census.extremes
        return cls(models, typical, ends, log.may_be_confounded or log.census.keeps_missing_outcomes)

    def fit(self, sample: Sample) -> Predictor:
        observed = sample.observed
        if not observed.any():
            return Constant(np.zeros(sample.n_actions))
        sample = sample if observed.all() else sample.take(observed)
        if sample.history and sample.needs_correction:
            sample = sample.history.corrected(sample, self.models.seed)
        if self.unshrinks:
            return self.from_fit(self.models.fit_outcome(sample), sample)
        return EvidencePredictor(self._sharing(self.models.outcome_predictor(sample)), self.range)

    def from_fit(self, fit: OutcomeFit, training: Sample) -> EvidencePredictor:
        unshrinking = None
        if self.unshrinks:
            predicted = _HELD_OUT * fit.out_of_fold + (1 - _HELD_OUT) * in_blocks(fit.predictor, training.x)
            unshrinking = Unshrinking.of(training, predicted.clip(*self.range), LinesAndProducts.of(training))
        return EvidencePredictor(self._sharing(fit.predictor), self.range, unshrinking)

    def _sharing(self, outcomes: Predictor) -> Predictor:
        return SharedContrasts(outcomes, self.typical) if self.typical else outcomes
