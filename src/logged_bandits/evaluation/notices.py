"""Saying what weakens the evidence for a policy."""

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.errors import Notice, NoticeLevel
from logged_bandits.base.moments import Moments
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.applied_policy import AppliedPolicy, PolicyCounts
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE, Intervals
from logged_bandits.inference.terms import Term
from logged_bandits.logs.agreement import plain_residuals
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import is_clear
from logged_bandits.screening.regression import Regression, standard_features

CONTRADICTED = "the recorded propensities disagree with how often the actions were taken"
_FEW_EFFECTIVE_ROWS = 100
_CONTRADICTION = 4.5  # Standard errors.
_ROUNDING = 0.02  # A mean weight may be off by this much because the propensities were rounded.
_MENDED_BY_MODEL = 0.1  # And by this much, where an outcome model corrects for it.


def level_of_unsupported(share: float) -> NoticeLevel:
    """A share that is too small to affect the verdict needs no action."""
    return "warning" if share > MOST_UNSUPPORTED_SHARE else "note"


def evidence_notices(
    subject: str, intervals: Intervals, policy: int, log: Log, *, with_gain: bool = False
) -> list[Notice]:
    """`subject` names the policy at the start of a sentence. `with_gain` if that over current practice is given."""
    notices = []
    share = intervals.tally.unsupported_share(policy)
    effective = intervals.tally.weights[policy].effective_rows
    lowest, highest = intervals.outcome_range
    if share > 0:
        declare = "" if log.known_range else ", the range observed; you can declare it with --outcome-range"
        or_unseen = log.roles.outcome_kind.or_unobservable
        message = (
            f"{subject} lacks overlap for {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of cases: the log "
            f"practically never gives similar cases the action in question{or_unseen}. The interval allows those "
            f"cases any outcome ({lowest:g} to {highest:g}{declare})."
        )
        notices.append(Notice("unsupported_rows", message, level=level_of_unsupported(share), subject=subject))
    if intervals.tally.supported_mass(policy).value > 1e-9 and effective < _FEW_EFFECTIVE_ROWS:
        message = (
            f"{subject} rests on an effective sample size of only {effective:.0f} rows, so its estimate is imprecise. "
            "Log more rows with the actions in question."
        )
        notices.append(Notice("few_effective_rows", message, subject=subject))
    if intervals.is_sparse(policy, with_gain=with_gain):
        message = (
            f"{subject} has a wider interval than the normal approximation gives, to allow for few rows, events or "
            "clusters, or a skewed outcome."
        )
        notices.append(Notice("sparse_evidence", message, level="note", subject=subject))
    if intervals.rests_on_unsure_models(policy):
        message = (
            f"{subject} rests on outcome and propensity models that both miss some of the confounding. Its interval "
            "is widened to allow for that bias. Recorded propensities or more rows would narrow it."
        )
        notices.append(Notice("models_disagree", message, subject=subject))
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
    found = f"{subject} has importance weights that average {mean:.3f}, not {mean - gap:.3f}"
    if not abs(gap) > ndtri(1 - 0.00135 / len(intervals.tally.weights)) * error + 1e-9:
        return []
    if missing := intervals.missing_weight(policy):
        cure = "Check the propensities" if log.roles.records_propensities else "Try a policy nearer to current practice"
        message = (
            f"{found}. So no logged row represents at least {missing:.1%} of its decisions, and the interval allows "
            f"those any outcome. Either those actions were very rare, or the propensities are off. {cure}."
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


def policy_notices(subject: str, target: AppliedPolicy, counts: PolicyCounts, modelled: ModelledLog) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = list(counts.notices.values())
    log = modelled.log
    if counts.never_logged:
        message = f"{subject} takes {quoted(counts.never_logged)}, {target.why_never_logged}."
        notices.append(Notice("action_never_logged", message))
    notices += target.own_notices(subject, counts.own_means(log))
    if counts.barred_weight:
        message = (
            f"{subject} gives {max(counts.barred_weight / log.census.cases, 0.001):.1%} of cases an action that the "
            f"{log.roles.allowed_prefix!r} columns rule out. It is evaluated as it is, including those decisions."
        )
        notices.append(Notice("policy_breaks_allowed", message))
    if target.origin.training and target.origin.training.rows.has_opposite_aim(log):
        aim, cure = ("raise", "Leave out") if log.roles.minimize else ("lower", "Add")
        message = (
            f"{subject} was learned to {aim} {log.roles.outcome!r}, and here the opposite counts as better. "
            f"{cure} --minimize, unless you mean that."
        )
        notices.append(Notice("opposite_aim", message))
    can_be_tested = log.scope != "part" and target.shows_label_shares
    if can_be_tested and set(target.origin.held_in) - set(log.features) and _predicts_action(target, modelled):
        message = (
            f"{subject} predicts the logged action beyond the features. It may use an unmeasured confounder, which "
            "would bias its value. If its inputs were known before the action, add them to --features."
        )
        reason = "the policy uses a confounder that is not among the features"
        is_biased = not log.roles.records_propensities and _predicts_outcome(target, modelled)
        notices.append(Notice("policy_predicts_action", message, no_verdict_reason=reason if is_biased else None))
    return notices


def _predicts_outcome(target: AppliedPolicy, modelled: ModelledLog) -> bool:
    """Do the policy's choices go with the outcome, beyond the features and the action?"""
    log = modelled.log
    sample = log.adjusting
    seen = sample.observed
    predicted = modelled.evidence.predicted
    expected = [] if predicted is None else [modelled.evidence.without_cluster_levels().expected]
    known = np.column_stack([standard_features(sample)[1], plain_residuals(sample), *expected])
    z = Regression(known[seen]).z(target.shares[seen], sample.outcome[seen, None], sample.group[seen])
    return bool(is_clear(z).any())


def _predicts_action(target: AppliedPolicy, modelled: ModelledLog) -> bool:
    """A score test: do the policy's choices go with the part of the logged actions that the features leave open?"""
    log = modelled.log
    logging = modelled.nuisances.logging
    centred = target.shares - target.shares.mean(axis=0)
    logged = centred[log.sample.logged]
    expected = log.all_propensities if logging.estimated is None else logging.estimated
    terms = (
        logged / logging.propensity - centred.sum(axis=1)
        if expected is None
        else logged - (centred * expected).sum(axis=1)
    )
    moments = Moments.of({"agreement": terms}, log.sample.group)
    return abs(moments.means[0]) > 4 * moments.std_error(moments.mean("agreement")) + 1e-9
