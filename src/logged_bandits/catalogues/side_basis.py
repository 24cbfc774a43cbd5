"""One side of a (case, item) pair as numbers that can be multiplied with the other side's."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.stored import stored
from logged_bandits.predictors.scaler import Scaler

_MOST_PLAIN_COLUMNS = 48


@stored("side basis")
@dataclass(frozen=True, eq=False)
class SideBasis:
    """A constant, the principal components of the features, and those of a bump and a step in each amount."""

    scaler: Scaler
    curved: np.ndarray  # The scaled columns that get the two curves.
    projection: np.ndarray  # From `terms` to the basis.

    def expand(self, x: np.ndarray) -> np.ndarray:
        return in_chunks(lambda rows: terms(self.scaler.transform(rows), self.curved) @ self.projection, x)

    def for_trees(self, x: np.ndarray) -> np.ndarray:
        """The scaled features or, where they are many, their leading components."""
        if len(self.scaler.centre) <= _MOST_PLAIN_COLUMNS:
            return self.scaler.transform(x)
        return in_chunks(lambda rows: self.expand(rows)[:, 1 : 1 + _MOST_PLAIN_COLUMNS], x)


def terms(scaled: np.ndarray, curved: np.ndarray) -> np.ndarray:
    amounts = scaled[:, curved]
    return np.hstack([np.ones((len(scaled), 1)), scaled, np.exp(-(amounts**2) / 2), np.tanh(2 * amounts)])
