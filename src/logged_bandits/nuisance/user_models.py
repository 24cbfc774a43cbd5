"""A user's scikit-learn estimator, standing in for the outcome or the propensity model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.scaler import Scaler

_FEWEST_ROWS = 10  # An action with fewer gets the mean outcome: many estimators cannot fit them.


@dataclass(frozen=True, eq=False, repr=False)
class UserOutcomes:
    """One copy of the estimator per action, on standardised features with their gaps filled."""

    name: str
    scaler: Scaler
    per_action: tuple[Any, ...]  # A fitted estimator, or a number.

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        _check_outcome_model(estimator, sample)
        scaler = Scaler.fit(sample.x)
        x = scaler.transform(sample.x)
        per_action = []
        for action in range(sample.n_actions):
            rows = sample.action == action
            outcome = sample.outcome[rows]
            weight = sample.weight[rows]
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
        scaled = self.scaler.transform(x)
        return np.column_stack(
            [np.full(len(x), one) if isinstance(one, float) else _expected(one, scaled) for one in self.per_action]
        )


@dataclass(frozen=True, eq=False, repr=False)
class UserJointOutcomes:
    """One copy of the estimator, on the features and an indicator per action."""

    scaler: Scaler
    model: Any
    n_actions: int

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        _check_outcome_model(estimator, sample)
        scaler = Scaler.fit(sample.x)
        x = np.hstack([scaler.transform(sample.x), np.eye(sample.n_actions)[sample.action]])
        return cls(scaler, _fitted_copy(estimator, x, sample.outcome, sample.weight, seed), sample.n_actions)

    def __repr__(self) -> str:
        return f"your own {type(self.model).__name__}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        scaled = self.scaler.transform(x)
        return np.column_stack(
            [_expected(self.model, np.hstack([scaled, np.tile(one, (len(x), 1))])) for one in np.eye(self.n_actions)]
        )


@dataclass(frozen=True, eq=False, repr=False)
class UserLogits:
    """The (n, k) log probabilities of a classifier of the action."""

    scaler: Scaler
    model: Any  # None where there is nothing to learn from.
    frequencies: np.ndarray

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        if not _is_classifier(estimator):
            raise InputError(
                f"{type(estimator).__name__} has no predict_proba. Give a classifier as the propensity model."
            )
        scaler = Scaler.fit(sample.x)
        model = None
        if sample.x.shape[1] and np.ptp(sample.action):
            model = _fitted_copy(estimator, scaler.transform(sample.x), sample.action, sample.weight, seed)
        return cls(scaler, model, np.bincount(sample.action, sample.weight, sample.n_actions) / sample.weight.sum())

    def __repr__(self) -> str:
        return f"your own {type(self.model).__name__}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        probabilities = np.tile(self.frequencies, (len(x), 1))
        if self.model is not None:
            probabilities[:, self.model.classes_] = self.model.predict_proba(self.scaler.transform(x))
        return np.log(probabilities.clip(min=1e-12))


def _check_outcome_model(estimator: Any, sample: Sample) -> None:
    if _is_classifier(estimator) and not sample.binary:
        raise InputError(f"{type(estimator).__name__} is a classifier, but its target is not 0/1. Give a regressor.")


def _expected(model: Any, x: np.ndarray) -> np.ndarray:
    predicted = model.predict_proba(x)[:, -1] if _is_classifier(model) else model.predict(x)
    if not np.isfinite(predicted).all():
        raise InputError(f"{type(model).__name__} predicted outcomes that are not finite. Give another model.")
    return predicted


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
