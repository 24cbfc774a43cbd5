"""The training loop: every fold and every setting of a model in one compiled run, each stopped early on its own.

Rows are padded to a power of two and settings are traced, so one compilation serves many fits.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

Params = Any  # A tree of arrays.
Rows = Mapping[str, jax.Array]  # Always with "weight", which is 0 on padding.
Settings = Mapping[str, jax.Array]  # Always with "rate", Adam's step size.

_MOST_VALIDATION_ROWS = 4096
_ADAM = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam())


class Objective(NamedTuple):
    """Module-level functions, since they key the compilation."""

    loss: Callable[[Params, Rows, Settings, jax.Array], jax.Array]  # Its last argument runs from 0 to 1 in training.
    score: Callable[[Params, Rows], jax.Array]  # On validation rows; higher is better.


class Schedule(NamedTuple):
    batch: int
    rounds: int  # Validation follows each round.
    steps: int = 25  # In a round.
    patience: int = 8  # Stop when no run has improved for this many rounds.
    warm_up: float = 0.0  # The share of the rounds whose parameters are never kept.
    start: float = 0.0  # The progress at which training resumes.


@dataclass(frozen=True, eq=False)
class Runs:
    """Arrays lead with (folds, settings)."""

    params: Params  # At each run's best round.
    score: np.ndarray  # There; -inf if the run diverged.
    losses: np.ndarray  # (folds, settings, rounds)
    scores: np.ndarray  # (folds, settings, rounds)

    @property
    def diverged(self) -> np.ndarray:
        return np.isinf(self.score)

    def chosen(self, setting: int) -> Params:
        """The parameters of one setting, over the folds where it did not diverge."""
        return jax.tree.map(lambda leaf: leaf[~self.diverged[:, setting], setting], self.params)

    def of_fold(self, fold: int, setting: int) -> Params:
        """As `chosen`, with that fold alone."""
        return jax.tree.map(lambda leaf: leaf[[fold], setting], self.params)

    def repeated(self, setting: int, count: int) -> Params:
        """A start for `count` new settings, each from where this one ended."""
        return jax.tree.map(lambda leaf: leaf[:, [setting] * count], self.params)


def train(
    objective: Objective,
    start: Params,
    rows: Mapping[str, np.ndarray],
    validating: np.ndarray,
    settings: Mapping[str, Any],
    schedule: Schedule,
    seed: int,
    shared: Mapping[str, np.ndarray] | None = None,
) -> Runs:
    """Minimise the loss by Adam.

    `validating` is (folds, n): the rows that each fold holds out. `start` leads with (folds, settings), and
    each of `settings` is a number or has one per setting. Every batch of rows gets the `shared` arrays whole.
    """
    folds, count = jax.tree.leaves(start)[0].shape[:2]
    rng, size = np.random.default_rng(seed), validating.shape[1]
    padded = {name: _padded(values, _power_of_two(size + 1)) for name, values in rows.items()}
    whole = {name: jnp.asarray(values) for name, values in (shared or {}).items()}
    traced = {name: jnp.broadcast_to(np.asarray(value, np.float32), count) for name, value in settings.items()}
    held_out = [rng.permutation(np.flatnonzero(fold))[:_MOST_VALIDATION_ROWS] for fold in validating]
    check = _index_block(held_out, _power_of_two(max(map(len, held_out))), padding=size)
    training = [np.flatnonzero(~fold) for fold in validating]
    batch = min(schedule.batch, _power_of_two(max(map(len, training))))

    params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), start)
    state = jax.tree.map(
        lambda leaf: np.broadcast_to(leaf, (folds, count)) if np.ndim(leaf) == 0 else leaf, _ADAM.init(params)
    )
    best, best_score = params, np.full((folds, count), -np.inf)
    losses, scores, last_gain = [], [], 0
    for done in range(schedule.rounds):
        batches = np.stack([_batches(indices, schedule.steps, batch, size, rng) for indices in training])
        elapsed = (done + np.arange(schedule.steps) / schedule.steps) / schedule.rounds
        progress = (schedule.start + (1 - schedule.start) * elapsed).astype(np.float32)
        params, state, loss, score = _round(objective, params, state, traced, padded, whole, batches, check, progress)
        losses.append(np.asarray(loss))
        scores.append(np.asarray(score))
        gained = scores[-1] > best_score
        if done + 1 < schedule.warm_up * schedule.rounds:
            last_gain = done
        elif gained.any():
            best_score, last_gain = np.where(gained, scores[-1], best_score), done
            best = jax.tree.map(partial(_pick, gained), params, best)
        elif done - last_gain >= schedule.patience:
            break
    sound = np.isfinite(losses).all(axis=0) & np.isfinite(scores).all(axis=0)
    return Runs(best, np.where(sound, best_score, -np.inf), np.stack(losses, axis=-1), np.stack(scores, axis=-1))


@partial(jax.jit, static_argnums=0)
def _round(
    objective: Objective,
    params: Params,
    state: Any,
    settings: Settings,
    rows: Rows,
    shared: Rows,
    batches: jax.Array,
    check: jax.Array,
    progress: jax.Array,
) -> tuple[Params, Any, jax.Array, jax.Array]:
    def take(indices: jax.Array) -> Rows:
        return {name: values[indices] for name, values in rows.items()} | dict(shared)

    def one_run(params: Params, state: Any, setting: Settings, batches: jax.Array, check: jax.Array) -> Any:
        def step(carry: tuple[Params, Any], inputs: tuple[jax.Array, jax.Array]) -> Any:
            params, state = carry
            loss, gradient = jax.value_and_grad(objective.loss)(params, take(inputs[0]), setting, inputs[1])
            direction, state = _ADAM.update(gradient, state)
            rate = setting["rate"] * (1 - 0.9 * inputs[1])
            return (jax.tree.map(lambda value, move: value - rate * move, params, direction), state), loss

        (params, state), losses = jax.lax.scan(step, (params, state), (batches, progress))
        finite = jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(params)))
        return params, state, losses.mean(), jnp.where(finite, objective.score(params, take(check)), jnp.nan)

    over_settings = jax.vmap(one_run, in_axes=(0, 0, 0, None, None))
    return jax.vmap(over_settings, in_axes=(0, 0, None, 0, 0))(params, state, settings, batches, check)


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 1).bit_length()


def _padded(values: np.ndarray, size: int) -> jax.Array:
    block = np.zeros((size, *values.shape[1:]), np.float32 if values.dtype.kind == "f" else np.int32)
    block[: len(values)] = values
    return jnp.asarray(block)


def _index_block(indices: list[np.ndarray], width: int, *, padding: int) -> np.ndarray:
    return np.array([np.pad(row, (0, width - len(row)), constant_values=padding) for row in indices], np.int32)


def _batches(indices: np.ndarray, steps: int, batch: int, padding: int, rng: np.random.Generator) -> np.ndarray:
    if len(indices) <= batch:
        return np.tile(_index_block([indices], batch, padding=padding), (steps, 1))
    return np.array([rng.choice(indices, batch, replace=False, shuffle=False) for _ in range(steps)], np.int32)


def _pick(mask: np.ndarray, new: jax.Array, old: np.ndarray) -> np.ndarray:
    return np.where(mask.reshape(mask.shape + (1,) * (old.ndim - 2)), np.asarray(new), old)
