"""A learned policy for Vowpal Wabbit's events. It scores the items that each lists, and answers with a position."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import ensure, stored
from logged_bandits.catalogues.events import EventItemEncoder, items_at, offers_of, positions_of
from logged_bandits.catalogues.item_rule import ItemRecommender, ItemRule, short_list_notices
from logged_bandits.catalogues.offers import NO_ITEM
from logged_bandits.catalogues.pair_scorer import PairModel, scores_of
from logged_bandits.io.events import items_in_columns
from logged_bandits.logs.case_reader import Case, one_row
from logged_bandits.policies.exploration import Decision
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommendations, Serving
from logged_bandits.tables.table import Table


@stored("event policy")
@dataclass(frozen=True, eq=False)
class EventRule:
    """The policy's actions are the positions that the training events had. A later event may have more."""

    rule: ItemRule
    item_encoder: EventItemEncoder
    item_keys: np.ndarray  # (m,) rising, of the log's items.
    logged: np.ndarray  # (m,) bool: the items shown in the training rows.

    def recommender(self, policy: Policy, serving: Serving) -> "EventRanker":
        ranker = EventRanker(policy=policy, rule=self.rule, top=serving.top, stored=self)
        if serving.exploring:
            raise InputError(f"--explore and --unit are refused: {ranker.why_not_explore}. Leave them out.")
        if serving.items is not None or serving.candidates is not None:
            raise InputError("This model reads each event's own items. Leave out --items and --candidates.")
        if serving.barring:
            raise InputError(f"This model reads each event's own items. Leave out {serving.barring.flag}.")
        return ranker


@dataclass(frozen=True, eq=False, kw_only=True)
class EventRanker(ItemRecommender):
    stored: EventRule

    @property
    def added_width(self) -> int:
        return (self.top or 1) + 5 * len(self.policy.actions)

    @property
    def why_not_explore(self) -> str:
        return "the policy was learned from Vowpal Wabbit's events, and not from a table with --items"

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        return Decision(self.policy.predict(one_row(case)).tolist()[0], 1.0)

    def probabilities(self, found: Recommendations) -> np.ndarray:
        return 1.0 * (found.ranked == np.arange(len(found.labels)))

    def check(self) -> None:
        stored = self.stored
        ensure(stored.item_keys.shape == stored.logged.shape != (0,) and stored.logged.dtype == bool, "the items")
        self.check_rule(np.zeros((2, len(stored.item_encoder.features))))

    def recommend(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Recommendations:
        policy, stored, rule = self.policy, self.stored, self.rule
        items = table.event_items or items_in_columns(table)
        at: np.ndarray = items_at(table, items) if table.event_items else items.at
        used, at_used = np.unique(np.r_[NO_ITEM, at.ravel()], return_inverse=True)
        at = np.reshape(at_used[1:] - 1, (len(at), at.shape[1]))
        items = items.take(used[1:])
        known = np.searchsorted(stored.item_keys, items.keys).clip(max=len(stored.item_keys) - 1)
        known[stored.item_keys[known] != items.keys] = NO_ITEM
        vectors = rule.scorer.of_items(stored.item_encoder.transform(items), known)
        x, notices = policy.encoder.transform(table)
        offers = offers_of(at, len(known))
        ranking = rule.ranked(x, vectors, offers, top=self.top or 1)
        first = ranking.items[:, 0]
        labels = [str(position + 1) for position in range(max(at.shape[1], len(policy.actions)))]
        details = {"recommended_item": pa.array(items.names, pa.string()).take(first)}
        if isinstance(rule.scorer, PairModel):
            at = np.pad(at, ((0, 0), (0, len(labels) - at.shape[1])), constant_values=NO_ITEM)
            expected = rule.scorer.expected(scores_of(rule.scorer, rule.scorer.of_cases(rule.inputs(x)), vectors, at))
            for position, label in enumerate(labels):
                details[f"expected:{label}"] = pa.array(expected[:, position], mask=at[:, position] == NO_ITEM)
        is_new = (known[first] == NO_ITEM) | ~stored.logged[known[first]]
        return Recommendations(
            labels=pa.array(labels),
            ranked=positions_of(ranking.items, at),
            details=details,
            notices=notices + short_list_notices(ranking),
            x=x,
            counts={"new": int(is_new.sum()), "shortlisted": len(table) * rule.shortlists(offers)},
        )
