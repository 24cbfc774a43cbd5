"""Where a log's items come from: its catalogue, or the events of Vowpal Wabbit, which list their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.catalogues.event_ranker import EventRule
from logged_bandits.catalogues.events import EventItemEncoder, items_at, offers_of, positions_of
from logged_bandits.catalogues.evidence import ItemChoices, ItemColumns
from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.logged_items import LoggedItems, candidates_of, catalogue_of
from logged_bandits.catalogues.nuisances import pair_space
from logged_bandits.catalogues.pair_design import PairSpace
from logged_bandits.catalogues.pair_matches import Matches, families_of_events
from logged_bandits.catalogues.ranker import CatalogueRule
from logged_bandits.logs.log import Log
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import ActionRule


class ItemSet(Protocol):
    """It holds no rows."""

    @property
    def pairs(self) -> PairSpace: ...

    @property
    def owners(self) -> tuple[str, ...]:
        """The feature of each of the items' encoded columns."""

    @property
    def notices(self) -> Sequence[Notice]: ...

    def items(self, log: Log) -> LoggedItems: ...

    def columns(self, log: Log, choices: Sequence[ItemChoices]) -> ItemColumns:
        """Those of the rows' evidence."""

    def actions(self, log: Log, chosen: np.ndarray) -> np.ndarray:
        """From each row's item to its position among the log's actions."""

    def stored(self, log: Log, rule: ItemRule, logged: np.ndarray) -> ActionRule:
        """`logged` marks the items that the rule was learned from."""


def item_set(log: Log) -> ItemSet:
    if log.own_actions:
        return CatalogueItems(pair_space(log), catalogue_of(log).encoder.owners)
    return ItemsOfEvents.of(log)


def logged_mask(space: ItemSet, log: Log, rows: np.ndarray) -> np.ndarray:
    """(m,) bool: the items of those of these rows that have an outcome."""
    logged = space.items(log).logged[rows[log.sample.observed[rows]]]
    return np.bincount(logged, minlength=len(space.pairs.item_x)) > 0


def item_policy(items: ItemSet, log: Log, rule: ItemRule, rows: np.ndarray, **parts: Any) -> Policy:
    """As `Policy.of`."""
    return Policy.of(log, items.stored(log, rule, logged_mask(items, log, rows)), rows=rows, **parts)


class CatalogueItems(NamedTuple):
    pairs: PairSpace
    owners: tuple[str, ...]
    notices: Sequence[Notice] = ()

    def items(self, log: Log) -> LoggedItems:
        return log.own_actions

    def columns(self, log: Log, choices: Sequence[ItemChoices]) -> ItemColumns:
        return ItemColumns.of(log.logged, choices)

    def actions(self, log: Log, chosen: np.ndarray) -> np.ndarray:
        return chosen

    def stored(self, log: Log, rule: ItemRule, logged: np.ndarray) -> ActionRule:
        return CatalogueRule(rule, catalogue_of(log), logged, candidates_of(log), log.space.context)


@dataclass(frozen=True, eq=False)
class ItemsOfEvents:
    """The evidence keeps its column for each position."""

    pairs: PairSpace
    encoder: EventItemEncoder
    notices: Sequence[Notice]

    @classmethod
    def of(cls, log: Log) -> Self:
        items = log.table.event_items
        assert items is not None
        at = cls._at(log)
        encoder, left_out = EventItemEncoder.of(items, at, log.sample.group)
        matches = Matches.of(families_of_events(log.encoder.owners), families_of_events(encoder.features))
        logged = at[log.sample.logged]
        message = (
            f"Of the items' {counted(left_out + len(encoder.features), 'feature')}, only the {len(encoder.features)} "
            "commonest are learned from."
        )
        notices = [Notice("features_capped", message)] * bool(left_out)
        return cls(PairSpace.of(log.adjusting.x, encoder.transform(items), logged, matches), encoder, notices)

    @property
    def owners(self) -> tuple[str, ...]:
        return self.encoder.features

    def items(self, log: Log) -> LoggedItems:
        at = self._at(log)
        return LoggedItems(at[log.sample.logged], offers_of(at, len(self.pairs.item_x)))

    def columns(self, log: Log, choices: Sequence[ItemChoices]) -> ItemColumns:
        at = self._at(log)
        return ItemColumns(at, [np.eye(at.shape[1])[self.actions(log, one.items[:, 0])] for one in choices])

    def actions(self, log: Log, chosen: np.ndarray) -> np.ndarray:
        return positions_of(chosen[:, None], self._at(log))[:, 0]

    def stored(self, log: Log, rule: ItemRule, logged: np.ndarray) -> ActionRule:
        assert log.table.event_items is not None
        return EventRule(rule, self.encoder, log.table.event_items.keys, logged)

    @staticmethod
    def _at(log: Log) -> np.ndarray:
        """(n, k) the item at each of the log's actions."""
        assert log.table.event_items is not None
        return items_at(log.table, log.table.event_items)[:, [int(label) - 1 for label in log.actions]]
