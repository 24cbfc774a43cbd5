"""Means and covariances that merge, and smooth functions of them with their standard errors."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.base.merging import merged, sorted_union

_FEW_COLUMNS = 8
_MOST_LEVERAGE = 0.8  # A cap: leaving out a cluster that has all the weight would leave no estimate.
_MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Statistic:
    """A function of the means, with its gradient, so that arithmetic carries the delta method along."""

    value: float
    gradient: np.ndarray

    def __add__(self, other: "Statistic | float") -> "Statistic":
        if isinstance(other, Statistic):
            return Statistic(self.value + other.value, self.gradient + other.gradient)
        return Statistic(self.value + other, self.gradient)

    def __sub__(self, other: "Statistic | float") -> "Statistic":
        return self + other * -1.0

    def __mul__(self, other: "Statistic | float") -> "Statistic":
        if isinstance(other, Statistic):
            return Statistic(self.value * other.value, self.gradient * other.value + other.gradient * self.value)
        return Statistic(self.value * other, self.gradient * other)

    def __truediv__(self, other: "Statistic") -> "Statistic":
        ratio = self.value / other.value
        return Statistic(ratio, (self.gradient - ratio * other.gradient) / other.value)


@dataclass(frozen=True, eq=False)
class Moments:
    """Named columns of terms, summarised over independent units: rows, or the sums of clusters."""

    names: tuple[Hashable, ...]
    units: int
    means: np.ndarray
    products: np.ndarray  # About the means: raw products cancel when a mean dwarfs the spread.

    @classmethod
    def of(cls, columns: Mapping[Any, np.ndarray], cluster: np.ndarray | None = None) -> "Moments":
        """With `cluster`, every row of a cluster must be in this one call."""
        if cluster is not None:
            return ClusterSums.of(columns, cluster).moments()
        terms = list(columns.values())
        units = len(terms[0])
        means = np.array(
            [column[:1].sum() if is_broadcast(column) else column.sum() / max(units, 1) for column in terms]
        )
        varying = [at for at, column in enumerate(terms) if not is_broadcast(column)]
        products = np.zeros((len(terms), len(terms)))
        products[np.ix_(varying, varying)] = _centred_products([terms[at] for at in varying], means[varying])
        return cls(tuple(columns), units, means.astype(float), products)

    def __add__(self, other: Self) -> Self:
        """Pool two disjoint sets of units, by the update of Chan, Golub and LeVeque."""
        names, mine, theirs = _aligned(self.names, other.names)
        units = self.units + other.units
        gap = theirs @ other.means - mine @ self.means
        share = other.units / max(units, 1)
        products = mine @ self.products @ mine.T + theirs @ other.products @ theirs.T
        products += np.outer(gap, gap) * self.units * share
        return type(self)(names, units, mine @ self.means + gap * share, products)

    def mean(self, name: Hashable) -> Statistic:
        """A column's mean. A column that was left out counts as all zeros."""
        gradient = np.array([known == name for known in self.names], dtype=float)
        return Statistic(float(self.means @ gradient), gradient)

    def covariance(self, statistics: list[Statistic]) -> np.ndarray:
        gradients = np.array([statistic.gradient for statistic in statistics])
        if self.units < 2:
            return np.full((len(statistics), len(statistics)), np.nan)
        return gradients @ self.products @ gradients.T / (self.units * (self.units - 1))

    def std_error(self, statistic: Statistic) -> float:
        return float(np.sqrt(np.maximum(self.covariance([statistic])[0, 0], 0)))

    def estimate(self, statistic: Statistic, critical: float = CRITICAL_Z) -> Estimate:
        return Estimate.around(statistic.value, self.std_error(statistic), critical)


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Named columns of terms, summed within clusters whose rows may come in many batches."""

    names: tuple[Hashable, ...]
    ids: np.ndarray
    sums: np.ndarray  # (columns, clusters)

    @classmethod
    def of(cls, columns: Mapping[Any, np.ndarray], cluster: np.ndarray) -> Self:
        ids, unit = np.unique(cluster, return_inverse=True)
        return cls(tuple(columns), ids, np.array([np.bincount(unit, column) for column in columns.values()], float))

    def __add__(self, other: Self) -> Self:
        names = tuple(dict.fromkeys(self.names + other.names))
        ids = sorted_union(self.ids, other.ids)
        sums = np.zeros((len(names), len(ids)))
        for part in (self, other):
            places = np.searchsorted(ids, part.ids)
            for name, column in zip(part.names, part.sums, strict=True):
                if column.any():  # Many terms are zero throughout, and untouched zeros take no memory.
                    np.add.at(sums[names.index(name)], places, column)
        return type(self)(names, ids, sums)

    def column(self, name: Hashable) -> np.ndarray:
        return self.sums[self.names.index(name)]

    def jackknife_variance(self, statistic: Statistic, leverage: np.ndarray) -> float:
        """Leave-one-cluster-out. A cluster's influence is divided by 1 - `leverage`, its share of the weight."""
        count = len(self.ids)
        if count < 2:
            return np.nan
        influence = statistic.gradient @ self.sums
        shifts = (influence - influence.mean()) / count / (1 - leverage.clip(max=_MOST_LEVERAGE))
        return float(shifts @ shifts * (count - 1) / count)

    def moments(self) -> Moments:
        return Moments.of(dict(zip(self.names, self.sums, strict=True)))


@dataclass(frozen=True, eq=False)
class TermSums:
    """Named columns of terms, summarised over the rows and, if there are any, over their clusters."""

    rows: Moments
    clusters: ClusterSums | None

    @classmethod
    def of(cls, columns: Mapping[Any, np.ndarray], cluster: np.ndarray | None) -> Self:
        return cls(Moments.of(columns), None if cluster is None else ClusterSums.of(columns, cluster))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.rows + other.rows, merged(self.clusters, other.clusters))

    @cached_property
    def units(self) -> Moments:
        """Over the independent units: the clusters, or else the rows."""
        return self.clusters.moments() if self.clusters else self.rows


def weighted_mean(values: np.ndarray, weight: np.ndarray, cluster: np.ndarray | None) -> Estimate:
    moments = Moments.of({"rows": weight, "values": weight * values}, cluster)
    return moments.estimate(moments.mean("values") / moments.mean("rows"))


def _centred_products(terms: list[np.ndarray], means: np.ndarray) -> np.ndarray:
    if not terms:
        return np.zeros((0, 0))
    if len(terms) <= _FEW_COLUMNS and len(terms[0]) >= _MANY_ROWS and all(one.dtype == float for one in terms):
        # Raw products need no copy of the columns, and lose at most two digits unless a mean dwarfs the spread.
        raw = np.zeros((len(terms), len(terms)))
        for first, second in combinations_with_replacement(range(len(terms)), 2):
            raw[first, second] = raw[second, first] = np.dot(terms[first], terms[second])
        products = raw - len(terms[0]) * np.outer(means, means)
        if np.all(products.diagonal() >= raw.diagonal() / 100):
            return products
    centred = np.array(terms, float)
    centred -= means[:, None]
    return centred @ centred.T


def _aligned(first: tuple[Hashable, ...], second: tuple[Hashable, ...]) -> tuple[tuple[Hashable, ...], Any, Any]:
    """All the names, and for each side the matrix that puts its columns in their places."""
    places = {name: place for place, name in enumerate(dict.fromkeys(first + second))}
    mine, theirs = (np.eye(len(places))[:, [places[name] for name in side]] for side in (first, second))
    return tuple(places), mine, theirs
