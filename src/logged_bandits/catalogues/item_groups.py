"""Groups of similar items, and the logger's chance of each."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.base.hashing import scramble, some_rows
from logged_bandits.catalogues.offers import NO_ITEM, OfferBlock, Offers
from logged_bandits.catalogues.pair_design import PairSpace
from logged_bandits.catalogues.pair_scorer import PairModel, Vectors, products

_MOST_GROUPS = 64
_MOST_CLUSTERED_ITEMS = 10_000
_SUMMED_ITEMS = 2048  # Of a larger catalogue that is all on offer: this many of the likeliest, and as many others.


def item_groups(space: PairSpace, outcome: list[PairModel], cases: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """(m,) from 0, by k-means, or by a hash where items have no features. More rows can afford finer groups.

    Items are alike if their features promise these cases like outcomes or, without a model of that, if those are alike.
    """
    x = space.item_x
    count = min(int(np.clip(np.sqrt(rows) / 4, 2, _MOST_GROUPS)), len(x))
    if space.item_side.linear == 1:
        return (scramble(np.arange(len(x))) % np.uint64(count)).astype(int)
    points = space.item_side.expand(x)[:, 1 : space.item_side.linear].astype(float)
    if outcome:
        unknown = np.full(len(x), NO_ITEM)
        points = np.sum([one.of_items(x, unknown).factors @ one.of_cases(cases).factors.T for one in outcome], axis=0)
    distinct = np.unique(points[some_rows(len(x), _MOST_CLUSTERED_ITEMS)], axis=0)
    with warnings.catch_warnings(action="ignore"):  # That a group is empty, which does no harm.
        centres, _ = scipy.cluster.vq.kmeans2(distinct, min(count, len(distinct)), minit="++", rng=seed)
    return scipy.cluster.vq.vq(points, centres)[0]


class Chances(NamedTuple):
    log_total: np.ndarray  # (n,) of the exponentials of the candidates' logits.
    of_groups: np.ndarray  # (n, groups)


@dataclass(frozen=True, eq=False)
class ChoiceSums:
    """Sums a conditional logit over each row's candidates."""

    model: PairModel
    items: Vectors
    group: np.ndarray

    @classmethod
    def of(cls, model: PairModel, item_x: np.ndarray, group: np.ndarray) -> Self:
        return cls(model, model.of_items(item_x, np.arange(len(item_x))), group)

    def chances(self, x: np.ndarray, offers: Offers, usual_cases: np.ndarray) -> Chances:
        """`usual_cases` say which items are the likeliest. They are the same for every batch."""
        groups = self.group.max() + 1
        found = Chances(np.empty(len(x)), np.empty((len(x), groups), np.float32))
        summed, log_weight = self._summed(usual_cases)
        factors = self.items.factors[summed] if offers.items is None else self.items.factors
        blocks = offers.blocks() if offers.items is not None else Offers.of_all(len(x), len(summed)).blocks()
        for block in blocks:
            cases = self.model.of_cases(x[block.rows]).factors
            logits, items = self._logits(cases, factors, block, summed, log_weight)
            log_total = scipy.special.logsumexp(logits, axis=1)
            cells = np.arange(len(cases))[:, None] * groups + self.group[items]
            sums = np.bincount(cells.ravel(), np.exp(logits - log_total[:, None]).ravel(), len(cases) * groups)
            found.log_total[block.rows] = log_total
            found.of_groups[block.rows] = sums.reshape(-1, groups)
        return found

    @staticmethod
    def _logits(
        cases: np.ndarray, factors: np.ndarray, block: OfferBlock, summed: np.ndarray, log_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if block.items is None:
            return cases @ factors.T + log_weight, summed
        return np.where(block.items == NO_ITEM, -np.inf, products(cases, factors, block.items)), block.items

    def _summed(self, usual_cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items that stand for the whole catalogue, and the logarithm of how many each stands for."""
        size = len(self.group)
        if size <= 2 * _SUMMED_ITEMS:
            return np.arange(size), np.zeros(size)
        logits = self.model.of_cases(usual_cases).factors @ self.items.factors.T
        order = np.argsort(-scipy.special.softmax(logits, axis=1).sum(axis=0), kind="stable")
        likeliest, rest = np.split(order, [_SUMMED_ITEMS])
        others = rest[((np.arange(_SUMMED_ITEMS) + 0.5) * len(rest) / _SUMMED_ITEMS).astype(int)]
        return np.r_[likeliest, others], np.repeat([0, np.log(len(rest) / _SUMMED_ITEMS)], _SUMMED_ITEMS)
