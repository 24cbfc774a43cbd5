"""Features that take a limited number of states, each of which many units pass through."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.disclosure import shared_by_many
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import in_blocks
from logged_bandits.predictors.combined import Blend
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.sequences.scorers import StateTable, state_keys

FEWEST_VISITS = 20  # Of a state and action. The best of many poorly known actions is mostly the luckiest.
_LEAST_COVERED = 0.8  # The share of rows whose state was seen often enough to compare two actions.


class RepeatingStates(NamedTuple):
    keys: np.ndarray  # Of the common states.
    state: np.ndarray  # (n,) positions among them. One more stands for any other.

    @classmethod
    def of(cls, x: np.ndarray, unit: np.ndarray) -> Self | None:
        keys, state = np.unique(state_keys(x), return_inverse=True)
        is_common = (np.bincount(state) >= 2 * FEWEST_VISITS) & shared_by_many(state, unit, len(keys))
        if is_common[state].mean() < _LEAST_COVERED:
            return None
        return cls(keys[is_common], np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())[state])


def with_habits_of_states(logits: Predictor, sample: Sample, width: int) -> Predictor:
    """A propensity model, corrected by each state's own counts where a smooth one cannot follow them."""
    if (found := RepeatingStates.of(sample.x[:, :width], sample.group)) is None:
        return logits
    expected, counts = np.zeros((2, len(found.keys) + 1, sample.n_actions))
    np.add.at(expected, found.state, softmax(in_blocks(logits, sample.x), sample.available))
    np.add.at(counts, (found.state, sample.action), 1)
    if np.sum((counts - expected) ** 2 / (expected + 1)) <= 2 * np.sum(expected / (expected + 1)):
        return logits
    offsets = StateTable(width, found.keys, np.log((counts + 1) / (expected + 1)))
    return Blend((logits, offsets), np.ones(2), np.zeros(sample.n_actions))
