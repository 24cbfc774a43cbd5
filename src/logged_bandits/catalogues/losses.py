"""POEM and DACPOL on a catalogue. A candidate's logit is Phi(x) times Psi(item).

Each row has a few columns of candidates, with the logged item first. Beside the arrays of the dense losses, rows hold
`items` (n, j), which index the shared `item_x`, and `uniform` (n, j), each column's share of the row's candidates.
"""

import jax
import jax.numpy as jnp

from logged_bandits.nets.blocks import BARRED, apply, mean, represent, reverse_gradient, squared_weights
from logged_bandits.nets.dacpol import adversary_schedule
from logged_bandits.nets.poem import poem_risk, softmax_risk
from logged_bandits.nets.policy_losses import policy_loss, policy_value
from logged_bandits.nets.training import Objective, Params, Rows, Settings


def _logits(params: Params, rows: Rows) -> jax.Array:
    cases = rows["x"] @ params["linear"]
    if "policy" in params:
        cases += apply(params["policy"], represent(params, rows))
    items = jnp.concatenate([rows["item_x"][rows["items"]], params["own"][rows["items"]]], axis=-1)
    return jnp.sum(cases[:, None] * items, axis=-1)


def _penalty(params: Params, settings: Settings) -> jax.Array:
    """An item's own embedding enters few rows, so its penalty is a mean over the items."""
    return settings["decay"] * jnp.sum(params["linear"] ** 2) + settings["own_decay"] * jnp.mean(params["own"] ** 2)


def _poem_loss(params: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    return softmax_risk(poem_risk, _logits(params, rows), rows, settings, progress) + _penalty(params, settings)


def _dacpol_loss(params: Params, rows: Rows, settings: Settings, progress: jax.Array) -> jax.Array:
    """The critic tells the logged item from a uniform draw of the row's candidates."""
    z = reverse_gradient(represent(params, rows), settings["strength"] * adversary_schedule(progress))
    critic = jnp.sum(apply(params["domain"], z)[:, None] * rows["item_x"][rows["items"]], axis=-1)
    target = jnp.sum(rows["uniform"] * jax.nn.softplus(-critic), axis=-1)
    domain = mean(jax.nn.softplus(critic[:, 0]) + target, rows) / 2
    decay = settings["decay"] * squared_weights([*params["representation"], *params["policy"]])
    return policy_loss(_logits(params, rows), rows, settings, progress) + domain + decay + _penalty(params, settings)


def _value(params: Params, rows: Rows) -> jax.Array:
    """Choose by logit alone: a column that stands for many candidates gets no bonus here."""
    return policy_value(_logits(params, rows), {**rows, "barred": jnp.where(rows["uniform"] > 0, 0.0, BARRED)})


POEM = Objective(_poem_loss, _value)
DACPOL = Objective(_dacpol_loss, _value)
