"""The rows of units that repeat, in order of time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.base.wording import words_of
from logged_bandits.logs.agreement import group_sums
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import FEWEST, defies_chance, numbered
from logged_bandits.screening.columns import readable_columns
from logged_bandits.tables.labels import natural_order
from logged_bandits.tables.table import Table

_TIME_NAME = re.compile(
    r"(week|wk|day|date|time|timestamp|visit|step|period|month|year|round|wave|session|quarter|cycle|t)"
    r"([\W_]?(no|num|number|id|index))?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Panel:
    """Its arrays are in order of unit and time. A unit's rows that share a time are one moment."""

    rows: np.ndarray  # (n,) positions in the log.
    unit: np.ndarray  # (n,)
    time: np.ndarray  # (n,)
    moment: np.ndarray  # (n,) numbered from 0, through all the units.
    step: np.ndarray  # (moments,) how many of its unit's came before each,
    left: np.ndarray  # and how many come after.

    @classmethod
    def of(cls, unit: np.ndarray, time: np.ndarray) -> Self:
        rows = np.lexsort((time, unit))
        unit, time = numbered(unit[rows]), time[rows]
        starts = np.r_[True, (np.diff(unit) != 0) | (np.diff(time) != 0)]
        of_moment = unit[starts]
        place = np.arange(len(of_moment))
        step = place - np.searchsorted(of_moment, of_moment)
        return cls(rows, unit, time, np.cumsum(starts) - 1, step, np.bincount(of_moment)[of_moment] - 1 - step)

    @cached_property
    def period(self) -> np.ndarray:
        """(n,) the time, with neighbouring ones joined until each has enough rows."""
        return np.searchsorted(np.sort(self.time), self.time) // FEWEST

    @property
    def has_earlier(self) -> np.ndarray:
        return self.step[self.moment] > 0

    @property
    def is_last(self) -> np.ndarray:
        return self.left[self.moment] == 0

    def earlier(self, values: np.ndarray, moments: float = 1) -> np.ndarray:
        """The sum of (n, m) values over the unit's last `moments` moments, divided by the root of their number."""
        place = np.arange(len(self.step))
        return self._summed(values, place - np.minimum(self.step, moments).astype(int), place)

    def later(self, values: np.ndarray, moments: float = 1) -> np.ndarray:
        place = np.arange(len(self.step)) + 1
        return self._summed(values, place, place + np.minimum(self.left, moments).astype(int))

    def _summed(self, values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        means = group_sums(values, self.moment) / np.bincount(self.moment)[:, None]
        totals = np.vstack([np.zeros(values.shape[1]), means.cumsum(axis=0)])
        return ((totals[end] - totals[start]) / np.sqrt(np.maximum(end - start, 1))[:, None])[self.moment]


def order_of(log: Log, unit: np.ndarray | None) -> tuple[str, np.ndarray] | None:
    """--time; or else a column that orders the units' rows: one named like a time, a date, or a running number.

    The order of the file will not do, since it may have been sorted by the action or the outcome.
    """
    if log.time is not None:
        return str(log.roles.time), log.time
    ranked = []
    for name, values in _possible_orders(log, only_evident=unit is None):
        if unit is not None and len(np.unique(numbered(values) * log.cases + unit)) - len(np.unique(unit)) < FEWEST:
            continue
        counts = unit is not None and has_one_row_at_a_time(unit, values)
        signs = bool(_TIME_NAME.fullmatch(name)), counts, log.table.kind(name) == "date"
        ranked += [(signs, name, values)] * any(signs)
    return max(ranked, key=lambda one: one[0])[1:] if ranked else None


def likely_times(log: Log) -> list[tuple[str, np.ndarray]]:
    """The evident order of the rows; or else the features whose names end like a time, as `send_week` does."""
    if order := order_of(log, None):
        return [order]
    return [
        (feature.name, values)
        for (feature, _), values in zip(log.encoder.columns, log.sample.x.T, strict=True)
        if feature.kind == "number"
        and feature.width == 1
        and any(map(_TIME_NAME.fullmatch, words_of(feature.name)[-1:]))
    ]


def has_one_row_at_a_time(unit: np.ndarray, time: np.ndarray) -> bool:
    """Whether a unit's rows practically never share a time, as many would if the two were unrelated."""
    unit, time = numbered(unit), numbered(time)

    def pairs(level: np.ndarray) -> float:
        sizes = np.unique(level, return_counts=True)[1] * 1.0
        return float(sizes @ (sizes - 1) / 2)

    return defies_chance(pairs(unit * len(time) + time), pairs(unit) * pairs(time) / max(pairs(0 * time), 1))


def time_columns(table: Table) -> list[str]:
    """The dates, and the columns that are named like a time, be they features or not."""
    plain = (name for name in table.names if name not in table.unread and not table.is_nested(name))
    return [name for name in plain if _TIME_NAME.fullmatch(name) or table.kind(name) == "date"]


def _possible_orders(log: Log, *, only_evident: bool) -> Iterator[tuple[str, np.ndarray]]:
    table = log.table
    taken = {*log.roles.columns(table), *log.after_action, *table.unread, log.unit_column}
    evident = set(time_columns(table))
    numbers = {one.name for one in log.encoder.features if one.kind == "number" and not only_evident}
    possible = (evident | numbers) - taken
    for name, values in readable_columns(table, (name for name in table.names if name in possible)):
        if np.isnan(values).any():
            continue
        if table.kind(name) == "category":  # Such as `visit 2`.
            names = table.labels(name).names
            if not all(any(map(str.isdigit, one)) for one in names):
                continue
            values = np.argsort(sorted(range(len(names)), key=lambda at: natural_order(names[at])))[values.astype(int)]
        yield name, values
