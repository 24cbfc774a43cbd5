"""A user's scikit-learn estimator, standing in for the outcome or the propensity model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.user_inputs import UserInputs

_FEWEST_ROWS = 10  # An action with fewer gets the mean outcome: many estimators cannot fit them.
_MOST_REPEATS = 3  # Of the average row, where repeats stand in for weights.


@dataclass(frozen=True, eq=False, repr=False)
class UserOutcomes:
    """One copy of the estimator per action."""

    name: str
    inputs: UserInputs
    per_action: tuple[Any, ...]  # A fitted estimator, or a number.

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        _check_outcome_model(estimator, sample)
        inputs = UserInputs.of(estimator, sample)
        per_action = []
        for action in range(sample.n_actions):
            rows = sample.action == action
            outcome = sample.outcome[rows]
            weight = sample.weight[rows]
            if not rows.any():
                per_action.append(np.average(sample.outcome, weights=sample.weight))
            elif rows.sum() < _FEWEST_ROWS or not sample.x.shape[1] or np.ptp(outcome) == 0:
                per_action.append(np.average(outcome, weights=weight))
            else:
                per_action.append(_fitted_copy(estimator, inputs, inputs(sample.x[rows]), outcome, weight, seed))
        return cls(type(estimator).__name__, inputs, tuple(per_action))

    def __repr__(self) -> str:
        return f"your own {self.name}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        given = self.inputs(x)
        return np.column_stack(
            [np.full(len(x), one) if isinstance(one, float) else _expected(one, given) for one in self.per_action]
        )


@dataclass(frozen=True, eq=False, repr=False)
class UserJointOutcomes:
    """One copy of the estimator, on the features and an indicator per action."""

    inputs: UserInputs
    model: Any
    n_actions: int

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        _check_outcome_model(estimator, sample)
        inputs = UserInputs.of(estimator, sample)
        x = inputs(sample.x, np.eye(sample.n_actions)[sample.action])
        return cls(inputs, _fitted_copy(estimator, inputs, x, sample.outcome, sample.weight, seed), sample.n_actions)

    def __repr__(self) -> str:
        return f"your own {type(self.model).__name__}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        given = (self.inputs(x, np.tile(one, (len(x), 1))) for one in np.eye(self.n_actions))
        return np.column_stack([_expected(self.model, one) for one in given])


@dataclass(frozen=True, eq=False, repr=False)
class UserLogits:
    """The (n, k) log probabilities of a classifier of the action."""

    inputs: UserInputs
    model: Any  # None where there is nothing to learn from.
    frequencies: np.ndarray

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, seed: int) -> Self:
        if not is_classifier(estimator):
            raise InputError(
                f"{type(estimator).__name__} is not a classifier with predict_proba. Give one as the propensity model."
            )
        inputs = UserInputs.of(estimator, sample)
        model = None
        if sample.x.shape[1] and np.ptp(sample.action):
            model = _fitted_copy(estimator, inputs, inputs(sample.x), sample.action, sample.weight, seed)
        return cls(inputs, model, np.bincount(sample.action, sample.weight, sample.n_actions) / sample.weight.sum())

    def __repr__(self) -> str:
        return f"your own {type(self.model).__name__}"

    def predict(self, x: np.ndarray) -> np.ndarray:
        probabilities = np.tile(self.frequencies, (len(x), 1))
        if self.model is not None:
            probabilities[:, self.model.classes_] = self.model.predict_proba(self.inputs(x))
        return np.log(probabilities.clip(min=1e-12))


def _check_outcome_model(estimator: Any, sample: Sample) -> None:
    if is_classifier(estimator) and not sample.binary:
        raise InputError(f"{type(estimator).__name__} is a classifier, but its target is not 0/1. Give a regressor.")


def _expected(model: Any, x: Any) -> np.ndarray:
    predicted = model.predict_proba(x)[:, -1] if is_classifier(model) else model.predict(x)
    if not np.isfinite(predicted).all():
        raise InputError(f"{type(model).__name__} predicted outcomes that are not finite. Give another model.")
    return predicted


def is_classifier(estimator: Any) -> bool:
    """By its tags. Before fitting, a method may be missing that will be there afterwards, as in a stack."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return hasattr(estimator, "predict_proba")
    from sklearn.utils import get_tags

    kind = get_tags(estimator).estimator_type
    return kind == "classifier" or (kind is None and hasattr(estimator, "predict_proba"))


def _fitted_copy(estimator: Any, inputs: UserInputs, x: Any, target: np.ndarray, weight: np.ndarray, seed: int) -> Any:
    from sklearn import config_context

    with config_context(enable_metadata_routing=False):  # Weights are passed by the keywords that routing replaces.
        try:
            model = _fitted_with_weights(estimator, x, target, weight, seed)
        except Exception as error:  # Each library has its own.
            if inputs.form == "array":
                raise
            raise inputs.refusal(error, x) from error
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise InputError(
            f"{type(model).__name__} is a classifier without predict_proba, and its labels are no expected values. "
            "Wrap it in CalibratedClassifierCV, or give another model."
        )
    return model


def _fitted_with_weights(estimator: Any, x: Any, target: np.ndarray, weight: np.ndarray, seed: int) -> Any:
    from sklearn.base import clone

    copy = clone(estimator)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    if not np.ptp(weight):
        return copy.fit(x, target)
    if keyword := _weight_keyword(copy):
        return copy.fit(x, target, **{keyword: weight})
    # Weights may depend on the outcome, so an estimator that takes none gets each row in proportion to its own.
    ends = np.cumsum(weight) * min(1 / weight.min(), _MOST_REPEATS / weight.mean())
    rows = np.repeat(np.arange(len(x)), np.diff(np.r_[0, np.round(ends)]).astype(int))
    return copy.fit(x.take(rows, axis=0), target[rows])


def _weight_keyword(estimator: Any) -> str | None:
    """By which `fit` passes weights on to the model at the end of a pipeline or a search."""
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (keyword := _weight_keyword(last)) and f"{name}__{keyword}"
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _weight_keyword(estimator.estimator)
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
