"""Layers, and the small pieces that several losses share."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from logged_bandits.nets.training import Params, Rows

BARRED = -1e4  # Added to the logit of an action that a row may not get.


def dense_layers(
    rng: np.random.Generator, runs: tuple[int, int], sizes: Sequence[int], last_scale: float = 1.0
) -> Params:
    """[(weights, bias), ...] for (folds, settings). Settings share their start, so that they differ in nothing else."""
    layers = []
    for depth, (fan_in, fan_out) in enumerate(pairwise(sizes), 2):
        scale = (last_scale if depth == len(sizes) else 1.0) / np.sqrt(max(fan_in, 1))
        weights = rng.normal(0, scale, (runs[0], 1, fan_in, fan_out)).repeat(runs[1], axis=1)
        layers.append((weights, np.zeros((*runs, fan_out))))
    return layers


def elu(values: jax.Array) -> jax.Array:
    # As jax.nn.elu, but exp is several times faster than expm1 on a CPU.
    return jnp.where(values > 0, values, jnp.exp(jnp.minimum(values, 0)) - 1)


def apply(layers: Params, x: jax.Array) -> jax.Array:
    """ELU between the layers, and nothing after the last."""
    for weights, bias in layers[:-1]:
        x = elu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def represent(params: Params, rows: Rows) -> jax.Array:
    return elu(apply(params["representation"], rows["x"]))


def squared_weights(layers: Params) -> jax.Array:
    return jnp.stack([jnp.sum(weights**2) for weights, _ in layers]).sum()


def mean(values: jax.Array, rows: Rows) -> jax.Array:
    """Over the rows, by their weights."""
    return jnp.tensordot(rows["weight"], values, 1) / jnp.maximum(rows["weight"].sum(), 1e-12)


def at_logged(values: jax.Array, rows: Rows) -> jax.Array:
    return jnp.sum(values * jax.nn.one_hot(rows["action"], values.shape[-1]), axis=-1)


def reverse_gradient(values: jax.Array, strength: jax.Array | float) -> jax.Array:
    """The identity going forward, and times -strength going back."""
    frozen = jax.lax.stop_gradient(values)
    return frozen - strength * (values - frozen)
