"""What we tell the user when the input is wrong, or when we changed or doubt something."""

from collections.abc import Iterable
from dataclasses import dataclass

from logged_bandits.base.wording import counted

_AFFECTS = " This affects "
_MORE = " Later rows have more of the kind."


class InputError(ValueError):
    """A table, option or model file that cannot be used. The message names the cause and the cure."""


class TooManyActionsError(InputError):
    """The actions could still be read as a catalogue."""


@dataclass(frozen=True, slots=True)
class Notice:
    """One entry of a result's `warnings`. Programs may rely on `code`; `message` is for people."""

    code: str
    message: str
    column: str | None = None  # The feature that it is about, if any.
    rows: int = 0  # The number of rows affected, if the message ends by saying so.
    no_verdict_reason: str | None = None  # A clause that says why, if the warning invalidates the intervals.
    # The part of the message that quotes a case's cells, and what a saved result has in its place.
    withheld: tuple[str, str] = ("", "")

    @classmethod
    def counting(
        cls, code: str, text: str, column: str | None, rows: int, *, withheld: tuple[str, str] = ("", "")
    ) -> "Notice":
        return cls(code, f"{text}{_AFFECTS}{counted(rows, 'row')}.", column, int(rows), withheld=withheld)

    def about(self, subject: str) -> "Notice":
        """For a table other than the log. `column` is dropped, since the log may have one of the same name."""
        return Notice(
            self.code, f"{subject}: {self.message}", no_verdict_reason=self.no_verdict_reason, withheld=self.withheld
        )

    def __add__(self, other: "Notice") -> "Notice":
        """One notice for two batches of rows."""
        if not self.rows:
            return self
        text, other_text = (one.message.rpartition(_AFFECTS)[0] for one in (self, other))
        text += _MORE * (text != other_text and not text.endswith(_MORE))
        return self.counting(self.code, text, self.column, self.rows + other.rows, withheld=self.withheld)


def by_kind(notices: Iterable[Notice]) -> dict[object, Notice]:
    """The notices, keyed so that `merged` adds up those of several batches."""
    found: dict[object, Notice] = {}
    for one in notices:
        key = (one.code, one.column) if one.rows else one
        found[key] = found[key] + one if key in found else one
    return found


def combined(notices: Iterable[Notice]) -> list[Notice]:
    """One notice of each kind, with the affected rows added up."""
    return list(by_kind(notices).values())


def no_verdict_reason(notices: Iterable[Notice]) -> str | None:
    return next((one.no_verdict_reason for one in notices if one.no_verdict_reason), None)
