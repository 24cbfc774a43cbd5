"""What a learner of items learns from: the rows, and the items of a catalogue or of Vowpal Wabbit's events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.catalogues.catalogue import candidates_of, catalogue_of
from logged_bandits.catalogues.event_ranker import EventRule
from logged_bandits.catalogues.events import EventItemEncoder, items_at, offers_of, positions_of
from logged_bandits.catalogues.evidence import ItemChoices, ItemColumns
from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.nuisances import pair_space
from logged_bandits.catalogues.offers import LoggedItems
from logged_bandits.catalogues.pair_design import Matches, PairSpace, families_of_events
from logged_bandits.catalogues.pair_models import PairOutcomeFit, fit_pair_outcome
from logged_bandits.catalogues.pair_scorer import PairScorer, Vectors
from logged_bandits.catalogues.ranker import CatalogueRule
from logged_bandits.logs.log import Log
from logged_bandits.methods.task import Task
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import ActionRule


@dataclass(frozen=True, eq=False)
class ItemSet:
    """The items of a catalogue, as a learner sees them. It holds no rows of the log."""

    pairs: PairSpace
    owners: tuple[str, ...]  # The feature of each of the items' encoded columns.
    notices: Sequence[Notice] = ()

    def items(self, log: Log) -> LoggedItems:
        return log.own_actions

    def columns(self, log: Log, choices: Sequence[ItemChoices]) -> ItemColumns:
        """The columns of the rows' evidence."""
        return ItemColumns.of(log.logged, choices)

    def actions(self, log: Log, chosen: np.ndarray) -> np.ndarray:
        """From each row's item to its position among the log's actions."""
        return chosen

    def stored(self, log: Log, rule: ItemRule, logged: np.ndarray) -> ActionRule:
        """`logged` marks the items that the rule was learned from."""
        return CatalogueRule(rule, catalogue_of(log), logged, candidates_of(log), log.space.context)

    def logged_in(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """(m,) bool: the items that were shown in any of these rows that has an outcome."""
        logged = self.items(log).logged[rows[log.sample.observed[rows]]]
        return np.bincount(logged, minlength=len(self.pairs.item_x)) > 0

    def policy(self, log: Log, rule: ItemRule, rows: np.ndarray, **parts: Any) -> Policy:
        return Policy.of(log, self.stored(log, rule, self.logged_in(log, rows)), rows=rows, **parts)

    def vectors(self, rule: ItemRule) -> Vectors:
        return rule.scorer.of_items(self.pairs.item_x, np.arange(len(self.pairs.item_x)))


class ItemsOfEvents(ItemSet):
    """The items that Vowpal Wabbit's events list. The evidence keeps one column for each position in an event."""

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
        return cls(PairSpace.of(log.adjusting.x, encoder.transform(items), logged, matches), encoder.features, notices)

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
        return EventRule(rule, EventItemEncoder(self.owners), log.table.event_items.keys, logged)

    @staticmethod
    def _at(log: Log) -> np.ndarray:
        """(n, k) the item at each of the log's actions."""
        assert log.table.event_items is not None
        return items_at(log.table, log.table.event_items)[:, [int(label) - 1 for label in log.actions]]


class LearnedItems(NamedTuple):
    rule: ItemRule
    settings: dict[str, Any]
    notices: Sequence[Notice] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemTask(Task):
    row_arrays = (*Task.row_arrays, "propensity")

    space: ItemSet
    items: LoggedItems
    propensity: np.ndarray
    sign: int
    read: np.ndarray  # The positions of the policy's columns among the adjustment columns.
    slots: np.ndarray  # The positions of the slots' indicators among the policy's columns.
    has_time: bool  # If so, time is the last adjustment column.

    @classmethod
    def of(cls, log: Log, nuisances: Nuisances, models: NuisanceModels) -> Self:
        space = ItemSet(pair_space(log), catalogue_of(log).encoder.owners) if log.own_actions else ItemsOfEvents.of(log)
        rows = cls.rows_of(log, nuisances)
        if log.marks_rare_level.any():
            rows["adjusting_x"] = log.adjusting.x  # The bases of the space are of all the columns.
        return cls(
            **rows,
            models=models,
            space=space,
            items=space.items(log),
            propensity=nuisances.logging.propensity,
            sign=log.sign,
            read=np.flatnonzero(log.policy_columns),
            slots=np.array(log.policy_encoder.columns_of([log.space.context or ""]), int),
            has_time=log.time is not None,
        )

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), items=self.items.take(rows))

    @cached_property
    def pair_outcome(self) -> PairOutcomeFit:
        return fit_pair_outcome(self.adjusting, self.items.logged, self.space.pairs, self.models)

    @property
    def outcome_rule(self) -> ItemRule:
        """Choose the best expected outcome, with time held at its latest and other unread columns at their means."""
        x = self.adjusting.x
        fixed = np.nansum(x, axis=0) / np.sum(~np.isnan(x), axis=0).clip(min=1)
        fixed[self.read] = 0  # Never used, and a mean could disclose the value of the only case that has one.
        if self.has_time:
            fixed[-1] = blurred(x[:, -1].max(keepdims=True), x[:, -1], self.sample.group)[0]
        return ItemRule(self.pair_outcome.model, self.sign, fixed, self.read, self.slots)

    def rule(self, scorer: PairScorer) -> ItemRule:
        """For a scorer that reads the policy's own columns, and is higher for a better item."""
        return ItemRule(scorer, 1, np.zeros(len(self.read)), np.arange(len(self.read)), self.slots)
