"""What each label of the event column means: censored, the event, or a competing one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.tables.labels import NO, YES, key_of

CENSORED, EVENT, COMPETING = range(3)
COMPETING_EVENTS, RISK = "competing events", "risk of the event"  # Their names among the other outcomes.

_CENSORED = re.compile(r".*censor.*")
_STILL_FOLLOWED = re.compile(
    r"(still.|currently.)?(alive|living|surviv|active|enrolled|ongoing|on.study|retained|subscribed|no.event|event.free).*"
    r"|current|open"
)
_LOST = re.compile(r"ltfu|lost.to.follow.*")
# A patient who is lost is censored, while a customer who is lost is the event.
_LEFT = re.compile(r"(lost|withdr).*")
_PLAIN_EVENT = re.compile(
    r"(.*[\W_])?(death|dead|died|deceased|relapse|recur|progress|stroke|infarct|transplant|discharge|fail|event|compet).*"
)
_NEGATED = re.compile(r"(no|not|without|free)[\W_].*|.*[\W_]free")
_FLAG_OF_CENSORING = re.compile(
    r"(.*[\W_]|is|was|still)?(cnsr|censor(ed|ing)?|alive|living|surviv(ed|or|ing|al)?|active|retained|stayed|free|ongoing)"
    r"([\W_](flag|ind|indicator|yn|at.*|\d.*))?|still[\W_].*|subscribed|ltfu"
)


def means_censored(label: str) -> bool:
    """Whether this label means censored, whatever the other labels are."""
    key = key_of(label)
    return key in NO or any(words.fullmatch(key) for words in (_CENSORED, _STILL_FOLLOWED, _LOST))


def is_ambiguous_flag(column: str) -> bool:
    """Whether a 1 in a column of this name may mean that there was no event."""
    return any(words.fullmatch(key_of(column)) for words in (_FLAG_OF_CENSORING, _NEGATED))


@dataclass(frozen=True)
class EndingOptions:
    """What the user said."""

    success: str | None
    censored: tuple[str, ...] | None

    def ending(self, label: str, codes: Mapping[str, str]) -> int:
        """What one label means, judged alone. `codes` has the number behind each value label, if the file has any."""
        if self.success is not None and _is(label, self.success, codes):
            return EVENT
        if self.censored is not None:
            is_censored = any(_is(label, one, codes) for one in self.censored) or bool(
                _CENSORED.fullmatch(key_of(label))
            )
        elif key_of(self.success) in NO:  # The column flags censoring, perhaps with a number for each cause.
            is_censored = True
        else:
            is_censored = _sounds_censored(label) or (
                codes.get(label) == "0" and not _is_plain_event(label) and not any(map(_sounds_censored, codes))
            )
        return CENSORED if is_censored else EVENT if self.success is None else COMPETING

    def check(self, column: str, labels: Sequence[Sequence[str]], codes: Mapping[str, str]) -> None:
        """Refuse labels that can be read in two ways. `labels` has those of the whole log, by their `ending`."""
        censored, events, competing = labels
        everything = [*censored, *events, *competing]
        for option, names in (("--success", filter(None, [self.success])), ("--censored", self.censored or ())):
            for name in names:
                is_none = option == "--censored" and key_of(name) == "none"
                if not is_none and not any(_is(label, name, codes) for label in everything):
                    raise InputError(
                        f"{option} {name!r} is not in column {column!r}, in any row that can be used. Name one of "
                        f"{quoted(everything)}."
                    )
        if both := [label for label in events if any(_is(label, one, codes) for one in self.censored or ())]:
            raise InputError(f"{both[0]!r} is both --success and --censored. Name it in one of them.")
        if not events:
            raise InputError(
                f"No row has an event: {column!r} holds only {quoted(everything)}. If one of them is the event, name "
                "it with --success. Otherwise name with --event a column that is 0 or no where follow-up was censored, "
                "and 1 or yes where it ended in the event."
            )
        if self.success is None and len({"1" if key_of(one) in YES else key_of(one) for one in events}) > 1:
            raise InputError(
                f"Column {column!r} has several kinds of event: {quoted(events)}. Name the one of interest with "
                "--success, and the others compete with it. If one of them means censored, write it as 0 or name it "
                "with --censored; to count them all as one event, write them as 1."
            )
        if self.censored is None and key_of(self.success) not in NO:
            self._check_guesses(column, censored, events, competing)

    def _check_guesses(
        self, column: str, censored: Sequence[str], events: Sequence[str], competing: Sequence[str]
    ) -> None:
        if self.success is None and key_of(events[0]) in YES and is_ambiguous_flag(column):
            raise InputError(
                f"Column {column!r} is named like a flag of censoring, so its 1 may not be the event. Add --success 0 "
                "if 1 means censored, or --success 1 if it means the event."
            )
        unsure = [label for label in competing if not (censored and _is_plain_event(label))]
        if not _is_plain_event(events[0]):
            unsure += [label for label in censored if not means_censored(label) and _LEFT.fullmatch(key_of(label))]
        if unsure:
            raise InputError(
                f"In {column!r}, {quoted(unsure)} could mean that follow-up was censored, or ended in an event. "
                "Name all the labels that mean censored with --censored (or give --censored none), and the event of "
                "interest with --success. Any other label then competes with it."
            )


def _is(label: str, wanted: str, codes: Mapping[str, str]) -> bool:
    keys = {key_of(label), key_of(wanted)}
    return len(keys) == 1 or key_of(wanted) == codes.get(label) or keys <= YES or keys <= NO


def _sounds_censored(label: str) -> bool:
    return means_censored(label) or bool(_LEFT.fullmatch(key_of(label)))


def _is_plain_event(label: str) -> bool:
    key = key_of(label)
    return key in YES or key.isdigit() or bool(_PLAIN_EVENT.fullmatch(key) and not _NEGATED.fullmatch(key))
