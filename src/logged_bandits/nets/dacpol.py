"""DACPOL's three blocks: a representation, a policy on it, and a critic that tells logged actions from uniform ones."""

import jax
import jax.numpy as jnp

from logged_bandits.nets.blocks import apply, at_logged, mean, represent, reverse_gradient, squared_weights
from logged_bandits.nets.policy_losses import policy_loss, policy_value
from logged_bandits.nets.training import Objective, Params, Rows, Settings


def adversary_schedule(progress: jax.Array | float) -> jax.Array:
    """The share of the full strength: the critic is ignored until it has learnt something."""
    return 2 / (1 + jnp.exp(-10 * progress)) - 1


def domain_loss(logits: jax.Array, rows: Rows) -> jax.Array:
    """-mean(log(1 - D(z, a)) + log D(z, Q)) / 2, where `logits` (n, k) give D = P(target | z, action).

    The target pairs each row with a uniform action Q. Averaging over all k is that sample's exact expectation.
    """
    return mean(jax.nn.softplus(at_logged(logits, rows)) + jax.nn.softplus(-logits).mean(axis=-1), rows) / 2


def _loss(params: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    z = represent(params, rows)
    critic = apply(params["domain"], reverse_gradient(z, settings["strength"] * adversary_schedule(progress)))
    decay = settings["decay"] * squared_weights([*params["representation"], *params["policy"]])
    return policy_loss(apply(params["policy"], z), rows, settings, progress) + domain_loss(critic, rows) + decay


def _value(params: Params, rows: Rows) -> jax.Array:
    return policy_value(apply(params["policy"], represent(params, rows)), rows)


DACPOL = Objective(_loss, _value)
