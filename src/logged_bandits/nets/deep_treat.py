"""Deep-Treat's two stages: an autoencoder whose code hides the logged action, then a policy on the frozen code."""

import jax
import jax.numpy as jnp

from logged_bandits.nets.blocks import apply, at_logged, mean, squared_weights
from logged_bandits.nets.policy_losses import policy_loss, policy_value
from logged_bandits.nets.training import Objective, Params, Rows, Settings


def debiasing_loss(logits: jax.Array, frequencies: jax.Array) -> jax.Array:
    """(n,) -sum_a P(a) log q(a|z). Its floor is the entropy of P, where the code says nothing of the action."""
    return -jnp.sum(frequencies * jax.nn.log_softmax(logits), axis=-1)


def _squared_error(params: Params, code: jax.Array, rows: Rows) -> jax.Array:
    return mean(jnp.sum((rows["x"] - apply(params["decoder"], code)) ** 2, axis=-1), rows)


def _autoencoder_loss(params: Params, rows: Rows, settings: Settings, _: jax.Array) -> jax.Array:
    code = apply(params["encoder"], rows["x"])
    error = _squared_error(params, code, rows) / max(rows["x"].shape[-1], 1)
    # Standardised, or the encoder could hide the action by shrinking the code.
    centred = code - mean(code, rows)
    z = centred / jnp.sqrt(mean(centred**2, rows) + 1e-6)
    # The two players alternate: q fits the logged actions with the code frozen, and the code moves with q frozen.
    likelihood = mean(at_logged(jax.nn.log_softmax(apply(params["logger"], jax.lax.stop_gradient(z))), rows), rows)
    bias = mean(debiasing_loss(apply(jax.lax.stop_gradient(params["logger"]), z), rows["frequencies"]), rows)
    return error + settings["strength"] * bias - likelihood


def _reconstruction(params: Params, rows: Rows) -> jax.Array:
    return -_squared_error(params, apply(params["encoder"], rows["x"]), rows)


def _code(params: Params, rows: Rows) -> jax.Array:
    return jax.lax.stop_gradient(apply(params["encoder"], rows["x"]))


def _policy_loss(params: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    z = _code(params, rows)
    # The paper weights by q(a|z), which corrects only the confounding that the code has kept.
    logger = jax.lax.stop_gradient(jax.nn.softmax(apply(params["logger"], z)))
    scores = jnp.where(settings["paper"] > 0, rows["scores"] / jnp.maximum(logger, 1e-3), rows["scores"])
    loss = policy_loss(apply(params["policy"], z), {**rows, "scores": scores}, settings, progress)
    return loss + settings["decay"] * squared_weights(params["policy"])


def _value(params: Params, rows: Rows) -> jax.Array:
    return policy_value(apply(params["policy"], _code(params, rows)), rows)


AUTOENCODER = Objective(_autoencoder_loss, _reconstruction)
POLICY_ON_CODE = Objective(_policy_loss, _value)
