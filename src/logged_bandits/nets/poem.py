"""POEM and Norm-POEM: an importance-weighted risk plus a multiple of its standard error.

Rows hold `loss` and `log_propensity` (n,). For one action among k they also hold `expected` (n, k), a model of
the loss that serves as a control variate; it is zero in the papers, and `loss` is then delta in [-1, 0].
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from logged_bandits.nets.blocks import apply, at_logged, mean, squared_weights
from logged_bandits.nets.policy_losses import IMITATION_SHARE, NETWORK
from logged_bandits.nets.training import Objective, Params, Rows, Settings

Risk = Callable[[jax.Array, jax.Array, jax.Array, Rows, Settings], jax.Array]


def poem_risk(direct: jax.Array, weight: jax.Array, residual: jax.Array, rows: Rows, settings: Settings) -> jax.Array:
    """mean(u) + lambda sqrt(var(u) / n), with u = direct + weight * residual."""
    terms = direct + weight * residual
    risk = mean(terms, rows)
    return risk + settings["strength"] * jnp.sqrt(mean((terms - risk) ** 2, rows) / (settings["rows"] - 1) + 1e-12)


def normalised_risk(
    direct: jax.Array, weight: jax.Array, residual: jax.Array, rows: Rows, settings: Settings
) -> jax.Array:
    """R + lambda sqrt(sum(w^2 (delta - R)^2)) / sum(w), with R = sum(w delta) / sum(w), when `direct` is zero."""
    weight = weight / (mean(weight, rows) + 1e-30)
    correction = mean(weight * residual, rows)
    influence = direct - mean(direct, rows) + weight * (residual - correction)
    spread = jnp.sqrt(mean(influence**2, rows) / settings["rows"] + 1e-12)
    return mean(direct, rows) + correction + settings["strength"] * spread


def clipped_weight(log_policy: jax.Array, rows: Rows, log_cap: jax.Array | float) -> jax.Array:
    return jnp.exp(jnp.minimum(log_policy - rows["log_propensity"], log_cap))


def log_probability_of_labels(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Each label is its own coin, so the 2^q actions are never listed."""
    return -jax.nn.softplus(-(2 * labels - 1) * logits).sum(axis=-1)


def softmax_risk(risk: Risk, logits: jax.Array, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    log_policy = jax.nn.log_softmax(logits + rows["barred"])
    direct = jnp.sum(jnp.exp(log_policy) * rows["expected"], axis=-1)
    weight = clipped_weight(at_logged(log_policy, rows), rows, settings["log_cap"])
    loss = risk(direct, weight, rows["loss"] - at_logged(rows["expected"], rows), rows, settings)
    imitation = -mean(jnp.sum(rows["teacher"] * log_policy, axis=-1), rows)
    loss = jnp.where((settings["anchor"] > 0) & (progress < IMITATION_SHARE), 0.0, loss)
    return loss + settings["anchor"] * imitation


def _softmax_loss(risk: Risk, layers: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    loss = softmax_risk(risk, apply(layers, rows["x"]), rows, settings, progress)
    return loss + settings["decay"] * squared_weights(layers)


def _labels_loss(risk: Risk, layers: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    """Training starts by fitting the logger: from a blank policy, a few rows would hold all the weight."""
    log_policy = log_probability_of_labels(apply(layers, rows["x"]), rows["labels"])
    weight = clipped_weight(log_policy, rows, settings["log_cap"])
    loss = risk(0 * weight, weight, rows["loss"], rows, settings)
    imitation = -mean(log_policy, rows) / rows["labels"].shape[-1]
    return jnp.where(progress < IMITATION_SHARE, imitation, loss) + settings["decay"] * squared_weights(layers)


def _labels_value(layers: Params, rows: Rows) -> jax.Array:
    """Self-normalised and unclipped: plain weighting would reward a policy for avoiding the log."""
    weight = clipped_weight(log_probability_of_labels(apply(layers, rows["x"]), rows["labels"]), rows, 50.0)
    return -mean(weight * rows["loss"], rows) / (mean(weight, rows) + 1e-30)


RISKS = {"poem": poem_risk, "norm-poem": normalised_risk}
SOFTMAX = {name: Objective(partial(_softmax_loss, risk), NETWORK.score) for name, risk in RISKS.items()}
LABELS = {name: Objective(partial(_labels_loss, risk), _labels_value) for name, risk in RISKS.items()}
