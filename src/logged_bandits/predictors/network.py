"""Trained networks, scored in NumPy."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.stored import stored
from logged_bandits.predictors.scaler import Scaler

Activation = Literal["none", "elu", "sigmoid"]


@stored("layer")
@dataclass(frozen=True, eq=False)
class Layer:
    weights: np.ndarray  # (members, inputs, outputs)
    bias: np.ndarray  # (members, outputs)
    activation: Activation

    def apply(self, x: np.ndarray) -> np.ndarray:
        values = x @ self.weights + self.bias[:, None]
        if self.activation == "sigmoid":
            return (1 + np.tanh(values / 2)) / 2
        if self.activation != "none":
            values = np.where(values > 0, values, np.exp(np.minimum(values, 0)) - 1)
        return values


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    """The mean output of an ensemble of networks of one shape."""

    scaler: Scaler
    layers: tuple[Layer, ...]

    def member(self, index: int) -> "Network":
        return Network(
            self.scaler,
            tuple(replace(one, weights=one.weights[[index]], bias=one.bias[[index]]) for one in self.layers),
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        def mean_output(rows: np.ndarray) -> np.ndarray:
            values = self.scaler.transform(rows)[None]
            for layer in self.layers:
                values = layer.apply(values)
            return values.mean(axis=0)

        return in_chunks(mean_output, x)
