"""What a policy does on some rows of a log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.evidence import Evidence, Target, as_probabilities
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.support import LARGEST_WEIGHT
from logged_bandits.policies.sketch import Matches
from logged_bandits.policies.training_rows import TrainingRows
from logged_bandits.tables.labels import count_each

Refuse = Callable[[int], None]  # It raises an error, given the first row for which a policy names no action.


class Assignment(NamedTuple):
    """A policy in the form that comparisons take. Any probability left over goes to actions that the log lacks."""

    probabilities: np.ndarray  # (n, k)
    deferred: np.ndarray  # (n,) the probability of leaving the row to current practice.
    of_logged: np.ndarray | None = None  # (n,) the probability of a logged action that has no column of its own.
    supported: np.ndarray | None = None  # (n, k) for a policy that shifts the logged action: its own support.

    @classmethod
    def of_rule(cls, probabilities: np.ndarray) -> Self:
        """A learned rule's all-zero rows are left to current practice."""
        return cls(probabilities, np.where(probabilities.any(axis=1), 0.0, 1.0))

    @property
    def elsewhere(self) -> np.ndarray | None:
        rest = 1 - self.deferred - self.probabilities.sum(axis=1)
        return rest if rest.max(initial=0) > 1e-9 else None

    def take(self, rows: np.ndarray) -> Self:
        return type(self)._make(None if values is None else values[rows] for values in self)

    def terms(self, evidence: Evidence) -> PolicyTerms:
        if self.supported is None:
            return evidence.terms(self.probabilities, self.elsewhere, self.deferred, self.of_logged)
        evidence = self.judged_on(evidence)
        inputs, uncovered = replace(evidence, carrying=None).terms(
            self.probabilities, self.elsewhere, self.deferred, self.of_logged
        )
        if evidence.carrying:
            # A shift depends on the logged action, so the moves seen within groups are scaled up to cover the rest.
            unseen = np.sum(self.probabilities * (evidence.supported & ~evidence.judged), axis=1)
            seen_share = max(1 - unseen.mean(), 1 / LARGEST_WEIGHT)
            inputs = inputs._replace(weight=inputs.mass + (inputs.weight + unseen - inputs.mass) / seen_share)
        return PolicyTerms(inputs, uncovered)

    def judged_on(self, evidence: Evidence) -> Evidence:
        return evidence if self.supported is None else replace(evidence, supported=self.supported)


class Training(NamedTuple):
    """The overlap between some rows and a learned policy's training rows."""

    rows: TrainingRows
    matches: dict[str, Matches]
    x: np.ndarray  # The rows as the policy encodes them,
    logged: np.ndarray  # and their actions.


class Origin(NamedTuple):
    """Where a policy's choices came from."""

    held_in: tuple[str, ...] = ()  # The columns of the log that hold them.
    reads: tuple[str, ...] = ()  # Those columns, and any others that the policy needs.
    notices: Sequence[Notice] = ()
    training: Training | None = None


@dataclass(frozen=True, eq=False)
class AppliedPolicy:
    """Probability not in `actions` is deferred, or goes to `never_logged`. An action space may have a subclass."""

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
        return as_probabilities(self.actions, (self.log.cases, len(self.log.actions)))

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.probabilities, np.zeros(self.log.cases) if self.deferred is None else self.deferred)

    @property
    def new_rows(self) -> np.ndarray | None:
        """(n,) bool: the rows that a learned policy was surely not trained on. None if they cannot be identified."""
        training = self.origin.training
        seen = training.rows.among(training.x, training.logged, self.log) if training else None
        return None if seen is None else ~seen

    @property
    def why_never_logged(self) -> str:
        """A clause that gives the reason, for a message."""
        return f"but the log has only {quoted(self.log.actions)}"

    def totals(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The sampling weight that the policy gives each of the log's actions, over the masked rows or else all."""
        log, chosen = self.log, self.actions
        weight, k = log.sample.weight, len(log.actions)
        if rows is not None:
            return weight[rows] @ self.shares[rows]
        if isinstance(chosen, int):
            return (log.cases if is_broadcast(weight) else weight.sum()) * (np.arange(k) == chosen)
        if chosen.ndim == 1:
            return count_each(chosen, k) if is_broadcast(weight) else np.bincount(chosen, weight, k)
        return np.ascontiguousarray(weight) @ self.shares

    def terms(self, evidence: Evidence) -> PolicyTerms:
        kept = 1.0 if self.deferred is None else 1 - self.deferred
        elsewhere = kept - self.probabilities.sum(axis=1) if self.never_logged else None
        return evidence.terms(self.actions, elsewhere, self.deferred)

    def own_sums(self) -> dict[str, float]:
        """A subclass's weighted sums over these rows. `figures` and `own_notices` get the whole log's means."""
        return {}

    def figures(self, means: Mapping[str, float]) -> dict[str, float]:
        """The further keys of a result that this kind of policy has."""
        return dict(means)

    def own_notices(self, subject: str, means: Mapping[str, float]) -> list[Notice]:
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class BlackBox(AppliedPolicy):
    """A policy known only by its probability of the logged action. `actions` is filled in once support is known."""

    shows_label_shares = False

    of_logged: np.ndarray  # (n,) its probability of the logged action, which is all that is known of it.

    def totals(self, rows: np.ndarray | None = None) -> np.ndarray:
        return np.zeros(len(self.log.actions))


class SpacePolicy(ABC):
    """A kind of policy that only some action space has."""

    @abstractmethod
    def applied(self, log: Log) -> AppliedPolicy: ...


class PolicyCounts(NamedTuple):
    """The totals of several batches can be merged."""

    weight: np.ndarray  # (k,) the sampling weight that goes to each action.
    never_logged: dict[str, None]
    matches: dict[str, Matches]
    notices: dict[object, Notice]
    barred_weight: float  # The sampling weight that goes to actions which are not allowed.
    own_sums: dict[str, float]

    @classmethod
    def of(cls, target: AppliedPolicy, log: Log) -> Self:
        allowed, training = log.sample.allowed, target.origin.training
        barred = 0.0 if allowed is None else float(log.sample.weight @ np.sum(target.probabilities * ~allowed, axis=1))
        matches = training.matches if training else {}
        notices = by_kind(target.origin.notices)
        return cls(target.totals(), dict.fromkeys(target.never_logged), matches, notices, barred, target.own_sums())

    def own_means(self, log: Log) -> dict[str, float]:
        """Like `shares`, these means need the counts of the whole log."""
        return {name: total / log.census.cases for name, total in self.own_sums.items()}

    def shares(self, log: Log) -> dict[str, float]:
        return log.census.by_name(self.weight / log.census.cases)


def saw_these_rows(target: AppliedPolicy, counts: PolicyCounts) -> bool:
    return target.origin.training is not None and target.origin.training.rows.recognises(counts.matches)
