"""Which features a model's output rests on, over all cases."""

from collections.abc import Callable, Sequence

import numpy as np

from logged_bandits.logs.encoder import Encoder
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.protocol import Predictor

_ROWS = 300
_MOST_CELLS = 40_000


def drivers_of_effects(scorer: Predictor, encoder: Encoder, x: np.ndarray, seed: int) -> dict[str, float]:
    def effects(rows: np.ndarray) -> np.ndarray:
        outcomes = scorer.predict(rows)
        return outcomes - outcomes.mean(axis=1, keepdims=True)

    return drivers(effects, encoder.owners, x[rows_to_shuffle(len(x), encoder, seed)])


def rows_to_shuffle(rows: int, encoder: Encoder, seed: int, most: int = _ROWS) -> np.ndarray:
    count = np.clip(_MOST_CELLS // max(len(encoder.features), 1), 30, most)
    return np.random.default_rng(seed).permutation(rows)[:count]


def drivers(
    outputs: Callable[[np.ndarray], np.ndarray], owners: Sequence[str | None], x: np.ndarray
) -> dict[str, float]:
    """Each feature's share of the squared change in the outputs when it is shuffled; largest first.

    `x` is in random order, and `owners` names the feature of each of its columns.
    This describes the model, not causes: correlated features share the credit.
    """
    owner, names = np.array(owners, object), [name for name in dict.fromkeys(owners) if name is not None]
    usual = outputs(x)

    def change(name: str) -> float:
        return np.mean((outputs(np.where(owner == name, np.roll(x, 1, axis=0), x)) - usual) ** 2)

    changes = np.array(parallel_map(change, names))
    if changes.sum() <= 1e-18 * np.mean(usual**2):
        return {}
    return {names[index]: changes[index] / changes.sum() for index in np.argsort(-changes, kind="stable")}
