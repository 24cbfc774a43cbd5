"""Scoring the policies that a user gave, on every row of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.baseline import Baseline, BaselineCounts, BaselineRows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.evaluation.group_gains import GroupChoices, GroupTotals
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.other_outcomes import OtherTotals, other_totals
from logged_bandits.evaluation.policy_counts import PolicyCounts
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.targets import applied
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.tally import Parameters, Tally
from logged_bandits.logs.log import Log


class PolicyScores(NamedTuple):
    targets: dict[str, AppliedPolicy]
    baseline: BaselineRows | None
    evidence: Evidence  # For the first estimator,
    other_evidence: Evidence | None  # and for any whose weights are of the other kind: marginal, or not.

    def evidence_for(self, estimator: str) -> Evidence:
        is_other = ESTIMATORS[estimator].marginal != self.evidence.is_marginal
        return self.other_evidence if is_other and self.other_evidence else self.evidence

    @property
    def applied(self) -> list[AppliedPolicy]:
        """The policies, and then any baseline."""
        return [*self.targets.values(), *([self.baseline.applied] if self.baseline else [])]


class OnePolicyTotals(NamedTuple):
    """Those of several batches merge."""

    counts: PolicyCounts
    over_baseline: Tally | None
    groups: GroupTotals | None
    group_choices: GroupChoices | None
    others: dict[str, OtherTotals]


class PolicyTotals(NamedTuple):
    """Those of several batches merge."""

    tally: Tally  # Of the policies, and then any baseline.
    other_tally: Tally | None  # The same, on the other evidence.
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
        weight = log.sample.weight
        group_of_row = None
        parts = []
        if self.groups:
            group_of_row = self.groups.of_rows(log.table)
            parts = list(self.groups.parts(log, group_of_row, evidence))

        def of_policy(position: int, target: AppliedPolicy) -> OnePolicyTotals:
            # The first estimator gives the gains.
            estimator, each = next(iter(self.parameters.items()))
            parameters = {estimator: [each[position], each[-1]]}
            others = other_totals(evidence, target.assignment, baseline, parameters) if evidence.others else {}
            totals = OnePolicyTotals(PolicyCounts.of(target, log), None, None, None, others)
            if baseline is not None:
                totals = totals._replace(over_baseline=gain_tally(evidence, target.assignment, baseline, parameters))
            if group_of_row is not None:
                totals = totals._replace(
                    groups=GroupTotals.of(parts, target.assignment, baseline, parameters),
                    group_choices=GroupChoices.of(group_of_row, target.totals, weight),
                )
            return totals

        def tally(rows: Evidence) -> Tally:
            return Tally.of(rows.scored, [target.terms(rows) for target in scores.applied], self.parameters)

        return PolicyTotals(
            tally=tally(evidence),
            other_tally=tally(scores.other_evidence) if scores.other_evidence else None,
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
    first, *other = (evidence.marginal() if marginal else evidence for marginal in kinds)
    return PolicyScores(
        targets=dict(zip(targets, policies, strict=False)),
        baseline=rows._replace(applied=policies[-1]) if rows else None,
        evidence=first,
        other_evidence=other[0] if other else None,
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
    parameters = {
        name: [_tuned(name, target, rows.evidence_for(name), modelled.log) for target in rows.applied]
        for name in estimators
    }
    columns = [name for target in rows.applied for name in target.origin.reads] + ([groups.column] if groups else [])
    scorer = PolicyScorer(policies=policies, baseline=baseline, groups=groups, parameters=parameters, columns=columns)
    totals, unread = modelled.total(scorer, rows)
    return ScoredPolicies(scorer, rows, totals, unread)


def _tuned(estimator: str, target: AppliedPolicy, evidence: Evidence, log: Log) -> float | None:
    tune = ESTIMATORS[estimator].parameter
    if tune is None:
        return None
    return tune(target.terms(evidence).inputs, log.sample.weight, log.census.cases)
