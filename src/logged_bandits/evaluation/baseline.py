"""`--against`: the policy that gains are measured against, in place of current practice."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.wording import counted
from logged_bandits.evaluation.applied_policy import AppliedPolicy, Assignment, PolicyCounts, saw_these_rows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, policy_notices
from logged_bandits.evaluation.targets import applied
from logged_bandits.inference.intervals import Intervals
from logged_bandits.logs.log import Log

BaselineKind = Literal["action", "column", "model", "other"]

_FEWEST_NEW_UNITS = 30
_TRAINED_ON_THESE_ROWS = "the baseline was learned from rows of this log, so its value here would be too optimistic"


class BaselineRows(NamedTuple):
    baseline: "Baseline"
    applied: AppliedPolicy
    new: np.ndarray | None  # (n,) bool: the rows that the baseline was not trained on, if only those are used.

    def of(self, evidence: Evidence, rows: np.ndarray | slice = slice(None)) -> Evidence:
        """The evidence of these rows, with no weight on those that are left out."""
        return evidence if self.new is None else evidence.weighted_by(self.new[rows])

    @property
    def assignment(self) -> Assignment:
        return self.applied.assignment


class BaselineCounts(NamedTuple):
    """The totals of several batches can be merged."""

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

    def on(self, log: Log) -> BaselineRows:
        """The policy must be `prepared`."""
        rows = applied(self.name, self.policy, log)
        return BaselineRows(self, rows, rows.new_rows if self.leaves_out_training_rows else None)

    def on_new_rows(self, rows: AppliedPolicy, scored: np.ndarray) -> Self:
        """The baseline, set to leave out its training rows if it can identify them and enough `scored` rows remain."""
        training = rows.origin.training
        if training is None or not training.rows.recognises(training.matches):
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


def assess_baseline(
    rows: BaselineRows, counts: BaselineCounts, modelled: ModelledLog, intervals: Intervals, position: int
) -> tuple[BaselineEvidence, list[Notice]]:
    """`rows` are those in memory, and `position` is the baseline's own in the tally of the `intervals`."""
    log = modelled.log
    subject = f"The baseline, {rows.baseline.name!r},"
    notices = policy_notices(subject, rows.applied, counts.choices, modelled)
    new_rows = log.census.rows - counts.left_out_rows
    if not counts.left_out_rows and saw_these_rows(rows.applied, counts.choices):
        message = (
            f"{subject} was learned from rows of this log, and too few of the log's rows are known to be new, so "
            "there is no verdict. Compare on new rows alone, or give the same --time when learning and when comparing."
        )
        notices.append(Notice("training_overlap", message, no_verdict_reason=_TRAINED_ON_THESE_ROWS))
    evidence = BaselineEvidence(
        kind=rows.baseline.kind,
        value=intervals.value(position),
        action_shares=counts.choices.shares(log),
        mean_dose=counts.choices.own_means(log).get("mean_dose"),
        unsupported_share=intervals.tally.unsupported_share(position),
        left_out_rows=counts.left_out_rows,
        new_rows=new_rows,
    )
    return evidence, [*notices, *evidence_notices(subject, intervals, position, log)]


def left_out_notices(name: str, baseline: BaselineEvidence) -> list[Notice]:
    """For `evaluate`. `learn` is meant to be given its baseline's rows, and learns from them."""
    message = (
        f"The baseline, {name!r}, was learned from {counted(baseline.left_out_rows, 'row')} of this log. They are "
        f"left out of every value and gain, which describe the other {baseline.new_rows:,}."
    )
    return [Notice.note("baseline_rows_left_out", message)] if baseline.left_out_rows else []
