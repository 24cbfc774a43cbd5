"""Orthogonal bases for the features of cases and of items. They read no outcome, so every fit on a log shares them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import stored
from logged_bandits.predictors.scaler import Scaler

_MOST_PLAIN_COLUMNS = 48
_MOST_CELLS = 10_000_000  # A basis is fitted on at most so many numbers.
_MOST_CURVED = 24
_FEWEST_VALUES_OF_AMOUNT = 5
_FIRST_BAND = 8  # Components. Each further band is as wide as all before it.
MOST_CASE_COMPONENTS, MOST_ITEM_COMPONENTS = 256, 64


@stored("side basis")
@dataclass(frozen=True, eq=False)
class SideBasis:
    """A constant, the principal components of the features, and those of a bump and a step in each amount."""

    scaler: Scaler
    curved: np.ndarray  # The scaled columns that get the two curves.
    projection: np.ndarray  # From `_terms` to the basis.

    def expand(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(lambda rows: _terms(self.scaler.transform(rows), self.curved) @ self.projection, x)

    def for_trees(self, x: np.ndarray) -> np.ndarray:
        """The scaled features or, where they are many, their leading components."""
        if len(self.scaler.centre) <= _MOST_PLAIN_COLUMNS:
            return self.scaler.transform(x)
        return in_chunks(lambda rows: self.expand(rows)[:, 1 : 1 + _MOST_PLAIN_COLUMNS], x)


def _terms(scaled: np.ndarray, curved: np.ndarray) -> np.ndarray:
    amounts = scaled[:, curved]
    return np.hstack([np.ones((len(scaled), 1)), scaled, np.exp(-(amounts**2) / 2), np.tanh(2 * amounts)])


@dataclass(frozen=True, eq=False)
class Side:
    basis: SideBasis
    bands: np.ndarray  # For each column of the basis. The coefficients of a band share a prior variance.
    linear: int  # The leading columns: the constant and the features' own components.

    @classmethod
    def of(cls, x: np.ndarray, rows: np.ndarray, most_components: int, *, of_items: bool = False) -> Self:
        """Fitted on these rows of `x`, which may repeat."""
        x = x[rows[some_rows(len(rows), max(_MOST_CELLS // max(x.shape[1], 1), 2000))]].astype(float)
        scaler = Scaler.fit(x, exact=of_items)
        scaled = scaler.transform(x)
        curved = np.flatnonzero([len(np.unique(column[:2000])) >= _FEWEST_VALUES_OF_AMOUNT for column in scaled.T])
        curved = curved[: 0 if len(curved) > _MOST_CURVED else None]
        every = _terms(scaled, curved)
        width = 1 + scaled.shape[1]

        centring = np.eye(every.shape[1], width)[:, 1:]
        centring[0] = -scaled.mean(axis=0)
        linear = np.hstack([np.eye(every.shape[1], 1), _principal(centring, every, most_components)])
        # The curves keep only what a straight line cannot do, so that the basis stays orthogonal.
        straight = every @ linear
        slopes = straight.T @ every[:, width:] / np.sum(straight**2, axis=0)[:, None]
        curves = _principal(np.eye(every.shape[1])[:, width:] - linear @ slopes, every, most_components // 2)

        of_linear = 1 + np.log2(np.maximum(2 * np.arange(linear.shape[1] - 1) / _FIRST_BAND, 1)).astype(int)
        bands = np.r_[0, of_linear, np.full(curves.shape[1], of_linear.max(initial=0) + 1)]
        return cls(SideBasis(scaler, curved, np.hstack([linear, curves])), bands, linear.shape[1])

    def expand(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(lambda rows: self.basis.expand(rows).astype(np.float32), x)

    def scaled(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return in_chunks(lambda rows: self.basis.scaler.transform(rows)[:, columns].astype(np.float32), x)


def _principal(directions: np.ndarray, every: np.ndarray, most: int) -> np.ndarray:
    """The combinations of these directions that are uncorrelated, by falling variance."""
    if not directions.shape[1]:
        return directions
    variances, axes = np.linalg.eigh(directions.T @ (every.T @ every / len(every)) @ directions)
    return directions @ axes[:, variances > 1e-6][:, ::-1][:, :most]
