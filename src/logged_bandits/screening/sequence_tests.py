"""Tests that a unit's rows are separate decisions: no carry-over, no feedback, and no leaving because of the action.

Each adds the unit's other actions to a regression on the row's own features, action and period. Those actions are
taken less their propensities, so a test holds if either that regression or the propensities are right. Where something
about a unit sways its actions, each unit has its own intercept too, as in the test of strict exogeneity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.screening.chance import CLEAR, critical_z, is_clear
from logged_bandits.screening.panel import Panel
from logged_bandits.screening.regression import Regression

_SPANS = (1, 4, np.inf)  # In moments. An effect may last one step, fade over a few, or add up.


@dataclass(frozen=True, eq=False)
class SequenceTests:
    """Its arrays are in the panel's order. Each test gives unsigned z, which are judged together."""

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
        return self._of_outcome(earlier, self._controls)

    def feedback(self, *, by_any_route: bool) -> np.ndarray:
        """Does the outcome go with later actions? Unless `by_any_route`, the features may pass it on."""
        actions = self.taken - self.taken.mean(axis=0) if by_any_route else self.surprise
        later = np.hstack([self.panel.later(actions, span) for span in _SPANS])
        passed_on = self.panel.later(self.x[:, self._records_outcomes & (not by_any_route)])
        return self._of_outcome(later, np.hstack([self._controls, passed_on]))

    def leaving(self) -> np.ndarray:
        """Does the action go with being the unit's last, before the log ends?"""
        rows = self.panel.time < self.panel.time.max()
        return self._z(self.surprise, self.panel.is_last[:, None] * 1.0, np.hstack([self.x, self.x**2]), rows)

    def mediators(self) -> np.ndarray:
        """The columns that the last action moved, otherwise than through its outcome, and that drive the outcome."""
        panel = self.panel
        last = panel.earlier(self.surprise)
        before = panel.earlier(self.x)
        moved = np.ones(self.x.shape[1], bool)
        for controls in (before, np.hstack([before, self._last_outcome])):
            moved &= is_clear(self._z(last, self.x, controls, panel.has_earlier)).any(axis=0)
        driving = []
        # Within units, since a count of earlier actions also stands for whatever swayed those.
        within = replace(self, within_units=True)
        for column in np.flatnonzero(moved):
            rest = self.x[:, ~moved]
            controls = np.hstack([rest, rest**2, self.taken])
            z = within._z(self.x[:, [column]], self.outcome[:, None], controls, ~np.isnan(self.outcome))
            driving += [column] * bool(z.max() > critical_z(CLEAR / 2 / moved.sum()))
        return np.array(driving, int)

    @cached_property
    def _last_outcome(self) -> np.ndarray:
        return self.panel.earlier(np.nan_to_num(self.outcome - np.nanmean(self.outcome))[:, None])

    @cached_property
    def _records_outcomes(self) -> np.ndarray:
        """(d,) bool. Holding such a feature fixed would tie an earlier action to the outcome where nothing does."""
        panel = self.panel
        controls = np.hstack([panel.earlier(self.x), panel.earlier(self.taken)])
        return is_clear(self.across_units()._z(self._last_outcome, self.x, controls, panel.has_earlier))[0]

    @cached_property
    def _controls(self) -> np.ndarray:
        x = self.x[:, ~self._records_outcomes]
        return np.hstack([x, x**2, self.surprise])

    @cached_property
    def _without_own_effect(self) -> np.ndarray:
        seen = ~np.isnan(self.outcome)
        regression = self._regression(np.hstack([self.taken, self.x, self.x**2]), seen)
        return self.outcome - self.taken @ regression.slopes(self.outcome[seen])[: self.taken.shape[1]]

    def _of_outcome(self, causes: np.ndarray, controls: np.ndarray) -> np.ndarray:
        return self._z(causes, self._without_own_effect[:, None], controls, ~np.isnan(self.outcome))

    def _z(self, causes: np.ndarray, targets: np.ndarray, controls: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not (rows.any() and targets.shape[1]):
            return np.zeros((causes.shape[1], targets.shape[1]))
        return self._regression(controls, rows).z(causes[rows], targets[rows], self.panel.unit[rows])

    def _regression(self, controls: np.ndarray, rows: np.ndarray) -> Regression:
        effects = [self.panel.period[rows], *[self.panel.unit[rows]] * self.within_units]
        return Regression(controls[rows], effects)
