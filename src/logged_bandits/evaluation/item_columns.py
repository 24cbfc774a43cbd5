"""A catalogue's evidence as a few columns: each row's logged item, and then those that the policies give it.

Estimators need the logged item's weight and one expectation, so these columns serve as a dense log's actions do.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.nuisance.item_estimates import UNLISTED


class ItemChoices(NamedTuple):
    """(n, j) each. An item below 0 is not in the log's catalogue."""

    items: np.ndarray
    shares: np.ndarray

    @classmethod
    def certain(cls, items: np.ndarray) -> Self:
        return cls(items.reshape(-1, 1), np.ones((len(items), 1)))

    @classmethod
    def of_matrix(cls, items: np.ndarray, probabilities: np.ndarray) -> Self:
        """From (n, k) probabilities of k items, with no more columns than a row has need of."""
        width = max(np.count_nonzero(probabilities, axis=1).max(initial=0), 1)
        used = np.argsort(probabilities == 0, axis=1, kind="stable")[:, :width]
        return cls(items[used], np.take_along_axis(probabilities, used, axis=1))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.items[rows], self.shares[rows])

    def totals(self, weight: np.ndarray, catalogue_size: int) -> np.ndarray:
        """(m,) the weight that goes to each item."""
        listed = self.items >= 0
        return np.bincount(self.items[listed], (self.shares * weight[:, None])[listed], catalogue_size)


class ItemColumns(NamedTuple):
    items: np.ndarray  # (n, w)
    probabilities: list[np.ndarray]  # Each policy's (n, w). An item that is there twice counts in its first column.

    @classmethod
    def of(cls, logged: np.ndarray, choices: Sequence[ItemChoices]) -> Self:
        items = np.hstack([logged[:, None], *(one.items for one in choices)])
        cells = _first_columns(items) + np.arange(len(items))[:, None] * items.shape[1]
        ends = np.cumsum([1, *(one.items.shape[1] for one in choices)])
        probabilities = [
            np.bincount(cells[:, start:end].ravel(), one.shares.ravel(), items.size).reshape(items.shape)
            for start, end, one in zip(ends, ends[1:], choices, strict=False)
        ]
        return cls(items, probabilities)

    def evidence(self, of_logged: Evidence, predicted: np.ndarray | None = None) -> Evidence:
        """From that of the logged items alone. By default, with the outcomes that its own models expect."""
        estimates = of_logged.items
        assert estimates is not None
        predicted = estimates.expected(self.items) if predicted is None else predicted
        supported = estimates.supported(self.items)
        if np.any(self.items == UNLISTED):  # Where a black box's other items count as supported, so must the logged.
            supported[:, 0] = True
        if predicted is not None:
            predicted = np.where(self.items >= 0, predicted, of_logged.outcome_type.mean)
        sample = replace(of_logged.sample, available=np.broadcast_to(True, self.items.shape))
        return replace(of_logged, sample=sample, predicted=predicted, supported=supported)

    def marginal(self, evidence: Evidence) -> Evidence:
        """With the weights of the items' groups in place of their own."""
        assert evidence.items is not None
        same_group, propensity, supported = evidence.items.by_group(self.items)
        return replace(evidence, same_group=same_group, propensity=propensity, supported=supported)


def _first_columns(items: np.ndarray) -> np.ndarray:
    """For each cell, the first column of its row that holds the same item."""
    order = np.argsort(items, axis=1, kind="stable")
    ordered = np.take_along_axis(items, order, axis=1)
    starts = np.where(np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0, np.arange(items.shape[1]), 0)
    first = np.empty_like(order)
    np.put_along_axis(first, order, np.take_along_axis(order, np.maximum.accumulate(starts, axis=1), axis=1), axis=1)
    return first
