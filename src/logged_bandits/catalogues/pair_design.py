"""A pair model's scores as a linear map of its coefficients, which is never written out as a matrix."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.catalogues.pair_scorer import OwnEffects, PairModel, products
from logged_bandits.catalogues.pair_sides import MOST_CASE_COMPONENTS, MOST_ITEM_COMPONENTS, Side
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.tables.labels import key_of

_FEWEST_COLUMNS = 3
_MOST_TERMS = 16

Families = dict[str, dict[Hashable, int]]  # By feature, the encoded column of each entry or level.
_MOST_OWN_SLOPES = 32
_MOST_OWN_EFFECTS = 1_000_000


class Matches(NamedTuple):
    """The columns of a case and of an item that mean the same, so that their products need only one coefficient."""

    columns: np.ndarray  # (q, 2) of the case, and of the item.
    term: np.ndarray  # (q,) from 0. The products of one term are summed, and share a coefficient.

    @classmethod
    def of(cls, of_cases: Families, of_items: Families) -> Self:
        """Embeddings of one length match, and so do features that share levels."""
        terms = []
        for case in of_cases.values():
            for item in of_items.values():
                shared = [key for key in case if key in item]
                if len(shared) >= _FEWEST_COLUMNS:
                    terms.append([(case[key], item[key]) for key in shared])
        terms = sorted(terms, key=len, reverse=True)[:_MOST_TERMS]
        columns = np.array([pair for term in terms for pair in term], int).reshape(-1, 2)
        return cls(columns, np.repeat(np.arange(len(terms)), [len(term) for term in terms]))


def families_of(encoder: Encoder) -> Families:
    """Numeric features whose names differ only in their last digits count as an embedding too."""
    levels: Families = defaultdict(dict)
    embeddings = defaultdict(list)
    for column, (feature, level) in enumerate(encoder.columns):
        if level is not None:
            levels[feature.name][key_of(level)] = column
        elif feature.kind == "number":
            stem = feature.name if isinstance(feature, ListFeature) else feature.name.rstrip("0123456789") + "*"
            embeddings[stem].append(column)
    for stem, columns in embeddings.items():
        levels[stem] = {(len(columns), entry): column for entry, column in enumerate(columns)}
    return levels


def families_of_events(names: Sequence[str]) -> Families:
    """Features with one name match, whatever their namespaces."""
    families: Families = defaultdict(dict)
    for column, name in enumerate(names):
        namespace, _, key = name.rpartition("^")
        prefix, _, level = key.rpartition("=")
        families[f"{namespace}^{prefix}"][level] = column
    return families


@dataclass(frozen=True, eq=False)
class PairSpace:
    """The bases of cases and of items, their matching columns, and the catalogue's features."""

    case_side: Side
    item_side: Side
    matches: Matches
    item_x: np.ndarray  # (m, d) encoded features.

    @classmethod
    def of(cls, x: np.ndarray, item_x: np.ndarray, logged: np.ndarray, matches: Matches) -> Self:
        cases = Side.of(x, np.arange(len(x)), MOST_CASE_COMPONENTS)
        return cls(cases, Side.of(item_x, logged, MOST_ITEM_COMPONENTS, of_items=True), matches, item_x)

    @cached_property
    def match_scales(self) -> np.ndarray:
        """(q,) what undoes the columns' scaling, and leaves each term a variance of about 1."""
        of_case, of_item = self.matches.columns.T
        scales = self.case_side.basis.scaler.scale[of_case] * self.item_side.basis.scaler.scale[of_item]
        scales = np.nan_to_num(scales, posinf=0.0)
        return scales / np.sqrt(np.bincount(self.matches.term, scales**2)).clip(min=1e-300)[self.matches.term]

    def design(self, x: np.ndarray, items: np.ndarray) -> "PairDesign":
        """For each row's case, with each of its (n, j) items."""
        used, chosen = np.unique(items, return_inverse=True)
        chosen = chosen.reshape(items.shape)
        item_x = self.item_x[used]
        matches = np.empty((*items.shape, self.matches.term.max(initial=-1) + 1), np.float32)
        for term in range(matches.shape[2]):
            own = self.matches.term == term
            of_case, of_item = self.matches.columns[own].T
            cases = self.case_side.scaled(x, of_case) * self.match_scales[own].astype(np.float32)
            matches[:, :, term] = products(cases, self.item_side.scaled(item_x, of_item), chosen)
        own_width = min(self.case_side.linear, 1 + _MOST_OWN_SLOPES, max(_MOST_OWN_EFFECTS // len(used), 1))
        return PairDesign(
            self, self.case_side.expand(x), self.item_side.expand(item_x), matches, chosen, used, own_width
        )


@dataclass(frozen=True, eq=False)
class PairDesign:
    """Coefficients come as one flat vector."""

    space: PairSpace
    cases: np.ndarray  # (n, case columns)
    items: np.ndarray  # (len(used), item columns)
    matches: np.ndarray  # (n, j, terms)
    chosen: np.ndarray  # (n, j) rows of `items`.
    used: np.ndarray  # The positions of `items` in the catalogue.
    own_width: int

    @cached_property
    def groups(self) -> np.ndarray:
        """Each coefficient's group, from 0. A group shares a prior variance. The intercept comes first, alone."""
        of_cases, of_items = self.space.case_side.bands, self.space.item_side.bands
        weights = of_cases[:, None] * (of_items.max() + 1) + of_items
        own = np.broadcast_to(weights.max() + 1 + of_cases[: self.own_width], (len(self.used), self.own_width))
        return _flat(weights, own, own.max() + 1 + np.arange(self.matches.shape[2]))

    @cached_property
    def squared(self) -> "PairDesign":
        """The design with every entry squared."""
        squares = (self.cases**2, self.items**2, self.matches**2)
        return PairDesign(self.space, *squares, self.chosen, self.used, self.own_width)

    def scores(self, flat: np.ndarray) -> np.ndarray:
        """(n, j)"""
        weights, own, matches = self.split(flat.astype(np.float32))
        cases = np.hstack([self.cases @ weights, self._leading])
        found = products(cases, np.hstack([self.items, own]), self.chosen)
        return found + self.matches @ matches if len(matches) else found

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """From a number for each of the (n, j) scores to one for each coefficient."""
        values = values.astype(np.float32)
        spread = self._by_item(values)
        of_matches = np.tensordot(values, self.matches, 2)
        return _flat(self.cases.T @ (spread @ self.items), spread.T @ self._leading, of_matches).astype(float)

    def squared_means(self, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each coefficient, the weighted sum over rows of its column's squared mean under the row's `shares`."""
        shares = shares.astype(np.float32)
        weight = weight.astype(np.float32)[:, None]
        weights = self.squared.cases.T @ (weight * (self._by_item(shares) @ self.items) ** 2)
        own = self._by_item(weight * shares**2).T @ self.squared._leading
        return _flat(weights, own, np.sum(weight * np.einsum("ij,ijt->it", shares, self.matches) ** 2, axis=0))

    def split(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights (case columns, item columns), own effects (items, leading case columns) and matches (terms,)."""
        shape = self.cases.shape[1], self.items.shape[1]
        weights, own, matches = np.split(flat, np.cumsum([shape[0] * shape[1], len(self.used) * self.own_width]))
        return weights.reshape(shape), own.reshape(-1, self.own_width), matches

    def model(self, flat: np.ndarray) -> PairModel:
        weights, own, matches = self.split(flat)
        space = self.space
        return PairModel(
            cases=space.case_side.basis,
            items=space.item_side.basis,
            weights=weights,
            own=OwnEffects.fitted(self.used, own.astype(np.float32), self.chosen[:, 0]),
            matched=space.matches.columns,
            match_weights=matches[space.matches.term] * space.match_scales,
        )

    @cached_property
    def _leading(self) -> np.ndarray:
        return np.ascontiguousarray(self.cases[:, : self.own_width])

    def _by_item(self, values: np.ndarray) -> "scipy.sparse.csr_array":
        rows, width = self.chosen.shape
        starts = np.arange(0, rows * width + 1, width)
        return scipy.sparse.csr_array((values.ravel(), self.chosen.ravel(), starts), (rows, len(self.used)))


def _flat(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parts])
