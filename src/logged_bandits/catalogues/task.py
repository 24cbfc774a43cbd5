"""What a learner of a catalogue learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.errors import Notice
from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.item_sets import ItemSet, item_set
from logged_bandits.catalogues.logged_items import LoggedItems
from logged_bandits.catalogues.pair_models import PairOutcomeFit, PairSample, fit_pair_outcome
from logged_bandits.catalogues.pair_scorer import PairScorer, Vectors
from logged_bandits.logs.log import Log
from logged_bandits.methods.task import Task
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.models import NuisanceModels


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
    read: np.ndarray  # The positions of the policy's columns among those that adjust.
    slots: np.ndarray  # Those of the slots' indicators among the policy's.
    has_time: bool  # As the last column that adjusts.

    @classmethod
    def of(cls, log: Log, nuisances: Nuisances, models: NuisanceModels) -> Self:
        space = item_set(log)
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
        sample = PairSample(self.adjusting, self.items.logged, self.items.offers)
        return fit_pair_outcome(sample, self.space.pairs, effort=self.models.effort, seed=self.models.seed)

    @property
    def outcome_rule(self) -> ItemRule:
        """The item with the best expected outcome, at the latest time, and the mean of what else it may not read."""
        x = self.adjusting.x
        fixed = np.nansum(x, axis=0) / np.sum(~np.isnan(x), axis=0).clip(min=1)
        fixed[self.read] = 0  # Never used, and the mean of a column that one case filled is its value.
        if self.has_time:
            fixed[-1] = blurred(x[:, -1].max(keepdims=True), x[:, -1], self.sample.group)[0]
        return ItemRule(self.pair_outcome.model, self.sign, fixed, self.read, self.slots)

    def rule(self, scorer: PairScorer) -> ItemRule:
        """For a scorer that reads the policy's own columns, and is higher for a better item."""
        return ItemRule(scorer, 1, np.zeros(len(self.read)), np.arange(len(self.read)), self.slots)

    def vectors(self, rule: ItemRule) -> Vectors:
        item_x = self.space.pairs.item_x
        return rule.scorer.of_items(item_x, np.arange(len(item_x)))
