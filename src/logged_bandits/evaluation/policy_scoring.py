"""Scoring the policies that a user gave, on every row of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.policy_counts import PolicyCounts
from logged_bandits.evaluation.tally import Parameters, Tally
from logged_bandits.evaluation.targets import AppliedPolicy, applied
from logged_bandits.logs.log import Log


class PolicyScores(NamedTuple):
    targets: dict[str, AppliedPolicy]
    evidence: Evidence


class PolicyTotals(NamedTuple):
    """Those of several batches merge."""

    tally: Tally
    counts: tuple[PolicyCounts, ...]


@dataclass(frozen=True, eq=False)
class PolicyScorer:
    policies: Mapping[str, Any]  # Each is `prepared`.
    parameters: Parameters
    columns: Sequence[str]

    def score(self, batch: Batch) -> PolicyScores:
        evidence = batch.evidence
        return PolicyScores(apply_policies(self.policies, batch.log), evidence)

    def summarise(self, log: Log, scores: PolicyScores) -> PolicyTotals:
        targets = scores.targets.values()
        tally = Tally.of(scores.evidence, [target.terms(scores.evidence) for target in targets], self.parameters)
        return PolicyTotals(tally, tuple(PolicyCounts.of(target, log) for target in targets))


@dataclass(frozen=True, eq=False)
class ScoredPolicies:
    targets: dict[str, AppliedPolicy]  # On the rows in memory.
    parameters: Parameters
    totals: PolicyTotals
    unread: list[Notice]


def apply_policies(policies: Mapping[str, Any], log: Log) -> dict[str, AppliedPolicy]:
    return {name: applied(name, policy, log) for name, policy in policies.items()}


def score_policies(
    modelled: ModelledLog, policies: Mapping[str, Any], targets: dict[str, AppliedPolicy], estimators: Sequence[str]
) -> ScoredPolicies:
    """Tune the estimators on the rows in memory, where the policies are `targets`, and tally them on all."""
    parameters = {name: [_tuned(name, target, modelled) for target in targets.values()] for name in estimators}
    columns = [name for target in targets.values() for name in target.reads]
    scorer = PolicyScorer(policies, parameters, columns)
    totals, unread = modelled.total(scorer, PolicyScores(targets, modelled.evidence))
    return ScoredPolicies(targets, parameters, totals, unread)


def _tuned(estimator: str, target: AppliedPolicy, modelled: ModelledLog) -> float | None:
    tune = ESTIMATORS[estimator].parameter
    if tune is None:
        return None
    return tune(target.terms(modelled.evidence).inputs, modelled.log.sample.weight, modelled.log.census.cases)
