"""Predictors that are linear in the features, or in a basis."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.stored import stored
from logged_bandits.predictors.bases import Basis
from logged_bandits.predictors.scaler import Scaler


@stored("constant")
@dataclass(frozen=True, eq=False)
class Constant:
    values: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self.values, (len(x), 1))


@stored("linear")
@dataclass(frozen=True, eq=False)
class Linear:
    scaler: Scaler
    slopes: np.ndarray  # (scaled features, k)
    intercepts: np.ndarray  # (k,)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.scaler.transform(x) @ self.slopes + self.intercepts


@stored("expansion")
@dataclass(frozen=True, eq=False)
class Expansion:
    """A linear function of a basis: phi(x) @ slopes + intercepts."""

    basis: Basis
    slopes: np.ndarray  # (m, k)
    intercepts: np.ndarray  # (k,)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(lambda rows: self.basis.expand(rows) @ self.slopes + self.intercepts, x)
