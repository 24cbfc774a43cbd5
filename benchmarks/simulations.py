"""Confounded logs whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SCENARIOS = ("linear", "curved", "binary")


@dataclass(frozen=True)
class World:
    """The features that drive the outcome also drive the choice of action, whose probability is not recorded."""

    scenario: str
    actions: int = 3
    features: int = 5
    effect: float = 1.0  # At 0, no action matters.

    def means(self, x: np.ndarray) -> np.ndarray:
        angle = 2 * np.pi * np.arange(self.actions) / self.actions
        benefit = 0.5 * (x[:, [0]] * np.cos(angle) + x[:, [2]] * np.sin(angle)) + 0.2 * np.cos(angle)
        means = self._risk(x)[:, None] + self.effect * benefit
        return expit(means - 0.5) if self.scenario == "binary" else means

    def draw(self, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        """A log, and its rows' true (n, k) mean outcomes."""
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, self.features))
        leaning = np.linspace(-1, 1, self.actions)
        logits = 0.7 * self._risk(x)[:, None] * leaning + 0.4 * x[:, [3]] * leaning**2
        propensities = 0.9 * softmax(logits, axis=1) + 0.1 / self.actions
        action = (rng.random((rows, 1)) > propensities.cumsum(axis=1)[:, :-1]).sum(axis=1)
        means = self.means(x)
        mean = means[np.arange(rows), action]
        outcome = rng.binomial(1, mean) if self.scenario == "binary" else rng.normal(mean)
        return pd.DataFrame(x).add_prefix("x").assign(action=action, outcome=outcome), means

    def _risk(self, x: np.ndarray) -> np.ndarray:
        if self.scenario == "curved":
            return np.sin(1.5 * x[:, 0]) + (x[:, 1] > 0.3) + 0.5 * x[:, 2] * x[:, 3] - 0.4
        return 0.8 * x[:, 0] + 0.6 * x[:, 1] - 0.4 * x[:, 2]
