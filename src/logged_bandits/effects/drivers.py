"""Which features the predicted differences in effect rest on."""

import numpy as np

from logged_bandits.logs.encoder import Encoder
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.protocol import Predictor

_ROWS = 300
_MOST_CELLS = 40_000


def drivers(scorer: Predictor, encoder: Encoder, x: np.ndarray, seed: int) -> dict[str, float]:
    """Each feature's share of the squared change in predicted effects when it is shuffled; largest first.

    This describes the model, not causes: correlated features share the credit.
    """
    rng = np.random.default_rng(seed)
    x = x[rng.permutation(len(x))[: np.clip(_MOST_CELLS // max(len(encoder.features), 1), 30, _ROWS)]]
    owner = np.array(encoder.owners)

    def effects(rows: np.ndarray) -> np.ndarray:
        outcomes = scorer.predict(rows)
        return outcomes - outcomes.mean(axis=1, keepdims=True)

    usual = effects(x)

    def change(name: str) -> float:
        return np.mean((effects(np.where(owner == name, np.roll(x, 1, axis=0), x)) - usual) ** 2)

    changes = np.array(parallel_map(change, encoder.names))
    if changes.sum() <= 1e-18 * np.mean(usual**2):
        return {}
    return {encoder.names[index]: changes[index] / changes.sum() for index in np.argsort(-changes, kind="stable")}
