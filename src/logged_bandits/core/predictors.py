"""Fitted functions of the encoded features. They hold arrays and text only, and score without JAX."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from logged_bandits.core.bases import Basis
from logged_bandits.core.chunks import in_chunks
from logged_bandits.core.scaler import Scaler
from logged_bandits.core.stored import stored
from logged_bandits.core.trees import Trees

__all__ = [
    "Blend",
    "Clipped",
    "Constant",
    "Crossed",
    "Expansion",
    "Linear",
    "Predictor",
    "Scaler",
    "SideBySide",
    "Trees",
]


class Predictor(Protocol):
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Map (n, d) encoded features, NaN where missing, to (n, k) numbers: one per action."""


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


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """intercepts + sum_j (weights_j f_j(x) + shared_weights_j f_j(x) @ shares), for members f_j."""

    members: tuple[Predictor, ...]
    weights: np.ndarray  # (members,)
    intercepts: np.ndarray  # (k,)
    shared_weights: np.ndarray | None = None  # (members,)
    shares: np.ndarray | None = None  # (k,) how a member's actions are averaged.

    def predict(self, x: np.ndarray) -> np.ndarray:
        total = np.tile(self.intercepts, (len(x), 1))
        for j, member in enumerate(self.members):
            predicted = member.predict(x)
            total += self.weights[j] * predicted
            if self.shared_weights is not None and self.shares is not None:
                total += self.shared_weights[j] * (predicted @ self.shares)[:, None]
        return total


@stored("clipped")
@dataclass(frozen=True, eq=False)
class Clipped:
    inner: Predictor
    low: float
    high: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.inner.predict(x).clip(self.low, self.high)


@stored("side by side")
@dataclass(frozen=True, eq=False)
class SideBySide:
    """One predictor of a single column for each action."""

    columns: tuple[Predictor, ...]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([column.predict(x) for column in self.columns])


@stored("crossed")
@dataclass(frozen=True, eq=False)
class Crossed:
    """The X-learner's e t0 + (1 - e) t1, where e is an action's chance against the reference alone."""

    from_treated: Predictor
    from_controls: Predictor
    logits: Predictor
    reference: int

    def predict(self, x: np.ndarray) -> np.ndarray:
        logits = self.logits.predict(x)
        share = (1 + np.tanh((logits - logits[:, [self.reference]]) / 2)) / 2
        return share * self.from_controls.predict(x) + (1 - share) * self.from_treated.predict(x)
