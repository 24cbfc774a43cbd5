"""What the held-out rows say of the tested policies."""

from collections.abc import Sequence
from dataclasses import dataclass

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.merging import total
from logged_bandits.evaluation.baseline import BaselineEvidence, assess_baseline
from logged_bandits.evaluation.gains import OtherOutcomeEvidence, gain_of_part, other_outcomes, side_effects
from logged_bandits.evaluation.group_gains import group_gains
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import Sensitivity, hidden_bias_of_gain
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE, Bounds, Intervals, Verdict, verdict_of
from logged_bandits.learners.budget_curve import BudgetPoint, budget_curve
from logged_bandits.learners.constraints import Spending
from logged_bandits.learners.held_out import ScoredHoldout
from logged_bandits.learners.outcome_limits import judged
from logged_bandits.learners.over_time import (
    broken_limit_notices,
    falling_gain_notices,
    late_group_notices,
    latest_rows,
)
from logged_bandits.learners.procedure import PolicyFit


@dataclass(frozen=True, kw_only=True)
class BlockEvidence:
    method: str
    training_rows: int
    rows: int
    gain: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Assessment:
    """The fields are keys of result.json."""

    verdict: Verdict | None
    no_verdict_reason: str | None
    value: Estimate
    gain: Estimate
    net_verdict: Verdict | None
    net_gain: Estimate | None
    gain_over_best_action: Estimate
    against: str | None
    baseline: BaselineEvidence | None
    effective_rows: float
    unsupported_share: float
    holdout_rows: int
    blocks: list[BlockEvidence]
    by: str | None
    gains_by: dict[str, Estimate]
    rows_by: dict[str, int]
    by_p_value: float | None
    spending: Spending | None
    budget_curve: list[BudgetPoint]
    breakdown_gamma: float | None
    sensitivity: Sensitivity | None
    missing_outcome_bounds: Bounds | None
    other_outcomes: dict[str, OtherOutcomeEvidence]
    at_most: dict[str, float]
    at_least: dict[str, float]


def assess_policy(
    scored: ScoredHoldout,
    fit: PolicyFit,
    modelled: ModelledLog,
    *,
    gammas: Sequence[float],
    obstacle: str | None,
    refit_agreement: float | None,
) -> tuple[Assessment, Estimate, list[Notice]]:
    """Also return current practice's value on the same rows. `obstacle` is any known reason why no interval holds."""
    log = modelled.log
    scorer = scored.scorer
    totals = scored.totals
    rows = scored.rows
    evidence = rows.evidence
    values = evidence.intervals(totals.values)
    gains = evidence.intervals(total(totals.gains.values()))
    gain = gains.gain()
    by_group = group_gains(totals.groups, scorer.groups, log, evidence, scored_rows=totals.values.rows.units)

    notices = [
        *precision_notices(values),
        *evidence_notices("The learned policy", values, 0, log, with_gain=scorer.baseline is None),
        *by_group.notices,
    ]
    baseline = None
    if scored.baseline_rows and scored.baseline_counts:
        baseline, found = assess_baseline(scored.baseline_rows, scored.baseline_counts, modelled, values, position=1)
        notices += found
    notices += _untested_notices(gain, refit_agreement)
    latest = latest_rows(log, rows)
    late_groups = late_group_notices(log, rows, scorer.groups)
    notices += [*broken_limit_notices(rows, scorer.constraints, latest), *late_groups]
    if latest is not None:
        notices += falling_gain_notices(rows, evidence, latest, "gain")
    net_gain = None
    if totals.net_gains:
        net_evidence = scorer.constraints.net(evidence, rows.costs)
        net_gain = net_evidence.intervals(total(totals.net_gains.values())).gain()
        if latest is not None:
            notices += falling_gain_notices(rows, net_evidence, latest, "net gain")
    limits = scorer.constraints.outcome_limits
    intervals_hold = not (obstacle or no_verdict_reason(notices))
    others, broken = judged(other_outcomes(totals.others, evidence), limits, intervals_hold=intervals_hold)
    notices += [*broken, *side_effects("The learned policy", others, gain, log)]
    reason = obstacle or no_verdict_reason(notices)
    sensitivity = None if reason else hidden_bias_of_gain(evidence, rows.policy, rows.baseline).around(gain, gammas)

    assessment = Assessment(
        verdict=None if reason else _verdict(gain, gains),
        no_verdict_reason=reason,
        value=values.value(0),
        gain=gain,
        net_verdict=None if reason or net_gain is None else _verdict(net_gain, gains),
        net_gain=net_gain,
        gain_over_best_action=evidence.intervals(totals.over_untailored).gain(),
        against=scorer.baseline.name if scorer.baseline else None,
        baseline=baseline,
        effective_rows=totals.values.weights[0].effective_rows,
        unsupported_share=values.tally.unsupported_share(0),
        holdout_rows=sum(totals.block_rows.values()),
        blocks=[
            BlockEvidence(
                method=block.fitted.method,
                training_rows=len(block.task.sample),
                rows=totals.block_rows[position],
                gain=gain_of_part(totals.gains[position], totals.values.rows.units, evidence),
            )
            for position, block in enumerate(fit.blocks)
        ],
        by=scorer.groups.column if scorer.groups else None,
        gains_by=by_group.gains,
        rows_by=by_group.rows,
        by_p_value=None if reason or late_groups else by_group.p_value,
        spending=scorer.constraints.spending(evidence, rows.policy, rows.baseline, rows.costs),
        budget_curve=budget_curve(fit, scorer, rows),
        breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
        sensitivity=sensitivity,
        missing_outcome_bounds=None if reason else gains.missing_outcome_bounds(0, "gain"),
        other_outcomes=others,
        at_most={limit.column: limit.bound for limit in limits if limit.sign > 0},
        at_least={limit.column: limit.bound for limit in limits if limit.sign < 0},
    )
    return assessment, values.current_practice(), notices


def _untested_notices(gain: Estimate, refit_agreement: float | None) -> list[Notice]:
    """A tested gain of exactly 0 describes the saved policy only if the saved policy also copies the baseline."""
    if refit_agreement is None or refit_agreement >= 1 - MOST_UNSUPPORTED_SHARE or not gain.low == gain.high == 0:
        return []
    message = (
        "Every tested policy made the same decisions as the baseline, so the test could only give 0. The saved policy "
        f"was learned from the last rows too, and differs for {1 - refit_agreement:.0%} of cases. Test it on newer "
        "rows, with `evaluate`."
    )
    reason = "the tested policies were the baseline itself, so the comparison could only give 0"
    return [Notice("same_as_baseline", message, no_verdict_reason=reason)]


def _verdict(gain: Estimate, intervals: Intervals) -> Verdict:
    verdict = verdict_of(gain, intervals.gain_without_support())
    return "not_shown" if verdict == "worse" else verdict
