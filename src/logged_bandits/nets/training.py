"""The training loop: a run for each fold and setting of a model, side by side, each stopped early on its own.

Rows are padded and settings are traced, so one compilation serves all the runs of many fits.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from logged_bandits.parallel.threads import parallel_map

Params = Any  # A tree of arrays.
Rows = Mapping[str, jax.Array]  # Always with "weight", which is 0 on padding.
Settings = Mapping[str, jax.Array]  # Always with "rate", Adam's step size.

_MOST_VALIDATION_ROWS = 4096
# A small log is padded further, where that is cheap, so that the blocks of a forward test have one shape.
_SHARED_ROWS, _SHARED_CELLS = 2**14, 2**22
_ADAM = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam())


class Objective(NamedTuple):
    """Module-level functions, since they key the compilation."""

    loss: Callable[[Params, Rows, Settings, jax.Array], jax.Array]  # Its last argument runs from 0 to 1 in training.
    score: Callable[[Params, Rows], jax.Array]  # On validation rows; higher is better.


class Schedule(NamedTuple):
    batch: int
    rounds: int  # Validation follows each round.
    steps: int = 25  # In a round.
    patience: int = 8  # A run stops when it has not improved for this many rounds.
    warm_up: float = 0.0  # The share of the rounds whose parameters are never kept.
    start: float = 0.0  # The progress at which training resumes.


@dataclass(frozen=True, eq=False)
class Runs:
    """Arrays lead with (folds, settings)."""

    params: Params  # At each run's best round.
    score: np.ndarray  # There; -inf if the run diverged.
    losses: np.ndarray  # (folds, settings, rounds)
    scores: np.ndarray  # Likewise. In both, a run that stopped early repeats its last value.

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
    fewest = min(_SHARED_ROWS, _SHARED_CELLS // sum(values[:1].size for values in rows.values()))
    padded = {name: _padded(values, _power_of_two(max(size + 1, fewest))) for name, values in rows.items()}
    whole = {name: jnp.asarray(values) for name, values in (shared or {}).items()}
    traced = {name: np.broadcast_to(np.asarray(value, np.float32), count) for name, value in settings.items()}
    held_out = [rng.permutation(np.flatnonzero(fold))[:_MOST_VALIDATION_ROWS] for fold in validating]
    checks = _index_block(held_out, _power_of_two(max(map(len, held_out))), padding=size)
    training = [np.flatnonzero(~fold) for fold in validating]
    batch = min(schedule.batch, _power_of_two(max(map(len, training))))

    def run(place: tuple[int, int]) -> _Run:
        fold, setting = place
        # Settings share their batches, so that they differ in nothing else.
        order = np.random.default_rng([seed, fold])
        return _run(
            partial(_round, objective, {name: one[setting] for name, one in traced.items()}, padded, whole),
            partial(_score, objective, padded, whole, checks[fold]),
            jax.tree.map(lambda leaf: np.asarray(leaf[place], np.float32), start),
            (_batches(training[fold], schedule.steps, batch, size, order) for _ in range(schedule.rounds)),
            schedule,
        )

    def stacked(*values: Any) -> np.ndarray:
        return np.reshape(values, (folds, count, *np.shape(values[0])))

    best, best_scores, *curves = zip(*parallel_map(run, itertools.product(range(folds), range(count))), strict=True)
    rounds = max(map(len, curves[0]))
    losses, scores = (stacked(*(np.pad(one, (0, rounds - len(one)), "edge") for one in each)) for each in curves)
    return Runs(jax.tree.map(stacked, *best), stacked(*best_scores), losses, scores)


class _Run(NamedTuple):
    best: Params
    best_score: float
    losses: list[float]
    scores: list[float]


def _run(
    one_round: Callable[..., tuple[Params, Any, jax.Array]],
    score_of: Callable[[Params], jax.Array],
    params: Params,
    rounds: Iterable[np.ndarray],
    schedule: Schedule,
) -> _Run:
    state, run, last_gain = _first_state(params), _Run(params, -math.inf, [], []), 0
    for done, batches in enumerate(rounds):
        elapsed = (done + np.arange(schedule.steps) / schedule.steps) / schedule.rounds
        progress = (schedule.start + (1 - schedule.start) * elapsed).astype(np.float32)
        params, state, loss = one_round(params, state, batches, progress)
        run.scores.append(score := float(score_of(params)))
        run.losses.append(float(loss))
        if not math.isfinite(score + run.losses[-1]):
            return run._replace(best_score=-math.inf)
        if done + 1 < schedule.warm_up * schedule.rounds:
            last_gain = done
        elif score > run.best_score:
            run, last_gain = run._replace(best=params, best_score=score), done
        elif done - last_gain >= schedule.patience:
            break
    return run


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Left alone, a GPU rounds the factors of products to ten bits, and sums in an order that changes between runs."""
    exact = jax.default_matmul_precision("float32")(function)
    return jax.jit(exact, static_argnums=0, compiler_options={"xla_gpu_deterministic_ops": True})


@_compiled
def _round(
    objective: Objective,
    settings: Settings,
    rows: Rows,
    shared: Rows,
    params: Params,
    state: Any,
    batches: jax.Array,
    progress: jax.Array,
) -> tuple[Params, Any, jax.Array]:
    def step(carry: tuple[Params, Any], inputs: tuple[jax.Array, jax.Array]) -> Any:
        params, state = carry
        loss, gradient = jax.value_and_grad(objective.loss)(params, _take(rows, shared, inputs[0]), settings, inputs[1])
        direction, state = _ADAM.update(gradient, state)
        rate = settings["rate"] * (1 - 0.9 * inputs[1])
        return (jax.tree.map(lambda value, move: value - rate * move, params, direction), state), loss

    (params, state), losses = jax.lax.scan(step, (params, state), (batches, progress))
    finite = jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(params)))
    return params, state, jnp.where(finite, losses.mean(), jnp.nan)


@_compiled
def _score(objective: Objective, rows: Rows, shared: Rows, check: jax.Array, params: Params) -> jax.Array:
    return objective.score(params, _take(rows, shared, check))


def _take(rows: Rows, shared: Rows, indices: jax.Array) -> Rows:
    return {name: values[indices] for name, values in rows.items()} | dict(shared)


def _first_state(params: Params) -> Any:
    """Adam starts from zeros. NumPy makes them without compiling anything."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_ADAM.init, params))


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
    needed = steps * batch
    passes = [rng.choice(indices, min(needed, len(indices)), replace=False) for _ in range(0, needed, len(indices))]
    return np.concatenate(passes, dtype=np.int32)[:needed].reshape(steps, batch)
