"""Saying what weakens the evidence for a policy."""

from scipy.special import ndtri

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.intervals import Intervals

_FEW_EFFECTIVE_ROWS = 100


def evidence_notices(subject: str, intervals: Intervals, policy: int, *, range_known: bool) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = []
    share = intervals.unsupported_share(policy)
    effective = intervals.tally.weights[policy].effective_rows
    if share > 0:
        low, high = intervals.outcome_range
        ends = f"{low:g} to {high:g}" + ("" if range_known else ", the range observed; declare it with --outcome-range")
        message = (
            f"{subject} gives {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of cases an action that the log "
            f"practically never gives to such cases. The interval allows them any outcome ({ends})."
        )
        notices.append(Notice("unsupported_rows", message))
    if intervals.tally.supported_mass(policy).value > 1e-9 and effective < _FEW_EFFECTIVE_ROWS:
        message = (
            f"{subject} rests on an effective sample size of only {effective:.0f} rows. Log more cases that follow it."
        )
        notices.append(Notice("few_effective_rows", message))
    if intervals.is_sparse(policy):
        message = (
            f"{subject} has too few effective rows, events or clusters for a normal interval, so a wider one may be "
            "given."
        )
        notices.append(Notice("sparse_evidence", message))
    value = intervals.value(policy).value
    lowest, highest = intervals.outcome_range
    if value is not None and abs(value - (lowest + highest) / 2) > 0.55 * (highest - lowest) > 0:
        message = (
            f"{subject} has an estimate outside the outcome's range, from a few huge weights. "
            "Go by its interval, or try --estimator sndr."
        )
        notices.append(Notice("impossible_value", message))
    gap, error = intervals.weight_gap(policy)
    mean = intervals.tally.mean((policy, "weight")).value
    if missing := intervals.missing_weight(policy):
        message = (
            f"{subject} has weights that average {mean:.3f}, not {mean - gap:.3f}: no logged row stands in for "
            f"{missing:.1%} of it, so the effective sample misses that part, and the interval allows it any outcome. "
            "Either such actions were very rare, or the propensities are wrong."
        )
        notices.append(Notice("missing_weight", message))
    elif abs(gap) > max(
        ndtri(1 - 0.00135 / len(intervals.tally.weights)) * error, min(0.02, intervals.tolerated_shortfall)
    ):
        message = (
            f"{subject} has weights that average {mean:.3f}, not {mean - gap:.3f}. The propensities may be wrong, or "
            "the policy may use something that shaped the logged choices and is not among the features."
        )
        notices.append(Notice("mean_weight_off", message))
    return notices


def precision_notices(intervals: Intervals) -> list[Notice]:
    if intervals.excess < 1.05:
        return []
    rows = round(intervals.tally.rows.units / intervals.excess)
    message = (
        "The error of estimated propensities does not shrink with every further row, so the intervals are as wide as "
        f"{rows:,} rows would give. Recorded propensities (--propensity) lift this limit."
    )
    return [Notice("precision_limited", message)]
