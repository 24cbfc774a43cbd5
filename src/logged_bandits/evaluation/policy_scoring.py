"""Scoring the policies that a user gave, on every row of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.evaluation.applied_policy import AppliedPolicy, PolicyCounts
from logged_bandits.evaluation.baseline import Baseline, BaselineCounts, BaselineRows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import OtherTotals, gain_tally, other_totals
from logged_bandits.evaluation.group_gains import GroupChoices, GroupTotals
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.targets import applied
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.tally import Parameters, Tally
from logged_bandits.logs.log import Log


class PolicyScores(NamedTuple):
    targets: dict[str, AppliedPolicy]
    baseline: BaselineRows | None
    evidences: dict[bool, Evidence]  # By `Estimator.marginal`, for the kinds of weight that the estimators need.

    @property
    def evidence(self) -> Evidence:
        """For the first estimator, which gives the gains."""
        return next(iter(self.evidences.values()))

    @property
    def applied(self) -> list[AppliedPolicy]:
        """The policies, and then any baseline."""
        return [*self.targets.values(), *([self.baseline.applied] if self.baseline else [])]


class OnePolicyTotals(NamedTuple):
    """The totals of several batches can be merged."""

    counts: PolicyCounts
    over_baseline: Tally | None
    groups: GroupTotals | None
    group_choices: GroupChoices | None
    others: dict[str, OtherTotals]


class PolicyTotals(NamedTuple):
    """The totals of several batches can be merged."""

    tallies: dict[bool, Tally]  # Of the policies and then any baseline, on each of the `evidences`.
    policies: tuple[OnePolicyTotals, ...]
    baseline: BaselineCounts | None


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyScorer:
    policies: Mapping[str, Any]  # Each is `prepared`.
    baseline: Baseline | None
    groups: Subgroups | None
    parameters: Parameters
    columns: Sequence[str]

    def score(self, batch: Batch) -> PolicyScores:
        return policy_scores(batch, apply_policies(self.policies, batch.log), self.baseline, list(self.parameters))

    def summarise(self, log: Log, scores: PolicyScores) -> PolicyTotals:
        evidence = scores.evidence
        baseline = scores.baseline.assignment if scores.baseline else None
        groups = self.groups
        group_of_row = groups.of_rows(log.table) if groups else np.zeros(0, int)
        parts = list(groups.parts(log, group_of_row, evidence)) if groups else []
        estimator, tuned = next(iter(self.parameters.items()))  # The first estimator gives the gains.

        def of_policy(position: int, target: AppliedPolicy) -> OnePolicyTotals:
            parameters = {estimator: [tuned[position], tuned[-1]]}
            return OnePolicyTotals(
                counts=PolicyCounts.of(target, log),
                over_baseline=gain_tally(evidence, target.assignment, baseline, parameters) if baseline else None,
                groups=GroupTotals.of(parts, target.assignment, baseline, parameters) if groups else None,
                group_choices=GroupChoices.of(group_of_row, target.totals, log.sample.weight) if groups else None,
                others=other_totals(evidence, target.assignment, baseline, parameters) if evidence.others else {},
            )

        def tally(rows: Evidence) -> Tally:
            return Tally.of(rows.scored, [target.terms(rows) for target in scores.applied], self.parameters)

        return PolicyTotals(
            tallies={marginal: tally(rows) for marginal, rows in scores.evidences.items()},
            policies=tuple(of_policy(position, target) for position, target in enumerate(scores.targets.values())),
            baseline=BaselineCounts.of(scores.baseline, log) if scores.baseline else None,
        )


@dataclass(frozen=True, eq=False)
class ScoredPolicies:
    scorer: PolicyScorer
    rows: PolicyScores  # Those in memory.
    totals: PolicyTotals
    unread: list[Notice]


def apply_policies(policies: Mapping[str, Any], log: Log) -> dict[str, AppliedPolicy]:
    return {name: applied(name, policy, log) for name, policy in policies.items()}


def policy_scores(
    batch: Batch, targets: dict[str, AppliedPolicy], baseline: Baseline | None, estimators: Sequence[str]
) -> PolicyScores:
    rows = baseline.on(batch.log) if baseline else None
    evidence = rows.of(batch.evidence) if rows else batch.evidence
    policies, evidence = batch.log.space.on_evidence([*targets.values(), *([rows.applied] if rows else [])], evidence)
    kinds = dict.fromkeys(ESTIMATORS[name].marginal for name in estimators)
    return PolicyScores(
        targets=dict(zip(targets, policies, strict=False)),
        baseline=rows._replace(applied=policies[-1]) if rows else None,
        evidences={marginal: evidence.marginal() if marginal else evidence for marginal in kinds},
    )


def score_policies(
    modelled: ModelledLog,
    policies: Mapping[str, Any],
    targets: dict[str, AppliedPolicy],
    estimators: Sequence[str],
    *,
    baseline: Baseline | None,
    groups: Subgroups | None,
) -> ScoredPolicies:
    """Tune the estimators on the rows in memory, where the policies are `targets`, and tally them on all."""
    if baseline and modelled.log.groups and any(one.reads_logged_action for one in targets.values()):
        raise InputError(
            f"--shift does not combine with --against where groups adjust, as {modelled.log.groups[0].column!r} does. "
            "Evaluate both policies against current practice."
        )
    rows = policy_scores(modelled, targets, baseline, estimators)
    parameters = {name: [_tuned(name, target, rows, modelled.log) for target in rows.applied] for name in estimators}
    columns = [name for target in rows.applied for name in target.origin.reads] + ([groups.column] if groups else [])
    scorer = PolicyScorer(policies=policies, baseline=baseline, groups=groups, parameters=parameters, columns=columns)
    totals, unread = modelled.total(scorer, rows)
    return ScoredPolicies(scorer, rows, totals, unread)


def _tuned(name: str, target: AppliedPolicy, rows: PolicyScores, log: Log) -> float | None:
    estimator = ESTIMATORS[name]
    if estimator.parameter is None:
        return None
    inputs = target.terms(rows.evidences[estimator.marginal]).inputs
    return estimator.parameter(inputs, log.sample.weight, log.census.cases)
