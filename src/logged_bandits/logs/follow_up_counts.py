"""How follow-up ended over a whole log, and the faults that those counts show."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.merging import merged
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from logged_bandits.tables.labels import YES, Labels, commonest_spellings, key_of, natural_order, position_of
from logged_bandits.tables.table import Table

_CENSORING_FLAG = re.compile(r"(is.?|was.?|.*[\W_])?(cnsr|censored)")  # As in CDISC's files, where 1 is censored.
_MAYBE_CENSORING_FLAG = re.compile(r"(.*[\W_])?censor(ing)?")
_MOST_BLANK_ENDINGS = 0.01  # Of the rows, if no other is censored.


class Blanks(NamedTuple):
    """The rows that lack half of their follow-up. Those of several batches merge."""

    censored: int  # Without a time, as are
    ended: int  # these.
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
    """Those of batches add up."""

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
        """By action, those that ended so before the horizon."""
        return {label: int(self.by_action.get(key_of(label), np.zeros(3))[ending]) for label in actions}

    def any_ended_in(self, ending: int) -> bool:
        return any(counts[ending] for counts in self.by_action.values())

    def names(self, ending: int) -> list[str]:
        return sorted(set(commonest_spellings(self.labels[ending]).values()), key=natural_order)

    def check(self, *, time: str, event: str, success: str | None, horizon: float) -> None:
        self._check_blanks(time, event)
        events = self.names(EVENT)
        if success is None and self._one_is_event and _CENSORING_FLAG.fullmatch(key_of(event)):
            raise InputError(
                f"Column {event!r} is named like a flag of censoring, so its 1 may not be the event. Add --success 0 "
                "if 1 means censored, or --success 1 if it means the event."
            )
        others = [*self.names(CENSORED), *self.names(COMPETING)]
        if not events and success is not None and position_of(success, others) is None:
            raise InputError(f"--success {success!r} is not in column {event!r}. Name one of {quoted(others)}.")
        if not events:
            raise InputError(
                f"No row has an event: {event!r} holds only {quoted(others)}. Name with --event a column that is 0 or "
                "no where follow-up was censored, and 1 or yes where it ended in the event."
            )
        if success is None and len({"1" if key_of(one) in YES else key_of(one) for one in events}) > 1:
            raise InputError(
                f"Column {event!r} has several kinds of event: {quoted(events)}. Name the one of interest with "
                "--success, and the others compete with it. If one of them means censored, write it as 0; to count "
                "them all as one event, write them as 1."
            )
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

    @property
    def _one_is_event(self) -> bool:
        return any(key_of(label) in YES for label in self.labels[EVENT])

    def _check_blanks(self, time: str, event: str) -> None:
        """No other rows can stand for a whole kind of ending."""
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

    def notices(self, event: str, success: str | None) -> list[Notice]:
        if success is None and self._one_is_event and _MAYBE_CENSORING_FLAG.fullmatch(key_of(event)):
            message = (
                f"In {event!r}, 1 is taken for the event. If it means censored, the answer is wrong: add --success 0. "
                "Otherwise, --success 1 confirms it."
            )
            return [Notice("event_may_be_censoring", message)]
        if self.labels[CENSORED] or not (competing := self.names(COMPETING)):
            return []
        message = (
            f"No row of {event!r} is 0 or no, so none counts as censored, and {quoted(competing)} is taken for a "
            f"competing event, in {counted(sum(self.labels[COMPETING].values()), 'row')}. If it means censored, the "
            "answer is wrong: write it as 0."
        )
        return [Notice("none_censored", message)]
