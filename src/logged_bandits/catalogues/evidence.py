"""A catalogue's evidence as a few columns: each row's logged item, and then those that the policies give it.

Estimators need the logged item's weight and one expectation, so these columns serve as a dense log's actions do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.catalogues.estimates import UNLISTED, ItemEstimates
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.terms import ScoredRows


class ItemChoices(NamedTuple):
    """(n, j) each. An item below 0 is not in the log's catalogue."""

    items: np.ndarray
    shares: np.ndarray

    @classmethod
    def certain(cls, items: np.ndarray) -> Self:
        return cls(items.reshape(-1, 1), np.ones((len(items), 1)))

    @classmethod
    def of_matrix(cls, items: np.ndarray, probabilities: np.ndarray) -> Self:
        """From (n, k) probabilities of k items, keeping only as many columns as any row needs."""
        width = max(np.count_nonzero(probabilities, axis=1).max(initial=0), 1)
        used = np.argsort(probabilities == 0, axis=1, kind="stable")[:, :width]
        return cls(items[used], np.take_along_axis(probabilities, used, axis=1))

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.items[rows], self.shares[rows])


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


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemEvidence(Evidence):
    has_every_action = False

    items: ItemEstimates
    columns: np.ndarray  # (n, k) the item in each.

    @cached_property
    def scored(self) -> ScoredRows:
        is_unsure = self.items.models.hides_unsupported and not self.is_marginal
        return replace(super().scored, support_is_unsure=is_unsure)

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), items=self.items.take(rows), columns=self.columns[rows])

    def with_columns(self, columns: np.ndarray, predicted: np.ndarray | None = None) -> Self:
        """By default, with the outcomes that its own models expect."""
        if predicted is None and (predicted := self.items.expected(columns)) is not None:
            predicted = predicted + self.items.levels(columns)
        supported = self.items.supported(columns)
        if np.any(columns == UNLISTED):  # Where a black box's other items count as supported, so must the logged.
            supported[:, 0] = True
        if predicted is not None:
            predicted = np.where(columns >= 0, predicted, self.outcome_type.mean)
        sample = replace(self.sample, available=np.broadcast_to(True, columns.shape))
        return replace(self, sample=sample, predicted=predicted, supported=supported, columns=columns)

    def marginal(self) -> Evidence:
        _, propensity, supported = self.items.by_group(self.columns)
        marginal = _MarginalEvidence(**{one.name: getattr(self, one.name) for one in fields(self)})
        # It rests on the model within each group, where the items' own few rows would only add noise.
        levels = self.items.levels(self.columns) * (self.columns >= 0)
        predicted = None if self.predicted is None else self.predicted - levels
        return replace(marginal, predicted=predicted, propensity=propensity, supported=supported)


class _MarginalEvidence(ItemEvidence):
    """For marginal weights: `propensity` is the probability of the logged item's group."""

    is_marginal = True

    def of_logged(self, target: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", target, self.items.by_group(self.columns)[0])


def _first_columns(items: np.ndarray) -> np.ndarray:
    """For each cell, the first column of its row that holds the same item."""
    order = np.argsort(items, axis=1, kind="stable")
    ordered = np.take_along_axis(items, order, axis=1)
    starts = np.where(np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0, np.arange(items.shape[1]), 0)
    first = np.empty_like(order)
    np.put_along_axis(first, order, np.take_along_axis(order, np.maximum.accumulate(starts, axis=1), axis=1), axis=1)
    return first
