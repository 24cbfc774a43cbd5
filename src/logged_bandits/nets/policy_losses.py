"""Training a softmax policy. Rows hold `scores`, `teacher`, `barred` and `test_scores`, all (n, k)."""

import jax
import jax.numpy as jnp

from logged_bandits.nets.blocks import apply, mean, squared_weights
from logged_bandits.nets.training import Objective, Params, Rows, Settings

IMITATION_SHARE = 0.3


def policy_loss(logits: jax.Array, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    """-mean(sum_a pi(a|x) scores_a), plus `anchor` times the cross-entropy from the teacher's policy.

    With an anchor, training starts on the teacher alone. Noisy scores then refine a good policy, where from
    a blank start they would push the softmax into a corner that its gradient cannot leave.
    """
    log_policy = jax.nn.log_softmax(logits + rows["barred"])
    value = mean(jnp.sum(jnp.exp(log_policy) * rows["scores"], axis=-1), rows)
    imitation = -mean(jnp.sum(rows["teacher"] * log_policy, axis=-1), rows)
    imitating = (settings["anchor"] > 0) & (progress < IMITATION_SHARE)
    return settings["anchor"] * imitation - jnp.where(imitating, 0.0, value)


def policy_value(logits: jax.Array, rows: Rows) -> jax.Array:
    """The doubly robust value of taking the likeliest action, as `predict` will."""
    chosen = jax.nn.one_hot(jnp.argmax(logits + rows["barred"], axis=-1), logits.shape[-1])
    return mean(jnp.sum(chosen * rows["test_scores"], axis=-1), rows)


def _network_loss(layers: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    return policy_loss(apply(layers, rows["x"]), rows, settings, progress) + settings["decay"] * squared_weights(layers)


def _network_value(layers: Params, rows: Rows) -> jax.Array:
    return policy_value(apply(layers, rows["x"]), rows)


NETWORK = Objective(_network_loss, _network_value)
