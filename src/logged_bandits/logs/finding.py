"""What screening found about a log. Code reads these; users read the warnings that they become."""

from dataclasses import dataclass
from typing import Literal

from logged_bandits.base.errors import Notice, NoticeLevel
from logged_bandits.logs.feature import Feature

# Each is also the code of its warning.
FindingKind = Literal[
    "action_carries_over",
    "action_leak",
    "actions_by_group",
    "actions_sway_leaving",
    "after_action",
    "copied_rows",
    "determines_action",
    "follow_up_as_time",
    "gone_before_entry",
    "id_column",
    "immortal_time",
    "looks_censored",
    "outcome_leak",
    "outcome_of_unit",
    "outcomes_not_arrived",
    "outcomes_sway_actions",
    "repeated_id",
    "repeated_units",
    "strong_predictor",
    "undeclared_propensity",
    "weights_within_groups",
]


@dataclass(frozen=True)
class Doubt:
    """A column can be read in two ways: as a confounder, to be adjusted for, or as something later, to be left out."""

    question: str  # A clause that names the two readings. It is the reason for no verdict, if their answers differ.
    feature: Feature | None  # The column as a confounder. None for the time.


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str
    column: str | None = None  # If the column later gets another role, the finding is dropped.
    no_verdict_reason: str | None = None
    doubt: Doubt | None = None
    level: NoticeLevel = "warning"

    @property
    def notice(self) -> Notice:
        return Notice(self.kind, self.message, self.column, no_verdict_reason=self.no_verdict_reason, level=self.level)


@dataclass(frozen=True)
class Repeats:
    """Units with several rows. They are a key of result.json."""

    column: str | None  # None if rows with equal features are taken for one unit.
    is_cluster: bool  # Whether they stay whole in every split.
    order: str | None  # The column by which carry-over, feedback and leaving were tested, if they could be.
