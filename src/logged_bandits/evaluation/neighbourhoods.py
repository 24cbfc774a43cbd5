"""Measuring the bias that is left where both models miss the same structure.

That bias is the mean of the weights' error times the outcome model's error. A row's weight shows the first, and the
residuals of other rows like it show the second. Their noises are independent, so the mean of their product has the
bias's sign, and a part of its size (after Liu, Mukherjee and Robins 2020).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from logged_bandits.base.hashing import draws, some_rows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.nuisance.rank_products import beyond_lines
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.members import SUBSAMPLE_ROWS
from logged_bandits.regression.unshrinking import lines_of

_PARTITIONS = 8
_CELL_ROWS = 24
_MOST_COLUMNS = 6  # In more dimensions, a cell's rows are hardly alike.


@dataclass(frozen=True, eq=False)
class Cells:
    """Random partitions of the cases into small boxes, along the features in which the outcome model bends."""

    columns: np.ndarray
    scaler: Scaler
    trees: Sequence[Any]
    seed: int

    @classmethod
    def of(cls, evidence: Evidence, seed: int) -> Self:
        from sklearn.tree import ExtraTreeRegressor

        importance = _importance(evidence, seed)
        columns = np.argsort(-importance, kind="stable")[:_MOST_COLUMNS]
        x = evidence.sample.x[:, columns]
        scaler = Scaler.fit(x, exact=True)
        z = scaler.transform(x)[:, : len(columns)]

        def grown(number: int) -> Any:
            tree = ExtraTreeRegressor(min_samples_split=_CELL_ROWS, random_state=(seed + number) % 2**32)
            return tree.fit(z, z * np.sqrt(importance[columns]))

        return cls(columns, scaler, parallel_map(grown, range(_PARTITIONS)), seed)

    def of_rows(self, x: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """(partitions, n) numbers. The last bit parts each cell's units into two halves."""
        z = self.scaler.transform(x[:, self.columns])[:, : len(self.columns)].astype(np.float32)
        half = draws(unit, seed=self.seed, purpose="neighbours") < 0.5
        return np.array([2 * tree.apply(z) + half for tree in self.trees])

    def means(self, cells: np.ndarray, evidence: Evidence) -> list[np.ndarray]:
        """For each partition, the mean residual by number."""
        weight = evidence.sample.weight
        return [
            np.bincount(cell, weight * evidence.residual, size) / np.bincount(cell, weight, size).clip(min=1e-300)
            for cell, size in zip(cells, (2 * tree.tree_.node_count for tree in self.trees), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """It holds no rows, and serves any batch."""

    cells: Cells
    means: Sequence[np.ndarray]
    of_others: Mapping[str, Sequence[np.ndarray]]

    @classmethod
    def of(cls, evidence: Evidence, unit: np.ndarray, seed: int) -> Self | None:
        if evidence.predicted is None or not evidence.has_every_action or not evidence.sample.x.shape[1]:
            return None
        cells = Cells.of(evidence, seed)
        own = cells.of_rows(evidence.sample.x, unit)
        of_others = {name: cells.means(own, evidence.of_other(name)) for name in evidence.others}
        return cls(cells, cells.means(own, evidence), of_others)

    def added_to(self, evidence: Evidence, unit: np.ndarray) -> Evidence:
        """Each row gets the mean residual of the other half of its cells, which holds no row of its own unit."""
        opposite = self.cells.of_rows(evidence.sample.x, unit) ^ 1

        def nearby(means: Sequence[np.ndarray]) -> np.ndarray:
            return np.mean([one[cell] for one, cell in zip(means, opposite, strict=True)], axis=0)

        others = {name: replace(one, nearby=nearby(self.of_others[name])) for name, one in evidence.others.items()}
        return replace(evidence, nearby=nearby(self.means), others=others)


def _importance(evidence: Evidence, seed: int) -> np.ndarray:
    """(d,) how far each feature accounts for what is not straight in the expected outcomes."""
    from sklearn.tree import DecisionTreeRegressor

    assert evidence.predicted is not None
    rows = some_rows(len(evidence.sample), SUBSAMPLE_ROWS)
    sample = evidence.sample.take(rows)
    z = Scaler.fit(sample.x, exact=True).transform(sample.x)[:, : sample.x.shape[1]]
    bends = beyond_lines(evidence.predicted[rows].mean(axis=1), lines_of(sample).expand(sample.x))
    tree = DecisionTreeRegressor(max_depth=8, min_samples_leaf=5, random_state=seed % 2**32)
    return tree.fit(z, bends / (bends.std() or 1.0)).feature_importances_ + 1e-6 * (np.ptp(z, axis=0) > 0)
