"""All that the core asks about a log's actions. `labels` implements it for a few unrelated ones.

A space sorts rows into a few *labels*, by which they are counted, screened and checked. Models and evidence use (n, k)
arrays, whose *columns* are those labels unless the space has finer ones. A space holds no rows, and must pickle.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.labels import Labels, commonest_spellings, key_of, natural_order
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.diagnostics.check import CheckInputs, CheckResult
    from logged_bandits.evaluation.applied_policy import AppliedPolicy, Refuse
    from logged_bandits.evaluation.evidence import Evidence
    from logged_bandits.learners.base import Learner
    from logged_bandits.learners.options import LearningOptions
    from logged_bandits.learners.procedure import LearningProcedure
    from logged_bandits.logs.census import Census, UsableRows
    from logged_bandits.logs.log import Log
    from logged_bandits.logs.roles import Roles
    from logged_bandits.nuisance.estimates import FittedNuisances, Nuisances
    from logged_bandits.nuisance.models import NuisanceModels
    from logged_bandits.policies.policy import Policy
    from logged_bandits.screening.groups import ActionResiduals
    from logged_bandits.screening.repeats import ActionScores
    from logged_bandits.screening.suspicion import Suspicion


class ReadActions(NamedTuple):
    labels: Labels
    own: Any = None  # Anything else that the space read from each row. `completed` gets it back.


class ActionSpace(Protocol):
    # Whether each label is a distinct action. If not, the core runs no check that compares labels.
    compares_labels: ClassVar[bool] = True
    reads_amounts: ClassVar[bool] = False  # Whether the action's column holds amounts.

    # How is the action read?

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log` that select this space."""
        return {}

    @property
    def columns(self) -> dict[str, str]:
        """The other columns that the space reads, by the name of the field that holds each. None is a feature."""
        return {}

    @property
    def after_action(self) -> Sequence[str]:
        """Those of `columns` that were not known before the action."""
        return ()

    def treatments(self, log: "Log") -> dict[str, np.ndarray]:
        """(n,) labels of what was really done, where that is not the action. Each key describes its labels."""
        return {}

    def mediators(self, log: "Log", other_outcome: str | None) -> list[np.ndarray]:
        """(n,) each: what came after the action, and may sway whether the main outcome, or that one, is missing."""
        return []

    @property
    def context(self) -> str | None:
        """A column of `columns` that every policy reads, such as a slot. Gains are also reported by its levels."""
        return None

    @property
    def notices(self) -> Sequence[Notice]:
        """Warnings that arose while the space was set up."""
        return ()

    def read(self, table: Table, roles: "Roles") -> ReadActions:
        return ReadActions(table.labels(roles.action))

    def count(self, rows: "UsableRows") -> Any:
        """The space's own counts of a batch. The batches' counts are merged into `Census.of_actions`."""
        return None

    def context_levels(self, census: "Census") -> tuple[str, ...]:
        return ()

    def labels(self, census: "Census") -> tuple[str, ...]:
        """The labels, in the order in which `Sample.action` numbers them."""
        spellings = (*census.offered[::-1], *commonest_spellings(census.spellings).values())
        return tuple(sorted({key_of(name): name for name in spellings}.values(), key=natural_order))

    def names(self, census: "Census") -> tuple[str, ...]:
        """The names of the actions, for `Log.actions` and for results."""
        return census.actions

    def by_name(self, census: "Census", amounts: np.ndarray) -> dict[str, float]:
        """An amount for each of `names`, as the dict that a result shows."""
        return dict(zip(self.names(census), amounts.tolist(), strict=True))

    def logged_totals(self, census: "Census") -> tuple[np.ndarray, np.ndarray]:
        """For each of `names`, the rows that have an outcome, and the sampling weight."""
        return census.observed_rows, np.array([census.weights.get(key_of(label), 0) for label in census.actions])

    def check_census(self, census: "Census") -> None:
        """Refuse a log whose actions cannot be used."""
        return

    def cautions(self, census: "Census") -> list[Notice]:
        return []

    def width(self, census: "Census", head: Table) -> int:
        """Roughly how many numbers each row needs for its actions, which sets the size of a batch."""
        return len(census.actions)

    @abstractmethod
    def completed(self, log: "Log", read: ReadActions) -> "Log":
        """The log, with its recorded propensities and its `own_actions` filled in."""

    def logged(self, log: "Log") -> np.ndarray:
        """(n,) each row's position among `names`."""
        return log.sample.action

    def suspect(self, log: "Log", rows: np.ndarray, values: np.ndarray) -> "Suspicion | None":
        """Test on these rows whether a feature leaks a part of the action that the label does not show."""
        return None

    @abstractmethod
    def action_scores(
        self, log: "Log", column: str | None, unit: np.ndarray, residuals_of: "ActionResiduals"
    ) -> "ActionScores":
        """Each row's action as a few numbers, for the tests of carry-over and feedback within repeated units."""

    # Which models does it need?

    def for_models(self, log: "Log", sample: Sample) -> Sample:
        """The sample as the models see it: its actions are the columns, which its `structure` may relate."""
        return sample

    def label_of_column(self, log: "Log") -> np.ndarray:
        return np.arange(log.sample.n_actions)

    @abstractmethod
    def fit_nuisances(
        self, log: "Log", models: "NuisanceModels", **wanted: bool
    ) -> "tuple[Nuisances, FittedNuisances]":
        """Cross-fit the nuisance models. Return their estimates for these rows, and the models for other rows.

        The logged action's propensity is always estimated. `outcomes` and `every_propensity` ask for more.
        """

    @abstractmethod
    def check(self, inputs: "CheckInputs") -> "CheckResult":
        """All the checks of the log."""

    # What are a policy's weight, expected outcome and unsupported mass?

    @abstractmethod
    def evidence(self, nuisances: "Nuisances", own_predictions: np.ndarray | None, **fields: Any) -> "Evidence":
        """Build the evidence. Expected outcomes are the user's (n, names) predictions, or else the models'."""

    @abstractmethod
    def from_mixture(self, log: "Log", names: Sequence[str], chances: np.ndarray) -> "AppliedPolicy":
        """A policy that has (n, m) chances of the named actions."""

    @abstractmethod
    def from_column(self, log: "Log", table: Table, column: str, refuse: "Refuse") -> "AppliedPolicy":
        """A policy whose action for each row is in that column."""

    @abstractmethod
    def on_evidence(
        self, policies: "Sequence[AppliedPolicy]", evidence: "Evidence"
    ) -> "tuple[list[AppliedPolicy], Evidence]":
        """Express each policy as probabilities of the evidence's columns. The space may add columns for them."""

    @abstractmethod
    def exploring(self, given: Any, compared: "Sequence[AppliedPolicy]", share: float) -> "AppliedPolicy":
        """For `plan`: the first compared policy as it would explore. `given` is that policy, `prepared`."""

    @abstractmethod
    def score_columns(self, log: "Log", evidence: "Evidence", scored: np.ndarray) -> dict[str, Any]:
        """The columns of `--scores` that depend on the space. `scored` marks the rows with expected outcomes."""

    def facts(self, log: "Log") -> dict[str, Any]:
        """The keys that the space adds to a result."""
        return {}

    # How is a rule learned?

    @abstractmethod
    def procedure(self, log: "Log", options: "LearningOptions") -> "LearningProcedure": ...

    @abstractmethod
    def fit_policy(self, log: "Log", learner: "Learner") -> "Policy":
        """Learn a policy from all the rows, without testing it, as a learner's own `fit` does."""
