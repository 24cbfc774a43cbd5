"""What the held-out rows say of the tested policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.intervals import Bounds, Intervals, Verdict, verdict_of
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import Sensitivity, of_gain
from logged_bandits.learners.budget_curve import BudgetPoint, budget_curve
from logged_bandits.learners.constraints import Constraints, Spending
from logged_bandits.learners.held_out import ScoredHoldout
from logged_bandits.learners.procedure import PolicyFit
from logged_bandits.logs.log import Log


@dataclass(frozen=True, kw_only=True)
class Assessment:
    current_practice: Estimate
    verdict: Verdict | None
    no_verdict_reason: str | None
    value: Estimate
    gain: Estimate
    net_gain: Estimate | None
    gain_over_best_action: Estimate
    spending: Spending | None
    budget_curve: list[BudgetPoint]
    effective_rows: float
    unsupported_share: float
    holdout_rows: int
    sensitivity: Sensitivity | None
    missing_outcome_bounds: Bounds | None
    notices: list[Notice]


def assess_policy(
    scored: ScoredHoldout,
    fit: PolicyFit,
    constraints: Constraints,
    log: Log,
    *,
    gammas: Sequence[float],
    obstacle: str | None,
) -> Assessment:
    """`obstacle` says why no interval on this log holds, if that is known."""
    totals = scored.totals
    evidence, _, costs, target = scored.rows
    intervals = Intervals.of(totals.policy, evidence)
    (gain,) = intervals.gains()
    unsupported = intervals.unsupported_share(0)
    verdict = verdict_of(gain, unsupported)
    net_gain = Intervals.of(totals.net, constraints.net(evidence, costs)).gains()[0] if totals.net else None
    hidden_bias = of_gain(evidence, target, deferred=1 - target.sum(axis=1))
    notices = precision_notices(intervals)
    notices += evidence_notices("The learned policy", intervals, 0, log)
    reason = obstacle or no_verdict_reason(notices)
    return Assessment(
        current_practice=intervals.current_practice(),
        verdict=None if reason else "not_shown" if verdict == "worse" else verdict,
        no_verdict_reason=reason,
        value=intervals.value(0),
        gain=gain,
        net_gain=net_gain,
        gain_over_best_action=Intervals.of(totals.over_untailored, evidence).gain_of_difference(0),
        spending=constraints.spending(evidence, target, costs),
        budget_curve=budget_curve(fit.tested.learned.rule, constraints, fit.task, scored.rows),
        effective_rows=totals.policy.weights[0].effective_rows,
        unsupported_share=unsupported,
        holdout_rows=totals.observed_rows,
        sensitivity=None if reason else hidden_bias.around(gain, gammas),
        missing_outcome_bounds=None if reason else intervals.missing_outcome_bounds(0, "gain"),
        notices=notices,
    )
