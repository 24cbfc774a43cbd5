"""A log of sequences as plain arrays, and the folds that keep its units whole."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.hashing import draws
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import ROWS_FOR_TWO_FOLDS
from logged_bandits.sequences.history import Stage, rows_by_position
from logged_bandits.sequences.outcomes import Payoffs


@dataclass(frozen=True, eq=False, kw_only=True)
class Steps:
    """Whole units, in order of unit and step."""

    unit: np.ndarray  # (n,) IDs.
    position: np.ndarray
    x: np.ndarray  # The history, as far as a policy may read it.
    adjusting: np.ndarray  # (n, m) further columns, which only adjust.
    action: np.ndarray
    available: np.ndarray
    propensity: np.ndarray | None  # (n,) as recorded,
    chances: np.ndarray | None  # and (n, k) where every action's follows from that.
    payoffs: Payoffs
    discount: float
    range: tuple[float, float]  # Of what is still to be earned, at any step.
    binary: bool  # Whether each unit's return is 0 or 1.

    def __len__(self) -> int:
        return len(self.unit)

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @cached_property
    def at(self) -> list[np.ndarray]:
        """The rows at each position."""
        return rows_by_position(self.position)

    @property
    def first(self) -> np.ndarray:
        return self.at[0]

    @property
    def last(self) -> np.ndarray:
        return np.append(self.first[1:], len(self)) - 1

    @cached_property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.payoffs.reward)

    @property
    def has_losses(self) -> bool:
        return bool(self.payoffs.lost.any() or not self.seen.all())

    def take(self, rows: np.ndarray) -> Self:
        """A mask of whole units."""
        if rows.all():
            return self
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        arrays.pop("seen", None)
        return replace(self, **arrays, payoffs=self.payoffs.take(rows))

    def rows_of(self, stage: Stage, marked: np.ndarray | bool = True) -> np.ndarray:
        return np.flatnonzero(stage.holds(self.position) & marked)

    def before_action(self, stage: Stage, rows: np.ndarray) -> Sample:
        """For a model of what each action leads to, or of which is taken. `rows` are in order."""
        x = self.x[:, : stage.width] if len(rows) == len(self) else self.x[rows, : stage.width]
        x = np.hstack([x, self.adjusting[rows]]) if self.adjusting.shape[1] else x
        ones = np.ones(len(rows))
        return Sample(
            x, self.action[rows], 0 * ones, ones, self.unit[rows], self.available[rows], False, is_for_evidence=True
        )

    def after_outcome(self, stage: Stage, rows: np.ndarray) -> Sample:
        """The same with the row's own outcome, unless that is the final one."""
        sample = self.before_action(stage, rows)
        measured = np.where(self.payoffs.ends[rows], 0, self.payoffs.measured[rows])
        return replace(sample, x=np.column_stack([sample.x, measured]))

    def immediate(self) -> Self | None:
        """Each row with its own outcome as all that it earns. None if the steps have no outcomes of their own."""
        measured = self.payoffs.measured
        if self.payoffs.ahead.any() or not np.array_equal(np.isnan(measured), ~self.seen):
            return None
        payoffs = self.payoffs._replace(
            reward=measured, final=np.zeros(len(self)), ends=self.seen, lost=self.position < 0
        )
        return replace(self, payoffs=payoffs)


def range_ahead(payoffs: Payoffs, position: np.ndarray, discount: float, *, is_sum: bool) -> tuple[float, float]:
    """The least and the most that any unit was seen to earn from some step on."""
    if not is_sum:
        known = payoffs.final[payoffs.ends & ~payoffs.lost]
        return float(known.min()), float(known.max())
    ahead = np.nan_to_num(payoffs.reward)
    for rows in rows_by_position(position)[:0:-1]:
        ahead[rows - 1] += discount * ahead[rows]
    return float(ahead.min(initial=0)), float(ahead.max(initial=0))


@dataclass(frozen=True, eq=False)
class UnitFolds:
    """A hash puts each unit in one fold at every step, so a batch gets the same folds as the whole log."""

    seed: int
    cuts: np.ndarray

    @classmethod
    def of(cls, steps: Steps, effort: Effort, seed: int) -> Self:
        count = 2 if effort == "quick" or len(steps) >= ROWS_FOR_TWO_FOLDS else {"normal": 4, "thorough": 8}[effort]
        hashes = draws(steps.unit[steps.first], seed=seed, purpose="cross-fitting")
        return cls(seed, np.quantile(hashes, np.arange(1, count) / count))

    def masks(self, steps: Steps) -> list[np.ndarray]:
        """The rows that each fold's models score."""
        fold = np.searchsorted(self.cuts, draws(steps.unit, seed=self.seed, purpose="cross-fitting"))
        return [fold == one for one in range(len(self.cuts) + 1)]
