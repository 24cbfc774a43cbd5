"""How strongly the observed features sway the choice of action, on the scale of Gamma."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from logged_bandits.core.folds import scramble
from logged_bandits.core.predictors import Scaler
from logged_bandits.core.results import FeatureStrength
from logged_bandits.core.rule import softmax
from logged_bandits.core.sample import Sample
from logged_bandits.engine.parallel import parallel_map

_FEATURES_NAMED, _MOST_CELLS = 5, 4_000_000


def feature_strengths(sample: Sample, owners: Sequence[str], penalty: float = 1.0) -> list[FeatureStrength]:
    """For the strongest features: how far leaving one out of a logistic model moves the logged action's odds.

    It is a yardstick and no limit on what is hidden: correlated features understate it, and noise inflates it.
    """
    if not owners:
        return []
    most = int(np.clip(_MOST_CELLS // (len(owners) * sample.n_actions), 2000, 20_000))
    sample = sample.take(np.argsort(scramble(np.arange(len(sample))))[:most])
    scaler = Scaler.fit(sample.x)
    z = np.column_stack([scaler.transform(sample.x), np.ones(len(sample))])
    owner = np.array([*owners, *(owners[column] for column in scaler.gappy), None])
    barred, taken = np.where(sample.available, 0.0, -np.inf), np.eye(sample.n_actions)[sample.action]

    def fit(columns: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = z[:, columns]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            chances = softmax(x @ flat.reshape(start.shape) + barred)
            gradient = x.T @ (sample.weight[:, None] * (chances - taken))
            return penalty * flat @ flat / 2 - sample.weight @ np.log(
                chances[sample.logged] + 1e-300
            ), gradient.ravel() + penalty * flat

        slopes = minimize(
            loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-12}
        ).x.reshape(start.shape)
        chance = softmax(x @ slopes + barred)[sample.logged].clip(1e-9, 1 - 1e-9)
        return slopes, np.log(chance / (1 - chance))

    slopes, log_odds = fit(np.ones(len(owner), bool), np.zeros((len(owner), sample.n_actions)))
    leading = sorted(dict.fromkeys(owners), key=lambda name: -np.var(z[:, owner == name] @ slopes[owner == name]))[
        :_FEATURES_NAMED
    ]

    def strength(name: str) -> FeatureStrength:
        ratios = np.exp(np.abs(log_odds - fit(owner != name, slopes[owner != name])[1]))
        return FeatureStrength(name, float(np.quantile(ratios, 0.95)), float(ratios.max()))

    return sorted(parallel_map(strength, leading), key=lambda one: -one.gamma)
