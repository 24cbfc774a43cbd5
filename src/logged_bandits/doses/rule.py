"""A policy that recommends an amount, among those that such cases were given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.doses.grid import DoseGrid, tidy
from logged_bandits.logs.log import Log
from logged_bandits.policies.chooser import Choices, Chooser
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Serving
from logged_bandits.policies.regions import Condition, Gap, covered
from logged_bandits.policies.rule import Rule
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
    floors: np.ndarray  # (k,) the least probability at which each amount has support.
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
@dataclass(frozen=True, eq=False)
class DoseRule:
    """Its policy's actions are the amounts of the grid, and its costs are those of one unit."""

    rule: Rule
    grid: DoseGrid
    usual: UsualAmounts
    priced_units: np.ndarray  # (k,) the units that each amount is charged for.

    def recommender(self, policy: Policy, serving: Serving) -> "DoseChooser":
        if serving.barring:
            raise InputError(f"{serving.barring.flag} does not combine with a model of doses. Leave it out.")
        return DoseChooser.of(policy, self.rule, serving, doses=self)

    def check(self) -> None:
        k, usual = len(self.grid), self.usual
        ensure(not usual.limits or np.shape(usual.amounts) == (k,), "the usual doses")  # type: ignore[arg-type]
        ensure(self.priced_units.shape == (k,) and usual.windows.shape == (k, k), "the doses")


@dataclass(frozen=True, eq=False, kw_only=True)
class DoseChooser(Chooser):
    description = "a model of doses"

    doses: DoseRule

    @property
    def labels(self) -> pa.Array:
        return pa.array(self.doses.grid.amounts)

    @property
    def units(self) -> np.ndarray:
        return self.doses.priced_units

    def narrowed(self, x: np.ndarray, available: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.doses.usual.open_to(x), costs * self.units

    def recommend(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Choices:
        """In place of a column for each amount, the details have a few about the recommended one."""
        found = super().recommend(table, intervals=intervals, first_row=first_row)
        expected = np.column_stack([found.details[f"expected:{label}"] for label in self.policy.actions])
        is_open, amounts = found.rewards.values > -np.inf, self.doses.grid.amounts
        details = {name: values for name, values in found.details.items() if ":" not in name} | {
            "expected_outcome": np.take_along_axis(expected, found.ranked, axis=1)[:, 0],
            USUAL_LOW: amounts[is_open.argmax(axis=1)],
            USUAL_HIGH: amounts[::-1][is_open[:, ::-1].argmax(axis=1)],
        }
        return replace(found, details=details)

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        grid = self.doses.grid
        of_amounts = np.array([shares.get(amount, 0.0) for amount in grid.amounts.tolist()])
        of_bands = dict(zip(grid.band_labels, (of_amounts @ grid.in_band).tolist(), strict=True))
        return {"action_shares": of_bands, "mean_dose": float(of_amounts @ grid.amounts) if rows else None}

    def log_options(self, items: str | None) -> list[str]:
        return ["--dose"]

    def places_of_logged(self, log: Log) -> np.ndarray:
        """The logged doses' bands, by which the policy recognises its training rows."""
        grid = self.doses.grid
        return grid.band[grid.nearest(np.nan_to_num(tidy(log.table.numbers(log.roles.action).values)))]

    def check(self) -> None:
        super().check()
        ensure(self.policy.actions == self.doses.grid.labels and self.rule.scores == "expected", "the doses")
        usual = self.doses.usual.open_to(np.zeros((1, len(self.policy.encoder.columns))))
        ensure(usual.shape == (1, len(self.doses.grid)), "the usual doses")
