"""The one form that any policy takes on some rows. An action space may have a subclass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence, Target
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import Matches
from logged_bandits.policies.training_rows import TrainingRows
from logged_bandits.tables.labels import count_each

Refuse = Callable[[int], None]  # It is given the first row for which a policy names no action.


class Training(NamedTuple):
    """What some rows share with those that a policy was learned from."""

    rows: TrainingRows
    matches: dict[str, Matches]
    x: np.ndarray  # The rows as the policy encodes them,
    logged: np.ndarray  # and their actions.


class Origin(NamedTuple):
    """Where a policy's choices came from."""

    held_in: tuple[str, ...] = ()  # The columns of the log that hold them.
    reads: tuple[str, ...] = ()  # Those, and any others that it needs.
    notices: Sequence[Notice] = ()
    training: Training | None = None


@dataclass(frozen=True, eq=False)
class AppliedPolicy:
    """What its `actions` leave of a row is deferred, or goes to `never_logged`."""

    shows_label_shares: ClassVar[bool] = True  # Whether `shares` is known.
    reads_logged_action: ClassVar[bool] = False  # If so, its weights rest on estimated propensities in any log.

    log: Log
    actions: Target
    never_logged: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)
    deferred: np.ndarray | None = None  # The probability of leaving the row to current practice.

    @property
    def shares(self) -> np.ndarray:
        """(n, labels)"""
        return self.probabilities

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(n, k)"""
        if np.ndim(self.actions) == 2:
            return np.asarray(self.actions)
        return np.eye(len(self.log.actions))[np.broadcast_to(self.actions, self.log.cases)]

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.probabilities, np.zeros(self.log.cases) if self.deferred is None else self.deferred)

    @property
    def new_rows(self) -> np.ndarray | None:
        """(n,) bool: those that a learned policy was surely not trained on, if they can be told."""
        training = self.origin.training
        seen = training.rows.among(training.x, training.logged, self.log) if training else None
        return None if seen is None else ~seen

    @property
    def why_never_logged(self) -> str:
        """A clause."""
        return f"but the log has only {quoted(self.log.actions)}"

    def totals(self, rows: np.ndarray | None = None) -> np.ndarray:
        """For each of the log's actions, what it gets of the sampling weight of the masked rows, or of all."""
        log, chosen = self.log, self.actions
        weight, k = log.sample.weight, len(log.actions)
        if rows is not None:
            return weight[rows] @ self.shares[rows]
        if isinstance(chosen, int):
            return (weight.sum() if log.roles.weight else log.cases) * (np.arange(k) == chosen)
        if chosen.ndim == 1:
            return np.bincount(chosen, weight, k) if log.roles.weight else count_each(chosen, k)
        return np.ascontiguousarray(weight) @ self.shares

    def terms(self, evidence: Evidence) -> PolicyTerms:
        kept = 1.0 if self.deferred is None else 1 - self.deferred
        elsewhere = kept - self.probabilities.sum(axis=1) if self.never_logged else None
        return evidence.terms(self.actions, elsewhere, self.deferred)

    def own_sums(self) -> dict[str, float]:
        """Over its rows, under the sampling weights. The next two methods get their means over the whole log."""
        return {}

    def figures(self, means: Mapping[str, float]) -> dict[str, float]:
        """Its own keys of a result."""
        return dict(means)

    def own_notices(self, subject: str, means: Mapping[str, float]) -> list[Notice]:
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class BlackBox(AppliedPolicy):
    """Its `actions` are filled in once the rows' evidence is known."""

    shows_label_shares = False

    of_logged: np.ndarray  # (n,) its probability of the logged action, which is all that is known of it.

    def totals(self, rows: np.ndarray | None = None) -> np.ndarray:
        return np.zeros(len(self.log.actions))


@runtime_checkable
class SpacePolicy(Protocol):
    """A kind of policy that only some action space has."""

    def applied(self, log: Log) -> AppliedPolicy: ...
