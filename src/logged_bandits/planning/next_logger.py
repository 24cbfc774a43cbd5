"""The policy that will collect the next log, on the rows of today's."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.item_columns import ItemChoices
from logged_bandits.evaluation.item_targets import on_evidence
from logged_bandits.evaluation.policy_kinds import AppliedPolicy
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM
from logged_bandits.policies.exploration import drawn
from logged_bandits.policies.item_policy import Ranker
from logged_bandits.policies.policy import Policy
from logged_bandits.tables.labels import position_of


class Contenders(NamedTuple):
    """On the columns of one evidence."""

    evidence: Evidence
    policy: Assignment
    baseline: Assignment | None
    logger: Assignment | None  # The policy as it explores, if it can.

    @classmethod
    def of(
        cls, given: Any, policy: AppliedPolicy, baseline: AppliedPolicy | None, evidence: Evidence, share: float | None
    ) -> Self:
        """`given` is the `prepared` form of the policy."""
        compared = [policy, baseline] if baseline else [policy]
        logger = [] if share is None else [_exploring(given, policy, share, compared)]
        placed, evidence, _ = on_evidence([*compared, *logger], evidence)
        assignments = [one.assignment for one in placed]
        return cls(evidence, assignments[0], assignments[1] if baseline else None, assignments[-1] if logger else None)


class _Block(NamedTuple):
    rows: np.ndarray
    actions: np.ndarray  # (len(rows), w) positions among the log's, or below 0.
    chances: np.ndarray


def why_not_explore(given: Any, log: Log) -> str | None:
    """A clause."""
    if len(log.census.slots) > 1:
        return "it could put one item in two slots of a list"
    return getattr(getattr(given, "policy", given), "why_not_explore", None)


def _exploring(given: Any, policy: AppliedPolicy, share: float, compared: Sequence[AppliedPolicy]) -> AppliedPolicy:
    log = policy.log
    blocks = _of_model(given, policy, share) if isinstance(given, Policy | Ranker) else _evenly(policy, share)
    if log.items:
        needed = np.hstack([log.logged[:, None], *(one.choices.items for one in compared if one.choices)])
        return AppliedPolicy(log, 0, choices=_on_few_items(blocks, needed))
    matrix = np.zeros((log.cases, len(log.actions) + 1))
    for rows, actions, chances in blocks:
        np.add.at(matrix, (rows[:, None], actions.clip(min=-1)), chances)
    return AppliedPolicy(log, matrix[:, :-1])


def _of_model(model: Policy | Ranker, policy: AppliedPolicy, share: float) -> Iterator[_Block]:
    log = policy.log
    if isinstance(model, Policy):
        decisions = model.decisions(log.table, intervals=False)
        chances = model.explorer.probabilities(decisions.rewards, share)
        yield _Block(np.arange(log.cases), np.broadcast_to(_places(model.actions, log), chances.shape), chances)
        return
    assert policy.x is not None
    ranker, offers = model.offers_in(log.table)
    places = _places(ranker.catalogue.ids, log)
    for block, chances in ranker.chances(policy.x, offers, share):
        assert block.items is not None
        yield _Block(block.rows, np.where(block.items == NO_ITEM, NO_ITEM, places[block.items]), chances)


def _evenly(policy: AppliedPolicy, share: float) -> Iterator[_Block]:
    """A rule predicts no gaps, so its other actions get equal parts of the share."""

    def block(rows: np.ndarray, actions: np.ndarray, own: np.ndarray, offered: np.ndarray) -> _Block:
        """With a last column for what the policy takes beyond these."""
        beyond = (1 - own.sum(axis=1, keepdims=True)).round(9)
        own = np.hstack([own, beyond])
        others = np.hstack([offered, beyond > 0]) * (1 - own)
        total = others.sum(axis=1, keepdims=True)
        chances = np.where(total > 0, (1 - share) * own + share * others / total.clip(min=1e-300), own)
        return _Block(rows, np.pad(actions, ((0, 0), (0, 1)), constant_values=NO_ITEM), chances)

    log = policy.log
    if not (log.items and policy.choices):
        actions = np.broadcast_to(np.arange(len(log.actions)), log.sample.available.shape)
        yield block(np.arange(log.cases), actions, policy.probabilities, log.sample.permitted)
        return
    for rows, listed in log.items.offers.blocks(small=True):
        items = np.tile(np.arange(len(log.actions)), (len(rows), 1)) if listed is None else listed
        own = np.zeros(items.shape)
        for item, shares in zip(*(one.T for one in policy.choices.take(rows)), strict=True):
            own += (items == item[:, None]) * (items != NO_ITEM) * shares[:, None]
        yield block(rows, items, own, items != NO_ITEM)


def _on_few_items(blocks: Iterator[_Block], needed: np.ndarray) -> ItemChoices:
    """The (n, j) `needed` items with their own chances, and one drawn from the others with all of theirs."""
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


def _places(labels: Sequence[str], log: Log) -> np.ndarray:
    if log.catalogue:
        return log.catalogue.places_of(labels)
    return np.array([NO_ITEM if (place := position_of(label, log.actions)) is None else place for label in labels])
