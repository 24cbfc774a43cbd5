"""`--against`: the policy that gains are measured against, in place of current practice."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.wording import counted, quoted
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices
from logged_bandits.evaluation.policy_counts import PolicyCounts, policy_notices, saw_these_rows
from logged_bandits.evaluation.policy_kinds import (
    Always,
    AppliedPolicy,
    PolicyColumn,
    PolicyPrefix,
    PolicyProbability,
    Shift,
)
from logged_bandits.evaluation.targets import applied, unwrapped
from logged_bandits.inference.intervals import Intervals
from logged_bandits.logs.log import Log
from logged_bandits.policies.model_file import load
from logged_bandits.policies.policy import Policy
from logged_bandits.sources.streaming import AnyLog, some_rows_of
from logged_bandits.tables.labels import key_of, position_of

BaselineKind = Literal["action", "column", "model", "other"]

_FEWEST_NEW_UNITS = 30
_TRAINED_ON_THESE_ROWS = "the baseline was learned from rows of this log, so its score here is too kind"


class BaselineRows(NamedTuple):
    applied: AppliedPolicy
    new: np.ndarray | None  # (n,) bool: the rows that it was not trained on, if the others are left out.

    def of(self, evidence: Evidence, rows: np.ndarray | slice = slice(None)) -> Evidence:
        """The evidence of these rows, with no weight on those that are left out."""
        return evidence if self.new is None else evidence.weighted_by(self.new[rows])

    @property
    def assignment(self) -> Assignment:
        return self.applied.assignment


class BaselineCounts(NamedTuple):
    """Those of several batches merge."""

    choices: PolicyCounts
    left_out_rows: int

    @classmethod
    def of(cls, rows: BaselineRows, log: Log) -> Self:
        left_out = 0 if rows.new is None else int(np.sum(~rows.new & log.sample.observed))
        return cls(PolicyCounts.of(rows.applied, log), left_out)


@dataclass(frozen=True, eq=False)
class Baseline:
    name: str
    kind: BaselineKind
    policy: Any  # Any that `evaluate` takes.
    leaves_out_training_rows: bool = False

    @classmethod
    def of(cls, given: Any, log: AnyLog) -> Self:
        policy = unwrapped(given)
        if isinstance(policy, Always):
            return cls(str(policy.label), "action", policy)
        if isinstance(policy, PolicyColumn):
            return cls(policy.column, "column", policy)
        if isinstance(policy, PolicyProbability):
            raise InputError(
                "A black-box policy cannot be a baseline. Evaluate both policies against current practice."
            )
        if isinstance(policy, Shift):
            raise InputError("A shift cannot be a baseline. Evaluate both policies against current practice.")
        if isinstance(policy, PolicyPrefix):
            return cls(f"{policy.prefix}*", "column", policy)
        if isinstance(policy, Policy):
            return cls("the given model", "model", policy)
        if isinstance(policy, os.PathLike):
            return cls(os.fspath(policy), "model", load(policy))
        if callable(policy) or np.ndim(policy):
            return cls("the given policy", "other", policy)
        return cls._named(str(policy), log)

    @classmethod
    def _named(cls, name: str, log: AnyLog) -> Self:
        table = some_rows_of(log)
        column = table.find(name)
        is_model = name.lower().endswith(".zip") or os.path.exists(Path(os.path.expanduser(name), "model.zip"))  # noqa: PTH110, PTH111
        if log.roles.dose and (column is not None or not is_model):
            return cls(name, "action", Always(name)) if column is None else cls(column, "column", PolicyColumn(column))
        action = position_of(name, log.actions)
        known = set(map(key_of, log.actions))
        recommends = column is not None and not known.isdisjoint(map(key_of, table.labels(column).names))
        if action is not None and recommends and column != log.roles.action:
            raise InputError(
                f"--against {name!r} could mean the action or the column of that name. Rename the column or, in "
                "Python, give Always(label) or PolicyColumn(column)."
            )
        if action is not None:
            return cls(log.actions[action], "action", Always(log.actions[action]))
        if column is not None and not recommends and table.labels(column).names:
            raise InputError(
                f"--against {column!r} holds {quoted(table.labels(column).names, 3)}, and none of the actions "
                f"{quoted(log.actions)}. Name a column with an action for each row."
            )
        if column is not None:
            return cls(column, "column", PolicyColumn(column))
        if is_model:
            return cls(name, "model", load(name))
        raise InputError(
            f"--against {name!r} is no action, column or model.zip. The actions are {quoted(log.actions)}, and the "
            f"columns {quoted(table.names, 20)}."
        )

    def on(self, log: Log) -> BaselineRows:
        """The policy must be `prepared`."""
        rows = applied(self.name, self.policy, log)
        return BaselineRows(rows, rows.new_rows if self.leaves_out_training_rows else None)

    def on_new_rows(self, rows: AppliedPolicy, scored: np.ndarray) -> Self:
        """To leave out the rows that it was trained on, if it can tell them and enough of the `scored` remain."""
        if rows.training_rows is None or not rows.training_rows.recognises(rows.matches):
            return self
        new = rows.new_rows
        sample = rows.log.sample
        remaining = 0 if new is None else len(np.unique(sample.group[new & scored & sample.observed]))
        return replace(self, leaves_out_training_rows=remaining >= _FEWEST_NEW_UNITS)


@dataclass(frozen=True, kw_only=True)
class BaselineEvidence:
    kind: BaselineKind
    value: Estimate
    action_shares: dict[str, float]
    mean_dose: float | None
    unsupported_share: float
    left_out_rows: int
    new_rows: int


class AssessedBaseline(NamedTuple):
    evidence: BaselineEvidence
    notices: list[Notice]

    @property
    def obstacle(self) -> str | None:
        return no_verdict_reason(self.notices)


def assess_baseline(
    baseline: Baseline,
    rows: BaselineRows,
    counts: BaselineCounts,
    modelled: ModelledLog,
    *,
    intervals: Intervals,
    position: int,
) -> AssessedBaseline:
    """`rows` are those in memory, and `position` is the baseline's own in the tally of the `intervals`."""
    log = modelled.log
    subject = f"The baseline, {baseline.name!r},"
    notices = policy_notices(subject, rows.applied, counts.choices, modelled)
    new_rows = log.census.rows - counts.left_out_rows
    if counts.left_out_rows:
        message = (
            f"{subject} was learned from {counted(counts.left_out_rows, 'row')} of this log. They are left out of "
            f"every value and gain, which describe the other {new_rows:,}."
        )
        notices.append(Notice("baseline_rows_left_out", message))
    elif saw_these_rows(rows.applied, counts.choices):
        message = (
            f"{subject} was learned from rows of this log, and too few others can be told from them, so there is no "
            "verdict. Compare on new rows alone, or give the same --time when learning and when comparing."
        )
        notices.append(Notice("training_overlap", message, no_verdict_reason=_TRAINED_ON_THESE_ROWS))
    evidence = BaselineEvidence(
        kind=baseline.kind,
        value=intervals.value(position),
        action_shares=counts.choices.shares(log),
        mean_dose=counts.choices.mean_dose(log),
        unsupported_share=intervals.tally.unsupported_share(position),
        left_out_rows=counts.left_out_rows,
        new_rows=new_rows,
    )
    return AssessedBaseline(evidence, [*notices, *evidence_notices(subject, intervals, position, log)])
