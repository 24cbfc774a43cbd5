"""A learned policy over a catalogue, and applying it to that catalogue or a later one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case, one_row, value_of, warn
from logged_bandits.logs.catalogue import Catalogue, about_items, candidate_ids
from logged_bandits.logs.item_table import read_items
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM, OfferBlock, Offers
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.policies.exploration import Decision, Exploring, Rewards, drawn
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import CASES_FOR_GAPS, PAIRS_FOR_GAPS, Policy
from logged_bandits.policies.recommendations import (
    Recommendations,
    check_rule,
    check_top,
    expected_outcome,
    recommend_and_warn,
    short_list_notices,
    typed_labels,
    typed_recommendations,
)
from logged_bandits.policies.single_case import CaseEncoder, listed_places
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.predictors.pair_scorer import Vectors
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.served_columns import CHOSEN_PROBABILITY
from logged_bandits.tables.table import Table

_MOST_PROBABILITIES = 100_000_000
_FEWEST_CASES = 50  # For the gaps, however many candidates each has.


@stored("item policy")
@dataclass(frozen=True, eq=False, repr=False)
class ItemPolicy(Policy):
    """Its `actions` are the IDs of the catalogue that it was learned with."""

    rule: ItemRule  # type: ignore[assignment]
    catalogue: Catalogue = field(kw_only=True)
    logged: np.ndarray = field(kw_only=True)  # (m,) bool: the items of the rows that it was learned from.
    candidates: str | None = field(kw_only=True)
    slot: str | None = field(kw_only=True)

    @property
    def columns(self) -> list[str]:
        return [*self.features, *([self.candidates] if self.candidates else [])]

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        assert log.items is not None
        offers = log.items.offers
        rows = some_rows(log.cases, min(CASES_FOR_GAPS, max(int(PAIRS_FOR_GAPS / offers.sizes.mean()), _FEWEST_CASES)))
        vectors = Ranker.of(self).vectors
        for block, rewards in self.rule.first_slot_rewards(log.deciding.x[rows], vectors, offers.take(rows)):
            yield rewards, log.sample.weight[rows[block.rows]]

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
    ) -> Any:
        exploring = Exploring.of(explore, unit, seed)
        ranker = Ranker.of(self, items=items, top=top, candidates=candidates, exploring=exploring)
        found = recommend_and_warn(ranker, table)
        if found.chosen is None:
            return typed_recommendations(found, self, top)
        return Decision(typed_labels(found.labels, self)[found.chosen], found.details[CHOSEN_PROBABILITY])

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        encoder, ranker, labels, places = self._for_single_items
        offered = value_of(case, self.candidates) if self.candidates else None
        listed = listed_places(offered, places) if self.candidates else None
        if (self.candidates and listed is None) or (self.slot and key_of(self.slot) not in map(key_of, case)):
            return self._decision_by_table(case, share, draw)
        x = encoder.features(case)
        if self.slot and not x[0, self.rule.slots[0]]:
            return self._decision_by_table(case, share, draw)
        rewards = self.rule.rewards(x, ranker.vectors, listed)
        (place,), probability = rewards.best, 1.0
        if share:
            chances = self.explorer.probabilities(rewards, share)
            (place,) = drawn(chances, np.array([draw]))
            probability = float(chances[0, place])
        return Decision(labels[place if listed is None else listed[0, place]], probability)

    def _decision_by_table(self, case: Case, share: float, draw: float) -> Decision:
        """For what is not plain: a later slot, or candidates that are new or spelled in another way."""
        read = {key: value for key, value in case.items() if key_of(key) in map(key_of, self.columns)}
        ranker = self._for_single_items[1]
        found = ranker.recommend(one_row(read), share, np.array([draw]))
        warn(found.notices)
        assert found.chosen is not None
        (action,) = [None] if found.chosen[0] == NO_ITEM else typed_labels(found.labels, self)[found.chosen].tolist()
        return Decision(action, float(found.details[CHOSEN_PROBABILITY][0]))

    @cached_property
    def _for_single_items(self) -> tuple[CaseEncoder, "Ranker", list[Any], dict[str, int]]:
        labels = typed_labels(self.catalogue.id_array, self).tolist()
        places = {label: place for place, label in enumerate(self.actions)}
        return CaseEncoder.of(self.encoder), Ranker.of(self), labels, places

    def probabilities(self, table: Any) -> np.ndarray:
        found = recommend_and_warn(Ranker.of(self), table)
        if len(found.ranked) * len(self.actions) > _MOST_PROBABILITIES:
            raise InputError(f"That would be over {_MOST_PROBABILITIES:,} probabilities, all 0 or 1. Use predict.")
        chosen = self.catalogue.places(pa.chunked_array([found.column(0)]))
        return 1.0 * (chosen[:, None] == np.arange(len(self.actions)))

    def places_of_logged(self, log: Log) -> np.ndarray:
        return self.catalogue.places_in(log.table, log.roles.action)

    def check(self) -> None:
        """Rank for some blank rows, so that parts that do not fit together fail at loading."""
        ensure(self.actions == self.catalogue.ids and self.logged.shape == (len(self.actions),), "the items")
        ensure(self.logged.dtype == bool and (self.slot is None or self.slot in self.features), "the policy")
        check_rule(self.rule, len(self.encoder.columns), self.catalogue.x[:2])


@dataclass(frozen=True, eq=False)
class Ranker:
    """A policy with the catalogue that it is to choose from."""

    policy: ItemPolicy
    catalogue: Catalogue
    candidates: str | None
    top: int | None = None  # None: the one item for the row's own slot.
    notices: tuple[Notice, ...] = ()
    exploring: Exploring | None = None

    @classmethod
    def of(
        cls,
        policy: ItemPolicy,
        *,
        items: Any = None,
        top: int | None = None,
        candidates: str | Literal[False] | None = None,
        encoding: str = "utf-8",
        id_column: str | None = None,
        exploring: Exploring | None = None,
    ) -> Self:
        check_top(top)
        if exploring and top not in (None, 1):
            raise InputError("--explore and --unit choose one item for each case, so they do not combine with --top.")
        column = policy.candidates if candidates is None else candidates or None
        if items is None:
            return cls(policy, policy.catalogue, column, top, exploring=exploring)
        own = policy.catalogue
        with about_items():
            table = read_items(items, encoding, lambda _: len(own.encoder.columns))
            id_column = table.require(id_column or own.column, "the items' IDs")
            catalogue, unread = Catalogue.of_table(table, id_column, own.encoder)
        notices = (*table.notices, *unread, *UnlikeCases.of(catalogue.x, own.encoder).notices(own.encoder))
        return cls(policy, catalogue, column, top, tuple(one.about("In --items") for one in notices), exploring)

    @property
    def takes_any_id(self) -> bool:
        """A catalogue that no table listed is whatever the candidates name."""
        return not self.catalogue.declared and self.candidates is not None

    @cached_property
    def known(self) -> np.ndarray:
        """Each item's position in the policy's own catalogue, or NO_ITEM."""
        own = self.policy.catalogue
        return np.arange(len(own)) if self.catalogue is own else own.places_of(self.catalogue.ids)

    @cached_property
    def vectors(self) -> Vectors:
        return self.policy.rule.scorer.of_items(self.catalogue.x, self.known)

    def with_ids(self, ids: Any) -> Self:
        catalogue = self.catalogue.with_ids(ids)
        return self if catalogue is self.catalogue else replace(self, catalogue=catalogue)

    def recommend(self, table: Table, share: float = 0.0, draws: np.ndarray | None = None) -> Recommendations:
        """With `draws`, or options for exploring, it also chooses an item for each case."""
        ranker, offers = self.offers_in(table)
        found = ranker._recommend(table, offers)
        if self.exploring:
            share = self.exploring.share
            draws = self.policy.explorer.draws(table, self.exploring.unit, self.exploring.seed)
        if draws is None:
            return found
        chosen = found.ranked[:, 0].copy()
        probability = np.ones(len(table))
        for block, chances in ranker.chances(found.x, offers, share) if share else ():
            assert block.items is not None
            cells = np.arange(len(chances)), drawn(chances, draws[block.rows])
            chosen[block.rows] = block.items[cells]
            probability[block.rows] = chances[cells]
        return found._replace(chosen=chosen, details=found.details | {CHOSEN_PROBABILITY: probability})

    def offers_in(self, table: Table) -> tuple[Self, Offers]:
        """With the ranker whose catalogue they refer to."""
        column = self._candidates_in(table)
        ranker = self.with_ids(candidate_ids(table, column, self.catalogue)) if column and self.takes_any_id else self
        return ranker, ranker.catalogue.offers(table, column)

    def chances(self, x: np.ndarray, offers: Offers, share: float) -> Iterator[tuple[OfferBlock, np.ndarray]]:
        """Of each candidate under exploring, a block of rows at a time."""
        rule = self.policy.rule
        if x[:, rule.slots[1:]].any():
            raise InputError(
                f"--explore is refused for rows in a later {self.policy.slot!r} than the first: it could put one item "
                "in two slots of a list. Leave out those rows, or --explore."
            )
        for block, rewards in rule.first_slot_rewards(x, self.vectors, offers):
            yield block, self.policy.explorer.probabilities(rewards, share)

    def _recommend(self, table: Table, offers: Offers) -> Recommendations:
        policy = self.policy
        rule = policy.rule
        x, notices = policy.encoder.transform(self._with_slot(table))
        if self.top is None:
            ranking = rule.chosen(x, self.vectors, offers)
        else:
            ranking = rule.ranked(x, self.vectors, offers, top=self.top)
        first = ranking.items[:, 0]
        known = self.known[first]
        return Recommendations(
            labels=self.catalogue.id_array,
            ranked=ranking.items,
            new=(first != NO_ITEM) & ((known == NO_ITEM) | ~policy.logged[known]),
            details=expected_outcome(rule, ranking),
            shortlisted=rule.shortlists(offers),
            notices=notices + short_list_notices(ranking),
            x=x,
        )

    def _candidates_in(self, table: Table) -> str | None:
        if self.candidates is None or table.find(self.candidates):
            return self.candidates and table.find(self.candidates)
        raise InputError(
            f"The table lacks {self.candidates!r}, the items on offer to each case. Add it, name another column with "
            f"--candidates, or rank every item with --no-candidates. The table has {quoted(table.names, 20)}."
        )

    def _with_slot(self, table: Table) -> Table:
        """A whole list is filled from the first slot, whatever the table says."""
        name = self.policy.slot
        if name is None:
            return table
        slots = next(feature.levels for feature in self.policy.encoder.features if feature.name == name)
        column = table.find(name)
        if column is not None and self.top is None:
            unknown = table.labels(column).recode(slots, unknown=-1, missing=-1) < 0
            refuse_rows(
                table, column, unknown, f"is none of the log's slots, {quoted(slots)}. Correct it, or give --top."
            )
            return table
        cells = table.cells if column is None else table.cells.drop_columns([column])
        return replace(table, cells=cells.append_column(name, pa.repeat(slots[0], len(table))))
