"""A fitted multi-task Gaussian process over (features, action)."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.stored import stored
from logged_bandits.predictors.scaler import Scaler


def similarity(xp: ModuleType, first: Any, second: Any) -> Any:
    """exp(-|u - v|^2 / 2) between rows, in NumPy or JAX."""
    halves = [(one**2).sum(axis=1, keepdims=True) / 2 for one in (first, second)]
    # One product gives the whole exponent, which spares several passes over a large matrix.
    left = xp.concatenate([first, -halves[0], xp.ones_like(halves[0])], axis=1)
    return xp.exp(left @ xp.concatenate([second, xp.ones_like(halves[1]), -halves[1]], axis=1).T)


@stored("kernel part")
@dataclass(frozen=True, eq=False)
class KernelPart:
    """Cov(f_a(x), f_b(x')) = between_actions[a, b] * similarity(x P, x' P)."""

    projection: np.ndarray  # P: (d, d) and diagonal for a length scale per feature, or (d, 1) for an index.
    between_actions: np.ndarray  # (k, k)


@stored("gaussian process")
@dataclass(frozen=True, eq=False)
class GaussianProcess:
    scaler: Scaler
    columns: np.ndarray  # The scaled columns that it reads.
    parts: tuple[KernelPart, ...]
    points: np.ndarray  # (m, d) the training rows, or inducing points.
    point_actions: np.ndarray  # (m,)
    coefficients: np.ndarray  # (m,)
    explained: np.ndarray  # (r, m) R, such that the data remove |R g|^2 from the prior variance.
    centres: np.ndarray  # (k,) the prior means, in the outcome's units.
    scale: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        def means(rows: np.ndarray) -> np.ndarray:
            pairs = zip(self._similarities(rows), self.parts, strict=True)
            return np.add.reduce(
                [near @ (part.between_actions[self.point_actions] * self.coefficients[:, None]) for near, part in pairs]
            )

        return self.centres + self.scale * in_chunks(means, x)

    def effect_variance(self, x: np.ndarray, reference: int) -> np.ndarray:
        """(n, k) posterior variance of f_a(x) - f_reference(x). It has no noise term."""

        def variances(rows: np.ndarray) -> np.ndarray:
            similarities, found = self._similarities(rows), np.zeros((len(rows), len(self.centres)))
            for action in np.delete(np.arange(len(self.centres)), reference):
                contrasts = [part.between_actions[action] - part.between_actions[reference] for part in self.parts]
                with_points = sum(near * c[self.point_actions] for near, c in zip(similarities, contrasts, strict=True))
                prior = sum(contrast[action] - contrast[reference] for contrast in contrasts)
                found[:, action] = prior - np.sum((with_points @ self.explained.T) ** 2, axis=1)
            return found.clip(min=0)

        return self.scale**2 * in_chunks(variances, x)

    def _similarities(self, x: np.ndarray) -> list[np.ndarray]:
        z = self.scaler.transform(x)[:, self.columns]
        return [similarity(np, z @ part.projection, self.points @ part.projection) for part in self.parts]
