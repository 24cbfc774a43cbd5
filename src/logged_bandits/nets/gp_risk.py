"""The causal Gaussian process's risk: factual error plus counterfactual uncertainty. JAX gives its gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from logged_bandits.predictors.gaussian_process import similarity


def risk(kernel: Any, z: Any, action: Any, outcome: Any, weight: Any) -> tuple[jax.Array, jax.Array]:
    """The mean squared leave-one-out error plus c times the mean variance of the unseen outcomes; and c.

    `kernel` is (projections, covariances between actions, noise). c = mean(a_i^2 / [C^-1]_ii) fixes its
    scale: without c, the least risk has no variance at all.
    """
    projections, betweens, noise = kernel
    parts = [(similarity(jnp, z @ p, z @ p), jnp.asarray(b)) for p, b in zip(projections, betweens, strict=True)]
    covariance = sum(near * between[action][:, action] for near, between in parts) + jnp.diag(noise[action] / weight)
    inverse = cho_solve((jnp.linalg.cholesky(covariance), True), jnp.eye(len(z)))
    alpha = inverse @ outcome

    def unseen_variance(other: jax.Array) -> jax.Array:
        with_rows = sum(near * between[other, action] for near, between in parts)
        prior = sum(between[other, other] for _, between in parts) + jnp.asarray(noise)[other]
        return jnp.mean((action != other) * (prior - jnp.sum((with_rows @ inverse) * with_rows, axis=1)))

    scale = jnp.mean(alpha**2 / jnp.diag(inverse))
    unseen = jax.lax.map(jax.checkpoint(unseen_variance), jnp.arange(len(noise))).sum() / (len(noise) - 1)
    return jnp.mean((alpha / jnp.diag(inverse)) ** 2) + scale * unseen, scale


_with_gradient = jax.jit(jax.value_and_grad(risk, has_aux=True))


def risk_with_gradient(kernel: Any, *rows: Any) -> tuple[float, float, Any]:
    """The risk, c, and the risk's gradient in the shape of `kernel`, in double precision."""
    with jax.enable_x64(True):
        (value, scale), gradient = _with_gradient(kernel, *rows)
        return float(value), float(scale), jax.device_get(gradient)
