"""Undoing the outcome model's shrinkage of each item, for evidence with estimated propensities.

Both models shrink an item with few rows towards the rest, so their errors line up, most of all where the logger knew
which items are good. Adding the mean residual of the item's other rows removes that bias, and costs a little precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.hashing import draws
from logged_bandits.logs.log import Log

_PARTS = 16
_PRIOR_ROWS = 0.2


@dataclass(frozen=True, eq=False)
class ItemLevels:
    """It holds no rows, and serves any batch."""

    levels: np.ndarray  # (parts, items), each from the units outside that part.
    seed: int

    @classmethod
    def of(cls, log: Log, expected: np.ndarray, seed: int) -> Self:
        """`expected` is (n,), for the logged items, from models that were not fitted on these rows."""
        items = len(log.actions)
        cell = _parts(log.unit, seed) * items + log.logged
        weight = log.sample.weight * log.sample.observed
        residuals, rows = (
            np.bincount(cell, weight * values, _PARTS * items).reshape(_PARTS, items)
            for values in (np.nan_to_num(log.sample.outcome - expected), 1.0)
        )
        return cls((residuals.sum(axis=0) - residuals) / (rows.sum(axis=0) - rows + _PRIOR_ROWS), seed)

    def at(self, unit: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(n, j) for rows of these units."""
        return self.levels[_parts(unit, self.seed)[:, None], items.clip(min=0)]


def _parts(unit: np.ndarray, seed: int) -> np.ndarray:
    return (_PARTS * draws(unit, seed=seed, purpose="item levels")).astype(int)
