"""How far one column determines another, judged by rows that are neighbours when sorted by it.

If the target is a function of the column, neighbours have the same target; if it is unrelated, they differ
as much as any two rows. Nothing is fitted, so a column with many values cannot overfit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.screening.chance import FEW_VALUES, defies_chance

_FEWEST_DISAGREEMENTS = 8  # Expected by chance. With fewer, as with three events, agreement shows nothing.


@dataclass(frozen=True, eq=False)
class Order:
    ranks: np.ndarray  # (n,) the mean rank of each row's value; missing values come last.
    left: np.ndarray  # The two rows of each pair of neighbours.
    right: np.ndarray
    tied: np.ndarray  # Whether the pair has one value.

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Ties stay in the given order, which should be random."""
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        rows = np.argsort(level, kind="stable")
        left = rows[:-1]
        right = rows[1:]
        return cls((np.cumsum(counts) - counts / 2)[level], left, right, level[left] == level[right])

    def explains_numbers(self, target: np.ndarray) -> float:
        """The share of the target's variance that the column explains."""
        target = target / (np.ptp(target) or 1)
        return self._share((target[self.left] - target[self.right]) ** 2, 2 * target.var(), free_jumps=1)

    def explains_labels(self, target: np.ndarray) -> float:
        """The share of disagreements between random rows that vanish between neighbours."""
        shares = np.unique(target, return_counts=True)[1] / len(target)
        if len(shares) > len(target) / 4:
            return 0.0
        differs = target[self.left] != target[self.right]
        return self._share(differs, float(1 - shares @ shares), free_jumps=len(shares) - 1)

    def fixes(self, target: np.ndarray) -> bool:
        """Whether rows that share the column's value nearly always share the target, far beyond chance."""
        _, level, counts = np.unique(target, return_inverse=True, return_counts=True)
        by_chance = self.tied.sum() * (1 - np.sum((counts / len(target)) ** 2))
        disagreements = np.sum(self.tied & (level[self.left] != level[self.right]))
        return defies_chance(disagreements, by_chance)

    def rows_amid_equal(self, target: np.ndarray) -> np.ndarray:
        """The rows whose value of the column never comes with another target."""
        mixed = self.ranks[self.left[self.tied & (target[self.left] != target[self.right])]]
        return np.flatnonzero(~np.isin(self.ranks, mixed))

    def _share(self, distances: np.ndarray, between_any: float, *, free_jumps: int) -> float:
        """1 - the mean distance between neighbours / that between any two rows. `distances` are at most 1."""
        if between_any * len(distances) < _FEWEST_DISAGREEMENTS:
            return 0.0
        within = distances[self.tied]
        steps = np.sort(distances[~self.tied])
        worst = within.mean() if len(within) >= FEW_VALUES else np.nan
        # Among many values, ties may be one person's repeated rows, so the steps between values must agree too.
        # A threshold rule needs a few jumps.
        if len(steps) >= max(FEW_VALUES, 2 * free_jumps):
            worst = np.fmax(worst, steps[:-free_jumps].mean() if free_jumps else steps.mean())
        return 0.0 if np.isnan(worst) else float(1 - worst / between_any)
