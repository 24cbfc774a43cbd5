"""A time to an event in a log of sequences, where each row runs from the end of the unit's row before to its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.survival.censoring import LEAST_FOLLOWED
from logged_bandits.survival.endings import CENSORED, COMPETING, EVENT, EndingOptions, means_censored
from logged_bandits.survival.follow_up import read_follow_up
from logged_bandits.survival.hazard import HazardModel, Histories, fit_hazard
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table

_BINS = 20
_LEAST_LASTING = 0.01  # Of the rows. That the very longest were all censored leaves the others observable.


@dataclass(frozen=True, eq=False)
class RowCensoring:
    """The hazard of censoring, by the time since the row began."""

    middles: np.ndarray  # Of the censorings in each bin. A row that lasted longer has passed the bin.
    lasting: np.ndarray  # The share of the rows that would reach each, were none censored.
    hazard: HazardModel

    def followed(self, sample: Sample, duration: np.ndarray) -> np.ndarray:
        return self._followed(sample, self.middles[:, None] < duration)

    def can_be_followed(self, sample: Sample, duration: np.ndarray) -> np.ndarray:
        passes = (self.middles[:, None] < duration) & (self.lasting >= _LEAST_LASTING)[:, None]
        return self._followed(sample, passes) >= LEAST_FOLLOWED

    def _followed(self, sample: Sample, passes: np.ndarray) -> np.ndarray:
        return np.exp(-np.sum(self.hazard.rates(sample.x, sample.action) * passes, axis=0))


@dataclass(frozen=True)
class EventsWithinSteps:
    kind: TimeToEvent
    time: str  # The outcome's column.
    success: str | None
    completing: tuple[str, ...] = ()  # Labels, such as a remission, that bring the next decision.

    @property
    def options(self) -> dict[str, Any]:
        return self.kind.options | ({} if self.success is None else {"success": self.success})

    @property
    def _endings(self) -> EndingOptions:
        return EndingOptions(self.success, self.kind.censored)

    def settled(self, table: Table, is_last: np.ndarray) -> Self:
        column = self.kind.event
        codes = table.label_codes.get(column, {})
        followed = table.take(np.flatnonzero(~is_last)).labels(column).names
        going_on = [one for one in followed if self._endings.ending(one, codes) != EVENT]
        named = self.kind.censored or ()
        # On a last row, a label such as `alive` means censored, unless the user names others for that.
        stopping = [
            one for one in going_on if means_censored(one) and (not named or position_of(one, named) is not None)
        ]
        completing = [one for one in going_on if one not in stopping]
        labels = [
            one for one in table.labels(column).names if one not in completing or position_of(one, named) is not None
        ]
        by_ending = [
            [label for label in labels if self._endings.ending(label, codes) == ending]
            for ending in (CENSORED, EVENT, COMPETING)
        ]
        self._endings.check(column, by_ending, codes)
        if not named and (others := [one for one in by_ending[0] if one not in going_on]):
            refuse_rows(
                table,
                column,
                is_last & (table.labels(column).recode(stopping, unknown=-1, missing=-1) >= 0),
                f"ends its unit's rows, and is also on rows that go on. If such a unit had come to its next decision, "
                f"give --censored {','.join(others)!r}. If it was still in the middle of the row, name both there.",
            )
        return replace(self, completing=tuple(completing))

    def read(self, table: Table, is_last: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        time, ending = read_follow_up(table, self.time, self.kind.event, self._endings)
        is_complete = ~is_last | (table.labels(self.kind.event).recode(self.completing, unknown=-1, missing=-1) >= 0)
        refuse_rows(
            table,
            self.kind.event,
            ~is_complete & (ending == COMPETING),
            "ends a unit, so it would compete with the event, which --step does not allow for. If it means that the "
            "unit was lost, name it in --censored. If it is as bad as the event, write it as that.",
        )
        return time, ending == EVENT, is_complete

    def fit_censoring(self, sample: Sample, duration: np.ndarray, censored: np.ndarray, seed: int) -> RowCensoring:
        times = duration[censored]
        ends = np.unique(np.quantile(times, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
        own_bin = np.searchsorted(ends, duration)
        middles = np.array([np.median(times[own_bin[censored] == one]) for one in range(len(ends))])
        survived = np.where(censored, own_bin, np.searchsorted(middles, duration))
        entered = np.sum((survived + censored)[:, None] > np.arange(len(ends)), axis=0)
        followed = np.cumprod(1 - np.bincount(own_bin[censored]) / entered)
        lasting = entered / len(sample) / np.r_[1, followed[:-1]]
        return RowCensoring(middles, lasting, fit_hazard(sample, Histories(survived, censored), len(ends), seed))
