"""Ranking each case's candidates by a scorer of (case, item) pairs, and the base of the recommenders that do so."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.catalogues.catalogue import distinct_ids
from logged_bandits.catalogues.offers import NO_ITEM, OfferBlock, Offers
from logged_bandits.catalogues.pair_scorer import PairModel, PairScorer, Vectors, products
from logged_bandits.logs.log import Log
from logged_bandits.parallel.threads import lazy_map
from logged_bandits.policies.exploration import Rewards
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommendations, Recommender

MOST_TOP = 1000


class Ranking(NamedTuple):
    """(n, top) each. Where a row's candidates run out, the item is NO_ITEM."""

    items: np.ndarray
    scores: np.ndarray


@stored("item rule")
@dataclass(frozen=True, eq=False)
class ItemRule:
    """Fills the slots in turn, each with the best item that is left. Later positions are scored as the last slot."""

    mixes_actions: ClassVar[bool] = False

    scorer: PairScorer
    sign: int
    fixed: np.ndarray  # The scorer's inputs. Those that the policy may not read keep these values,
    read: np.ndarray  # and these are the positions of the others.
    slots: np.ndarray  # Among the policy's own columns, the indicator of each slot.
    shortlist: int = 32  # Trees are too slow for every pair, so they reorder only this many.

    def check(self) -> None:
        ensure(self.sign in (1, -1) and self.shortlist > 0, "the rule")

    def shortlists(self, offers: Offers) -> bool:
        has_trees = isinstance(self.scorer, PairModel) and self.scorer.trees is not None
        return has_trees and bool(offers.sizes.max(initial=0) > self.shortlist)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        inputs = self.fixed[None].repeat(len(x), axis=0)
        inputs[:, self.read] = x
        return inputs

    def slot_of(self, x: np.ndarray) -> np.ndarray:
        return x[:, self.slots].argmax(axis=1) if len(self.slots) else np.zeros(len(x), int)

    def chosen(self, x: np.ndarray, items: Vectors, offers: Offers) -> Ranking:
        """(n, 1): the item for each row's own slot."""
        slot = self.slot_of(x)
        found = Ranking(np.empty((len(x), 1), int), np.empty((len(x), 1)))
        for position in np.unique(slot):
            rows = slot == position
            ranking = self.ranked(x[rows], items, offers.take(rows), top=position + 1)
            found.items[rows] = ranking.items[:, -1:]
            found.scores[rows] = ranking.scores[:, -1:]
        return found

    def ranked(self, x: np.ndarray, items: Vectors, offers: Offers, *, top: int) -> Ranking:
        def of_block(block: OfferBlock) -> tuple[np.ndarray, Ranking]:
            return block.rows, self._ranked(x[block.rows], items, block.items, top)

        found = Ranking(np.full((len(x), top), NO_ITEM), np.full((len(x), top), np.nan))
        for rows, ranking in lazy_map(of_block, offers.blocks()):
            found.items[rows, : ranking.items.shape[1]] = ranking.items
            found.scores[rows, : ranking.items.shape[1]] = ranking.scores
        return found

    def first_slot_rewards(self, x: np.ndarray, items: Vectors, offers: Offers) -> Iterator[tuple[OfferBlock, Rewards]]:
        """The rewards of every candidate, a block of rows at a time. Each block lists its items."""

        def of_block(block: OfferBlock) -> tuple[OfferBlock, Rewards]:
            rewards = self.rewards(x[block.rows], items, block.items)
            if block.items is None:
                block = block._replace(items=np.broadcast_to(np.arange(offers.catalogue_size), rewards.values.shape))
            return block, rewards

        # Exploring holds several numbers for each pair, so it takes a whole catalogue in smaller blocks.
        return lazy_map(of_block, offers.blocks(small=True))

    def rewards(self, x: np.ndarray, items: Vectors, listed: np.ndarray | None) -> Rewards:
        """Overwrites the slots in `x`. In a row longer than the shortlist, the trees only pick the best item."""
        x[:, self.slots] = np.arange(len(self.slots)) == 0
        cases = self.scorer.of_cases(self.inputs(x))
        if listed is None:
            scores = cases.factors @ items.factors.T
            shown = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
        else:
            scores = products(cases.factors, items.factors, listed)
            shown = listed
        offered = shown != NO_ITEM
        if shown.shape[1] <= self.shortlist:
            scores = self.scorer.refined(scores, cases, items, shown)
            best = np.where(offered, self.sign * scores, -np.inf).argmax(axis=1)
        else:
            best = (shown == self._ranked(x, items, listed, 1).items).argmax(axis=1)
            if (short := ~offered[:, self.shortlist]).any():
                head = np.s_[short, : self.shortlist]
                scores[head] = self.scorer.refined(scores[head], cases.take(short), items, shown[head])
        outcomes = self.scorer.expected(scores) if isinstance(self.scorer, PairModel) else scores
        return Rewards(np.where(offered, self.sign * outcomes, -np.inf), best)

    def _ranked(self, x: np.ndarray, items: Vectors, listed: np.ndarray | None, top: int) -> Ranking:
        """Overwrites the slots in `x`, so pass a copy."""
        rows = np.arange(len(x))[:, None]
        top = min(top, len(items.factors) if listed is None else listed.shape[1])
        passes = max(min(top, len(self.slots)), 1)
        places = np.zeros((len(x), 0), int)
        scores = np.zeros((len(x), 0))
        for slot in range(passes):
            x[:, self.slots] = np.arange(len(self.slots)) == slot
            cases = self.scorer.of_cases(self.inputs(x))
            factors = -self.sign * cases.factors  # As losses, which sort best first.
            if listed is None:
                losses = factors @ items.factors.T
            else:
                losses = np.where(listed == NO_ITEM, np.inf, products(factors, items.factors, listed))
            losses[rows, places] = np.inf
            wanted = 1 if slot < passes - 1 else top - slot
            best = _smallest(losses, max(wanted, self.shortlist))
            rough = losses[rows, best]
            left = np.isfinite(rough)
            chosen = best if listed is None else listed[rows, best]
            refined = self.scorer.refined(-self.sign * np.where(left, rough, 0), cases, items, chosen)
            order = np.tile(np.arange(best.shape[1]), (len(x), 1))
            head = np.where(left, -self.sign * refined, np.inf)[:, : self.shortlist]
            order[:, : self.shortlist] = np.argsort(head, axis=1, kind="stable")
            places = np.hstack([places, best[rows, order[:, :wanted]]])
            scores = np.hstack([scores, np.where(left, refined, np.nan)[rows, order[:, :wanted]]])
        return Ranking(np.where(np.isnan(scores), NO_ITEM, places if listed is None else listed[rows, places]), scores)


def _smallest(losses: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's `count` smallest losses, in order. Among those, ties go to the earlier place."""
    if losses.shape[1] <= count:
        return np.argsort(losses, axis=1, kind="stable")
    places = np.sort(np.argpartition(losses, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(np.take_along_axis(losses, places, axis=1), axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemRecommender(Recommender):
    description = "a model of a catalogue"
    uses_threads = True

    rule: ItemRule
    top: int | None  # None: the one item for the row's own slot.

    def __post_init__(self) -> None:
        if self.top is not None and not (isinstance(self.top, int | np.integer) and 1 <= self.top <= MOST_TOP):
            raise InputError(f"--top {self.top} cannot be used. Give a whole number from 1 to {MOST_TOP:,}.")

    def typed_labels(self, found: Recommendations) -> np.ndarray:
        return typed_labels(found.labels, self.policy)

    def closing_notices(self, counts: Mapping[str, int]) -> list[Notice]:
        message = (
            "Some cases get an item that the policy never learned from. It is judged by its features alone, or as an "
            "average item, and the log's evidence does not cover it."
        )
        return [Notice.counting("new_items", message, None, counts["new"])] if counts["new"] else []

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        shortlist = self.rule.shortlist if counts["shortlisted"] else None
        found = {"new_item_share": counts["new"] / max(rows, 1), "shortlist": shortlist}
        return super().summary(shares, counts, rows) | found

    def on_log(self, log: Log) -> Self:
        if log.space.reads_amounts:
            raise InputError("A model of items does not combine with --dose. Give the policy's amounts in a column.")
        return self

    def check_rule(self, item_x: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            items = self.rule.scorer.of_items(item_x, np.arange(len(item_x)))
            x = np.zeros((3, len(self.policy.encoder.columns)))
            ranking = self.rule.ranked(x, items, Offers.of_all(3, len(item_x)), top=1)
        ensure(np.isfinite(ranking.scores).all(), "the scores")


def typed_labels(labels: pa.Array, policy: Policy) -> np.ndarray:
    """The labels in the type that the log's actions had, if they all convert to it."""
    if policy.label_type in ("integer", "float"):
        with suppress(pa.ArrowInvalid):
            numbers = labels.cast(pa.int64() if policy.label_type == "integer" else pa.float64())
            labels = numbers if distinct_ids(pa.chunked_array([numbers]))[0] == labels.to_pylist() else labels
    return labels.to_numpy(zero_copy_only=False)


def short_list_notices(ranking: Ranking) -> list[Notice]:
    rows = int(np.sum(ranking.items[:, -1] == NO_ITEM))
    message = "Some cases have fewer candidates than there are places to fill. Those places are left empty."
    return [Notice.counting("too_few_candidates", message, None, rows)] if rows else []
