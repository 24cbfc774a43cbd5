"""A time to an event: how long each case was followed, and how that ended."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from logged_bandits.logs.role_columns import read_amounts, refuse_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.survival.endings import CENSORED, EVENT, EndingOptions
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import SECONDS

Measure = Literal["survival", "time"]

_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class FollowUp:
    time: np.ndarray  # (n,) NaN where it, or how it ended, is missing.
    ending: np.ndarray  # (n,) CENSORED, EVENT or COMPETING, also beyond the horizon.
    horizon: float
    measure: Measure

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, time=self.time[rows], ending=self.ending[rows])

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
    numbers = table.numbers(time_column)
    cure = "With --event, --outcome is how long the case was followed"
    refuse_rows(table, time_column, numbers.unreadable, f"is not a number. {cure}: of dates, the end less the start.")
    refuse_rows(table, time_column, numbers.values < 0, f"is negative. {cure}: correct the cell, or empty it.")
    time = read_amounts(table, time_column, numbers)
    time = time / (_SECONDS_A_DAY / SECONDS[numbers.unit]) if numbers.unit in SECONDS else time
    labels = table.labels(event_column)
    endings = [options.ending(label, table.label_codes.get(event_column, {})) for label in labels.names]
    ending = np.array([*endings, CENSORED], np.int8)[labels.codes]
    return np.where(labels.codes < 0, np.nan, time), ending
