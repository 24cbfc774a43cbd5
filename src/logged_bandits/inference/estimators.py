"""Estimators of a policy's value, each a pure function that returns per-row terms.

With w = pi(a|x) / e the importance weight of the logged action, d = sum_a pi(a|x) mu(x, a) the model's
guess and r = y - mu(x, a) its residual, every estimate is mean(plain) + mean(normalised) / mean(w).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class EstimatorInputs(NamedTuple):
    """(n,) arrays. Without an outcome model, `direct` is 0 and `residual` is the outcome."""

    weight: np.ndarray
    outcome: np.ndarray
    direct: np.ndarray | float
    residual: np.ndarray
    mass: np.ndarray | float  # The policy's probability on supported actions, which is what the weights average to.
    worst: float  # The two ends of the outcome's range.
    best: float


class Terms(NamedTuple):
    plain: np.ndarray | None = None
    normalised: np.ndarray | None = None


def direct_method(inputs: EstimatorInputs, _: float) -> Terms:
    """d. Its standard error ignores the model's error, so it has no interval."""
    return Terms(np.asarray(inputs.direct))


def importance_sampling(inputs: EstimatorInputs, _: float) -> Terms:
    """w y."""
    return Terms(inputs.weight * inputs.outcome)


def clipped_importance_sampling(inputs: EstimatorInputs, cap: float) -> Terms:
    """min(w, M) y."""
    return Terms(np.minimum(inputs.weight, cap) * inputs.outcome)


def self_normalised(inputs: EstimatorInputs, _: float) -> Terms:
    """sum(w y) / sum(w)."""
    return Terms(normalised=inputs.weight * inputs.outcome)


def doubly_robust(inputs: EstimatorInputs, _: float) -> Terms:
    """d + w r. Unbiased if e or mu is right and neither was fitted on these rows."""
    return Terms(inputs.direct + inputs.weight * inputs.residual)


def self_normalised_doubly_robust(inputs: EstimatorInputs, _: float) -> Terms:
    """mean(d) + sum(w r) / sum(w)."""
    return Terms(np.asarray(inputs.direct), inputs.weight * inputs.residual)


def switch(inputs: EstimatorInputs, cap: float) -> Terms:
    """d + 1(w <= M) w r: the direct method at M = 0, doubly robust at infinity."""
    return Terms(inputs.direct + (inputs.weight <= cap) * inputs.weight * inputs.residual)


def shrinkage(inputs: EstimatorInputs, scale: float) -> Terms:
    """d + r lambda w / (w^2 + lambda): the direct method at lambda = 0, doubly robust at infinity."""
    if scale == 0:
        return Terms(np.asarray(inputs.direct))
    return Terms(inputs.direct + inputs.residual * inputs.weight / (inputs.weight**2 / scale + 1))


def log_smoothing(inputs: EstimatorInputs, strength: float) -> Terms:
    """log(1 + lambda w y) / lambda, with y scaled from the worst outcome (0) to the best (1) and back."""
    span = inputs.best - inputs.worst
    scaled = (inputs.outcome - inputs.worst) / (span or 1.0)
    weight = inputs.weight.clip(min=0)  # It is under 0 only where a row carries a contrast to other groups.
    return Terms(inputs.worst * inputs.mass + span * np.log1p(strength * weight * scaled) / strength)


# From some rows' inputs and sampling weights, and the number of all the rows.
Tuner = Callable[[EstimatorInputs, np.ndarray, int], float]


def _least_error(terms: Callable[[EstimatorInputs, float], Terms], power: int) -> Tuner:
    """Tune by the least SE^2 + bias^2, over the quantiles of the positive weights raised to `power`."""

    def tune(inputs: EstimatorInputs, sampling_weight: np.ndarray, rows: int) -> float:
        positive = inputs.weight[inputs.weight > 0]
        if not positive.size:
            return np.inf
        unbiased = np.average(np.asarray(doubly_robust(inputs, np.nan).plain), weights=sampling_weight)

        def error(parameter: float) -> float:
            plain = np.asarray(terms(inputs, parameter).plain)
            value = np.average(plain, weights=sampling_weight)
            return float(np.var(sampling_weight * (plain - value), ddof=1) / rows + (value - unbiased) ** 2)

        return float(min([np.inf, *np.quantile(positive, [0.99, 0.95, 0.9, 0.75, 0.5]) ** power], key=error))

    return tune


@dataclass(frozen=True)
class Estimator:
    terms: Callable[[EstimatorInputs, float], Terms]
    uses_model: bool
    uses_weights: bool = True
    biased: bool = False
    parameter: Tuner | None = None
    marginal: bool = False  # Whether its weights are those of groups of like actions.

    @property
    def tunes_on_rows(self) -> bool:
        return self.uses_model and self.parameter is not None

    def why_no_verdict(self, *, recorded_propensities: bool) -> str | None:
        if not self.uses_weights:
            return "the direct method has no valid interval, since it ignores the outcome model's error"
        if self.marginal:
            return "the marginal estimator is biased unless the outcome model is right within each group of items"
        if self.biased:
            return "this estimator is biased by design, so its interval may not cover the true value"
        if not self.uses_model and not recorded_propensities:
            return "weighting with estimated propensities has no valid interval"
        return None


ESTIMATORS = {
    "dr": Estimator(doubly_robust, uses_model=True),
    "dm": Estimator(direct_method, uses_model=True, uses_weights=False),
    "ips": Estimator(importance_sampling, uses_model=False),
    "clipped-ips": Estimator(
        clipped_importance_sampling,
        uses_model=False,
        biased=True,
        parameter=lambda inputs, weight, rows: rows**0.5,
    ),
    "snips": Estimator(self_normalised, uses_model=False),
    "sndr": Estimator(self_normalised_doubly_robust, uses_model=True),
    "switch": Estimator(switch, uses_model=True, biased=True, parameter=_least_error(switch, 1)),
    "shrinkage": Estimator(shrinkage, uses_model=True, biased=True, parameter=_least_error(shrinkage, 2)),
    "log-smoothing": Estimator(
        log_smoothing,
        uses_model=False,
        biased=True,
        parameter=lambda inputs, weight, rows: rows**-0.5,
    ),
    "marginal": Estimator(doubly_robust, uses_model=True, marginal=True),
}
