"""What the held-out rows say of the tested policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.intervals import Intervals, Verdict, verdict_of
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import Sensitivity, of_gain
from logged_bandits.learners.budget_curve import BudgetPoint, budget_curve
from logged_bandits.learners.constraints import Constraints, Spending
from logged_bandits.learners.held_out import ScoredHoldout
from logged_bandits.learners.procedure import PolicyFit


@dataclass(frozen=True, kw_only=True)
class Assessment:
    current_practice: Estimate
    verdict: Verdict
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
    notices: list[Notice]


def assess_policy(
    scored: ScoredHoldout, fit: PolicyFit, constraints: Constraints, *, gammas: Sequence[float], range_known: bool
) -> Assessment:
    """`range_known` says whether the outcome's limits were known before seeing the log."""
    totals = scored.totals
    evidence, _, costs, target = scored.rows
    intervals = Intervals.of(totals.policy, evidence)
    (gain,) = intervals.gains()
    unsupported = intervals.unsupported_share(0)
    verdict = verdict_of(gain, unsupported)
    net_gain = Intervals.of(totals.net, constraints.net(evidence, costs)).gains()[0] if totals.net else None
    hidden_bias = of_gain(evidence, target, deferred=1 - target.sum(axis=1))
    notices = precision_notices(intervals)
    notices += evidence_notices("The learned policy", intervals, 0, range_known=range_known)
    return Assessment(
        current_practice=intervals.current_practice(),
        verdict="not_shown" if verdict == "worse" else verdict,
        value=intervals.value(0),
        gain=gain,
        net_gain=net_gain,
        gain_over_best_action=Intervals.of(totals.over_untailored, evidence).gain_of_difference(0),
        spending=constraints.spending(evidence, target, costs),
        budget_curve=budget_curve(fit.tested.learned.rule, constraints, fit.task, scored.rows),
        effective_rows=totals.policy.weights[0].effective_rows,
        unsupported_share=unsupported,
        holdout_rows=totals.policy.rows.units,
        sensitivity=hidden_bias.around(gain, gammas),
        notices=notices,
    )
