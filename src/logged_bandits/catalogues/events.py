"""Vowpal Wabbit's events as a catalogue. Their log stays one of positions, each of which holds an item."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import scipy

from logged_bandits.base.disclosure import shared_by_many
from logged_bandits.base.stored import stored
from logged_bandits.catalogues.catalogue import MOST_ITEM_CELLS
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.logs.list_feature import MOST_TOKENS
from logged_bandits.logs.role_columns import LARGEST_NUMBER
from logged_bandits.tables.event_items import EventItems
from logged_bandits.tables.table import Table


@stored("event item encoder")
@dataclass(frozen=True)
class EventItemEncoder:
    features: tuple[str, ...]

    @classmethod
    def of(cls, items: EventItems, at: np.ndarray, unit: np.ndarray) -> tuple[Self, int]:
        """Also count the features left out by the cap. One that a single item has would only repeat its own effect.

        `at` (n, positions) has the events' items, and `unit` their cases. A rare feature could identify a case.
        """
        uses = Counter(key for features in items.features for key in features)
        shared = sorted((key for key, count in uses.items() if count > 1), key=lambda key: (-uses[key], key))
        shared = list(compress(shared, _shown_to_many(shared, items, at, unit)))
        most = min(MOST_TOKENS, MOST_ITEM_CELLS // len(items.features))
        return cls(tuple(sorted(shared[:most]))), len(shared[most:])

    def transform(self, items: EventItems) -> np.ndarray:
        place = {key: column for column, key in enumerate(self.features)}
        x = np.zeros((len(items.features), len(place)), np.float32)
        for row, features in enumerate(items.features):
            for key in features.keys() & place.keys():
                x[row, place[key]] = min(max(features[key], -LARGEST_NUMBER), LARGEST_NUMBER)
        return x


def _shown_to_many(keys: list[str], items: EventItems, at: np.ndarray, unit: np.ndarray) -> np.ndarray:
    place = {key: column for column, key in enumerate(keys)}
    pairs = [(item, place[key]) for item, features in enumerate(items.features) for key in features if key in place]
    item, key = np.array(pairs, int).reshape(-1, 2).T
    has_key = scipy.sparse.csr_array((np.ones(len(item), bool), (item, key)), (len(items.features), len(keys)))
    event, position = np.nonzero(at != NO_ITEM)
    shows = scipy.sparse.csr_array(
        (np.ones(len(event), bool), (event, at[event, position])), (len(at), len(items.features))
    )
    rows, shown = (shows @ has_key).nonzero()
    return shared_by_many(shown, unit, len(keys), rows=rows)


def items_at(table: Table, items: EventItems) -> np.ndarray:
    """(n, positions) for this table's rows."""
    return items.at if table.source_rows is None else items.at[np.asarray(table.source_rows)]


def offers_of(at: np.ndarray, catalogue_size: int) -> Offers:
    """An item that stands at two positions is offered once."""
    ordered = np.sort(at, axis=1)
    listed = (ordered != NO_ITEM) & (np.diff(ordered, axis=1, prepend=NO_ITEM) != 0)
    return Offers(catalogue_size, listed.sum(axis=1), ordered[listed])


def positions_of(chosen: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The first position, from 0, of each of (n, j) items in its row's event."""
    return np.where(chosen == NO_ITEM, NO_ITEM, (chosen[:, :, None] == at[:, None, :]).argmax(axis=2))
