"""The parts from which models of a dose are made. They give a column for each amount of its grid."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.predictors.protocol import Predictor

# Saved models depend on these constants.
_STEEPER = 2.5  # Than a normal tail, in log density for each standard deviation.
_MOST_BLURRED = 0.1  # Of the probability, on each side.
_BEYOND = -30.0


@stored("composed")
@dataclass(frozen=True, eq=False)
class Composed:
    """The second predictor takes the outputs of the first as its features."""

    first: Predictor
    second: Predictor

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.second.predict(self.first.predict(x))


@stored("around")
@dataclass(frozen=True, eq=False)
class Around:
    """A curve in each amount's distance from a centre, over a spread. Two features set that centre and log spread."""

    positions: np.ndarray  # (k,) of the amounts.
    inputs: np.ndarray  # Rising values of the first feature,
    centres: np.ndarray  # and the centre at each.
    distances: np.ndarray  # Rising,
    heights: np.ndarray  # and the curve at each.

    def check(self) -> None:
        ensure(self.inputs.shape == self.centres.shape and self.distances.shape == self.heights.shape, "a density")

    def predict(self, x: np.ndarray) -> np.ndarray:
        centre = np.interp(x[:, :1], self.inputs, self.centres)
        return np.interp((self.positions - centre) / np.exp(x[:, 1:]), self.distances, self.heights)


@stored("edged")
@dataclass(frozen=True, eq=False)
class Edged:
    """Logits of the amounts, with none beyond a hard limit, such as a protocol sets for each case.

    A model's errors blur such a limit into a tail that has no rows. It shows in being far steeper than a normal tail.
    """

    inner: Predictor
    scores: np.ndarray  # (k,) the amounts' normal scores.
    offsets: np.ndarray  # (k,) what turns a logit into a log density of the score.

    def predict(self, x: np.ndarray) -> np.ndarray:
        logits = self.inner.predict(x)
        chances = softmax(logits)
        spread = np.sqrt((chances @ self.scores**2 - (chances @ self.scores) ** 2).clip(min=0))[:, None]
        heights = logits + self.offsets
        depths = heights.max(axis=1, keepdims=True) - heights
        slopes = np.diff(depths, axis=1) / np.diff(self.scores) * spread
        # A normal density falls at a slope of z, where its log is z^2 / 2 below the top.
        steep = np.abs(slopes) > _STEEPER + np.sqrt(depths[:, 1:] + depths[:, :-1])
        below = chances.cumsum(axis=1)[:, :-1]
        upper = np.logical_or.accumulate(steep & (slopes > 0) & (below > 1 - _MOST_BLURRED), axis=1)
        lower = np.logical_or.accumulate((steep & (slopes < 0) & (below < _MOST_BLURRED))[:, ::-1], axis=1)[:, ::-1]
        beyond = np.zeros(logits.shape, bool)
        beyond[:, 1:] = upper
        beyond[:, :-1] |= lower
        return logits + _BEYOND * beyond


@stored("spiked")
@dataclass(frozen=True, eq=False)
class Spiked:
    """Log probabilities of all the amounts: a choice among the spikes and the rest, and then one within the rest."""

    kinds: Predictor  # Logits of the rest, and then of each spike.
    rest: Predictor  # Logits of its amounts.
    is_spike: np.ndarray  # (k,) bool

    def predict(self, x: np.ndarray) -> np.ndarray:
        kinds = log_softmax(self.kinds.predict(x), axis=1)
        logits = np.empty((len(x), len(self.is_spike)))
        logits[:, self.is_spike] = kinds[:, 1:]
        logits[:, ~self.is_spike] = kinds[:, :1] + log_softmax(self.rest.predict(x), axis=1)
        return logits
