"""The nuisance estimates of a catalogue. They are not (n, k) arrays, but are worked out for the items asked about."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from logged_bandits.catalogues.item_levels import ItemLevels
from logged_bandits.catalogues.offers import LoggedItems
from logged_bandits.catalogues.pair_scorer import PairModel, scores_at
from logged_bandits.nuisance.estimates import Nuisances

UNLISTED = -3  # Stands for the other items that a black-box policy takes, whichever they are.


def item_floor(offered: np.ndarray) -> np.ndarray:
    """`propensity_floor`, for each row's number of candidates. An item has too few rows to show that less would do."""
    return np.minimum(0.01, 0.1 / offered)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemModels:
    """The cross-fitted models. Each list has a model for each fold, or is empty. Of the rows, only a few are kept."""

    item_x: np.ndarray
    outcome: list[PairModel]
    choice: list[PairModel]
    response: list[PairModel]
    group: np.ndarray | None  # (m,) each item's cluster of similar items, if the choice is modelled.
    usual_cases: np.ndarray
    item_rows: np.ndarray  # (m,) in the whole log.
    unlogged_by_chance: bool  # Whether the items that were never shown still had a fair chance of it.
    hides_unsupported: bool  # Whether some items that seem to have support evidently could not be shown.
    levels: ItemLevels | None = None  # If the propensities are estimated.

    def scores(self, models: list[PairModel], x: np.ndarray, fold: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(n, j), each row's from the model of its fold."""
        found = np.empty(items.shape)
        for position in np.unique(fold):
            rows = fold == position
            model = models[position]
            found[rows] = scores_at(model, x[rows], self.item_x, items[rows].clip(min=0))
            if models is not self.choice:
                found[rows] = model.expected(found[rows])
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemEstimates:
    """For some rows, from models that were not fitted on them. Items are (n, j), and below 0 where there is none."""

    models: ItemModels
    x: np.ndarray
    fold: np.ndarray
    unit: np.ndarray
    items: LoggedItems
    recorded: np.ndarray | None  # (n,) propensities.
    log_total: np.ndarray | None = None  # (n,) the log normaliser of the conditional logit,
    group_chances: np.ndarray | None = None  # and its (n, groups) probabilities.
    own_predictions: np.ndarray | None = None  # The user's (n, m).

    def take(self, rows: np.ndarray) -> Self:
        arrays = ("x", "fold", "unit", "recorded", "log_total", "group_chances", "own_predictions")
        taken = {name: values[rows] for name in arrays if (values := getattr(self, name)) is not None}
        return replace(self, items=self.items.take(rows), **taken)

    def expected(self, items: np.ndarray) -> np.ndarray | None:
        if self.own_predictions is not None:
            return np.take_along_axis(self.own_predictions, items.clip(min=0), axis=1)
        return self.models.scores(self.models.outcome, self.x, self.fold, items) if self.models.outcome else None

    def levels(self, items: np.ndarray) -> np.ndarray | float:
        """What the evidence adds to `expected`."""
        levels = self.models.levels
        return 0.0 if levels is None or self.own_predictions is not None else levels.at(self.unit, items)

    def estimated(self, items: np.ndarray) -> np.ndarray:
        """Propensities, before the floor."""
        assert self.log_total is not None
        logits = self.models.scores(self.models.choice, self.x, self.fold, items)
        return np.exp((logits - self.log_total[:, None]).clip(max=0))

    def supported(self, items: np.ndarray) -> np.ndarray:
        """An item's own row does not count, or an item would have support just where it happened to be shown."""
        is_logged = items == self.items.logged[:, None]
        supported = self._possible(items)
        if not self.models.unlogged_by_chance:
            supported &= self.models.item_rows[items.clip(min=0)] > is_logged
        if self.recorded is None:
            supported &= self.estimated(items) >= item_floor(self.items.offers.sizes)[:, None]
        return supported | ((items == UNLISTED) & ~self._certain)

    def by_group(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For marginal weights: which items share the logged one's group, that group's chance, and their support."""
        assert self.models.group is not None
        assert self.group_chances is not None
        group = self.models.group[items.clip(min=0)]
        logged = self.models.group[self.items.logged][:, None]
        floor = item_floor(np.minimum(self.items.offers.sizes, self.group_chances.shape[1]))[:, None]
        chances = np.take_along_axis(self.group_chances, np.hstack([logged, group]), axis=1)
        supported = self._possible(items) & (chances[:, 1:] >= floor)
        return group == logged, np.maximum(chances[:, :1], floor)[:, 0], supported

    def _possible(self, items: np.ndarray) -> np.ndarray:
        return self.items.offers.include(items) & ((items == self.items.logged[:, None]) | ~self._certain)

    @property
    def _certain(self) -> np.ndarray:
        """(n, 1) bool: could no other item have been shown?"""
        return np.zeros((len(self.x), 1), bool) if self.recorded is None else self.recorded[:, None] == 1


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemNuisances(Nuisances):
    """The inherited estimates are of the logged item alone. `items` gives those of any other."""

    items: ItemEstimates


def estimates_of(nuisances: Nuisances) -> ItemEstimates:
    return cast(ItemNuisances, nuisances).items
