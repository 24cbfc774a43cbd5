"""All that the core asks about a log's outcome, and the answers for one that is observed or missing."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.role_columns import Outcome, check_success, read_outcome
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
    """A kind of outcome holds no rows, and must pickle."""

    derived_names: ClassVar[tuple[str, ...]] = ()  # The names of further outcomes that it derives from the main one.
    or_unobservable: ClassVar[str] = ""  # Ends the sentence that says why an action lacks support.

    # How is it read, and what is its range?

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log` that select this kind."""
        return {}

    @property
    def columns(self) -> dict[str, str]:
        """The other columns that the kind reads, by the name of the field that holds each. None is a feature."""
        return {}

    @property
    def outcome_columns(self) -> list[str]:
        """Those of `columns` without which a row has no outcome."""
        return []

    @property
    def range(self) -> tuple[float, float] | None:
        """The range of the outcome, if the kind fixes it."""
        return None

    @property
    def may_be_binary(self) -> bool:
        return True

    def read(self, table: Table, roles: "Roles") -> Outcome:
        return read_outcome(table, roles.outcome, roles.success, roles.outcome_range)

    def count(self, rows: "UsableRows") -> Any:
        """The kind's own counts of a batch. The batches' counts are merged into `Census.of_outcomes`."""
        return None

    def check_census(self, census: "Census", head: Table) -> None:
        """Refuse a log whose outcomes cannot be used. `head` is some of its rows."""
        check_success(census.roles.outcome, census.roles.success, census.outcome_labels)

    def screened_columns(self, head: Table) -> list[str]:
        """The columns that `findings` reads, beside the features."""
        return []

    def treatments(self, log: "Log") -> dict[str, np.ndarray]:
        """As `ActionSpace.treatments`."""
        return {}

    def suspect(self, log: "Log", name: str, dates: np.ndarray) -> "Suspicion | None":
        """Test whether a column of dates leaks the outcome."""
        return None

    @abstractmethod
    def findings(self, log: "Log") -> list[Finding]:
        """The problems that the kind's own screens find in the log."""

    # Which models correct it?

    def fit_corrector(self, log: "Log", folds: "Sequence[Fold]", seed: int) -> "Corrector | None":
        return None

    def check_observable(self, inputs: "CheckInputs") -> "CheckResult | None":
        """Are there kinds of case whose outcome could practically not be seen?"""
        return None

    def side_effects(self, subject: str, changes: Mapping[str, Estimate], gain: Estimate | None) -> list[Notice]:
        """Warn of changes in other outcomes that qualify a policy's `gain` or, if it is None, an action's effect."""
        return []

    def facts(self, modelled: "ModelledLog", *, has_limits: bool) -> dict[str, Any]:
        """The keys that the kind adds to a result."""
        return {}


@dataclass(frozen=True)
class PlainOutcome(OutcomeKind):
    """A number, or yes or no. Each of the `signs` looks for another kind of outcome that is being read as this."""

    signs: tuple[Callable[["Log"], list[Finding]], ...] = ()

    def findings(self, log: "Log") -> list[Finding]:
        return [finding for sign in self.signs for finding in sign(log)]
