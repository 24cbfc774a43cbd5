"""How follow-up ended over a whole log, and the faults that those counts show."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.merging import merged
from logged_bandits.base.wording import counted
from logged_bandits.survival.endings import CENSORED, COMPETING, EVENT
from logged_bandits.survival.follow_up import FollowUp
from logged_bandits.tables.labels import Labels, commonest_spellings, key_of, natural_order
from logged_bandits.tables.table import Table

_MOST_BLANK_ENDINGS = 0.01  # Of the rows, if no other is censored.


class Blanks(NamedTuple):
    """Counts of the rows that lack either a time or an ending. The counts of several batches can be merged."""

    censored: int  # Censored, but without a time.
    ended: int  # With an event, but without a time.
    timed: int  # Without an ending.

    @classmethod
    def of(cls, table: Table, follow_up: FollowUp, time_column: str, event_column: str) -> Self:
        has_time = ~np.isnan(table.numbers(time_column).values)
        has_ending = table.labels(event_column).codes >= 0
        censored = follow_up.ending == CENSORED
        kinds = has_ending & ~has_time & censored, has_ending & ~has_time & ~censored, has_time & ~has_ending
        return cls(*(int(rows.sum()) for rows in kinds))


@dataclass(frozen=True, eq=False)
class FollowUpCounts:
    """The counts of batches add up."""

    by_action: dict[str, np.ndarray]  # By key, the rows with each ending before the horizon.
    labels: tuple[dict[str, int], ...]  # For each ending, the rows of each label that stands for it.
    longest: float
    first_event: float
    blanks: Blanks  # Dropped rows included.

    @classmethod
    def of(cls, follow_up: FollowUp, actions: Labels, endings: Labels, blanks: Blanks) -> Self:
        """`endings` is the event column of the same rows."""
        seen = ~np.isnan(follow_up.time)
        kinds = [follow_up.censored, follow_up.ended_in(EVENT), follow_up.ended_in(COMPETING)]
        counts = np.column_stack([np.bincount(actions.codes[rows], minlength=len(actions.names)) for rows in kinds])

        def labels(ending: int) -> dict[str, int]:
            rows = np.bincount(endings.codes[seen & (follow_up.ending == ending)], minlength=len(endings.names))
            return {name: int(count) for name, count in zip(endings.names, rows, strict=True) if count}

        return cls(
            by_action=dict(zip(map(key_of, actions.names), counts, strict=True)),
            labels=tuple(map(labels, (CENSORED, EVENT, COMPETING))),
            longest=float(follow_up.time[seen].max(initial=0)),
            first_event=float(follow_up.time[seen & (follow_up.ending == EVENT)].min(initial=np.inf)),
            blanks=blanks,
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            by_action=merged(self.by_action, other.by_action),
            labels=merged(self.labels, other.labels),
            longest=max(self.longest, other.longest),
            first_event=min(self.first_event, other.first_event),
            blanks=merged(self.blanks, other.blanks),
        )

    def rows(self, ending: int, actions: tuple[str, ...]) -> dict[str, int]:
        """By action, the rows with this ending before the horizon."""
        return {label: int(self.by_action.get(key_of(label), np.zeros(3))[ending]) for label in actions}

    def any_ended_in(self, ending: int) -> bool:
        return any(counts[ending] for counts in self.by_action.values())

    def names(self, ending: int) -> list[str]:
        return sorted(set(commonest_spellings(self.labels[ending]).values()), key=natural_order)

    def check(self, *, time: str, horizon: float) -> None:
        if horizon > self.longest:
            raise InputError(
                f"--horizon {horizon:g} is beyond all follow-up: the longest in {time!r} is {self.longest:.10g}. Give "
                "a time, in the same units, to which many cases were followed."
            )
        if self.first_event > horizon:
            raise InputError(
                f"No event happens by --horizon {horizon:g}: the first in {time!r} is at {self.first_event:.10g}. "
                "Give a later time, in the same units."
            )

    def check_blanks(self, time: str, event: str) -> None:
        """Refuse a log in which a whole kind of ending is mostly blank: no other rows could stand in for those."""
        censored, *ended = (sum(rows.values()) for rows in self.labels)
        for kind, blank, timed in (
            ("was censored", self.blanks.censored, censored),
            ("ended in an event", self.blanks.ended, sum(ended)),
        ):
            if blank > max(timed, 1):
                raise InputError(
                    f"{time!r} is empty in {blank:,} of the {blank + timed:,} rows whose follow-up {kind}. Give "
                    "every row its time: to the event or, if it was censored, to the last contact."
                )
        if not censored and self.blanks.timed > _MOST_BLANK_ENDINGS * sum(ended):
            raise InputError(
                f"{event!r} is empty in {counted(self.blanks.timed, 'row')} with a time, and no row is censored. If an "
                "empty cell means that no event was seen, write it as 0. Otherwise remove those rows."
            )
