"""From the totals of the policies that a user gave to each one's value, gain and verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import ALPHA, Estimate
from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox, saw_these_rows
from logged_bandits.evaluation.baseline import BaselineEvidence, assess_baseline, left_out_notices
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import OtherOutcomeEvidence, other_outcomes, side_effects
from logged_bandits.evaluation.group_gains import group_gains
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.monitoring import changing_gain_notices
from logged_bandits.evaluation.notices import evidence_notices, policy_notices, precision_notices
from logged_bandits.evaluation.policy_scoring import ScoredPolicies
from logged_bandits.evaluation.sensitivity import Sensitivity, hidden_bias_of_gain
from logged_bandits.inference.bounds import bernstein_bound, likelihood_bound, log_smoothing_bound
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.intervals import Bounds, Intervals, Verdict, verdict_of
from logged_bandits.inference.looks import Fixed
from logged_bandits.inference.terms import Term
from logged_bandits.logs.log import Log

_TRAINED_ON_THESE_ROWS = "the policy was learned from rows of this log, so its value here would be too optimistic"
_MOST_ROWS_FOR_LIKELIHOOD = 200_000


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
    rows, totals = scored.rows, scored.totals
    count = len(totals.policies)
    by_estimator = {
        name: modelled.evidence.intervals(totals.tallies[ESTIMATORS[name].marginal], estimator=name)
        for name in scored.scorer.parameters
    }
    intervals = by_estimator[estimator]
    notices = precision_notices(intervals)
    baseline = None
    if rows.baseline and totals.baseline:
        baseline, found = assess_baseline(rows.baseline, totals.baseline, modelled, intervals, position=count)
        found += left_out_notices(rows.baseline.baseline.name, baseline)
        obstacle = obstacle or no_verdict_reason(found)
        notices += found
    # The intervals of the gains hold for all the policies at once.
    critical = intervals.critical_value_of_gains(count, over_next=rows.baseline is not None, seed=seed)
    policies = []
    for position in range(count):
        policy, found = _evidence_for(
            position, modelled, scored, intervals, by_estimator, critical=critical, gammas=gammas, obstacle=obstacle
        )
        policies.append(policy)
        notices += found
    return Comparison(intervals.current_practice(), policies, baseline, notices)


def _evidence_for(
    position: int,
    modelled: ModelledLog,
    scored: ScoredPolicies,
    intervals: Intervals,
    by_estimator: Mapping[str, Intervals],
    *,
    critical: float,
    gammas: Sequence[float],
    obstacle: str | None,
) -> tuple[PolicyEvidence, list[Notice]]:
    log = modelled.log
    targets, baseline, evidence = scored.rows.targets, scored.rows.baseline, scored.rows.evidence
    name, target = list(targets.items())[position]
    totals = scored.totals.policies[position]
    weights = intervals.tally.weights[position]
    groups = scored.scorer.groups
    gains, at = intervals, position
    if totals.over_baseline:
        gains, at = evidence.intervals(totals.over_baseline, estimator=intervals.estimator), 0
    gain = gains.gain(critical, at)

    subject = f"Policy {name!r}"
    notices = policy_notices(subject, target, totals.counts, modelled)
    if trained_here := saw_these_rows(target, totals.counts):
        message = (
            f"{subject} was learned from rows of this log, so it gets no verdict. Evaluate it on new rows. If the same "
            "cases only came back, give one --time when learning and when evaluating."
        )
        notices.append(Notice("training_overlap", message))
    notices += evidence_notices(subject, intervals, position, log, with_gain=baseline is None)
    notices += changing_gain_notices(subject, modelled, evidence, target.assignment, baseline and baseline.assignment)
    others = other_outcomes(totals.others, evidence, intervals.estimator)
    notices += side_effects(subject, others, gain, log)
    reason = _TRAINED_ON_THESE_ROWS if trained_here else obstacle or no_verdict_reason(notices)
    bounds = None
    weights_recorded = log.roles.records_propensities and not target.reads_logged_action
    if not reason:
        reason = ESTIMATORS[intervals.estimator].why_no_verdict(recorded_propensities=weights_recorded)
        bounds = None if evidence.is_marginal else _finite_sample_bounds(log, target, evidence, len(targets))
    sensitivity = None
    if gammas and not reason and not target.reads_logged_action:
        hidden_bias = hidden_bias_of_gain(evidence, target.assignment, baseline.assignment if baseline else None)
        sensitivity = hidden_bias.around(gain, gammas)
    parameters = {estimator: each[position] for estimator, each in scored.scorer.parameters.items()}
    by_group = group_gains(
        totals.groups, groups, log, evidence, scored_rows=log.census.cases, estimator=intervals.estimator
    )

    is_black_box = isinstance(target, BlackBox)
    shares_by = totals.group_choices.shares(groups, log) if totals.group_choices and groups else {}
    policy = PolicyEvidence(
        name=name,
        verdict=None if reason else verdict_of(gain, gains.gain_without_support(at)),
        no_verdict_reason=reason,
        value=intervals.value(position),
        gain=gain,
        estimators={estimator: one.value(position) for estimator, one in by_estimator.items()},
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
        missing_outcome_bounds=None if reason else gains.missing_outcome_bounds(at, "gain"),
        gains_by=by_group.gains,
        rows_by=by_group.rows,
        action_shares_by={group: {} for group in shares_by} if is_black_box else shares_by,
        by_p_value=None if reason else by_group.p_value,
        other_outcomes=others,
    )
    return policy, [*notices, *by_group.notices]


def _finite_sample_bounds(
    log: Log, target: AppliedPolicy, evidence: Evidence, n_policies: int
) -> dict[str, float | None] | None:
    """The worst that the value can be, for all the policies at once. None where the bounds' conditions fail."""
    rows = log.cases
    defers = target.deferred is not None and target.deferred.any()
    if log.scope != "whole":  # The bounds do not come from sums that merge.
        return None
    if not isinstance(evidence.interval, Fixed):  # They are for one look at independent rows.
        return None
    plain_rows = not (log.clustered or log.roles.weight or log.census.keeps_missing_outcomes)
    plain_rows &= evidence.outcome_type.correction is None
    if log.propensity is None or log.known_range is None or not plain_rows or defers or rows < 2:
        return None
    inputs = target.terms(evidence).inputs
    span = inputs.best - inputs.worst
    error = ALPHA / n_policies
    cap = np.sqrt(rows)
    weight = inputs.weight
    reward = (inputs.outcome - inputs.worst) / span
    largest = np.inf
    if log.all_propensities is not None and np.min(inputs.mass) > 1 - 1e-9:
        largest = (target.probabilities / log.all_propensities.clip(min=1e-300)).max()
    bounds = {
        "log_smoothing": log_smoothing_bound(weight, reward, 1 / cap, error),
        "bernstein": bernstein_bound(np.minimum(weight, cap) * reward, cap, error),
        "empirical_likelihood": (
            likelihood_bound(weight, reward, (0, max(largest, 1)), error) if rows <= _MOST_ROWS_FOR_LIKELIHOOD else None
        ),
    }
    return {
        name: None if bound is None else inputs.worst + span * np.clip(bound, 0, 1) for name, bound in bounds.items()
    }
