"""Adjusting for confounding by group, through each group's shares of the actions and its means of the features.

They are taken over all of its rows, the row's own included (Arkhangelsky and Imbens 2024). Given the counts, a
group's rows are exchangeable, so a row's action is independent of the group's unmeasured traits.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.hashing import row_keys, scramble
from logged_bandits.base.moments import ClusterSums
from logged_bandits.logs.census import FEWEST_CLUSTERS
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.table import Table

_CLUSTERS_OF_LARGE_GROUPS = 10_007


class RowShares(NamedTuple):
    """Of each row's group."""

    counts: np.ndarray  # (n, k) the weight of each action.
    means: np.ndarray  # (n, m)

    @property
    def columns(self) -> np.ndarray:
        """For models to read. Smoothed log ratios are closer to linear in a group's traits than shares are."""
        logs = np.log(self.counts + 0.5)
        ratios = logs - logs.mean(axis=1, keepdims=True)
        return np.hstack([ratios[:, 1:] if ratios.shape[1] == 2 else ratios, self.means])

    @property
    def log_shares(self) -> np.ndarray:
        """An action that the group never got is ruled out by other means, and gets 0 here."""
        return np.log(np.where(self.counts > 0, self.counts / self.counts.sum(axis=1, keepdims=True), 1.0))


@dataclass(frozen=True, eq=False)
class GroupShares:
    """Where a method takes `strata`, an (n, m) matrix or None, a group is parted by its rows' values in that."""

    column: str
    ids: np.ndarray  # (groups,) sorted.
    counts: np.ndarray  # (groups, k)
    means: np.ndarray  # (groups, m)

    @staticmethod
    def sums(table: Table, column: str, sample: Sample, strata: np.ndarray | None) -> ClusterSums:
        """Of a batch, whose `sample.x` has the columns to average. Those of several batches merge."""
        terms = {("action", action): sample.weight * (sample.action == action) for action in range(sample.n_actions)}
        for place, values in enumerate(sample.x.T):
            terms["sum", place] = sample.weight * np.nan_to_num(values)
            terms["weight", place] = sample.weight * ~np.isnan(values)
        return ClusterSums.of(terms, group_ids(table, column, strata))

    @classmethod
    def of(cls, column: str, sums: ClusterSums, n_actions: int) -> Self:
        totals = sums.sums[n_actions::2]
        weights = sums.sums[n_actions + 1 :: 2]
        return cls(column, sums.ids, sums.sums[:n_actions].T, (totals / np.where(weights > 0, weights, np.nan)).T)

    def of_rows(self, table: Table, strata: np.ndarray | None) -> RowShares:
        group = np.searchsorted(self.ids, group_ids(table, self.column, strata))
        return RowShares(self.counts[group], self.means[group])

    def ids_of(self, table: Table) -> np.ndarray:
        return read_groups(table, self.column)

    def clusters(self, table: Table, rows: RowShares, position: np.ndarray) -> np.ndarray:
        """Cluster IDs for the variance, if none were declared. The errors of a group's rows are correlated.

        The models estimate a very large group well, so its rows are spread over many clusters.
        """
        sizeable = rows.counts.sum(axis=1) > self.counts.sum() / FEWEST_CLUSTERS
        dealt = scramble(position % _CLUSTERS_OF_LARGE_GROUPS).view(np.int64)
        return np.where(sizeable, dealt, self.ids_of(table))


def group_ids(table: Table, column: str, strata: np.ndarray | None) -> np.ndarray:
    ids = read_groups(table, column)
    return ids if strata is None else scramble(ids).view(np.int64) + row_keys(strata * 1.0)
