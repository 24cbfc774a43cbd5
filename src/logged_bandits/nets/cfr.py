"""TARNet and CFR: one representation, a head per action, and a penalty on how far apart the actions' rows lie."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np

from logged_bandits.nets.blocks import apply, at_logged, elu, mean, represent, squared_weights
from logged_bandits.nets.training import Objective, Params, Rows, Settings

# z is (rows, width). `first` and `second` are (rows, pairs), each column a distribution over the rows.
Distance = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def _squared_distances(z: jax.Array) -> jax.Array:
    lengths = jnp.sum(z**2, axis=1)
    return jnp.maximum(lengths[:, None] + lengths - 2 * z @ z.T, 1e-10)


def linear_mmd(z: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """The squared distance between the means."""
    return jnp.sum(((first - second).T @ z) ** 2, axis=1)


def rbf_mmd(z: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """The squared discrepancy, without each row's match with itself. The width is the median distance."""
    squares = _squared_distances(z)
    near = jnp.exp(-squares / jax.lax.stop_gradient(jnp.median(squares[:32, :32]))) * (1 - jnp.eye(len(z)))

    def between(one: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.sum(one * (near @ other), axis=0) / jnp.maximum(1 - jnp.sum(one * other, axis=0), 1e-6)

    return jnp.maximum(between(first, first) + between(second, second) - 2 * between(first, second), 0)


def wasserstein(z: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """The cost of ten Sinkhorn iterations' transport plan. No gradient flows through the plan."""
    cost = jnp.sqrt(_squared_distances(z))
    frozen = jax.lax.stop_gradient(cost)
    typical = jnp.sum(first * (frozen @ second), axis=0).mean() + 1e-6
    # The floor keeps single precision in range, as iterating in logs would, at a fraction of the cost.
    near, columns = jnp.exp(jnp.maximum(-10 * frozen / typical, -25)), second
    for _ in range(10):
        rows = first / (near @ columns + 1e-30)
        columns = second / (near @ rows + 1e-30)
    return jnp.sum(rows * ((near * cost) @ columns), axis=0)


def imbalance(distance: Distance, z: jax.Array, rows: Rows, k: int) -> jax.Array:
    """The mean distance over pairs of actions or, for over four, between each and the whole batch."""
    # At unit spread, or the representation would shrink to dodge the penalty. The paper scales each row to unit
    # length for the heads too, which stops them from extrapolating.
    z = z - mean(z, rows)
    z = z / jnp.sqrt(mean(jnp.sum(z**2, axis=1), rows) + 1e-6)
    members = jax.nn.one_hot(rows["action"], k) * (rows["weight"] > 0)[:, None]
    if k <= 4:
        first, second = (members[:, side] for side in np.array(list(combinations(range(k), 2))).T)
    else:
        first, second = members, jnp.broadcast_to(members.sum(axis=1, keepdims=True), members.shape)
    enough = jnp.minimum(first.sum(axis=0), second.sum(axis=0)) >= 2
    shares = (side / jnp.maximum(side.sum(axis=0), 1) for side in (first, second))
    return jnp.sum(enough * distance(z, *shares)) / jnp.maximum(enough.sum(), 1)


def _error(params: Params, z: jax.Array, rows: Rows) -> jax.Array:
    weights, bias = params["outputs"][0]  # (head width, k) and (k,)
    hidden = elu(apply(params["heads"], z)).reshape(len(z), weights.shape[1], weights.shape[0])
    predicted, outcome = at_logged(jnp.sum(hidden * weights.T, axis=-1) + bias, rows), rows["outcome"]
    log_loss = jax.nn.softplus(predicted) - outcome * predicted
    return mean(jnp.where(rows["binary"] > 0, log_loss, (predicted - outcome) ** 2), rows)


def _loss(distance: Distance | None, params: Params, rows: Rows, settings: Settings, _: jax.Array) -> jax.Array:
    z = represent(params, rows)
    decay = settings["decay"] * squared_weights([*params["representation"], *params["heads"], *params["outputs"]])
    penalty = settings["strength"] * imbalance(distance, z, rows, len(params["outputs"][0][1])) if distance else 0.0
    return _error(params, z, rows) + decay + penalty


def _fit(params: Params, rows: Rows) -> jax.Array:
    return -_error(params, represent(params, rows), rows)


DISTANCES: dict[str, Distance | None] = {
    "none": None,
    "wasserstein": wasserstein,
    "mmd": rbf_mmd,
    "linear-mmd": linear_mmd,
}
CFR = {name: Objective(partial(_loss, distance), _fit) for name, distance in DISTANCES.items()}
