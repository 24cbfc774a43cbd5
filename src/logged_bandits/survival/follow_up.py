"""A time to an event: how long each case was followed, and how that ended."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from logged_bandits.logs.role_columns import read_amounts, refuse_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.survival.endings import CENSORED, EVENT, EndingOptions
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import SECONDS

Measure = Literal["survival", "time"]

_SECONDS_A_DAY = 86_400


class Strategies(NamedTuple):
    """What the model of the starting times says of cases that it was not fitted on."""

    treated: int  # The action that stands for a start within the grace period.
    times: np.ndarray  # (bins,) typical of the starts in each.
    chance: np.ndarray  # (n,) of such a start, had the case lasted,
    given_follow_up: np.ndarray  # and that given what was seen of the case.
    surprise: np.ndarray  # (n, bins) whether it started, less its hazard, over its chance of still waiting.

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.treated, self.times, self.chance[rows], self.given_follow_up[rows], self.surprise[rows])


@dataclass(frozen=True, eq=False)
class FollowUp:
    time: np.ndarray  # (n,) NaN where it, or how it ended, is missing.
    ending: np.ndarray  # (n,) CENSORED, EVENT or COMPETING, also beyond the horizon.
    horizon: float
    measure: Measure
    entry: np.ndarray | None = None  # (n,) when it came under observation, if any case did so late,
    entry_draw: np.ndarray | None = None  # a uniform number, by which that is rounded to a step,
    entry_weight: np.ndarray | None = None  # and one over its chance of lasting until then.
    treated_at: np.ndarray | None = None  # (n,) if treatment could come late. NaN for the untreated.
    strategies: "Strategies | None" = None

    def take(self, rows: np.ndarray | slice) -> Self:
        arrays: dict[str, Any] = {name: one[rows] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **arrays, strategies=self.strategies and self.strategies.take(rows))

    @property
    def needs_correction(self) -> bool:
        return self.entry is not None or bool(self.censored.any())

    @property
    def never_at_risk(self) -> np.ndarray:
        """(n,) bool: whether a late entry came only at the case's exit, or at the horizon or later."""
        if self.entry is None:
            return np.zeros(len(self.time), bool)
        return (self.entry > 0) & (self.entry >= np.fmin(self.time, self.horizon))

    def ended_in(self, ending: int, by: float | None = None) -> np.ndarray:
        """(n,) bool, by the horizon or an earlier time. An event at that very time counts."""
        return (self.ending == ending) & (self.time <= (self.horizon if by is None else by))

    @property
    def ended(self) -> np.ndarray:
        return self.ending != CENSORED

    @property
    def censored(self) -> np.ndarray:
        """(n,) bool: lost before the horizon."""
        return (self.ending == CENSORED) & (self.time < self.horizon)

    @property
    def outcome(self) -> np.ndarray:
        """(n,) the measure, had the censored cases stayed free of the event."""
        event = self.ended_in(EVENT)
        values = 1.0 - event if self.measure == "survival" else np.where(event, self.time, self.horizon)
        return np.where(np.isnan(self.time), np.nan, values)

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, 1.0 if self.measure == "survival" else self.horizon


def follow_up_of(sample: Sample) -> FollowUp:
    assert isinstance(sample.history, FollowUp)
    return sample.history


def read_follow_up(
    table: Table, time_column: str, event_column: str, options: EndingOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The times and the endings."""
    cure = "With --event, --outcome is how long the case was followed"
    time = read_times(table, time_column, f"{cure}: of dates, the end less the start.")
    refuse_rows(table, time_column, time < 0, f"is negative. {cure}: correct the cell, or empty it.")
    labels = table.labels(event_column)
    endings = [options.ending(label, table.label_codes.get(event_column, {})) for label in labels.names]
    ending = np.array([*endings, CENSORED], np.int8)[labels.codes]
    return np.where(labels.codes < 0, np.nan, time), ending


def read_times(table: Table, column: str, cure: str) -> np.ndarray:
    """NaN where missing. A duration is in days."""
    numbers = table.numbers(column)
    refuse_rows(table, column, numbers.unreadable, f"is not a number. {cure}")
    time = read_amounts(table, column, numbers)
    return time / (_SECONDS_A_DAY / SECONDS[numbers.unit]) if numbers.unit in SECONDS else time


def read_entries(table: Table, column: str, time_column: str, time: np.ndarray) -> np.ndarray:
    """As they are written. One before time 0 is negative."""
    cure = f"--entry is the time at which the row came under observation, from the same start as {time_column!r}"
    entry = read_times(table, column, f"{cure}: of dates, take off that start.")
    refuse_rows(
        table, column, np.isnan(entry) & ~np.isnan(time), f"is not a time. {cure}. Write 0 if it was from the start."
    )
    refuse_rows(
        table,
        column,
        entry > time,
        f"is after the row's exit in {time_column!r}. {cure}. If {time_column!r} counts from the entry, add the "
        "entry to it.",
    )
    return entry
