"""From the totals of the policies that a user gave to each one's value, gain and verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.finite_sample import finite_sample_bounds
from logged_bandits.evaluation.intervals import Bounds, Intervals, Verdict, verdict_of
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.policy_counts import policy_notices, saw_these_rows
from logged_bandits.evaluation.policy_scoring import ScoredPolicies
from logged_bandits.evaluation.sensitivity import Sensitivity, of_gain

_TRAINED_ON_THESE_ROWS = "the policy was learned from rows of this log, so its score here is too kind"


@dataclass(frozen=True, kw_only=True)
class PolicyEvidence:
    name: str
    verdict: Verdict | None
    no_verdict_reason: str | None
    value: Estimate
    gain: Estimate
    estimators: dict[str, Estimate]
    estimator_parameters: dict[str, float]
    finite_sample_bounds: dict[str, float | None] | None
    effective_rows: float
    mean_weight: float
    largest_weight_share: float | None
    unsupported_share: float
    action_shares: dict[str, float]
    breakdown_gamma: float | None
    sensitivity: Sensitivity | None
    missing_outcome_bounds: Bounds | None


class Comparison(NamedTuple):
    current_practice: Estimate
    policies: list[PolicyEvidence]
    notices: list[Notice]


def compare_policies(
    modelled: ModelledLog,
    scored: ScoredPolicies,
    *,
    estimator: str,
    gammas: Sequence[float],
    seed: int,
    obstacle: str | None,
) -> Comparison:
    """Each policy against current practice. `estimator` gives the value, the gain and the verdict.

    `obstacle` says why no interval on this log holds, if that is known.
    """
    intervals = replace(Intervals.of(scored.totals.tally, modelled.evidence), estimator=estimator, seed=seed)
    gains = intervals.gains()
    policies = []
    notices = precision_notices(intervals)
    for position, (name, target) in enumerate(scored.targets.items()):
        found = evidence_notices(f"Policy {name!r}", intervals, position, modelled.log)
        reason = obstacle or no_verdict_reason(found)
        gain = gains[position]
        policies.append(_evidence_for(name, modelled, scored, intervals, gain=gain, gammas=gammas, obstacle=reason))
        notices += policy_notices(name, target, scored.totals.counts[position], modelled)
        notices += found
    return Comparison(intervals.current_practice(), policies, notices)


def _evidence_for(
    name: str,
    modelled: ModelledLog,
    scored: ScoredPolicies,
    intervals: Intervals,
    *,
    gain: Estimate,
    gammas: Sequence[float],
    obstacle: str | None,
) -> PolicyEvidence:
    log = modelled.log
    target = scored.targets[name]
    position = list(scored.targets).index(name)
    counts = scored.totals.counts[position]
    weights = intervals.tally.weights[position]
    unsupported = intervals.unsupported_share(position)

    bounds = None
    reason = _TRAINED_ON_THESE_ROWS if saw_these_rows(target, counts) else obstacle
    if not reason:
        reason = ESTIMATORS[intervals.estimator].why_no_verdict(recorded_propensities=log.propensity is not None)
        bounds = finite_sample_bounds(log, target, modelled.evidence, len(scored.targets))
    sensitivity = None
    if gammas and not reason:
        deferred = 0.0 if target.deferred is None else target.deferred
        sensitivity = of_gain(modelled.evidence, target.probabilities, deferred).around(gain, gammas)
    parameters = {estimator: each[position] for estimator, each in scored.parameters.items()}

    return PolicyEvidence(
        name=name,
        verdict=None if reason else verdict_of(gain, unsupported),
        no_verdict_reason=reason,
        value=intervals.value(position),
        gain=gain,
        estimators={estimator: replace(intervals, estimator=estimator).value(position) for estimator in parameters},
        estimator_parameters={estimator: value for estimator, value in parameters.items() if value is not None},
        finite_sample_bounds=bounds,
        effective_rows=weights.effective_rows,
        mean_weight=intervals.tally.mean((position, "weight")).value,
        largest_weight_share=weights.largest / weights.total if weights.total else None,
        unsupported_share=unsupported,
        action_shares=dict(zip(log.actions, (counts.weight / log.census.cases).tolist(), strict=True)),
        breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
        sensitivity=sensitivity,
        missing_outcome_bounds=None if reason else intervals.missing_outcome_bounds(position, "gain"),
    )
