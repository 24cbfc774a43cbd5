"""Means and covariances that merge, and smooth functions of them with their standard errors."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np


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
    def of(cls, columns: Mapping[Hashable, np.ndarray], cluster: np.ndarray | None = None) -> Self:
        """With `cluster`, every row of a cluster must be in this one call."""
        terms = list(columns.values())
        if cluster is not None:
            unit = np.unique(cluster, return_inverse=True)[1]
            terms = [np.bincount(unit, column) for column in terms]
        centred = np.array(terms, dtype=np.float64)
        units = centred.shape[1]
        means = centred.sum(axis=1) / max(units, 1)
        centred -= means[:, None]
        return cls(tuple(columns), units, means, centred @ centred.T)

    def __add__(self, other: Self) -> Self:
        """Pool two disjoint sets of units, by the update of Chan, Golub and LeVeque."""
        units, gap = self.units + other.units, other.means - self.means
        share = other.units / max(units, 1)
        products = self.products + other.products + np.outer(gap, gap) * self.units * share
        return type(self)(self.names, units, self.means + gap * share, products)

    def mean(self, name: Hashable) -> Statistic:
        """A column's mean. One that was left out is zero throughout."""
        gradient = np.array([known == name for known in self.names], dtype=float)
        return Statistic(float(self.means @ gradient), gradient)

    def covariance(self, statistics: list[Statistic]) -> np.ndarray:
        gradients = np.array([statistic.gradient for statistic in statistics])
        if self.units < 2:
            return np.full((len(statistics), len(statistics)), np.nan)
        return gradients @ self.products @ gradients.T / (self.units * (self.units - 1))

    def std_error(self, statistic: Statistic) -> float:
        return float(np.sqrt(np.maximum(self.covariance([statistic])[0, 0], 0)))
