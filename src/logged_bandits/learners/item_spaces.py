"""Where a log's items come from: its catalogue, or the events of Vowpal Wabbit, which list their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.evaluation.item_columns import ItemChoices, ItemColumns
from logged_bandits.logs.events import EventItemEncoder, items_at, offers_of, positions_of
from logged_bandits.logs.log import Log
from logged_bandits.logs.logged_items import LoggedItems
from logged_bandits.nuisance.item_fitting import pair_space
from logged_bandits.policies.event_policy import EventPolicy
from logged_bandits.policies.item_policy import ItemPolicy
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.regression.pair_design import PairSpace
from logged_bandits.regression.pair_matches import Matches, families_of_events


class ItemSpace(Protocol):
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

    def policy(
        self, log: Log, rule: ItemRule, *, method: str, rows: np.ndarray, batch_hashes: LogHashes = None
    ) -> Policy:
        """As `Policy.of`."""


def item_space(log: Log) -> ItemSpace:
    if log.catalogue:
        return CatalogueSpace(pair_space(log), log.catalogue.encoder.owners)
    return EventSpace.of(log)


def logged_mask(space: ItemSpace, log: Log, rows: np.ndarray) -> np.ndarray:
    """(m,) bool: the items of those of these rows that have an outcome."""
    logged = space.items(log).logged[rows[log.sample.observed[rows]]]
    return np.bincount(logged, minlength=len(space.pairs.item_x)) > 0


class CatalogueSpace(NamedTuple):
    pairs: PairSpace
    owners: tuple[str, ...]
    notices: Sequence[Notice] = ()

    def items(self, log: Log) -> LoggedItems:
        assert log.items is not None
        return log.items

    def columns(self, log: Log, choices: Sequence[ItemChoices]) -> ItemColumns:
        return ItemColumns.of(log.logged, choices)

    def actions(self, log: Log, chosen: np.ndarray) -> np.ndarray:
        return chosen

    def policy(
        self, log: Log, rule: ItemRule, *, method: str, rows: np.ndarray, batch_hashes: LogHashes = None
    ) -> Policy:
        return ItemPolicy.of(
            log,
            rule,
            method=method,
            rows=rows,
            batch_hashes=batch_hashes,
            catalogue=log.catalogue,
            logged=logged_mask(self, log, rows),
            candidates=log.roles.candidates,
            slot=log.roles.slot,
        )


@dataclass(frozen=True, eq=False)
class EventSpace:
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

    def policy(
        self, log: Log, rule: ItemRule, *, method: str, rows: np.ndarray, batch_hashes: LogHashes = None
    ) -> Policy:
        assert log.table.event_items is not None
        return EventPolicy.of(
            log,
            rule,
            method=method,
            rows=rows,
            batch_hashes=batch_hashes,
            item_encoder=self.encoder,
            item_keys=log.table.event_items.keys,
            logged=logged_mask(self, log, rows),
        )

    @staticmethod
    def _at(log: Log) -> np.ndarray:
        """(n, k) the item at each of the log's actions."""
        assert log.table.event_items is not None
        return items_at(log.table, log.table.event_items)[:, [int(label) - 1 for label in log.actions]]
