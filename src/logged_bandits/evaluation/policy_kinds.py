"""The kinds of policy that a user can name, and the one form that any policy takes on some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence, Target
from logged_bandits.evaluation.item_columns import ItemChoices
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import Matches
from logged_bandits.policies.training_rows import TrainingRows


@dataclass(frozen=True)
class Always:
    """The policy that gives every case this action or, in a log of doses, this amount."""

    label: object


@dataclass(frozen=True)
class PolicyColumn:
    """The policy whose action for each row is in this column."""

    column: str


@dataclass(frozen=True)
class PolicyPrefix:
    """The policy whose probabilities are in the columns `<prefix><label>`."""

    prefix: str


@dataclass(frozen=True)
class PolicyProbability:
    """A black-box policy, known only by this column: its probability of taking each row's logged action."""

    column: str


@dataclass(frozen=True)
class Shift:
    """The policy that gives every case this much more than the log did, unless that leaves the range of doses."""

    amount: float


class GivenDoses(NamedTuple):
    """What a policy gives some rows of a log of doses, before any bandwidth."""

    means: np.ndarray  # (n,)
    bands: np.ndarray  # (n, bands) probabilities.
    of_logged: np.ndarray | None = None  # These two are those of `Assignment`.
    supported: np.ndarray | None = None
    shift: float | None = None


@dataclass(frozen=True, eq=False)
class AppliedPolicy:
    """A policy on some rows. What its `actions` leave of a row is deferred, or goes to `never_logged`."""

    log: Log
    actions: Target
    never_logged: tuple[str, ...] = ()
    held_in: tuple[str, ...] = ()  # The columns of the log that hold its choices.
    reads: tuple[str, ...] = ()  # Those, and any others that it needs.
    deferred: np.ndarray | None = None  # The probability of leaving the row to current practice.
    training_rows: TrainingRows | None = None
    matches: dict[str, Matches] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    x: np.ndarray | None = None  # The rows as a learned policy encodes them,
    logged: np.ndarray | None = None  # and their actions.
    # These two become `actions` once the rows' evidence is known.
    choices: ItemChoices | None = None  # In a catalogue.
    of_logged: np.ndarray | None = None  # (n,) all that is known of a black box.
    doses: GivenDoses | None = None  # `actions` then has a column for each amount of the grid.

    @property
    def is_shift(self) -> bool:
        return self.doses is not None and self.doses.shift is not None

    @property
    def shares(self) -> np.ndarray:
        """Of each of the log's actions, which are bands in a log of doses."""
        return self.doses.bands if self.doses else self.probabilities

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(n, k)"""
        if np.ndim(self.actions) == 2:
            return np.asarray(self.actions)
        return np.eye(len(self.log.actions))[np.broadcast_to(self.actions, self.log.cases)]

    @property
    def assignment(self) -> Assignment:
        deferred = np.zeros(self.log.cases) if self.deferred is None else self.deferred
        if self.doses:
            return Assignment(self.probabilities, deferred, self.doses.of_logged, self.doses.supported)
        return Assignment(self.probabilities, deferred)

    @property
    def new_rows(self) -> np.ndarray | None:
        """(n,) bool: those that a learned policy was surely not trained on, if they can be told."""
        if self.training_rows is None or self.x is None or self.logged is None:
            return None
        seen = self.training_rows.among(self.x, self.logged, self.log)
        return None if seen is None else ~seen

    def totals(self, weight: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of the log's actions, what it gets of the masked rows' weight. That of a black box is unknown."""
        if self.of_logged is not None:
            return np.zeros(len(self.log.actions))
        if self.choices:
            return self.choices.take(rows).totals(weight[rows], len(self.log.actions))
        return weight[rows] @ self.shares[rows]

    def terms(self, evidence: Evidence) -> PolicyTerms:
        if self.doses:
            return self.assignment.terms(evidence)
        kept = 1.0 if self.deferred is None else 1 - self.deferred
        elsewhere = kept - self.probabilities.sum(axis=1) if self.never_logged and not self.choices else None
        return evidence.terms(self.actions, elsewhere, self.deferred)
