"""A policy that recommends an amount, among those that such cases were given."""

from dataclasses import dataclass, field, replace

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.logs.dose_grid import DoseGrid, tidy
from logged_bandits.logs.log import Log
from logged_bandits.policies.exploration import Exploring
from logged_bandits.policies.policy import Decisions, Policy
from logged_bandits.policies.regions import Condition, Gap, covered
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.tables.served_columns import USUAL_HIGH, USUAL_LOW
from logged_bandits.tables.table import Table


@stored("dose limit")
@dataclass(frozen=True)
class DoseLimit:
    """The lowest and highest dose that one kind of case was given."""

    conditions: tuple[Condition, ...]
    low: float
    high: float

    def check(self) -> None:
        ensure(self.low <= self.high and all(one.column >= 0 for one in self.conditions), "a limit on the dose")


@stored("usual amounts")
@dataclass(frozen=True, eq=False)
class UsualAmounts:
    logits: Predictor  # Of the logging policy.
    floors: np.ndarray  # (k,) on its probabilities.
    windows: np.ndarray  # (k, k) the weights of the amounts, in the window around each.
    band: np.ndarray  # (k,)
    gaps: tuple[Gap, ...]  # Of the bands.
    limits: tuple[DoseLimit, ...] = ()
    amounts: np.ndarray | None = None  # (k,), if there are limits.

    def open_to(self, x: np.ndarray) -> np.ndarray:
        """(n, k) bool: does the log support all of the amount's window for such a case? The likeliest always counts."""
        if not len(x):
            return np.zeros((0, len(self.floors)), bool)
        logits = self.logits.predict(x)
        for gap in self.gaps:
            logits[np.ix_(gap.covers(x), self.band == gap.action)] -= 50
        within = self._within_limits(x)
        supported = np.where(within, (softmax(logits) >= self.floors) @ self.windows.T, -1)
        most = supported.max(axis=1, keepdims=True)
        found = supported >= 1 - 1e-6
        likeliest = np.where(supported >= most - 1e-6, logits, -np.inf).argmax(axis=1)
        found[np.arange(len(x)), likeliest] = True
        return found

    def _within_limits(self, x: np.ndarray) -> np.ndarray:
        within = np.ones((len(x), len(self.floors)), bool)
        for limit in self.limits:
            assert self.amounts is not None
            within[covered(limit.conditions, x)] &= (limit.low <= self.amounts) & (self.amounts <= limit.high)
        return within


@stored("dose policy")
@dataclass(frozen=True, eq=False, repr=False)
class DosePolicy(Policy):
    """Its actions are the amounts of its grid, and its costs are those of one unit."""

    grid: DoseGrid = field(kw_only=True)
    usual: UsualAmounts = field(kw_only=True)
    priced_units: np.ndarray = field(kw_only=True)  # (k,) those that each amount is charged for.

    def narrowed(self, x: np.ndarray, available: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.usual.open_to(x), costs * self.priced_units

    def decisions(
        self, table: Table, *, intervals: bool = True, first_row: int = 0, exploring: Exploring | None = None
    ) -> Decisions:
        """In place of a column for each amount, the details have a few about the recommended one."""
        found = super().decisions(table, intervals=intervals, first_row=first_row, exploring=exploring)
        by_amount = {name: values for name, values in found.details.items() if ":" in name}
        expected = np.column_stack([by_amount[f"expected:{label}"] for label in self.actions])
        is_open = found.rewards.values > -np.inf
        details = {name: values for name, values in found.details.items() if name not in by_amount} | {
            "expected_outcome": expected[np.arange(len(expected)), found.action],
            USUAL_LOW: self.grid.amounts[is_open.argmax(axis=1)],
            USUAL_HIGH: self.grid.amounts[::-1][is_open[:, ::-1].argmax(axis=1)],
        }
        return replace(found, details=details)

    def places_of_logged(self, log: Log) -> np.ndarray:
        """Their bands, by which it knows its training rows."""
        return self.grid.band[self.grid.nearest(np.nan_to_num(tidy(log.table.numbers(log.roles.action).values)))]

    def check(self) -> None:
        k = len(self.actions)
        ensure(not self.usual.limits or np.shape(self.usual.amounts) == (k,), "the usual doses")  # type: ignore[arg-type]
        super().check()
        ensure(self.actions == self.grid.labels and self.rule.scores == "expected", "the doses")
        ensure(self.priced_units.shape == (k,) and self.usual.windows.shape == (k, k), "the doses")
        ensure(self.usual.open_to(np.zeros((1, len(self.encoder.columns)))).shape == (1, k), "the usual doses")
