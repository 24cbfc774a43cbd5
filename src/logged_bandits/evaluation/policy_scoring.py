"""Scoring the policies that a user gave, on every row of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.baseline import Baseline, BaselineCounts, BaselineRows
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.evaluation.group_gains import GroupChoices, GroupTotals
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.policy_counts import PolicyCounts
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.tally import Parameters, Tally
from logged_bandits.evaluation.targets import AppliedPolicy, applied
from logged_bandits.logs.log import Log


class PolicyScores(NamedTuple):
    targets: dict[str, AppliedPolicy]
    baseline: BaselineRows | None
    evidence: Evidence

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


class PolicyTotals(NamedTuple):
    """Those of several batches merge."""

    tally: Tally  # Of the policies, and then any baseline.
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
        return policy_scores(batch, apply_policies(self.policies, batch.log), self.baseline)

    def summarise(self, log: Log, scores: PolicyScores) -> PolicyTotals:
        evidence = scores.evidence
        baseline = scores.baseline.assignment if scores.baseline else None
        group_of_row = None
        parts = []
        if self.groups:
            group_of_row = self.groups.of_rows(log.table)
            parts = list(self.groups.parts(log, group_of_row, evidence))

        def of_policy(position: int, target: AppliedPolicy) -> OnePolicyTotals:
            # The first estimator gives the gains.
            estimator, each = next(iter(self.parameters.items()))
            parameters = {estimator: [each[position], each[-1]]}
            totals = OnePolicyTotals(PolicyCounts.of(target, log), None, None, None)
            if baseline is not None:
                totals = totals._replace(over_baseline=gain_tally(evidence, target.assignment, baseline, parameters))
            if group_of_row is not None:
                totals = totals._replace(
                    groups=GroupTotals.of(parts, target.assignment, baseline, parameters),
                    group_choices=GroupChoices.of(group_of_row, target.probabilities, log.sample.weight),
                )
            return totals

        return PolicyTotals(
            tally=Tally.of(evidence, [target.terms(evidence) for target in scores.applied], self.parameters),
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


def policy_scores(batch: Batch, targets: dict[str, AppliedPolicy], baseline: Baseline | None) -> PolicyScores:
    if baseline is None:
        return PolicyScores(targets, None, batch.evidence)
    rows = baseline.on(batch.log)
    return PolicyScores(targets, rows, rows.of(batch.evidence))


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
    rows = policy_scores(modelled, targets, baseline)
    parameters = {name: [_tuned(name, target, modelled) for target in rows.applied] for name in estimators}
    columns = [name for target in rows.applied for name in target.reads] + ([groups.column] if groups else [])
    scorer = PolicyScorer(policies=policies, baseline=baseline, groups=groups, parameters=parameters, columns=columns)
    totals, unread = modelled.total(scorer, rows)
    return ScoredPolicies(scorer, rows, totals, unread)


def _tuned(estimator: str, target: AppliedPolicy, modelled: ModelledLog) -> float | None:
    tune = ESTIMATORS[estimator].parameter
    if tune is None:
        return None
    return tune(target.terms(modelled.evidence).inputs, modelled.log.sample.weight, modelled.log.census.cases)
