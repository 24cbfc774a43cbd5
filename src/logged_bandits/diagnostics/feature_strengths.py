"""How strongly the observed features sway the choice of action, on the scale of Gamma."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import chdtri

from logged_bandits.base.hashing import some_rows
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.softmax_regression import log_loss

_FEATURES_NAMED = 5
_FALSE_ALARM_CHANCE = 0.001
_MOST_CELLS = 2_000_000
_SEARCH = {"maxiter": 20, "gtol": 1e-5, "ftol": 1e-12}


@dataclass(frozen=True)
class FeatureStrength:
    feature: str
    gamma: float  # The 95th percentile over the rows.
    largest: float


def feature_strengths(sample: Sample, owners: Sequence[str], penalty: float = 1.0) -> list[FeatureStrength]:
    """For the strongest features: how far leaving one out of a logistic model moves the logged action's odds.

    It is a yardstick and no limit on what is hidden: correlated features understate it. A feature whose pull
    is within chance gets 1.
    """
    if not owners:
        return []
    most = int(np.clip(_MOST_CELLS // (len(owners) * sample.n_actions), 2000, 20_000))
    sample = sample.take(some_rows(len(sample), most))
    scaler = Scaler.fit(sample.x)
    z = np.column_stack([scaler.transform(sample.x), np.ones(len(sample))])
    owner = np.array([*owners, *(owners[column] for column in scaler.gappy), None])
    barred = np.where(sample.available, 0.0, -np.inf).T.copy()

    def fit(columns: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.ascontiguousarray(z[:, columns].T)
        # Whitened by the curvature at even odds, a few steps suffice however the features are correlated.
        spread, axes = np.linalg.eigh((x * sample.weight) @ x.T / sample.n_actions + penalty * np.eye(len(x)))
        unit = axes / np.sqrt(spread)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = start + unit @ flat.reshape(start.shape)
            value, gradient = log_loss(slopes.T @ x + barred, sample.action, sample.weight)
            return value + penalty * np.sum(slopes**2) / 2, (unit.T @ (x @ gradient.T + penalty * slopes)).ravel()

        best = scipy.optimize.minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=_SEARCH)
        slopes = start + unit @ best.x.reshape(start.shape)
        chance = softmax((slopes.T @ x + barred).T)[sample.logged].clip(1e-9, 1 - 1e-9)
        return slopes, np.log(chance / (1 - chance))

    slopes, log_odds = fit(np.ones(len(owner), bool), np.zeros((len(owner), sample.n_actions)))
    ranked = sorted(dict.fromkeys(owners), key=lambda name: -np.var(z[:, owner == name] @ slopes[owner == name]))

    rows_worth_one = np.mean(sample.weight**2 * rows_per_choice(sample)) / sample.weight.mean()

    def strength(name: str) -> FeatureStrength:
        without = fit(owner != name, slopes[owner != name])[1]
        deviance = 2 * sample.weight @ (np.logaddexp(0, -without) - np.logaddexp(0, -log_odds)) / rows_worth_one
        freedom = np.sum(owner == name) * (np.count_nonzero(np.bincount(sample.action)) - 1)
        if deviance <= chdtri(max(freedom, 1), _FALSE_ALARM_CHANCE):
            return FeatureStrength(name, 1.0, 1.0)
        ratios = np.exp(np.abs(log_odds - without))
        return FeatureStrength(name, float(np.quantile(ratios, 0.95)), float(ratios.max()))

    return sorted(parallel_map(strength, ranked[:_FEATURES_NAMED]), key=lambda one: -one.gamma)


def yardstick(log: Log) -> list[FeatureStrength]:
    """The features' strengths; none for a trial, which has no hidden confounding, or if actions are not labels."""
    if log.roles.randomised or not log.space.compares_labels:
        return []
    return feature_strengths(log.sample, log.encoder.owners)
