"""The stored parts of a learned regime. Each scores the actions from a row's history, and more is better."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.hashing import one_way
from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.policies.sketch import hash_rows
from logged_bandits.predictors.protocol import Predictor


@stored("by step")
@dataclass(frozen=True, eq=False)
class ByStep:
    """Each stage's own scorer. The last also serves any later step."""

    step_column: int
    firsts: np.ndarray  # Each stage's first step, counted from 1,
    widths: np.ndarray  # and how many of the first columns it reads.
    scorers: tuple[Predictor, ...]
    n_actions: int

    def check(self) -> None:
        ensure(self.firsts.shape == self.widths.shape == (len(self.scorers),) and self.firsts[0] == 1, "the stages")

    def predict(self, x: np.ndarray) -> np.ndarray:
        stage = np.searchsorted(self.firsts, x[:, self.step_column], "right").clip(min=1) - 1
        scores = np.empty((len(x), self.n_actions))
        for one in np.unique(stage):
            scores[stage == one] = self.scorers[one].predict(x[stage == one, : self.widths[one]])
        return scores


@stored("usual actions")
@dataclass(frozen=True, eq=False)
class UsualActions:
    """The actions that such histories got often enough for the log to show what they do."""

    logits: Predictor  # Of the logging policy.
    floor: float
    gated: tuple[int, ...]  # The actions whose availability is in the history,
    first_gate: int  # from this column on.

    def among(self, x: np.ndarray) -> np.ndarray:
        """(n, k) bool"""
        logits = self.logits.predict(x)
        available = np.ones(logits.shape, bool)
        available[:, self.gated] = x[:, self.first_gate : self.first_gate + len(self.gated)] > 0
        return softmax(logits, available | ~available.any(axis=1, keepdims=True)) >= self.floor


@stored("within support")
@dataclass(frozen=True, eq=False)
class WithinSupport:
    """The regression of a maximum flatters what the log hardly shows, so such actions rank last."""

    scorer: Predictor
    usual: UsualActions

    def predict(self, x: np.ndarray) -> np.ndarray:
        return ranked_last(self.scorer.predict(x), ~self.usual.among(x))


def ranked_last(scores: np.ndarray, marked: np.ndarray) -> np.ndarray:
    return scores - marked * (2 * np.ptp(scores, axis=1, keepdims=True) + 1e-9 * (1 + np.abs(scores)))


@stored("state table")
@dataclass(frozen=True, eq=False)
class StateTable:
    """Scores for each state that many units passed through. A state is a row's present features."""

    width: int
    keys: np.ndarray  # Sorted hashes of the states.
    scores: np.ndarray  # (states + 1, k). The last row is for any other state.

    def check(self) -> None:
        ensure(self.scores.ndim == 2 and len(self.scores) == len(self.keys) + 1 > 1, "the table of states")

    def predict(self, x: np.ndarray) -> np.ndarray:
        keys = state_keys(x[:, : self.width])
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.scores[np.where(self.keys[place] == keys, place, -1)]


def state_keys(x: np.ndarray) -> np.ndarray:
    """In single precision, so that a state survives being saved as text."""
    return one_way(hash_rows(x.clip(-1e38, 1e38).astype(np.float32).astype(float)))
