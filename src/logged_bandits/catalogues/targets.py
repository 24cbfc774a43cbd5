"""What the policies that `evaluate` and `plan` take do with the rows of a catalogue's log."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import row_keys
from logged_bandits.catalogues.estimates import UNLISTED
from logged_bandits.catalogues.evidence import ItemChoices
from logged_bandits.catalogues.offers import NO_ITEM
from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.planning.next_logger import exploring_evenly
from logged_bandits.policies.exploration import drawn
from logged_bandits.policies.recommender import ActionChances

_LEAST_DISTINCT_SHARE = 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class AppliedItems(AppliedPolicy):
    """Its `choices` become `actions` once the rows' evidence has columns for them."""

    shows_label_shares = False

    choices: ItemChoices

    @property
    def why_never_logged(self) -> str:
        return "which its catalogue lacks"

    def totals(self, rows: np.ndarray | None = None) -> np.ndarray:
        marked = slice(None) if rows is None else rows
        items, shares = self.choices.take(marked)
        listed = items >= 0
        return np.bincount(
            items[listed], (shares * self.log.sample.weight[marked, None])[listed], len(self.log.actions)
        )

    def terms(self, evidence: Evidence) -> PolicyTerms:
        """No probability lies outside the columns, since an item that the catalogue lacks has a column too."""
        return evidence.terms(self.actions, None, self.deferred)

    def own_sums(self) -> dict[str, float]:
        items, shares = self.choices
        is_new = (items < 0) | (self.log.census.of_actions.rows[items.clip(min=0)] == 0)
        return {"new_item_share": self.log.sample.weight @ np.sum(shares * is_new, axis=1)}

    def own_notices(self, subject: str, means: Mapping[str, float]) -> list[Notice]:
        message = (
            f"{subject} gives one item to several slots of the same case. Its value therefore describes each slot on "
            "its own, and not a list that could be shown."
        )
        return [Notice("repeats_in_slots", message)] if self._repeats_in_slots() else []

    def _repeats_in_slots(self) -> bool:
        """Rows with the same features, and in any one cluster, are taken for one case."""
        log, items = self.log, self.choices.items
        if log.space.context is None or items.shape[1] > 1:
            return False
        if len(log.space.context_levels(log.census)) > 1 and not np.ptp(items):
            return True
        cluster = log.sample.group * (log.roles.cluster is not None)
        with_slot = np.column_stack([log.sample.x, items, cluster])
        without_slot = np.delete(with_slot, log.encoder.columns_of([log.space.context]), axis=1)
        placed, given = (len(np.unique(row_keys(one))) for one in (with_slot, without_slot))
        return given < _LEAST_DISTINCT_SHARE * placed


def choices_of(policy: AppliedPolicy) -> ItemChoices:
    if not isinstance(policy, BlackBox):
        return cast(AppliedItems, policy).choices
    items = np.column_stack([policy.log.logged, np.full(policy.log.cases, UNLISTED)])
    return ItemChoices(items, np.column_stack([policy.of_logged, 1 - policy.of_logged]))


def exploring_rule(policy: AppliedPolicy, share: float) -> Iterator[ActionChances]:
    log = policy.log
    for rows, listed in log.own_actions.offers.blocks(small=True):
        items = np.tile(np.arange(len(log.actions)), (len(rows), 1)) if listed is None else listed
        own = np.zeros(items.shape)
        for item, shares in zip(*(one.T for one in choices_of(policy).take(rows)), strict=True):
            own += (items == item[:, None]) * (items != NO_ITEM) * shares[:, None]
        yield exploring_evenly(ActionChances(rows, items, own), items != NO_ITEM, share)


def on_few_items(blocks: Iterator[ActionChances], needed: np.ndarray) -> ItemChoices:
    """Keep the probabilities of the (n, j) `needed` items. One item drawn from the rest gets all that remains."""
    choices = ItemChoices(np.pad(needed, ((0, 0), (0, 1))), np.zeros((len(needed), needed.shape[1] + 1)))
    draws = np.random.default_rng(0).random(len(needed))
    for rows, items, chances in blocks:
        for place, item in enumerate(needed[rows].T):
            is_item = items == item[:, None]
            choices.shares[rows, place] = np.sum(chances * is_item, axis=1)
            chances = chances * ~is_item
        choices.items[rows, -1] = items[np.arange(len(rows)), drawn(chances, draws[rows])]
        choices.shares[rows, -1] = chances.sum(axis=1)
    return choices
