"""What an evaluated policy did on a log, and what about that deserves a warning."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.moments import Moments
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.logs.agreement import plain_residuals
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import Matches
from logged_bandits.screening.chance import is_clear
from logged_bandits.screening.regression import Regression, standard_features


class PolicyCounts(NamedTuple):
    """Those of several batches merge."""

    weight: np.ndarray  # (k,) the sampling weight that goes to each action.
    never_logged: dict[str, None]
    matches: dict[str, Matches]
    notices: dict[object, Notice]
    barred_weight: float  # That goes to actions which are not allowed.
    own_sums: dict[str, float]

    @classmethod
    def of(cls, target: AppliedPolicy, log: Log) -> Self:
        allowed, training = log.sample.allowed, target.origin.training
        barred = 0.0 if allowed is None else float(log.sample.weight @ np.sum(target.probabilities * ~allowed, axis=1))
        matches = training.matches if training else {}
        notices = by_kind(target.origin.notices)
        return cls(target.totals(), dict.fromkeys(target.never_logged), matches, notices, barred, target.own_sums())

    def own_means(self, log: Log) -> dict[str, float]:
        """Of the whole log, once these are its counts; as are the `shares`."""
        return {name: total / log.census.cases for name, total in self.own_sums.items()}

    def shares(self, log: Log) -> dict[str, float]:
        return log.census.by_name(self.weight / log.census.cases)


def saw_these_rows(target: AppliedPolicy, counts: PolicyCounts) -> bool:
    return target.origin.training is not None and target.origin.training.rows.recognises(counts.matches)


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
            f"{log.roles.allowed_prefix!r} columns do not allow. It is scored as it stands."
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
            f"{subject} predicts the logged action beyond the features. It may rest on something that also "
            "shaped the outcome, which would bias its value. If it was known before the action, add its columns to "
            "--features."
        )
        reason = "the policy rests on something outside the features that goes with both the action and the outcome"
        is_biased = not log.roles.records_propensities and _predicts_outcome(target, modelled)
        notices.append(Notice("policy_predicts_action", message, no_verdict_reason=reason if is_biased else None))
    return notices


def _predicts_outcome(target: AppliedPolicy, modelled: ModelledLog) -> bool:
    """Do the policy's choices go with the outcome, beyond the features and the action?"""
    log = modelled.log
    sample = log.adjusting
    seen = sample.observed
    predicted = modelled.evidence.predicted
    expected = [] if predicted is None else [modelled.evidence.expected]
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
