"""What speaks against one column as a feature."""

from dataclasses import dataclass

from logged_bandits.base.errors import NoticeLevel
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.finding import Doubt, Finding, FindingKind

KEEP_IT = "If it was known before the action and matters, name it in --features."


@dataclass(frozen=True)
class Suspicion:
    kind: FindingKind
    cause: str  # A clause, after the column's name.
    leaves_out: bool = False
    cure: str = KEEP_IT
    question: str | None = None  # Also a clause after the name, if the column can be read in two ways.
    naming_answers: bool = True  # Whether naming the column in --features answers that question.
    level: NoticeLevel = "warning"
    note_if_named: str | None = None  # In place of the cure, if naming the column in --features settles the matter.

    def is_left_out(self, *, named: bool) -> bool:
        return self.leaves_out and not named

    def finding(self, feature: Feature, *, named: bool) -> Finding:
        name = feature.name
        doubt = None
        if self.question and not (named and self.naming_answers):
            doubt = Doubt(f"{name!r} {self.question}", feature)
        if self.is_left_out(named=named):
            return Finding(
                self.kind, f"Left out {name!r}: it {self.cause}. {self.cure}", name, doubt=doubt, level=self.level
            )
        if named and self.note_if_named:
            return Finding(self.kind, f"{name!r} {self.cause}. {self.note_if_named}", name, level="note")
        cure = "It is used, as --features asks." if self.leaves_out and not doubt else self.cure
        return Finding(self.kind, f"{name!r} {self.cause}. {cure}", name, doubt=doubt)


def say_which(name: str) -> str:
    return (
        f"If it came after the action, confirm that with --ignore {name!r}. If it was known beforehand, name it in "
        f"--features, as in {f'*,{name}'!r}."
    )
