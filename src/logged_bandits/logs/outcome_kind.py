"""All that the core asks about a log's outcome, and the answers for one that is observed or missing."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.wording import quoted
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.role_columns import Outcome, read_outcome
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.diagnostics.check import CheckInputs, CheckResult
    from logged_bandits.evaluation.modelled_log import ModelledLog
    from logged_bandits.logs.census import Census, UsableRows
    from logged_bandits.logs.log import Log
    from logged_bandits.logs.roles import Roles
    from logged_bandits.nuisance.cross_fitting import Fold
    from logged_bandits.nuisance.other_outcomes import Corrector
    from logged_bandits.screening.suspicion import Suspicion


class OutcomeKind(Protocol):
    """It holds no rows, and must pickle."""

    derived_names: ClassVar[tuple[str, ...]] = ()  # Of the outcomes that it may add to the other outcomes.
    or_unobservable: ClassVar[str] = ""  # Ends the sentence that says why an action lacks support.

    # How is it read, and what is its range?

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log` that chose it."""
        return {}

    @property
    def columns(self) -> dict[str, str]:
        """Its further columns of the log, by its own fields that name them. They come after the action."""
        return {}

    @property
    def range(self) -> tuple[float, float] | None:
        """If it sets one."""
        return None

    @property
    def may_be_binary(self) -> bool:
        return True

    def read(self, table: Table, roles: "Roles") -> Outcome:
        return read_outcome(table, roles.outcome, roles.success, roles.outcome_range)

    def count(self, rows: "UsableRows") -> Any:
        """For `Census.of_outcomes`. Those of several batches merge."""
        return None

    def check_census(self, census: "Census", head: Table) -> None:
        """Refuse a log whose outcomes cannot be used. `head` is some of its rows."""
        success, labels = census.roles.success, list(census.outcome_labels)
        if success is not None and position_of(success, labels) is None:
            raise InputError(
                f"--success {success!r} is not in column {census.roles.outcome!r}. Name one of {quoted(labels)}."
            )

    def screened_columns(self, head: Table) -> list[str]:
        """Those that its `findings` read, beside the features."""
        return []

    def suspect(self, log: "Log", name: str, dates: np.ndarray) -> "Suspicion | None":
        """Of a column of dates that may record the outcome."""
        return None

    @abstractmethod
    def findings(self, log: "Log") -> list[Finding]:
        """What its own screens hold against the log."""

    # Which models correct it?

    def fit_corrector(self, log: "Log", folds: "Sequence[Fold]", seed: int) -> "Corrector | None":
        return None

    def check_observable(self, inputs: "CheckInputs") -> "CheckResult | None":
        """Are there kinds of case whose outcome could practically not be seen?"""
        return None

    def side_effects(self, subject: str, changes: Mapping[str, Estimate], gain: Estimate | None) -> list[Notice]:
        """What the changes in the other outcomes mean for a policy's gain or, without one, for an action's effect."""
        return []

    def facts(self, modelled: "ModelledLog", *, has_limits: bool) -> dict[str, Any]:
        """Its keys of a result."""
        return {}


@dataclass(frozen=True)
class PlainOutcome(OutcomeKind):
    """A number, or yes or no. Each of the `signs` looks for another kind of outcome that is being read as this."""

    signs: tuple[Callable[["Log"], list[Finding]], ...] = ()

    def findings(self, log: "Log") -> list[Finding]:
        return [finding for sign in self.signs for finding in sign(log)]
