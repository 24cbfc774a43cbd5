"""What an evaluated policy did on a log, and what about that deserves a warning."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.hashing import row_keys
from logged_bandits.base.moments import Moments
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_kinds import AppliedPolicy
from logged_bandits.logs.agreement import plain_residuals
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import Matches
from logged_bandits.screening.chance import is_clear
from logged_bandits.screening.regression import Regression, standard_features
from logged_bandits.tables.labels import count_each

_LEAST_DISTINCT_SHARE = 0.8


class PolicyCounts(NamedTuple):
    """Those of several batches merge."""

    weight: np.ndarray  # (k,) the sampling weight that goes to each action.
    new_weight: float  # That goes to items which a catalogue's log never shows.
    never_logged: dict[str, None]
    matches: dict[str, Matches]
    notices: dict[object, Notice]
    barred_weight: float  # That goes to actions which are not allowed.
    dose_total: float  # Weighted, of the amounts that it gives.
    unshifted_weight: float  # Of the rows that a shift leaves alone.

    @classmethod
    def of(cls, target: AppliedPolicy, log: Log) -> Self:
        chosen = target.actions
        weight = log.sample.weight
        k = len(log.actions)
        new_weight = 0.0
        if target.choices or target.doses or target.of_logged is not None:
            totals = target.totals(weight, np.ones(log.cases, bool))
        elif isinstance(chosen, int):
            totals = (weight.sum() if log.roles.weight else log.cases) * (np.arange(k) == chosen)
        elif chosen.ndim == 1:
            totals = np.bincount(chosen, weight, k) if log.roles.weight else count_each(chosen, k)
        else:
            totals = np.ascontiguousarray(weight) @ chosen
        if target.choices and log.census.items:
            items, shares = target.choices
            new_weight = weight @ np.sum(
                shares * ((items < 0) | (log.census.items.rows[items.clip(min=0)] == 0)), axis=1
            )
        allowed = log.sample.allowed
        barred = 0.0 if allowed is None else float(weight @ np.sum(target.probabilities * ~allowed, axis=1))
        never_logged = dict.fromkeys(target.never_logged)
        dose_total = unshifted = 0.0
        if target.doses and log.sample.doses:
            dose_total = float(weight @ target.doses.means)
            unshifted = float(weight @ (target.doses.means == log.sample.doses.given)) if target.doses.shift else 0.0
        notices = by_kind(target.notices)
        return cls(totals, new_weight, never_logged, target.matches, notices, barred, dose_total, unshifted)

    def mean_dose(self, log: Log) -> float | None:
        return self.dose_total / log.census.cases if log.roles.dose else None

    def shares(self, log: Log) -> dict[str, float]:
        """Of the whole log, once these are its counts."""
        return log.census.by_label(self.weight / log.census.cases)


def saw_these_rows(target: AppliedPolicy, counts: PolicyCounts) -> bool:
    return target.training_rows is not None and target.training_rows.recognises(counts.matches)


def policy_notices(subject: str, target: AppliedPolicy, counts: PolicyCounts, modelled: ModelledLog) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = list(counts.notices.values())
    log = modelled.log
    if counts.never_logged:
        lack = "which its catalogue lacks" if log.items else f"but the log has only {quoted(log.actions)}"
        if log.sample.doses:
            lack = "and the log has no doses at or near that"
        message = f"{subject} takes {quoted(counts.never_logged)}, {lack}."
        notices.append(Notice("action_never_logged", message))
    if target.is_shift:
        notices += _shift_notices(subject, counts, log)
    if counts.barred_weight:
        message = (
            f"{subject} gives {max(counts.barred_weight / log.census.cases, 0.001):.1%} of cases an action that the "
            f"{log.roles.allowed_prefix!r} columns do not allow. It is scored as it stands."
        )
        notices.append(Notice("policy_breaks_allowed", message))
    if target.training_rows and target.training_rows.has_opposite_aim(log):
        aim, cure = ("raise", "Leave out") if log.roles.minimize else ("lower", "Add")
        message = (
            f"{subject} was learned to {aim} {log.roles.outcome!r}, and here the opposite counts as better. "
            f"{cure} --minimize, unless you mean that."
        )
        notices.append(Notice("opposite_aim", message))
    if _repeats_in_slots(target, log):
        message = (
            f"{subject} gives one item to several slots of the same case. Its value is that of each slot on its own, "
            "and not of a list that could be shown."
        )
        notices.append(Notice("repeats_in_slots", message))
    has_matrix = target.choices is None and target.of_logged is None
    if (
        log.scope != "part"
        and has_matrix
        and set(target.held_in) - set(log.features)
        and _predicts_action(target, modelled)
    ):
        message = (
            f"{subject} predicts the logged action beyond the features. It may rest on something that also "
            "shaped the outcome, which would bias its value. If it was known before the action, add its columns to "
            "--features."
        )
        reason = "the policy rests on something outside the features that goes with both the action and the outcome"
        is_biased = not log.roles.records_propensities and _predicts_outcome(target, modelled)
        notices.append(Notice("policy_predicts_action", message, no_verdict_reason=reason if is_biased else None))
    return notices


def _shift_notices(subject: str, counts: PolicyCounts, log: Log) -> list[Notice]:
    grid = log.roles.dose_grid
    assert grid is not None
    notices = []
    if counts.unshifted_weight:
        declare = "" if log.roles.dose_range else " If others are possible, declare them with --dose-range."
        message = (
            f"{subject} leaves {max(counts.unshifted_weight / log.census.cases, 0.001):.1%} of cases as they were, "
            f"since it would take them outside the doses from {grid.low:g} to {grid.high:g}.{declare}"
        )
        notices.append(Notice("shift_leaves_range", message))
    if log.roles.records_propensities:
        message = (
            f"{subject} needs the density of doses that were not given. Those were estimated, so it rests on the "
            "features holding all that swayed both the dose and the outcome."
        )
        notices.append(Notice("other_propensities_estimated", message))
    return notices


def _repeats_in_slots(target: AppliedPolicy, log: Log) -> bool:
    """Rows with the same features are taken for one case."""
    if log.roles.slot is None or target.choices is None or target.choices.items.shape[1] > 1:
        return False
    items = target.choices.items
    if len(log.census.slots) > 1 and not np.ptp(items):
        return True
    with_slot = np.hstack([log.sample.x, items])
    without_slot = np.delete(with_slot, log.encoder.columns_of([log.roles.slot]), axis=1)
    placed, given = (len(np.unique(row_keys(one))) for one in (with_slot, without_slot))
    return given < _LEAST_DISTINCT_SHARE * placed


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
