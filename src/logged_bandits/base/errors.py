"""What we tell the user when the input is wrong, or when we changed or doubt something."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from logged_bandits.base.wording import counted

NoticeLevel = Literal["warning", "note"]  # A warning asks the user to check or do something. A note needs no action.

_AFFECTS = " This affects "
_MORE = " Later rows have other such values."
_MOST_SUBJECTS_NAMED = 100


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
    level: NoticeLevel = "warning"
    subject: str | None = None  # The policy that the message starts by naming, if any.

    @classmethod
    def note(cls, code: str, message: str, column: str | None = None) -> "Notice":
        return cls(code, message, column, level="note")

    @classmethod
    def counting(
        cls, code: str, text: str, column: str | None, rows: int, *, withheld: tuple[str, str] = ("", "")
    ) -> "Notice":
        return cls(code, f"{text}{_AFFECTS}{counted(rows, 'row')}.", column, int(rows), withheld=withheld)

    def about(self, subject: str) -> "Notice":
        """For a table other than the log. `column` is dropped, since the log may have one of the same name."""
        return replace(self, message=f"{subject}: {self.message}", column=None, rows=0)

    def __add__(self, other: "Notice") -> "Notice":
        """One notice for two batches of rows."""
        if not self.rows:
            return self
        text, other_text = (one.message.rpartition(_AFFECTS)[0] for one in (self, other))
        text += _MORE * (text != other_text and not text.endswith(_MORE))
        rows, level = self.rows + other.rows, self.level if other.level == "note" else other.level
        return replace(self, message=f"{text}{_AFFECTS}{counted(rows, 'row')}.", rows=rows, level=level)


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


def one_for_each_cause(notices: Iterable[Notice]) -> list[Notice]:
    """Notices that say the same of several columns, or of several policies, become one that names them all."""
    alike: dict[object, list[Notice]] = {}
    for one in dict.fromkeys(notices):
        name = _name_in(one)
        said = one.message.replace(*one.withheld, 1).partition(_AFFECTS)[0]
        alike.setdefault((one.code, one.level, said.replace(name, "")) if name else one, []).append(one)
    found = []
    for first, *others in alike.values():
        names = list(map(_named_after_another, others))
        rest = len(names) - _MOST_SUBJECTS_NAMED
        also = f" The same holds for {', '.join(names[:_MOST_SUBJECTS_NAMED])}{f' and {rest:,} more' * (rest > 0)}."
        found.append(replace(first, message=first.message + also) if others else first)
    return found


def _name_in(notice: Notice) -> str:
    return notice.subject or ("" if notice.column is None else repr(notice.column))


def _named_after_another(notice: Notice) -> str:
    name = _name_in(notice).rstrip(",")
    return name[0].lower() + name[1:] + f" ({counted(notice.rows, 'row')})" * bool(notice.rows)


def no_verdict_reason(notices: Iterable[Notice]) -> str | None:
    return next((one.no_verdict_reason for one in notices if one.no_verdict_reason), None)
