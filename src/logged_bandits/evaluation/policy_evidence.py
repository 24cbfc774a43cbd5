"""From the totals of the policies that a user gave to each one's value, gain and verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.applied_policy import BlackBox
from logged_bandits.evaluation.baseline import BaselineEvidence, assess_baseline
from logged_bandits.evaluation.finite_sample import finite_sample_bounds
from logged_bandits.evaluation.gains import hidden_bias_of_gain
from logged_bandits.evaluation.group_gains import group_gains
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.other_outcomes import OtherOutcomeEvidence, other_outcomes, side_effects
from logged_bandits.evaluation.policy_counts import policy_notices, saw_these_rows
from logged_bandits.evaluation.policy_scoring import ScoredPolicies
from logged_bandits.evaluation.sensitivity import Sensitivity
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.intervals import Bounds, Intervals, Verdict, verdict_of
from logged_bandits.inference.terms import Term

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
    mean_dose: float | None = None
    shift: float | None = None
    new_item_share: float | None = None
    breakdown_gamma: float | None
    sensitivity: Sensitivity | None
    missing_outcome_bounds: Bounds | None
    gains_by: dict[str, Estimate]
    rows_by: dict[str, int]
    action_shares_by: dict[str, dict[str, float]]
    by_p_value: float | None
    other_outcomes: dict[str, OtherOutcomeEvidence]


class Comparison(NamedTuple):
    current_practice: Estimate
    policies: list[PolicyEvidence]
    baseline: BaselineEvidence | None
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
    """Each policy against the baseline, or else current practice. `estimator` gives the value, gain and verdict.

    `obstacle` says why no interval on this log holds, if that is known.
    """
    totals = scored.totals
    intervals = modelled.evidence.intervals(totals.tally, estimator=estimator)
    notices = precision_notices(intervals)
    baseline = None
    if scored.scorer.baseline and scored.rows.baseline and totals.baseline:
        assessed = assess_baseline(
            scored.scorer.baseline,
            scored.rows.baseline,
            totals.baseline,
            modelled,
            intervals=intervals,
            position=len(totals.policies),
        )
        baseline = assessed.evidence
        obstacle = obstacle or assessed.obstacle
        notices += assessed.notices
    policies = []
    for position, gain in enumerate(_gains(scored, intervals, seed)):
        policy, found = _evidence_for(
            position, modelled, scored, intervals, gain=gain, gammas=gammas, obstacle=obstacle
        )
        policies.append(policy)
        notices += found
    return Comparison(intervals.current_practice(), policies, baseline, notices)


class _Gain(NamedTuple):
    estimate: Estimate
    unsupported_share: float
    missing_outcome_bounds: Bounds | None


def _gains(scored: ScoredPolicies, intervals: Intervals, seed: int) -> Iterator[_Gain]:
    """Their intervals hold for all the policies at once."""
    policies = scored.totals.policies
    critical = intervals.critical_value_of_gains(len(policies), over_next=scored.rows.baseline is not None, seed=seed)
    for position, totals in enumerate(policies):
        own, at = intervals, position
        if totals.over_baseline:
            own, at = scored.rows.evidence.intervals(totals.over_baseline, estimator=intervals.estimator), 0
        yield _Gain(own.gain(critical, at), own.gain_without_support(at), own.missing_outcome_bounds(at, "gain"))


def _evidence_for(
    position: int,
    modelled: ModelledLog,
    scored: ScoredPolicies,
    intervals: Intervals,
    *,
    gain: _Gain,
    gammas: Sequence[float],
    obstacle: str | None,
) -> tuple[PolicyEvidence, list[Notice]]:
    log = modelled.log
    targets, baseline, evidence, _ = scored.rows
    name, target = list(targets.items())[position]
    totals = scored.totals.policies[position]
    weights = intervals.tally.weights[position]
    groups = scored.scorer.groups

    subject = f"Policy {name!r}"
    notices = policy_notices(subject, target, totals.counts, modelled)
    if trained_here := saw_these_rows(target, totals.counts):
        message = (
            f"{subject} was learned from rows of this log, so it gets no verdict. Evaluate it on new rows. If the same "
            "cases only came back, give one --time when learning and when evaluating."
        )
        notices.append(Notice("training_overlap", message))
    notices += evidence_notices(subject, intervals, position, log)
    others = other_outcomes(totals.others, evidence, intervals.estimator)
    notices += side_effects(subject, others, gain.estimate, log)
    reason = _TRAINED_ON_THESE_ROWS if trained_here else obstacle or no_verdict_reason(notices)
    bounds = None
    weights_recorded = log.roles.records_propensities and not target.reads_logged_action
    if not reason:
        reason = ESTIMATORS[intervals.estimator].why_no_verdict(recorded_propensities=weights_recorded)
        bounds = None if evidence.is_marginal else finite_sample_bounds(log, target, evidence, len(targets))
    sensitivity = None
    if gammas and not reason and not target.reads_logged_action:
        hidden_bias = hidden_bias_of_gain(evidence, target.assignment, baseline.assignment if baseline else None)
        sensitivity = hidden_bias.around(gain.estimate, gammas)
    parameters = {estimator: each[position] for estimator, each in scored.scorer.parameters.items()}
    by_group = group_gains(
        totals.groups, groups, log, evidence, scored_rows=log.census.cases, estimator=intervals.estimator
    )

    is_black_box = isinstance(target, BlackBox)
    shares_by = totals.group_choices.shares(groups, log) if totals.group_choices and groups else {}
    policy = PolicyEvidence(
        name=name,
        verdict=None if reason else verdict_of(gain.estimate, gain.unsupported_share),
        no_verdict_reason=reason,
        value=intervals.value(position),
        gain=gain.estimate,
        estimators={estimator: _by(estimator, scored, intervals).value(position) for estimator in parameters},
        estimator_parameters={estimator: value for estimator, value in parameters.items() if value is not None},
        finite_sample_bounds=bounds,
        effective_rows=weights.effective_rows,
        mean_weight=intervals.tally.mean(Term.WEIGHT, position).value,
        largest_weight_share=weights.largest / weights.total if weights.total else None,
        unsupported_share=intervals.tally.unsupported_share(position),
        action_shares={} if is_black_box else totals.counts.shares(log),
        **target.figures(totals.counts.own_means(log)),
        breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
        sensitivity=sensitivity,
        missing_outcome_bounds=None if reason else gain.missing_outcome_bounds,
        gains_by=by_group.gains,
        rows_by=by_group.rows,
        action_shares_by={group: {} for group in shares_by} if is_black_box else shares_by,
        by_p_value=None if reason else by_group.p_value,
        other_outcomes=others,
    )
    return policy, [*notices, *by_group.notices]


def _by(estimator: str, scored: ScoredPolicies, intervals: Intervals) -> Intervals:
    other = scored.totals.other_tally
    on_other = other is not None and scored.rows.evidence_for(estimator) is not scored.rows.evidence
    return replace(intervals, estimator=estimator, tally=other if other and on_other else intervals.tally)
