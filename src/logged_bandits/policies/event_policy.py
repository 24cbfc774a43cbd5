"""A learned policy for Vowpal Wabbit's events. It scores the items that each lists, and answers with a position."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.io.events import items_in_columns
from logged_bandits.logs.case_reader import Case, one_row
from logged_bandits.logs.events import EventItemEncoder, items_at, offers_of, positions_of
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM
from logged_bandits.policies.exploration import Decision, Exploring, Rewards
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommendations import (
    Recommendations,
    check_rule,
    check_top,
    recommend_and_warn,
    short_list_notices,
    typed_recommendations,
)
from logged_bandits.predictors.pair_scorer import PairModel, scores_of
from logged_bandits.tables.table import Table


@stored("event policy")
@dataclass(frozen=True, eq=False, repr=False)
class EventPolicy(Policy):
    """Its `actions` are the positions of its log. A later event may have more."""

    rule: ItemRule  # type: ignore[assignment]
    item_encoder: EventItemEncoder = field(kw_only=True)
    item_keys: np.ndarray = field(kw_only=True)  # (m,) rising, of the log's items.
    logged: np.ndarray = field(kw_only=True)  # (m,) bool: those of the rows that it was learned from.

    @property
    def columns(self) -> list[str]:
        return self.features

    @property
    def why_not_explore(self) -> str:
        return "the policy was learned from Vowpal Wabbit's events, and not from a table with --items"

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        return iter(())

    def predict(
        self,
        table: Any,
        *,
        items: Any = None,
        top: int | None = None,
        candidates: str | Literal[False] | None = None,
        explore: float | None = None,
        unit: str | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        exploring = Exploring.of(explore, unit, seed)
        ranker = EventRanker.of(self, items=items, top=top, candidates=candidates, exploring=exploring)
        return typed_recommendations(recommend_and_warn(ranker, table), self, top)

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        return Decision(self.predict(one_row(case)).tolist()[0], 1.0)

    def probabilities(self, table: Any) -> np.ndarray:
        found = recommend_and_warn(EventRanker(self), table)
        return 1.0 * (found.ranked == np.arange(len(found.labels)))

    def check(self) -> None:
        ensure(self.item_keys.shape == self.logged.shape != (0,) and self.logged.dtype == bool, "the items")
        check_rule(self.rule, len(self.encoder.columns), np.zeros((2, len(self.item_encoder.features))))


@dataclass(frozen=True, eq=False)
class EventRanker:
    policy: EventPolicy
    top: int | None = None
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(
        cls, policy: EventPolicy, *, items: Any, top: int | None, candidates: object, exploring: Exploring | None
    ) -> "EventRanker":
        if exploring:
            raise InputError(f"--explore and --unit are refused: {policy.why_not_explore}. Leave them out.")
        if items is not None or candidates is not None:
            raise InputError("This model reads each event's own items. Leave out --items and --candidates.")
        check_top(top)
        return cls(policy, top)

    def recommend(self, table: Table) -> Recommendations:
        policy = self.policy
        rule = policy.rule
        items = table.event_items or items_in_columns(table)
        at: np.ndarray = items_at(table, items) if table.event_items else items.at
        used, at_used = np.unique(np.r_[NO_ITEM, at.ravel()], return_inverse=True)
        at = np.reshape(at_used[1:] - 1, (len(at), at.shape[1]))
        items = items.take(used[1:])
        known = np.searchsorted(policy.item_keys, items.keys).clip(max=len(policy.item_keys) - 1)
        known[policy.item_keys[known] != items.keys] = NO_ITEM
        vectors = rule.scorer.of_items(policy.item_encoder.transform(items), known)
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
        return Recommendations(
            labels=pa.array(labels),
            ranked=positions_of(ranking.items, at),
            new=(known[first] == NO_ITEM) | ~policy.logged[known[first]],
            details=details,
            shortlisted=rule.shortlists(offers),
            notices=notices + short_list_notices(ranking),
            x=x,
        )
