"""What a report asks of a log's action space and its kind of outcome. These classes answer for the usual ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import counted, printable
from logged_bandits.report import log_tables
from logged_bandits.report.tables import Table
from logged_bandits.report.words import MOST_ACTIONS_NAMED, Statement, listed, percent, the_action

Cite = Callable[..., str]  # From the keys of some references to their numbers in brackets.


class Question(NamedTuple):
    """How the result of one command is told."""

    headline: Callable[[Content], str]
    statements: Callable[[Content], list[Statement]]
    tables: Callable[[Content], list[Table]] = lambda _: []  # For the summary.
    methods: Callable[[Content, Cite], list[str]] | None = None
    template: str = "outcomes.html"
    label: str = "Verdict"


@dataclass(frozen=True)
class SpaceWords:
    questions: ClassVar[Mapping[str, Question]] = {}  # By command, in place of the usual ones.
    templates: ClassVar[Mapping[str, str]] = {}  # Parts of the page, as "package/file", in place of the usual ones.
    references: ClassVar[Mapping[str, str]] = {}
    choice_model = outcome_model = "an ensemble of linear, kernel and gradient-boosted models"
    chosen = "actions"
    every_action = "action open to them"
    untailored_label = "the best single action"
    can_be_monitored = True
    most_named: ClassVar[int] = MOST_ACTIONS_NAMED  # Actions in one cell of a table.
    most_listed: ClassVar[int | None] = None  # Actions as the rows of a table.

    result: Content

    def subject(self) -> str:
        return counted(len(self.result["actions"]), "action")

    def treatments(self) -> str:
        return listed(self.result["actions"], 8)

    def unconfounded(self) -> str | None:
        """What estimated propensities assume, if that is not about the features alone."""
        return None

    def assumptions(self) -> list[str]:
        return []

    def statements(self) -> list[Statement]:
        """Statements about the log."""
        return []

    def flow(self) -> list[tuple[str, int]]:
        """Steps in the flow of rows."""
        return []

    def policy_statements(self) -> list[Statement]:
        """Statements about what the policies of `learn` or `evaluate` choose."""
        return []

    def choice(self) -> str | None:
        """What the learned policy does, if the shares of a few actions cannot describe it."""
        return None

    def untailored(self) -> str:
        """What tailoring is compared with."""
        where = "for everyone" if self.result["allowed_prefix"] is None else "wherever it is allowed"
        return f"the best single action ({the_action(self.result, self.result['best_action'])} {where})"

    def agreement(self) -> str:
        """How often the saved policy agrees with the tested one."""
        return f"{percent(self.result['refit_agreement'] or 0)} of cases"

    def overlap(self) -> str:
        share = percent(self.result["diagnostics"]["overlap"]["comparable_share"])
        return f"For {share} of cases, similar cases got every {self.every_action} (positivity)."

    def overlap_table(self) -> Table:
        return log_tables.actions(self.result)

    def methods(self, cite: Cite) -> list[str]:
        return []


@dataclass(frozen=True)
class OutcomeWords:
    template: ClassVar[str | None] = None  # Its part of the page.
    references: ClassVar[Mapping[str, str]] = {}
    or_unobservable = ""  # A clause for another way in which a case may lack support.
    or_never_observed = ""  # The same, in the verdict of `learn`.

    result: Content

    def name(self) -> str:
        if not self.is_proportion():
            return f"Mean of {self.column()}"
        return f"{'Risk' if self.result['minimize'] else 'Rate'} of {self.column()}"

    def column(self) -> str:
        """The outcome's column, with any label that counts as 1."""
        success = self.result["success"]
        return printable(self.result["outcome"] + ("" if success is None else f" = {success}"))

    def of_other_scale(self) -> str:
        """A sentence that relates an effect to the other scale that readers may have in mind."""
        return ""

    def counted_case(self) -> str:
        """A case that counts as 1, where the outcome is a proportion."""
        return f"case with {self.column()}"

    def is_proportion(self) -> bool:
        return bool(self.result["binary"] or self.result["success"] is not None)

    def ratio_name(self) -> str:
        return "Risk ratio" if self.result["binary"] else "Ratio of means"

    def odds_ratio_name(self) -> str:
        return "Odds ratio"

    def assumptions(self) -> list[str]:
        return []

    def statements(self) -> list[Statement]:
        return []

    def tables(self) -> list[Table]:
        """For the summary, after the question's."""
        return []

    def flow(self) -> list[tuple[str, int]]:
        """Steps in the flow of rows."""
        return []

    def derived_of_policy(self, policy: Content) -> dict[str, Content]:
        """Other outcomes that follow from the main one's figures, as do the `derived_effects`."""
        return {}

    def derived_effects(self) -> dict[str, Content]:
        return {}

    def methods(self, cite: Cite) -> list[str]:
        return []
