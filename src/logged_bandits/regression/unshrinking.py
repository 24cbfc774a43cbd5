"""Undoing the outcome model's shrinkage along the features, for evidence alone.

A model that predicts well shrinks weak slopes, and so does the propensity model. Over many weak confounders those two
errors add up to a large bias. A nearly unpenalised regression on the residuals removes the first of them. That is the
same as weights which balance the features (Athey, Imbens and Wager 2018), for every policy at once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from logged_bandits.base.chunks import in_chunks, row_chunks
from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.agreement import plain_residuals
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.bases import AdditiveBasis, Basis
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.members import SUBSAMPLE_ROWS

MOST_FEATURES = 500
_KNOTS = 17
PENALTY = 0.1  # For each term. As a prior, the terms together may explain ten times the residuals' variance.
_PARTS = 10


def lines_of(sample: Sample) -> AdditiveBasis:
    """A line in each feature and in its rank. Of too many features, those that go most with the action."""
    sample = sample.take(some_rows(len(sample), SUBSAMPLE_ROWS))
    scaler = Scaler.fit(sample.x, exact=True)
    z = scaler.transform(sample.x)
    columns = np.flatnonzero(np.ptp(z, axis=0) > 0)
    if len(columns) > MOST_FEATURES:
        strength = np.sum((plain_residuals(sample).T @ z[:, columns]) ** 2, axis=0)
        columns = np.sort(columns[np.argsort(-strength, kind="stable")[:MOST_FEATURES]])
    ranked = {j: table for j in columns.tolist() if (table := _ranks(z[:, j])) is not None}
    knots, heights = np.reshape(list(ranked.values()), (-1, 2, _KNOTS)).swapaxes(0, 1)
    return AdditiveBasis(scaler, columns, np.array(list(ranked), int), knots, heights, np.zeros((2, 0), int))


def _ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Knots, and the standardised ranks there. With two values, the rank is only the line again."""
    ordered = np.sort(values)
    distinct = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)])
    if len(distinct) < 3:
        return None
    ranks = (np.searchsorted(ordered, distinct) + np.searchsorted(ordered, distinct, "right")) / len(ordered) - 1
    places = np.linspace(0, len(distinct) - 1, _KNOTS), np.arange(len(distinct))
    return np.interp(*places, distinct), np.interp(*places, np.sqrt(3) * ranks)


def action_terms(sample: Sample) -> np.ndarray:
    """(k, q) Related actions, such as amounts, are too many for an intercept each."""
    k = sample.n_actions
    return np.vander(np.linspace(-1, 1, k), min(k, 3)) if sample.structure else np.eye(k)


@dataclass(frozen=True, eq=False)
class Unshrinking:
    """A regression of an outcome model's residuals on the lines and the action. It holds no rows."""

    lines: Basis
    of_actions: np.ndarray  # (k, q) the terms of each action.
    sums: np.ndarray  # Of the products of the terms and the residual.

    @classmethod
    def of(cls, training: Sample, predicted: np.ndarray, lines: Basis) -> Self:
        of_actions = action_terms(training)
        return cls(lines, of_actions, _sums(lines, of_actions, training, predicted))

    def corrections(self, x: np.ndarray) -> np.ndarray:
        """(n, k) to add to the model's predictions."""
        width = len(self.sums) - 1 - self.of_actions.shape[1]
        penalties = np.r_[np.full(width, PENALTY * width), np.ones(self.of_actions.shape[1])]
        factor = scipy.linalg.cho_factor(self.sums[:-1, :-1] + np.diag(penalties))
        slopes, of_actions = np.split(scipy.linalg.cho_solve(factor, self.sums[:-1, -1]), [width])
        return in_chunks(lambda rows: self.lines.expand(rows) @ slopes[:, None], x) + self.of_actions @ of_actions

    def corrections_together(self, new: Sample, predicted: np.ndarray) -> np.ndarray:
        """For rows that the model was not fitted on. Each group is helped by nine tenths of the others."""
        part = np.unique(new.group, return_inverse=True)[1] % _PARTS
        parts = [part == one for one in np.unique(part)]
        sums = [_sums(self.lines, self.of_actions, new.take(rows), predicted[rows]) for rows in parts]
        corrections = np.empty(predicted.shape)
        for place, rows in enumerate(parts):
            helped = replace(self, sums=sum(sums[:place] + sums[place + 1 :], self.sums))
            corrections[rows] = helped.corrections(new.x[rows])
        return corrections


def _sums(lines: Basis, of_actions: np.ndarray, sample: Sample, predicted: np.ndarray) -> np.ndarray:
    residual = sample.outcome - sample.at_logged(predicted)
    taken = np.column_stack([sample.at_logged(np.broadcast_to(one, predicted.shape)) for one in of_actions.T])
    root = np.sqrt(sample.weight * sample.observed)[:, None]
    total = np.zeros(())
    for rows in row_chunks(len(sample)):
        terms = np.column_stack([lines.expand(sample.x[rows]), taken[rows], np.nan_to_num(residual[rows])]) * root[rows]
        total = total + terms.T @ terms
    return total
