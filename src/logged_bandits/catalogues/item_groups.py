"""Groups of similar items, and the logger's chance of each."""

import warnings

import numpy as np
import scipy

from logged_bandits.base.hashing import scramble, some_rows
from logged_bandits.catalogues.estimates import ItemModels
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.catalogues.pair_design import PairSpace
from logged_bandits.catalogues.pair_scorer import PairModel, products

_MOST_GROUPS = 64
_MOST_CLUSTERED_ITEMS = 10_000
_SUMMED_ITEMS = 2048  # If a larger catalogue is all on offer, sum this many likeliest items and as many others.


def item_groups(space: PairSpace, outcome: list[PairModel], cases: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """(m,) from 0, by k-means, or by a hash where items have no features. More rows can afford finer groups.

    Items are clustered by the outcomes that their features predict for `cases` or, without a model, by the features.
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
    with warnings.catch_warnings(action="ignore"):  # k-means warns of empty clusters, which do no harm.
        centres, _ = scipy.cluster.vq.kmeans2(distinct, min(count, len(distinct)), minit="++", rng=seed)
    return scipy.cluster.vq.vq(points, centres)[0]


def group_chances(models: ItemModels, fold: int, x: np.ndarray, offers: Offers) -> tuple[np.ndarray, np.ndarray]:
    """Sum a fold's conditional logit over the candidates: (n,) log normalisers, and (n, groups) probabilities."""
    model, group = models.choice[fold], models.group
    assert group is not None
    groups = group.max() + 1
    log_total, chances = np.empty(len(x)), np.empty((len(x), groups), np.float32)
    factors = model.of_items(models.item_x, np.arange(len(group))).factors
    if offers.items is None:
        summed, log_weight = _summed_items(model.of_cases(models.usual_cases).factors, factors)
        factors, offers = factors[summed], Offers.of_all(len(x), len(summed))
    for rows, items in offers.blocks():
        cases = model.of_cases(x[rows]).factors
        if items is None:
            logits, items = cases @ factors.T + log_weight, summed
        else:
            logits = np.where(items == NO_ITEM, -np.inf, products(cases, factors, items))
        log_total[rows] = of_block = scipy.special.logsumexp(logits, axis=1)
        cells = np.arange(len(cases))[:, None] * groups + group[items]
        sums = np.bincount(cells.ravel(), np.exp(logits - of_block[:, None]).ravel(), len(cases) * groups)
        chances[rows] = sums.reshape(-1, groups)
    return log_total, chances


def _summed_items(usual_cases: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items that stand for the whole catalogue, and the logarithm of how many each stands for.

    Both arguments are factors. The usual cases decide which items are likeliest, and are the same for every batch.
    """
    if len(items) <= 2 * _SUMMED_ITEMS:
        return np.arange(len(items)), np.zeros(len(items))
    order = np.argsort(-scipy.special.softmax(usual_cases @ items.T, axis=1).sum(axis=0), kind="stable")
    likeliest, rest = np.split(order, [_SUMMED_ITEMS])
    others = rest[((np.arange(_SUMMED_ITEMS) + 0.5) * len(rest) / _SUMMED_ITEMS).astype(int)]
    return np.r_[likeliest, others], np.repeat([0, np.log(len(rest) / _SUMMED_ITEMS)], _SUMMED_ITEMS)
