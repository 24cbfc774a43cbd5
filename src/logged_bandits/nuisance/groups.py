"""Finding the groups, such as sites or users, that sway the action by more than chance and the features explain."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import draws
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.agreement import WHOLE_GROUPS, Agreement, group_sums, plain_residuals
from logged_bandits.logs.feature import FEW_LEVELS, MOST_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import cross_fit
from logged_bandits.nuisance.fold_plans import StratifiedFolds
from logged_bandits.nuisance.group_outcomes import (
    outcomes_follow_others,
    outcomes_sway_later_actions,
    weights_distort_shares,
)
from logged_bandits.nuisance.response import with_losses_by_cluster
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.sources.source import LogSource

# In standard errors. Missing a group biases the answer, while adjusting needlessly only costs some precision.
_WORTH_A_MODEL = 1.0
_SWAYS = 2.0
_BEYOND_DOUBT = 4.0  # For a column that may be no group at all.
_ROUGH = 0.1  # The least part of the differences between a code's values that is no trend.
_BENDS_OF_THRESHOLDS = 4  # The largest are left out: a measure may have a threshold, or a special value at an end.
_PLENTY_OF_ROWS = 200
_ROWS_TO_SEE_REPEATS = 5000
_MOST_MEANS = 10
_MOST_CELLS = 200_000  # Rows times actions, in one test.


@dataclass(frozen=True, eq=False)
class _Candidate:
    column: str
    group: np.ndarray  # (n,) numbered from 0.
    is_number: bool  # Whether the features hold it as a number.
    needed: float
    agreement: Agreement  # Before the features are allowed for.


def with_groups_adjusted(source: LogSource, seed: int) -> LogSource:
    """Recorded propensities need no such help, and shares that came after an outcome could only harm them."""
    log = source.log
    if log.scope == "part" or log.items:
        return source
    notices = []
    is_estimated = not log.roles.records_propensities
    for candidate in sorted(_candidates(log), key=lambda one: -one.agreement.z):
        column = candidate.column
        if candidate.agreement.correlation > WHOLE_GROUPS:
            if column != log.roles.cluster and candidate.agreement.z > _BEYOND_DOUBT and _left_to_chance(log):
                notices.append(_undeclared_cluster(column))
        elif is_estimated and not _models_know(log, candidate) and _sways(candidate, source.log, seed):
            shares = source.group_shares(column, partial(_rows_to_average, _columns_to_average(log, column)))
            source = source.changed(groups=(*source.log.groups, shares))
            if outcomes_sway_later_actions(log, candidate.group):
                notices.append(_feedback(column))
            if log.roles.weight and weights_distort_shares(log.sample, candidate.group):
                notices.append(_distorted_shares(column))
    return with_losses_by_cluster(source).changed(warnings=(*notices, *log.warnings))


def _rows_to_average(columns: np.ndarray, log: Log) -> tuple[Sample, np.ndarray | None]:
    sample = log.with_time
    return replace(sample, x=sample.x[:, columns]), log.choice_sets


def _candidates(log: Log) -> list[_Candidate]:
    identifiers = [one.column for one in log.warnings if one.column and _may_name_groups(one.code, one.column, log)]
    columns = dict.fromkeys([*([log.roles.cluster] if log.roles.cluster else []), *identifiers])
    numbers = {}
    if not log.roles.records_propensities:
        for values, (feature, _) in zip(log.sample.x.T, log.encoder.columns, strict=True):
            if feature.kind == "category":
                columns[feature.name] = None
            elif _repeats(values):
                exact = np.nanmax(np.abs(values), initial=0) < 2**53
                numbers[feature.name] = values if exact else read_groups(log.table, feature.name)
        if log.roles.time and log.time is not None and _repeats(log.time):
            numbers[log.roles.time] = log.time
    if not (columns or numbers):
        return []
    residuals = plain_residuals(log.sample)
    found = []
    for column in (*columns, *(name for name in numbers if name not in columns)):
        declared = column == log.roles.cluster
        is_number = column not in columns
        group = np.unique(numbers[column] if is_number else read_groups(log.table, column), return_inverse=True)[1]
        sizes = np.bincount(group)
        if (len(sizes) <= FEW_LEVELS and not declared) or len(sizes) == log.cases:
            continue
        agreement = Agreement.of(residuals, group, _units(log, column))
        needed = _BEYOND_DOUBT if is_number or not (declared or np.mean(sizes[group] > 1) > 0.5) else _SWAYS
        # A feature can mask a group's pull, so the user's own cluster is always given a model.
        worth_a_model = declared or agreement.z > (_WORTH_A_MODEL if needed == _SWAYS else needed)
        if worth_a_model and (not is_number or _acts_as_code(residuals, group)):
            found.append(_Candidate(column, group, is_number, needed, agreement))
    return found


def _may_name_groups(code: str, column: str, log: Log) -> bool:
    """Of a column that was left out. The sites of a cluster trial give away the action, but are far more than those."""
    if code not in ("action_leak", "after_action"):
        return code in ("repeated_id", "id_column")
    sizes = log.table.labels(column).counts
    return len(sizes) > 2 * len(log.actions) and sizes.max() < log.cases / 4


def _repeats(values: np.ndarray) -> bool:
    some = values[:_ROWS_TO_SEE_REPEATS]
    return len(np.unique(some)) < 0.99 * len(some)


def _units(log: Log, column: str) -> np.ndarray | None:
    """Rows that belong together agree anyway, which is no sign of a wider group."""
    return log.sample.group if log.clustered and column != log.roles.cluster else None


def _acts_as_code(residuals: np.ndarray, group: np.ndarray) -> bool:
    """Do the actions jump about from each value of a number to the next, where a measure's would change gradually?"""
    sizes = np.bincount(group)
    means = group_sums(residuals, group) / sizes[:, None]
    within = residuals - means[group]
    covariance = within.T @ within / (len(group) - len(sizes))
    if (noise := np.trace(covariance)) < 1e-12:
        return bool(np.mean(np.any(np.abs(np.diff(means, axis=0)) > 0.5, axis=1)) > 0.2)
    bends = np.sum(np.diff(means, 2, axis=0) ** 2, axis=1) / np.convolve(1 / sizes, [1, 4, 1], "valid") / noise
    bends = np.sort(bends)[:-_BENDS_OF_THRESHOLDS]
    error = 2 * np.sqrt(np.sum(covariance**2) / len(bends)) / noise  # Neighbouring bends share two of their values.
    spread = np.sum(sizes @ means**2) / (len(sizes) - 1) / noise
    # In a large log a gentle curve shows too, but it is a small part of the differences between the values.
    return bool(bends.mean() - 1 > max(_BEYOND_DOUBT * error, _ROUGH * (spread - 1)))


def _models_know(log: Log, candidate: _Candidate) -> bool:
    """Whether nearly every row's level has an indicator, and rows enough to learn its pull from."""
    sizes = np.bincount(candidate.group)
    is_category = candidate.column in log.encoder.names and not candidate.is_number
    return is_category and len(sizes) <= MOST_LEVELS and np.mean(sizes[candidate.group] < _PLENTY_OF_ROWS) < 0.02


def _left_to_chance(log: Log) -> bool:
    """Unless recorded propensities near 1 explain why a group's rows agree."""
    shares = np.bincount(log.sample.action) / log.cases
    return log.propensity is None or bool(np.mean(1 - log.propensity) > (1 - shares @ shares) / 2)


def _sways(candidate: _Candidate, log: Log, seed: int) -> bool:
    """Do its rows still agree, once a model that never saw their group has explained what it can?

    A number with plenty of rows for each value may be a score, whose values a model can learn one by one. It is left
    to the models if they then err no more on a value than that value's own mean would, as with an indicator.
    """
    if candidate.column == log.roles.cluster and candidate.group.max() + 1 <= FEW_LEVELS:
        return candidate.agreement.z > candidate.needed  # Too few to fit a model across.
    share = _MOST_CELLS / log.sample.available.size
    rows = np.flatnonzero(draws(candidate.group, seed=seed, purpose="group test") < share)
    if len(np.unique(candidate.group[rows])) <= FEW_LEVELS:
        rows = np.flatnonzero(draws(log.position, seed=seed, purpose="group test") < share)
    sample = log.for_propensities(() if candidate.is_number else (candidate.column,))
    sample = replace(sample, group=candidate.group).take(rows)
    rows_per_value = len(rows) / len(np.unique(sample.group))
    learnable = candidate.is_number and rows_per_value >= _PLENTY_OF_ROWS
    folds = StratifiedFolds("quick", seed).folds_of_sample(log.sample.take(rows) if learnable else sample)
    model = partial(fit_propensity, effort="quick", seed=seed)
    logits = cross_fit({"action": model}, {"action": sample}, folds)["action"].out_of_fold
    residuals = -softmax(logits + (0 if sample.offset is None else sample.offset), sample.available)
    residuals[sample.logged] += 1
    for fold in folds:  # What a fold's rows share is the error of one model.
        residuals[fold.scored] -= residuals[fold.scored].mean(axis=0)
    units = _units(log, candidate.column)
    units = None if units is None else units[rows]
    correlation, z = Agreement.of(residuals, sample.group, units)
    if z > candidate.needed:
        return not learnable or correlation * rows_per_value > 1
    # With two or three rows a group, the actions alone can miss a confounder that matters a great deal.
    # Feedback alone also passes this test, so it needs a hint from the actions, or a time by which to tell feedback.
    hinted = max(z, candidate.agreement.z) > _WORTH_A_MODEL or log.time is not None
    return candidate.needed == _SWAYS and hinted and outcomes_follow_others(sample, residuals, units)


def _columns_to_average(log: Log, group: str) -> np.ndarray:
    """Of `Log.with_time`, those that go most with the action."""
    sample = log.with_time
    residuals = plain_residuals(log.sample)
    strengths = {}
    for place, values in enumerate(sample.x.T):
        seen = ~np.isnan(values)
        if log.encoder.owners[place : place + 1] != (group,) and seen.any() and (spread := values[seen].std()):
            strengths[place] = np.sum((np.nan_to_num(values - values[seen].mean()) @ residuals / spread) ** 2)
    return np.sort(np.array(sorted(strengths, key=strengths.__getitem__, reverse=True)[:_MOST_MEANS], int))


def _undeclared_cluster(column: str) -> Notice:
    message = (
        f"Rows that share {column!r} nearly always got the same action, so they are not independent evidence. If "
        f"actions were given to whole groups, add --cluster {column!r}. If it only describes the action, add it to "
        "--ignore."
    )
    reason = f"actions were given to whole groups of {column!r}, which needs --cluster"
    return Notice("actions_by_group", message, no_verdict_reason=reason)


def _feedback(column: str) -> Notice:
    message = (
        f"Within {column!r}, earlier outcomes predict later actions. Comparing rows within such a group is then "
        "biased, and so is ignoring the groups. Give recorded propensities, or keep each group's first row."
    )
    reason = f"earlier outcomes swayed later actions within {column!r}, which cannot be adjusted for"
    return Notice("outcomes_sway_actions", message, no_verdict_reason=reason)


def _distorted_shares(column: str) -> Notice:
    message = (
        f"The sampling weights go with the outcome, and the groups of {column!r} are small, so a group's shares of the "
        "actions depend on its outcomes. Give the rows before sampling, or recorded propensities."
    )
    reason = f"the groups of {column!r} are too small to adjust for under weights that go with the outcome"
    return Notice("weights_within_groups", message, no_verdict_reason=reason)
