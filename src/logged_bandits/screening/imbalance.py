"""Columns that differ between the actions by more than the known chances of those actions allow."""

import numpy as np

from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import BEYOND_DOUBT, CLEAR, FEW_VALUES, critical_z, numbered


class ImbalanceTest:
    """Weighted by 1 / propensity, an action's rows stand for all rows, in any group that was settled beforehand.

    Only an excess counts. A shortfall may be a group that never got the action.
    """

    def __init__(self, sample: Sample, propensity: np.ndarray) -> None:
        self.sample = sample
        self.weight = sample.weight / propensity
        self.rows_per_choice = rows_per_choice(sample).mean()
        # Propensities that overstate an action as a whole are wrong, and would make a confounder look post-treatment.
        self.applies = not self._shows_excess(np.zeros(len(sample), int), false_alarm_chance=CLEAR)

    def differs(self, values: np.ndarray, *, ordered: bool, copies: float = 1.0) -> bool:
        """`values` are numbers or, if not `ordered`, codes; NaN where missing. A row may be there `copies` times."""
        return self.applies and self._shows_excess(_bands(values, ordered=ordered), BEYOND_DOUBT, copies)

    def _shows_excess(self, band: np.ndarray, false_alarm_chance: float, copies: float = 1.0) -> bool:
        sample = self.sample
        cell = band * sample.n_actions + sample.action
        shape = (band.max() + 1, sample.n_actions)

        def by_cell(values: np.ndarray) -> np.ndarray:
            return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)

        excess = by_cell(self.weight) - np.bincount(band, sample.weight)[:, None]
        # The terms' own squares, which grow with an excess, so that a few heavy rows cannot raise an alarm.
        own = by_cell((self.weight - sample.weight) ** 2 - sample.weight**2)
        variance = (own + np.bincount(band, sample.weight**2)[:, None]).clip(min=0) * max(self.rows_per_choice, copies)
        return bool(np.any(excess > critical_z(false_alarm_chance / excess.size) * np.sqrt(variance) + 1e-6))


def is_fixed_by_action(values: np.ndarray, action: np.ndarray) -> bool:
    """Whether each action has one value, as an item has one price."""
    level = numbered(values)
    return len(np.unique(level * (action.max() + 1) + action)) == len(np.unique(action))


def _bands(values: np.ndarray, *, ordered: bool) -> np.ndarray:
    """The commonest levels or else the quarters, where a value that fills a quarter is a band of its own."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) <= FEW_VALUES:
        return level
    if not ordered:
        return np.argsort(np.argsort(-counts, kind="stable")).clip(max=FEW_VALUES)[level]
    cuts = np.nanquantile(values, [0.25, 0.5, 0.75], method="lower")
    band = np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")
    return np.where(np.isnan(values), 2 * len(cuts) + 1, band)
