"""A user's scikit-learn estimator, standing in for the outcome or the propensity model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logged_bandits.core.errors import InputError
from logged_bandits.core.predictors import Scaler
from logged_bandits.core.sample import Sample

_FEWEST_ROWS = 10  # An action with fewer gets the mean outcome: many estimators cannot fit them.


@dataclass(frozen=True, eq=False, repr=False)
class UserOutcomes:
    """One copy of the estimator per action, on standardised features with their gaps filled."""

    name: str
    scaler: Scaler
    per_action: tuple[Any, ...]  # A fitted estimator, or a number.

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        if _is_classifier(estimator) and not sample.binary:
            raise InputError(
                f"{type(estimator).__name__} is a classifier, but the outcome is not 0/1. Give a regressor."
            )
        scaler = Scaler.fit(sample.x)
        x, per_action = scaler.transform(sample.x), []
        for action in range(sample.n_actions):
            rows = sample.action == action
            outcome, weight = sample.outcome[rows], sample.weight[rows]
            if not rows.any():
                per_action.append(np.average(sample.outcome, weights=sample.weight))
            elif rows.sum() < _FEWEST_ROWS or not x.shape[1] or np.ptp(outcome) == 0:
                per_action.append(np.average(outcome, weights=weight))
            else:
                per_action.append(_fitted_copy(estimator, x[rows], outcome, weight, seed))
        return cls(type(estimator).__name__, scaler, tuple(per_action))

    def __repr__(self) -> str:
        return f"your own {self.name}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        scaled, predicted = self.scaler.transform(x), np.empty((len(x), len(self.per_action)))
        for action, model in enumerate(self.per_action):
            if isinstance(model, float):
                predicted[:, action] = model
            else:
                predicted[:, action] = (
                    model.predict_proba(scaled)[:, 1] if _is_classifier(model) else model.predict(scaled)
                )
        if not np.isfinite(predicted).all():
            raise InputError(f"{self.name} predicted outcomes that are not finite. Give another outcome model.")
        return predicted


def user_logits(estimator: Any, train: Sample, x: np.ndarray, seed: int) -> np.ndarray:
    """(n, k) log probabilities for `x`, from a classifier of the action that is fitted on `train`."""
    if not _is_classifier(estimator):
        raise InputError(f"{type(estimator).__name__} has no predict_proba. Give a classifier as the propensity model.")
    scaler = Scaler.fit(train.x)
    probabilities = np.tile(np.bincount(train.action, train.weight, train.n_actions) / train.weight.sum(), (len(x), 1))
    if train.x.shape[1] and np.ptp(train.action):
        model = _fitted_copy(estimator, scaler.transform(train.x), train.action, train.weight, seed)
        probabilities[:, model.classes_] = model.predict_proba(scaler.transform(x))
    return np.log(probabilities.clip(min=1e-12))


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")


def _fitted_copy(estimator: Any, x: np.ndarray, target: np.ndarray, weight: np.ndarray, seed: int) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    copy = clone(estimator)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    # A model of the outcome or action given the features is valid without the weights, only less efficient.
    if np.ptp(weight) and has_fit_parameter(copy, "sample_weight"):
        return copy.fit(x, target, sample_weight=weight)
    return copy.fit(x, target)
