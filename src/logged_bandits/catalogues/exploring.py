"""Exploring a ranked list, by turning the order of all its candidates like a wheel.

The first slot draws an item as a single choice would. If that item has rank d, counted from 0, slot j gets the item of
rank (j + d) mod m. So no item comes twice, any candidate can reach any slot, and each slot's item has exactly the
probability of that draw.
"""

import numpy as np

from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.catalogues.pair_scorer import Vectors
from logged_bandits.policies.exploration import Exploration, drawn


def explored_lists(
    rule: ItemRule,
    x: np.ndarray,
    vectors: Vectors,
    offers: Offers,
    slots: np.ndarray,
    explorer: Exploration,
    share: float,
    draws: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The items for the (n, w) `slots`, and the (n,) probability that each of a row's items had of its slot."""
    chosen, of_chosen = np.full(slots.shape, NO_ITEM), np.ones(len(x))
    # Every row of a list must rank alike, whichever slot it asks for.
    top = max(len(rule.slots), slots.shape[1])
    leaders = rule.ranked(x, vectors, offers, top=top).items if slots.any() else None
    for block, rewards in rule.first_slot_rewards(x, vectors, offers):
        items, rows = np.asarray(block.items), np.arange(len(block.rows))
        chances = explorer.probabilities(rewards, share)
        first = drawn(chances, draws[block.rows])
        of_chosen[block.rows] = chances[rows, first]
        if leaders is None:
            chosen[block.rows, 0] = items[rows, first]
            continue
        order = _in_order(items, rewards.values, leaders[block.rows])
        sizes, wanted = offers.sizes[block.rows, None], slots[block.rows]
        ranks = (wanted + (order == first[:, None]).argmax(axis=1, keepdims=True)) % sizes.clip(min=1)
        turned = items[rows[:, None], order[rows[:, None], ranks]]
        chosen[block.rows] = np.where(wanted < sizes, turned, NO_ITEM)
    return chosen, of_chosen


def _in_order(items: np.ndarray, rewards: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Each row's places: those of its recommended list, then the others by their rewards in the first slot."""
    rank = np.full(items.shape, leaders.shape[1])
    for position, leader in enumerate(leaders.T):
        rank[(items == leader[:, None]) & (items != NO_ITEM)] = position
    return np.lexsort((-rewards, rank))
