"""Least squares with fixed effects, for score tests whose errors are clustered on the unit."""

from collections.abc import Sequence

import numpy as np

from logged_bandits.logs.agreement import group_sums
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.screening.chance import MOST_COLUMNS, numbered, z_of_sums

_SWEEPS = 8  # Over two sets of fixed effects. One would do in a balanced panel.


def standard_features(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the columns that go most with the outcome, and their values on a common scale."""
    x = Scaler.fit(sample.x).transform(sample.x)[:, : sample.x.shape[1]]
    strengths = np.abs(np.nan_to_num(sample.outcome - np.nanmean(sample.outcome)) @ x)
    columns = np.sort(np.argsort(-strengths, kind="stable")[:MOST_COLUMNS])
    return columns, x[:, columns]


def with_hinges(x: np.ndarray) -> np.ndarray:
    """Standardised features, and the terms that let a line in each bend at its mean and one deviation either side."""
    return np.hstack([x, *((x - knot).clip(min=0) for knot in (-1, 0, 1))])


def strongest_products(taken: np.ndarray, x: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Of the products of an action's column and a feature, those that go most with what neither explains alone."""
    left = Regression(np.hstack([x, taken])).residuals(outcome[:, None])
    strengths = np.abs(((taken - taken.mean(axis=0)) * left).T @ x)
    actions, features = np.unravel_index(
        np.argsort(-strengths, axis=None, kind="stable")[:MOST_COLUMNS], strengths.shape
    )
    return taken[:, actions] * x[:, features]


def within_groups(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(n, m) values, less the means of their group. The groups are numbered from 0."""
    return values - (group_sums(values, group) / np.bincount(group)[:, None])[group]


class Regression:
    """Least squares on some columns, and on an indicator for each level of each of the `effects`."""

    def __init__(self, columns: np.ndarray, effects: Sequence[np.ndarray] = ()) -> None:
        self._effects = [numbered(one) for one in effects] or [np.zeros(len(columns), int)]
        self._design = self._within(columns)
        self._inverse = np.linalg.pinv(self._design.T @ self._design, rcond=1e-10, hermitian=True)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return self._inverse @ (self._design.T @ values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """The residuals of (n, m) values, standardised by column. A column that is only rounding error becomes 0."""
        left = self._within(values - self._design @ self.slopes(self._within(values)))
        spread = left.std(axis=0)
        return left / np.where(spread > 1e-6 * values.std(axis=0) + 1e-300, spread, np.inf)

    def z(self, causes: np.ndarray, targets: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """(causes, targets) absolute z statistics, for adding each cause to the regression of each target."""
        left = self.residuals(targets)
        unit = numbered(unit)
        return np.array([z_of_sums(group_sums(one[:, None] * left, unit)) for one in self.residuals(causes).T])

    def _within(self, values: np.ndarray) -> np.ndarray:
        for level in self._effects * (_SWEEPS if len(self._effects) > 1 else 1):
            values = within_groups(values, level)
        return values
