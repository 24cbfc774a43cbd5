"""A log as plain arrays: all that a model or a learner sees of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.logs.doses import LoggedDoses
from logged_bandits.logs.follow_up import FollowUp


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
    allowed: np.ndarray | None = None  # (n, k) bool: may a policy give it? Unlike `available`, the log may break it.
    follow_up: FollowUp | None = None  # If it is set, `outcome` is right only for the rows that were not censored.
    doses: LoggedDoses | None = None  # If it is set, the actions are bands of them or, `on_grid`, the grid's amounts.
    is_for_evidence: bool = False  # Whether the model that is fitted to these rows is sure never to be saved.

    def __len__(self) -> int:
        return len(self.action)

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @property
    def logged(self) -> tuple[np.ndarray, np.ndarray]:
        """The index that picks each row's logged action from an (n, k) array."""
        return np.arange(len(self)), self.action

    def at_logged(self, values: np.ndarray) -> np.ndarray:
        """(n,) from (n, k). A dose may lie between two amounts of its grid."""
        on_grid = self.doses is not None and values.shape[1] == len(self.doses.grid)
        return self.doses.of_rows(values) if self.doses and on_grid else values[self.logged]

    def on_grid(self) -> Self:
        """With the amounts of the doses' grid as the actions, in place of their bands. Without doses, as it is."""
        if self.doses is None:
            return self
        return replace(self, action=self.doses.place, available=self.available[:, self.doses.grid.band], offset=None)

    @property
    def permitted(self) -> np.ndarray:
        """(n, k) bool: the actions that are open to a policy."""
        return self.available if self.allowed is None else self.available & self.allowed

    @property
    def recorded(self) -> np.ndarray:
        """(n,) the outcome as the log has it, whatever the horizon."""
        return self.outcome if self.follow_up is None else self.follow_up.time

    @property
    def observed(self) -> np.ndarray:
        """(n,) bool: has the row an outcome?"""
        return ~np.isnan(self.outcome)

    @property
    def common_actions(self) -> np.ndarray:
        """(k,) bool: those with rows enough for a stored model of their own."""
        return np.bincount(self.action, minlength=self.n_actions) >= FEWEST_CASES

    def without_rare_actions(self) -> Self:
        """For a propensity model that is stored. Its slopes for an action of one row would be that row's features."""
        is_common = self.common_actions[self.action]
        return self.take(is_common) if is_common.any() else self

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
            allowed=None if self.allowed is None else self.allowed[rows],
            follow_up=self.follow_up and self.follow_up.take(rows),
            doses=self.doses and self.doses.take(rows),
        )
