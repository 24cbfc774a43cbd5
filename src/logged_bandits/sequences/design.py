"""What the user said about a log's units and steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, get_args

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.table import Table

Measure = Literal["total", "final"]
MOST_STEPS = 1000  # The recursion takes them one by one.


class Censoring(Protocol):
    def followed(self, sample: Sample, duration: np.ndarray) -> np.ndarray:
        """(n,) the chance of not being censored before that time into the row."""

    def can_be_followed(self, sample: Sample, duration: np.ndarray) -> np.ndarray:
        """(n,) bool: are such rows, if they last so long, ever followed so far?"""


class EventTimes(Protocol):
    """A time to an event, which each row gives at its end. It holds no rows."""

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log`: among them `event`, `horizon` and `measure`."""

    def settled(self, table: Table, is_last: np.ndarray) -> Self:
        """With the endings' labels read as in these rows. It refuses those that can be read in two ways."""

    def read(self, table: Table, is_last: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(n,) each: the time, whether the row ended in the event, and whether it came to the next decision."""

    def fit_censoring(self, sample: Sample, duration: np.ndarray, censored: np.ndarray, seed: int) -> Censoring: ...


@dataclass(frozen=True, kw_only=True)
class SequenceDesign:
    """`read_log` describes each field. The columns have the table's own spellings."""

    unit: str
    step: str
    measure: Measure | None
    max_steps: int | None
    finished: str | None
    discount: float
    events: EventTimes | None

    @classmethod
    def of(cls, options: Mapping[str, Any], head: Table, events: EventTimes | None) -> Self:
        measure, most, discount = options.get("measure"), options.get("max_steps"), options.get("discount", 1.0)
        if not events and measure not in (None, *get_args(Measure)):
            raise InputError(f"--measure {measure!r} is not known. With --step, choose 'total' or 'final'.")
        if most is not None and not (1 <= most <= MOST_STEPS and most == int(most)):
            raise InputError(f"--max-steps {most:g} cannot be used. Give a whole number from 1 to {MOST_STEPS:,}.")
        if not 0 < discount <= 1:
            raise InputError(
                f"--discount {discount:g} is not a factor. Give a number above 0 and up to 1, such as 0.9."
            )
        if (finished := options.get("finished")) is not None:
            is_word = key_of(finished) in ("all", "none")
            finished = key_of(finished) if is_word else head.require(finished, "--finished")
        return cls(
            unit=head.require(options["unit"], "--unit"),
            step=head.require(options["step"], "--step"),
            measure=None if events else measure,
            max_steps=most and int(most),
            finished=finished,
            discount=float(discount),
            events=events,
        )

    @property
    def finished_column(self) -> str | None:
        return None if self.finished in ("all", "none") else self.finished

    @property
    def event_column(self) -> str | None:
        return self.events.options["event"] if self.events else None

    @property
    def columns(self) -> list[str]:
        """None of them is a feature."""
        return [self.unit, self.step, *filter(None, (self.finished_column, self.event_column))]

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log` that differ from their defaults."""
        own = {name: value for name, value in vars(self).items() if value is not None and name != "events"}
        if self.discount == 1:
            del own["discount"]
        return own | (self.events.options if self.events else {})


def checked_follow(follow: float | None) -> float | None:
    if follow is not None and not 0 < follow <= 1:
        raise InputError(f"--follow {follow:g} is not a share. Give a number above 0 and up to 1, such as 0.25.")
    return None if follow is None else float(follow)
