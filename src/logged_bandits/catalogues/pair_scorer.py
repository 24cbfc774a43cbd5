"""Scores of (case, item) pairs, each of which is a case's vector times an item's, and perhaps a correction by trees."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.stored import ensure, stored
from logged_bandits.catalogues.pair_sides import SideBasis
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.network import Layer

_GATHERED_NUMBERS = 2**19
_SCORED_PAIRS = 2**16


class Vectors(NamedTuple):
    """What a scorer needs of some cases, or of some items."""

    factors: np.ndarray  # (n, r)
    for_trees: np.ndarray  # (n, t), where t may be 0.

    def take(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.factors[rows], self.for_trees[rows])


class PairScorer(Protocol):
    def of_cases(self, x: np.ndarray) -> Vectors:
        """From (n, d) encoded features."""

    def of_items(self, x: np.ndarray, known: np.ndarray) -> Vectors:
        """`known` has each item's position in the catalogue that was learned from, or -1."""

    def refined(self, products: np.ndarray, cases: Vectors, items: Vectors, chosen: np.ndarray) -> np.ndarray:
        """The final (n, j) scores of the `chosen` items, from the products of their factors with the cases'."""
        return products


def products(cases: np.ndarray, items: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(n, j): each row of `cases` times its `chosen` rows of `items`."""
    found = np.empty(chosen.shape, cases.dtype)
    step = max(_GATHERED_NUMBERS // max(chosen.shape[1] * cases.shape[1], 1), 1)
    for start in range(0, len(cases), step):
        rows = slice(start, start + step)
        found[rows] = np.einsum("ir,ijr->ij", cases[rows], items.take(chosen[rows], axis=0))
    return found


def scores_of(scorer: PairScorer, cases: Vectors, items: Vectors, chosen: np.ndarray) -> np.ndarray:
    return scorer.refined(products(cases.factors, items.factors, chosen), cases, items, chosen)


def scores_at(scorer: PairScorer, x: np.ndarray, item_x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(n, j), for items of the catalogue that was learned from. Only those that are chosen are worked out."""
    used, places = np.unique(chosen, return_inverse=True)
    places = places.reshape(chosen.shape)
    items = scorer.of_items(item_x[used], used)
    found = np.empty(chosen.shape)
    step = max(_SCORED_PAIRS // chosen.shape[1], 1)
    for rows in (slice(start, start + step) for start in range(0, len(x), step)):
        found[rows] = scores_of(scorer, scorer.of_cases(x[rows]), items, places[rows])
    return found


def tree_inputs(scores: np.ndarray, cases: np.ndarray, items: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A row for each of the (n, j) `chosen` pairs."""
    return np.hstack([scores.reshape(-1, 1), cases.repeat(chosen.shape[1], axis=0), items[chosen.ravel()]])


@stored("own effects")
@dataclass(frozen=True, eq=False)
class OwnEffects:
    """What goes with an item's ID, beyond its features. Any other item has zeros."""

    items: np.ndarray  # Their rising positions in the catalogue that was learned from.
    values: np.ndarray  # (len(items), r)

    @classmethod
    def fitted(cls, items: np.ndarray, values: np.ndarray, logged: np.ndarray) -> "OwnEffects":
        """An item with few `logged` rows keeps only its intercept, since its slopes would disclose those cases."""
        is_common = np.bincount(logged, minlength=len(items)) >= FEWEST_CASES
        return cls(items, values * (is_common[:, None] | (np.arange(values.shape[1]) == 0)))

    def check(self) -> None:
        ensure(self.values.ndim == 2 and self.items.shape == self.values.shape[:1] != (0,), "the items' own effects")

    def of(self, known: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.items, known).clip(max=len(self.items) - 1)
        return self.values[places] * (self.items[places] == known)[:, None]


@stored("pair model")
@dataclass(frozen=True, eq=False)
class PairModel(PairScorer):
    """z(x)' W z(v), plus the item's own effects times the leading columns of z(x), plus the matches.

    A match multiplies a case's column with the item's that means the same, as in the product of two embeddings.
    """

    cases: SideBasis
    items: SideBasis
    weights: np.ndarray
    own: OwnEffects
    matched: np.ndarray  # (q, 2) scaled columns of the case, and of the item.
    match_weights: np.ndarray  # (q,)
    trees: Trees | None = None
    logistic: bool = False  # Whether the score is a log odds. Otherwise these two give it its units.
    centre: float = 0.0
    scale: float = 1.0

    def of_cases(self, x: np.ndarray) -> Vectors:
        def factors(rows: np.ndarray) -> np.ndarray:
            z = self.cases.expand(rows)
            matches = self.cases.scaler.transform(rows)[:, self.matched[:, 0]] * self.match_weights
            return np.hstack([z @ self.weights, z[:, : self.own.values.shape[1]], matches])

        return Vectors(in_chunks(factors, x), self.cases.for_trees(x) if self.trees else x[:, :0])

    def of_items(self, x: np.ndarray, known: np.ndarray) -> Vectors:
        matches = in_chunks(lambda rows: self.items.scaler.transform(rows)[:, self.matched[:, 1]], x)
        factors = np.hstack([self.items.expand(x), self.own.of(known), matches])
        return Vectors(factors, self.items.for_trees(x) if self.trees else x[:, :0])

    def refined(self, products: np.ndarray, cases: Vectors, items: Vectors, chosen: np.ndarray) -> np.ndarray:
        if self.trees is None:
            return products
        corrections = self.trees.predict(tree_inputs(products, cases.for_trees, items.for_trees, chosen))
        return products + corrections.reshape(products.shape)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores) if self.logistic else self.centre + self.scale * scores


@stored("towers")
@dataclass(frozen=True, eq=False)
class Towers(PairScorer):
    """A network of the case, times the item's basis and its own embedding."""

    cases: SideBasis
    items: SideBasis
    own: OwnEffects
    linear: np.ndarray  # The linear map of the case's basis,
    layers: tuple[Layer, ...]  # to which the output of these layers, if any, is added.

    def of_cases(self, x: np.ndarray) -> Vectors:
        def factors(rows: np.ndarray) -> np.ndarray:
            z = self.cases.expand(rows)
            hidden = z[None]
            for layer in self.layers:
                hidden = layer.apply(hidden)
            return z @ self.linear + (hidden[0] if self.layers else 0)

        return Vectors(in_chunks(factors, x), x[:, :0])

    def of_items(self, x: np.ndarray, known: np.ndarray) -> Vectors:
        return Vectors(np.hstack([self.items.expand(x), self.own.of(known)]), x[:, :0])


@dataclass(frozen=True, eq=False)
class OneRanking(PairScorer):
    """Scores each item as another scorer does for the average case."""

    scorer: PairScorer
    average: np.ndarray  # (r,) of the cases' factors.

    def of_cases(self, x: np.ndarray) -> Vectors:
        return Vectors(np.ones((len(x), 1)), x[:, :0])

    def of_items(self, x: np.ndarray, known: np.ndarray) -> Vectors:
        return Vectors(self.scorer.of_items(x, known).factors @ self.average[:, None], x[:, :0])
