"""The items that Vowpal Wabbit's events offer. Two actions with the same features are one item."""

from typing import NamedTuple

import numpy as np


class EventItems(NamedTuple):
    at: np.ndarray  # (events, positions) the item at each, or -1.
    names: list[str]  # (m,) an item's tag, or else its features.
    keys: np.ndarray  # (m,) rising hashes of their features, which are the same in any file.
    features: list[dict[str, float]]
    shared: tuple[str, ...]  # The features of the events themselves that vary, the commonest first.

    def take(self, items: np.ndarray) -> "EventItems":
        """Of these items alone, with no events."""
        names = [self.names[item] for item in items]
        return EventItems(self.at[:0], names, self.keys[items], [self.features[item] for item in items], self.shared)
