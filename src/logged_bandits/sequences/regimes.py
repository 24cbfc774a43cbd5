"""The regimes that `evaluate` takes, and what each does with the rows of a batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import scramble
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyPrefix
from logged_bandits.evaluation.targets import applied, called_on_batch, unwrapped
from logged_bandits.logs.log import Log
from logged_bandits.policies.policy import Policy
from logged_bandits.sequences.design import SequenceDesign
from logged_bandits.sequences.fixed import Sequence as FixedSequence
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.order import OrderedRows
from logged_bandits.sequences.reading import Batch
from logged_bandits.sequences.serving import RegimeChooser
from logged_bandits.sequences.terms import Regime


class AppliedRegime(NamedTuple):
    regime: Regime
    policy: AppliedPolicy


@dataclass(frozen=True, eq=False)
class GivenRegime:
    """It holds no rows."""

    name: str
    policy: Any  # None is current practice.
    follow: float = 1.0

    @classmethod
    def of(cls, name: str, given: Any, follow: float, source: UnitSource) -> Self:
        policy = unwrapped(given)
        log = source.held.log
        if isinstance(policy, FixedSequence):
            policy.of_length(source.history.steps)
        elif isinstance(policy, Policy) and isinstance(policy.recommender, RegimeChooser):
            policy = policy.recommender.on_sequences(source.design, log.roles.action)
        elif isinstance(policy, Policy):
            policy = policy.recommender.on_log(log)
        elif callable(policy):
            policy = _Function(name, policy, source.design, source.reader.rows.outcomes.at_each_step)
            policy.refuse_looking_ahead(source.held)
        elif isinstance(policy, PolicyColumn) and log.table.find(policy.column) in _endings(source.design):
            raise InputError(f"Column {policy.column!r} says how a row ended. Name a column of recommendations.")
        elif not isinstance(policy, Always | PolicyColumn | PolicyPrefix):
            raise InputError(
                f"Policy {name!r} is a {type(policy).__name__}. With --step, give Always(label), Sequence(labels), "
                "PolicyColumn(column), PolicyPrefix(prefix), a learned policy, or a function of the table."
            )
        return cls(name, policy, follow)

    def on(self, batch: Batch) -> AppliedRegime:
        log, steps = batch.log, batch.steps
        if self.policy is None:
            return AppliedRegime(Regime.practice(steps), AppliedPolicy(log, steps.action))
        if isinstance(self.policy, FixedSequence):
            labels, place = np.unique(self.policy.labels, return_inverse=True)
            found = log.space.from_mixture(log, labels.tolist(), np.eye(len(labels))[place[steps.position]])
        elif isinstance(self.policy, _Function):
            found = self.policy.applied(log, batch.rows)
        else:
            found = applied(self.name, self.policy, log)
        chances = found.probabilities
        follow = self.follow * (1 - found.assignment.deferred)
        if self.follow < 1:  # Current practice may then lead to histories in which the regime's action is closed.
            follow = follow * (np.sum(chances * ~steps.available, axis=1) < 1)
        return AppliedRegime(Regime(chances, follow), found)


PRACTICE = GivenRegime("current practice", None, 0.0)


def _endings(design: SequenceDesign) -> list[str]:
    return list(filter(None, (design.finished_column, design.event_column)))


@dataclass(frozen=True, eq=False)
class _Function:
    """It gets the rows in order, with the action and the outcome of the row before in place of the row's own."""

    name: str
    function: Callable[[Any], Any]
    design: SequenceDesign
    reads_outcomes: bool

    def applied(self, log: Log, rows: OrderedRows) -> AppliedPolicy:
        roles, table = log.roles, log.table.decoded()
        earlier = pa.array(np.arange(len(rows)) - 1, mask=rows.position == 0)
        cells = table.cells
        for column in [roles.action, *[roles.outcome] * self.reads_outcomes]:
            if table.find(f"previous {column}") is None:
                cells = cells.append_column(f"previous {column}", cells[column].take(earlier))
        cells = cells.drop_columns(list(set(_endings(self.design)) - {roles.outcome}))
        table = replace(table, cells=cells, source_rows=None, asides={})
        return called_on_batch(self.name, self.function, replace(log, table=table))

    def refuse_looking_ahead(self, batch: Batch) -> None:
        """Its choices must stay the same when some units' later rows are taken away."""
        log, rows = batch.log, batch.rows
        kept = rows.position <= scramble(rows.unit) % np.uint64(rows.position.max() + 1)
        whole, part = self.applied(log, rows), self.applied(log.take(kept), rows.take(kept))
        if not np.allclose(whole.probabilities[kept], part.probabilities):
            raise InputError(
                f"Policy {self.name!r} changes its choices when later rows are taken away, so it looks ahead. It may "
                "read only a unit's rows so far: give it fixed thresholds, and probabilities in place of random draws."
            )
