"""How sure a screen must be, and the tests that several screens share."""

import numpy as np
from scipy.special import bdtr, ndtri

from logged_bandits.logs.census import FEWEST_CLUSTERS

# The chance of a false alarm: in a screen that tries every column or many splits of a log,
BEYOND_DOUBT = 1e-5
# and in one of the few questions that are put to the units of a log.
CLEAR = 0.005
HINT = 1.0  # Standard errors. It decides nothing alone, but says that a fuller test is worth making.

FEWEST = FEWEST_CLUSTERS  # Rows, pairs or units. With fewer, chance imitates every pattern that we look for.
FEW_VALUES = 20  # Up to so many, each value of a column is examined on its own.
NEARLY_ALL = 0.98  # The share of rows in which an exact rule still holds, in a file with a few slips.
MOST = 0.9
MOST_ROWS = 50_000  # In a screen of every column.
MOST_COLUMNS = 50  # In one regression, or one key.


def critical_z(chance: float) -> float:
    """The z that a one-sided test exceeds with this chance."""
    return float(-ndtri(chance))


def z_of_sums(sums: np.ndarray) -> np.ndarray:
    """(m,) absolute z statistics, from (units, m) independent sums whose means are 0 if nothing is amiss."""
    return np.abs(sums.sum(axis=0)) / (np.sqrt(np.sum(sums**2, axis=0)) + 1e-9)


def is_clear(z: np.ndarray) -> np.ndarray:
    """Which of these absolute z statistics, all for one question, are significant after Bonferroni's correction."""
    return z > critical_z(CLEAR / 2 / max(z.size, 1))


def defies_chance(seen: float, by_chance: float) -> bool:
    """Whether something practically never happens, though chance would have it happen often."""
    return bool(by_chance > -np.log(BEYOND_DOUBT) and seen <= (1 - NEARLY_ALL) * by_chance)


def never_twice(events: np.ndarray, unit: np.ndarray) -> bool:
    """Whether a unit practically never has several of the (n,) bool events, as many would by chance."""
    by_chance = np.sum(1 - bdtr(1, np.bincount(unit).clip(min=1), events.mean()))
    return defies_chance(int(np.sum(np.bincount(unit, events) > 1)), by_chance)


def numbered(values: np.ndarray) -> np.ndarray:
    """Each value's position among the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]
