"""Tests that a unit's rows are separate decisions: no carry-over, no feedback, and no leaving because of the action.

Each adds the unit's other actions to a regression on the row's own features, action and period. Those actions are
taken less their propensities, so a test holds if either that regression or the propensities are right. Where something
about a unit sways its actions, each unit has its own intercept too, as in the test of strict exogeneity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.screening.chance import BEYOND_DOUBT, critical_z, is_clear
from logged_bandits.screening.panel import Panel
from logged_bandits.screening.regression import Regression

_SPANS = (1, 4, np.inf)  # In moments. An effect may last one step, fade over a few, or add up.


@dataclass(frozen=True, eq=False)
class SequenceTests:
    """Its arrays are in the panel's order. Each test gives absolute z statistics, which are judged together."""

    panel: Panel
    x: np.ndarray  # (n, d) standardised.
    taken: np.ndarray  # (n, m) what the action was,
    surprise: np.ndarray  # and that less what was expected.
    outcome: np.ndarray  # (n,) NaN where missing.
    within_units: bool

    def across_units(self) -> Self:
        """Within units, carry-over and feedback each show in the other's test too. Across them, they do not."""
        return replace(self, within_units=False)

    def carry_over(self) -> np.ndarray:
        """Do earlier actions go with the outcome?"""
        earlier = np.hstack([self.panel.earlier(self.surprise, span) for span in _SPANS])
        return self._of_outcome(earlier, np.hstack([self._controls, self.surprise]))

    def carries_over_for_some(self) -> bool:
        """Does the last action go with the outcome by the row's features or action, though perhaps not on average?"""
        if self.within_units:  # An effect that differs between the units would pass for that.
            return False
        last = self.panel.earlier(self.surprise)
        kinds = np.hstack([self._own_features, self.surprise])
        rows = ~np.isnan(self.outcome)
        regression = self._regression(np.hstack([self._controls, self.surprise, last]), rows)
        outcome, unit = self._without_own_effect[rows, None], self.panel.unit[rows]
        z = (regression.z((one[:, None] * kinds)[rows], outcome, unit).max() for one in last.T)
        return any(one > critical_z(BEYOND_DOUBT) for one in z)

    def feedback(self, *, by_any_route: bool) -> np.ndarray:
        """Does the outcome go with later actions? Unless `by_any_route`, the features may pass it on."""
        actions = self.taken - self.taken.mean(axis=0) if by_any_route else self.surprise
        later = np.hstack([self.panel.later(actions, span) for span in _SPANS])
        passed_on = self.panel.later(self.x[:, self._records_outcomes & (not by_any_route)])
        return self._of_outcome(later, np.hstack([self._controls, self.surprise, passed_on]))

    def leaving(self) -> np.ndarray:
        """Does the action go with being the unit's last, before the log ends?"""
        rows = self.panel.time < self.panel.time.max()
        return self._z(self.surprise, self.panel.is_last[:, None] * 1.0, self._controls, rows)

    @cached_property
    def follow_actions(self) -> np.ndarray:
        """(d,) bool: does the column change with the last action, as a count of earlier offers does?"""
        panel = self.panel
        z = self._z(panel.earlier(self.surprise), self.x, panel.earlier(self.x), panel.has_earlier)
        return z.max(axis=0) > critical_z(BEYOND_DOUBT)

    def mediators(self) -> np.ndarray:
        """The columns that the last action moved, otherwise than through its outcome, and that drive the outcome."""
        panel = self.panel
        controls = np.hstack([panel.earlier(self.x), self._last_outcome])
        directly = self._z(panel.earlier(self.surprise), self.x, controls, panel.has_earlier).max(axis=0)
        moved = np.flatnonzero(self.follow_actions & (directly > critical_z(BEYOND_DOUBT)))
        # Within units, since a count of earlier actions also stands for whatever swayed those.
        z = replace(self, within_units=True)._z(
            self.x[:, moved], self.outcome[:, None], np.hstack([self._controls, self.taken]), ~np.isnan(self.outcome)
        )
        return moved[is_clear(z.ravel())]

    @cached_property
    def _last_outcome(self) -> np.ndarray:
        return self.panel.earlier(np.nan_to_num(self.outcome - np.nanmean(self.outcome))[:, None])

    @cached_property
    def _records_outcomes(self) -> np.ndarray:
        """(d,) bool: does the last outcome explain most of the feature's change, as it does of a running total?"""
        rows = self.panel.has_earlier
        regression = Regression(self.panel.earlier(self.x)[rows], [self.panel.period[rows]])
        correlations = regression.residuals(self._last_outcome[rows]).T @ regression.residuals(self.x[rows])
        return (correlations[0] / rows.sum()) ** 2 > 0.5

    @cached_property
    def _own_features(self) -> np.ndarray:
        """The features that do not follow earlier rows. Holding the others fixed would hide links, or make some up."""
        return self.x[:, ~(self._records_outcomes | self.follow_actions)]

    @cached_property
    def _controls(self) -> np.ndarray:
        return np.hstack([self._own_features, self._own_features**2])

    @cached_property
    def _without_own_effect(self) -> np.ndarray:
        seen = ~np.isnan(self.outcome)
        regression = self._regression(np.hstack([self.taken, self._controls, self.x[:, self._records_outcomes]]), seen)
        return self.outcome - self.taken @ regression.slopes(self.outcome[seen])[: self.taken.shape[1]]

    def _of_outcome(self, causes: np.ndarray, controls: np.ndarray) -> np.ndarray:
        return self._z(causes, self._without_own_effect[:, None], controls, ~np.isnan(self.outcome))

    def _z(self, causes: np.ndarray, targets: np.ndarray, controls: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not (rows.any() and causes.shape[1] and targets.shape[1]):
            return np.zeros((causes.shape[1], targets.shape[1]))
        return self._regression(controls, rows).z(causes[rows], targets[rows], self.panel.unit[rows])

    def _regression(self, controls: np.ndarray, rows: np.ndarray) -> Regression:
        effects = [self.panel.period[rows], *[self.panel.unit[rows]] * self.within_units]
        return Regression(controls[rows], effects)
