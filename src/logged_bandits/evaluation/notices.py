"""Saying what weakens the evidence for a policy."""

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.errors import Notice
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.terms import Term
from logged_bandits.logs.log import Log

CONTRADICTED = "the recorded propensities disagree with how often the actions were taken"
_FEW_EFFECTIVE_ROWS = 100
_CONTRADICTION = 4.5  # Standard errors.
_ROUNDING = 0.02  # A mean weight may be off by this much because the propensities were rounded.
_MENDED_BY_MODEL = 0.1  # And by this much, where an outcome model corrects for it.


def evidence_notices(subject: str, intervals: Intervals, policy: int, log: Log) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = []
    share = intervals.tally.unsupported_share(policy)
    effective = intervals.tally.weights[policy].effective_rows
    lowest, highest = intervals.outcome_range
    if share > 0:
        declare = "" if log.known_range else ", the range observed; declare it with --outcome-range"
        or_unseen = log.roles.outcome_kind.or_unobservable
        message = (
            f"{subject} gives {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of cases an action that the log "
            f"practically never gives to such cases{or_unseen}. The interval allows them any outcome ({lowest:g} to "
            f"{highest:g}{declare})."
        )
        notices.append(Notice("unsupported_rows", message))
    if intervals.tally.supported_mass(policy).value > 1e-9 and effective < _FEW_EFFECTIVE_ROWS:
        message = (
            f"{subject} rests on an effective sample size of only {effective:.0f} rows. Log more cases that follow it."
        )
        notices.append(Notice("few_effective_rows", message))
    if intervals.is_sparse(policy):
        message = (
            f"{subject} has too few effective rows, events or clusters, or too skewed an outcome, for a normal "
            "interval, so a wider one is given."
        )
        notices.append(Notice("sparse_evidence", message))
    if intervals.rests_on_unsure_models(policy):
        message = (
            f"{subject} rests on models that the log leaves unsure, so some confounding may be left, and the interval "
            "allows for that. Recorded propensities, more rows, or features in simpler forms would narrow it."
        )
        notices.append(Notice("models_disagree", message))
    notices += _weight_notices(subject, intervals, policy, log)
    value = intervals.value(policy).value
    if value is not None and abs(value - (lowest + highest) / 2) > 0.55 * (highest - lowest) > 0:
        message = f"{subject} has an estimate outside the outcome's range, from huge weights. Try --estimator sndr."
        reason = "an estimate lies outside the outcome's range, so its weights cannot be trusted"
        notices.append(Notice("impossible_value", message, no_verdict_reason=reason))
    return notices


def _weight_notices(subject: str, intervals: Intervals, policy: int, log: Log) -> list[Notice]:
    """If the propensities are right and nothing lacks support, the weights average to the policy's mass."""
    gap, error = intervals.sampling.weight_gap(policy)
    mean = intervals.tally.mean(Term.WEIGHT, policy).value
    found = f"{subject} has weights that average {mean:.3f}, not {mean - gap:.3f}"
    if not abs(gap) > ndtri(1 - 0.00135 / len(intervals.tally.weights)) * error + 1e-9:
        return []
    if missing := intervals.missing_weight(policy):
        message = (
            f"{found}: no logged row stands in for at least {missing:.1%} of it, so the effective sample misses that "
            "part, and the interval allows it any outcome. Either such actions were very rare, or the propensities "
            "are wrong."
        )
        return [Notice("missing_weight", message)]
    if abs(gap) <= _ROUNDING:
        return []
    message = (
        f"{found}. The propensities may be wrong, or the policy may use something that shaped the logged choices and "
        "is not among the features."
    )
    tolerated = _MENDED_BY_MODEL if ESTIMATORS[intervals.estimator].uses_model else _ROUNDING
    contradicted = log.propensities_testable and abs(gap) > np.maximum(_CONTRADICTION * error, tolerated)
    return [Notice("mean_weight_off", message, no_verdict_reason=CONTRADICTED if contradicted else None)]


def precision_notices(intervals: Intervals) -> list[Notice]:
    if intervals.excess < 1.05:
        return []
    rows = round(intervals.tally.rows.units / intervals.excess)
    message = (
        "The error of estimated propensities does not shrink with every further row, so the intervals are as wide as "
        f"{rows:,} rows would give. Recorded propensities (--propensity) lift this limit."
    )
    return [Notice("precision_limited", message)]
