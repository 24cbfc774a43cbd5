"""Shapley values of a function of each case, against some reference cases (Štrumbelj and Kononenko 2014).

A set S of features is worth the mean of f over the reference cases, each with the case's own values in S. A feature's
value is what it adds to that worth, averaged over the orders in which the features could join.
"""

from collections.abc import Callable, Iterator
from math import comb
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.parallel.threads import parallel_map

MOST_EXACT_FEATURES = 6
_CELLS_AT_ONCE = 1_000_000

# From (m, d) made-up rows, and the (m,) case that each is for, to (m,) values.
Function = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _Design(NamedTuple):
    """The values are `f @ weights`, where f is taken at m mixtures of the case with a reference case."""

    own: np.ndarray  # (m, p) bool: the features that come from the case.
    reference: np.ndarray  # (m,)
    weights: np.ndarray  # (m, p)

    @classmethod
    def of_all_sets(cls, features: int, references: int) -> Self:
        own = (np.arange(2**features)[:, None] >> np.arange(features)) % 2 == 1
        of_size = np.array([1 / (features * comb(features - 1, size)) for size in range(features)] + [0.0])
        sizes = own.sum(axis=1, keepdims=True)
        weights = np.where(own, of_size[sizes - 1], -of_size[sizes]) / references
        tiles = references, 1
        return cls(np.tile(own, tiles), np.repeat(np.arange(references), len(own)), np.tile(weights, tiles))

    @classmethod
    def of_two_orders(cls, turn: np.ndarray, reference: int, references: int) -> Self:
        """The order of the features' `turn`, and its reverse. The steps of each sum to f(case) - f(reference)."""
        features = len(turn)
        joined = np.arange(features + 1)[:, None]
        own, steps = turn < joined, (1.0 * (joined == turn + 1) - (joined == turn)) / (2 * references)
        weights = np.vstack([steps, -steps[1:-1]])
        weights[[0, features]] -= steps[[features, 0]]  # The two orders share their ends.
        return cls(np.vstack([own, ~own[1:-1]]), np.full(2 * features, reference), weights)


def shapley_values(function: Function, x: np.ndarray, references: np.ndarray, feature_of: np.ndarray) -> np.ndarray:
    """(n, p), which sum to each case's f less its mean over the references. `feature_of` numbers each column's feature.

    A column numbered -1 keeps the case's value. Beyond a few features, each reference gets one order and its reverse,
    which is still exact where no more than two features interact. The orders are the same for every case.
    """
    features = feature_of.max(initial=-1) + 1
    values = np.zeros((len(x), features))
    if not (features and len(x)):
        return values
    for design in _designs(features, len(references)):
        values += _by_design(design, function, x, references, feature_of)
    return values


def _designs(features: int, references: int) -> Iterator[_Design]:
    """Their values add up. Each is small, however many features there are."""
    if features <= MOST_EXACT_FEATURES:
        yield _Design.of_all_sets(features, references)
        return
    rng = np.random.default_rng(0)
    yield from (_Design.of_two_orders(rng.permutation(features), one, references) for one in range(references))


def _by_design(
    design: _Design, function: Function, x: np.ndarray, references: np.ndarray, feature_of: np.ndarray
) -> np.ndarray:
    own, others = design.own[:, feature_of] | (feature_of < 0), references[design.reference]
    step = max(_CELLS_AT_ONCE // own.size, 1)

    def of_cases(start: int) -> np.ndarray:
        cases = np.arange(start, min(start + step, len(x)))
        mixed = np.where(own, x[cases, None], others).reshape(-1, x.shape[1])
        return function(mixed, cases.repeat(len(own))).reshape(len(cases), -1) @ design.weights

    return np.vstack(parallel_map(of_cases, range(0, len(x), step)))
