"""Which items of a catalogue were on offer in each row, and which was shown. No array is rows by catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.policies.recommender import NO_ACTION

NO_ITEM = NO_ACTION  # Rankings of items go to the core as they are.
_BLOCK_PAIRS = 2**17
_BLOCK_ROWS_OF_ALL = 64  # Fewer rows against a whole catalogue would only wait for memory.


class OfferBlock(NamedTuple):
    rows: np.ndarray  # (b,) positions.
    items: np.ndarray | None  # (b, w), filled up with NO_ITEM. None stands for the whole catalogue.


@dataclass(frozen=True, eq=False)
class Offers:
    """An item is identified by its position in the catalogue."""

    catalogue_size: int
    sizes: np.ndarray  # (n,) the number of each row's candidates.
    items: np.ndarray | None = None  # The rows' sorted lists, end to end. None if every item is on offer.

    @classmethod
    def of_all(cls, rows: int, catalogue_size: int) -> Self:
        return cls(catalogue_size, np.full(rows, catalogue_size))

    @classmethod
    def of_lists(cls, sizes: np.ndarray, items: np.ndarray, catalogue_size: int) -> Self:
        """Each list is sorted, so that its order can change no answer."""
        keys = np.sort(np.repeat(np.arange(len(sizes)) * catalogue_size, sizes) + items)
        return cls(catalogue_size, sizes, (keys % catalogue_size).astype(np.int32))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def row_of_item(self) -> np.ndarray:
        """The row of each entry of `items`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, rows: np.ndarray) -> Self:
        """By a mask or by positions."""
        sizes = self.sizes[rows]
        if self.items is None:
            return replace(self, sizes=sizes)
        shifts = self.starts[rows] - (np.cumsum(sizes) - sizes)
        return replace(self, sizes=sizes, items=self.items[np.repeat(shifts, sizes) + np.arange(sizes.sum())])

    def include(self, items: np.ndarray) -> np.ndarray:
        """(n, j) bool: is each of these among its row's candidates?"""
        if self.items is None or not len(self.items):
            return items >= 0
        keys = self.row_of_item * self.catalogue_size + self.items
        wanted = np.arange(len(self))[:, None] * self.catalogue_size + items
        return (items >= 0) & (keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] == wanted)

    def count(self, marked: np.ndarray) -> np.ndarray:
        """(n,) how many of each row's candidates this mask over the catalogue marks."""
        if self.items is None:
            return np.full(len(self), marked.sum())
        return np.bincount(self.row_of_item, marked[self.items], len(self))

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(n, count) candidates, uniformly and with replacement."""
        places = rng.integers(self.sizes[:, None], size=(len(self), count))
        return places if self.items is None else self.items[self.starts[:, None] + places]

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), w) these rows' candidates, filled up with NO_ITEM."""
        return self._padded(self.starts[rows], self.sizes[rows])

    def blocks(self, *, small: bool = False) -> Iterator[OfferBlock]:
        """Group the rows with lists of similar length, so that a few long lists do not widen all the others."""
        if self.items is None:
            step = max(_BLOCK_PAIRS * 8 // self.catalogue_size, _BLOCK_ROWS_OF_ALL)
            step = min(step, _BLOCK_PAIRS // _BLOCK_ROWS_OF_ALL)
            step = max(_BLOCK_PAIRS // self.catalogue_size, 1) if small else step
            for start in range(0, len(self), step):
                yield OfferBlock(np.arange(start, min(start + step, len(self))), None)
            return
        starts = self.starts
        order = np.argsort(-self.sizes, kind="stable")
        while len(order):
            rows, order = np.split(order, [max(_BLOCK_PAIRS // max(self.sizes[order[0]], 1), 1)])
            yield OfferBlock(rows, self._padded(starts[rows], self.sizes[rows]))

    def _padded(self, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        places = np.arange(sizes.max(initial=0))
        if self.items is None:
            return np.tile(places, (len(sizes), 1))
        listed = places < sizes[:, None]
        return np.where(listed, self.items[(starts[:, None] + places) * listed], NO_ITEM)


@dataclass(frozen=True, eq=False)
class LoggedItems:
    logged: np.ndarray  # (n,) positions in the catalogue.
    offers: Offers

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.logged[rows], self.offers.take(rows))
