"""A log as plain arrays: all that a model or a learner sees of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    """n logged decisions among k actions. Some actions may have no row, and d may be 0."""

    x: np.ndarray  # (n, d) in the features' own units; categories as 0/1 columns; NaN where missing.
    action: np.ndarray  # (n,) in 0..k-1.
    outcome: np.ndarray  # (n,) in its own units. NaN where missing, which no learner or outcome model is given.
    weight: np.ndarray  # (n,) positive sampling weights, with mean 1 over the whole log.
    group: np.ndarray  # (n,) integers. Rows that share one are dependent, and stay on one side of any split.
    available: np.ndarray  # (n, k) bool: may this row get that action?
    binary: bool  # Whether the outcome is 0 or 1 throughout the log.
    offset: np.ndarray | None = None  # (n, k) logits of the actions that a propensity model starts from.

    def __len__(self) -> int:
        return len(self.action)

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @property
    def logged(self) -> tuple[np.ndarray, np.ndarray]:
        """The index that picks each row's logged action from an (n, k) array."""
        return np.arange(len(self)), self.action

    @property
    def observed(self) -> np.ndarray:
        """(n,) bool: has the row an outcome?"""
        return ~np.isnan(self.outcome)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            x=self.x[rows],
            action=self.action[rows],
            outcome=self.outcome[rows],
            weight=self.weight[rows],
            group=self.group[rows],
            available=self.available[rows],
            offset=None if self.offset is None else self.offset[rows],
        )
