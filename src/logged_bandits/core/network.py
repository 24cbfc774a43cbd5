"""Trained networks, scored in NumPy."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from logged_bandits.core.predictors import Scaler
from logged_bandits.core.stored import stored

Activation = Literal["none", "elu", "unit"]
_CHUNK = 4096


@stored("layer")
@dataclass(frozen=True, eq=False)
class Layer:
    weights: np.ndarray  # (members, inputs, outputs)
    bias: np.ndarray  # (members, outputs)
    activation: Activation  # "unit" is ELU, then scaling each row to length 1.

    def apply(self, x: np.ndarray) -> np.ndarray:
        values = x @ self.weights + self.bias[:, None]
        if self.activation != "none":
            values = np.where(values > 0, values, np.exp(np.minimum(values, 0)) - 1)
        if self.activation == "unit":
            values /= np.sqrt(np.sum(values**2, axis=-1, keepdims=True) + 1e-6)
        return values


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    """The mean output of an ensemble of networks of one shape."""

    scaler: Scaler
    layers: tuple[Layer, ...]

    def members(self, x: np.ndarray) -> np.ndarray:
        """(members, n, outputs)."""
        values = self.scaler.transform(x)[None]
        for layer in self.layers:
            values = layer.apply(values)
        return values

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([self.members(x[row : row + _CHUNK]).mean(axis=0) for row in range(0, max(len(x), 1), _CHUNK)])
