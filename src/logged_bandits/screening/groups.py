"""Finding the groups, such as sites or users, that sway the action by more than chance and the features explain."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.hashing import draws
from logged_bandits.logs.agreement import Agreement, group_sums, plain_residuals
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.feature import FEW_LEVELS, MOST_LEVELS
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import (
    BEYOND_DOUBT,
    HINT,
    MOST,
    MOST_ROWS,
    NEARLY_ALL,
    critical_z,
    is_clear,
    numbered,
    z_of_sums,
)
from logged_bandits.screening.panel import Panel, order_of
from logged_bandits.screening.regression import Regression, standard_features, within_groups
from logged_bandits.screening.sequence_tests import SequenceTests
from logged_bandits.screening.units import got_one_action, left_to_chance

# (n, k) indicators of the action, less their chances by a model that never saw the rows' `group`.
ActionResiduals = Callable[[Sample], np.ndarray]

_BENDS_OF_THRESHOLDS = 4  # So many are ignored: a measure may have a threshold, or a special value at an end.
_PLENTY_OF_ROWS = 200


@dataclass(frozen=True, eq=False)
class Candidate:
    column: str
    group: np.ndarray  # (n,) numbered from 0.
    tested: np.ndarray  # (n,) bool: the rows that may show that it is a group.
    is_number: bool  # Whether the features hold it as a number.
    is_sure: bool  # Whether the column surely names groups, and is no measurement.
    agreement: Agreement  # Before the features are allowed for.

    @property
    def has_few_levels(self) -> bool:
        return bool(self.group.max() < FEW_LEVELS)

    @property
    def needed(self) -> float:
        """The z needed to adjust. Missing a group biases the answer, while a needless one costs only precision."""
        return CRITICAL_Z if self.is_sure else critical_z(BEYOND_DOUBT)


def candidates(log: Log) -> list[Candidate]:
    """The columns that may be groups, first those whose rows agree most clearly in their actions."""
    columns = dict.fromkeys(filter(None, [log.unit_column, *(_named_group(one, log) for one in log.findings)]))
    numbers = {}
    if not log.roles.records_propensities:
        # From the features, since a category whose levels are all rare has no encoded column.
        columns |= dict.fromkeys(one.name for one in log.encoder.features if one.kind == "category")
        for values, (feature, _) in zip(log.sample.x.T, log.encoder.columns, strict=True):
            if feature.kind != "category" and _mostly_repeats(values):
                exact = np.nanmax(np.abs(values), initial=0) < 2**53
                numbers[feature.name] = values if exact else read_groups(log.table, feature.name)
        if log.roles.time and log.time is not None and _mostly_repeats(log.time):
            numbers[log.roles.time] = log.time
    if not (columns or numbers):
        return []
    residuals = plain_residuals(log.sample)
    found = []
    for column in (*columns, *(name for name in numbers if name not in columns)):
        is_unit = column == log.unit_column
        is_number = column not in columns
        group = numbered(numbers[column] if is_number else read_groups(log.table, column))
        sizes = np.bincount(group)
        # A measure's commonest value, such as no earnings at all, may have a pull of its own.
        tested = (group != sizes.argmax()) | (not is_number)
        if len(sizes) <= FEW_LEVELS and not is_unit:
            # The levels' indicators adjust for them, except for levels so rare that the models shrink them away.
            tested = (sizes[group] < FEWEST_CASES) & (not is_number and column in log.encoder.names)
        if len(np.unique(group[tested])) < 2 or len(sizes) == log.cases:
            continue
        agreement = Agreement.of(residuals[tested], group[tested], _units(log, column, tested))
        # A trial is declared not to depend on its features, so chance alone must not make a group of one.
        is_sure = not is_number and (is_unit or (not log.roles.randomised and bool(np.mean(sizes[group] > 1) > 0.5)))
        candidate = Candidate(column, group, tested, is_number, is_sure, agreement)
        # A feature can mask a group's pull, so the cluster is always given a model.
        worth_a_model = is_unit or agreement.z > (HINT if is_sure else candidate.needed)
        if worth_a_model and (not is_number or _acts_as_code(residuals[tested], numbered(group[tested]))):
            found.append(candidate)
    return sorted(found, key=lambda one: -one.agreement.z)


def needs_adjusting(candidate: Candidate, log: Log, residuals_of: ActionResiduals, seed: int) -> bool:
    """Not under recorded propensities; and a group that got one action is the unit of the experiment."""
    if log.roles.records_propensities or _models_know(log, candidate):
        return False
    if candidate.has_few_levels and candidate.column != log.unit_column:
        # So few levels give a weak test, so a hint will do where the rare ones hold much of the log.
        return candidate.agreement.z > (HINT if candidate.tested.mean() > 1 - MOST else candidate.needed)
    if candidate.agreement.correlation > MOST:
        return candidate.is_sure and not log.roles.randomised and _exceptions_disagree(log.with_time, candidate.group)
    return _sways(candidate, log, residuals_of, seed)


def findings_of_group(candidate: Candidate, log: Log, *, is_adjusted: bool) -> list[Finding]:
    column = candidate.column
    if is_adjusted and log.roles.weight and _weights_distort_shares(log.sample, candidate.group):
        message = (
            f"The sampling weights depend on the outcome, and the groups of {column!r} are small, so adjusting for "
            "the groups would be biased. Give the rows before sampling, or recorded propensities."
        )
        reason = f"the groups of {column!r} are too small to adjust for under weights that depend on the outcome"
        return [Finding("weights_within_groups", message, no_verdict_reason=reason)]
    may_be_cluster = column != log.unit_column and not candidate.has_few_levels
    if may_be_cluster and not is_adjusted and got_one_action(candidate.agreement) and left_to_chance(log):
        message = (
            f"Rows that share {column!r} nearly always got the same action, so they are not independent, and the "
            f"intervals would be too narrow. If actions were given to whole groups, add --cluster {column!r}. If it "
            "only describes the action, add it to --ignore."
        )
        reason = f"actions were given to whole groups of {column!r}, which needs --cluster"
        return [Finding("actions_by_group", message, no_verdict_reason=reason)]
    return []


def _named_group(finding: Finding, log: Log) -> str | None:
    """A left-out column that may be a group. A cluster trial's sites reveal the action, but outnumber the actions."""
    if finding.column is None or finding.kind not in ("action_leak", "after_action"):
        return finding.column if finding.kind == "id_column" else None
    sizes = log.table.labels(finding.column).counts
    return finding.column if len(sizes) > 2 * len(log.actions) and sizes.max() < log.cases / 4 else None


def _mostly_repeats(values: np.ndarray) -> bool:
    """Whether most rows share their value, the commonest value aside. Codes do, while a measure has few ties."""
    sizes = np.sort(np.unique(values, return_counts=True)[1])[:-1]
    return bool(sizes[sizes > 1].sum() > sizes.sum() / 2)


def _units(log: Log, column: str, rows: np.ndarray) -> np.ndarray | None:
    """Rows that belong together agree anyway, which is no sign of a wider group."""
    return log.sample.group[rows] if log.clustered and column != log.unit_column else None


def _acts_as_code(residuals: np.ndarray, group: np.ndarray) -> bool:
    """Do the actions jump about from each value of a number to the next, where a measure's would change gradually?"""
    sizes = np.bincount(group)
    means = group_sums(residuals, group) / sizes[:, None]
    within = residuals - means[group]
    covariance = within.T @ within / (len(group) - len(sizes))
    if (noise := np.trace(covariance)) < 1e-12:
        jumps = np.any(np.abs(np.diff(means, axis=0)) > 0.5, axis=1)
        return bool(jumps.sum() > _BENDS_OF_THRESHOLDS * means.shape[1])
    bends = np.sum(np.diff(means, 2, axis=0) ** 2, axis=1) / np.convolve(1 / sizes, [1, 4, 1], "valid") / noise
    bends = np.sort(bends)[:-_BENDS_OF_THRESHOLDS]
    error = 2 * np.sqrt(np.sum(covariance**2) / len(bends)) / noise  # Neighbouring bends share two of their values.
    spread = np.sum(sizes @ means**2) / (len(sizes) - 1) / noise
    # In a large log a gentle curve shows too, but it is most of the differences between the values.
    return bool(bends.mean() - 1 > max(critical_z(BEYOND_DOUBT) * error, (1 - MOST) * (spread - 1)))


def _models_know(log: Log, candidate: Candidate) -> bool:
    """Whether nearly every row's level has an indicator, and rows enough to learn its pull from."""
    sizes = np.bincount(candidate.group)
    is_category = candidate.column in log.encoder.names and not candidate.is_number
    return is_category and len(sizes) <= MOST_LEVELS and np.mean(sizes[candidate.group] >= _PLENTY_OF_ROWS) > NEARLY_ALL


def _records_of_actions(candidate: Candidate, log: Log) -> list[str]:
    """Features that record a unit's earlier actions. They would hide its pull, yet adjust for it only in part."""
    order = order_of(log, candidate.group) if candidate.column == log.unit_column else None
    if order is None:
        return []
    panel = Panel.of(candidate.group, order[1])
    sample = log.sample.take(panel.rows)
    columns, x = standard_features(sample)
    actions = plain_residuals(sample)[:, :FEW_LEVELS]
    tests = SequenceTests(panel, x, actions, actions, sample.outcome, within_units=True)
    moved = tests.follow_actions if panel.step.max() > 1 else tests.across_units().follow_actions
    return [log.encoder.owners[column] for column in columns[moved]]


def _sways(candidate: Candidate, log: Log, residuals_of: ActionResiduals, seed: int) -> bool:
    """Do a group's rows still agree in their actions, once a model that never saw the group has explained what it can?

    A number with plenty of rows for each value may be a score, whose values a model can learn one by one. It is left
    to the models if they then err no more on a value than that value's own mean would, as with an indicator.
    """
    if candidate.has_few_levels:
        return candidate.agreement.z > candidate.needed  # Too few to fit a model across.
    share = 4 * MOST_ROWS / log.sample.available.size
    rows = np.flatnonzero(candidate.tested & (draws(candidate.group, seed=seed, purpose="group test") < share))
    if len(np.unique(candidate.group[rows])) <= FEW_LEVELS:
        rows = np.flatnonzero(candidate.tested & (draws(log.position, seed=seed, purpose="group test") < share))
    unread = [] if candidate.is_number else [candidate.column, *_records_of_actions(candidate, log)]
    sample = log.for_propensities(unread).take(rows)
    group = candidate.group[rows]
    rows_per_value = len(rows) / len(np.unique(group))
    learnable = candidate.is_number and rows_per_value >= _PLENTY_OF_ROWS
    residuals = residuals_of(sample if learnable else replace(sample, group=group))
    units = _units(log, candidate.column, rows)
    correlation, z = Agreement.of(residuals, group, units)
    if z > candidate.needed:
        return not learnable or correlation * rows_per_value > 1
    # With two or three rows a group, the actions alone can miss a confounder that matters a great deal.
    # Feedback and carry-over also pass this test, so it needs a hint from the actions, or a time by which to tell them.
    hinted = max(z, candidate.agreement.z) > HINT or log.time is not None
    return candidate.is_sure and hinted and _outcomes_follow_others(replace(sample, group=group), residuals, units)


def _outcomes_follow_others(sample: Sample, actions: np.ndarray, units: np.ndarray | None) -> bool:
    """Mundlak's test: do outcomes go with the actions of the group's other rows? Then the group is a confounder.

    `actions` are (n, k) residuals, and `sample.group` the groups. Rows of one of the `units` are not paired.
    """
    rows = np.flatnonzero(sample.observed)
    sample = sample.take(rows)
    actions = actions[rows]
    outcomes = _unexplained(sample)
    group = numbered(sample.group)
    unit = np.arange(len(rows)) if units is None else numbered(units[rows])
    _, first_row, cell = np.unique(group * len(rows) + unit, return_index=True, return_inverse=True)
    own = group_sums(group_sums(outcomes, cell) * group_sums(actions, cell), group[first_row])
    pairs = group_sums(outcomes, group) * group_sums(actions, group) - own
    return _is_clear_for_an_action(pairs / np.bincount(group)[:, None])


def _exceptions_disagree(sample: Sample, group: np.ndarray) -> bool:
    """Hausman's test, of groups that nearly all got one action: do the rows that got another tell a different story?"""
    seen = sample.observed
    sample, group = sample.take(seen), numbered(group[seen])
    actions = within_groups(plain_residuals(sample), group)
    return _is_clear_for_an_action(group_sums(actions * _unexplained(sample), group))


def _unexplained(sample: Sample) -> np.ndarray:
    """(n, 1) what the row's own features and action leave of its outcome."""
    regression = Regression(np.hstack([standard_features(sample)[1], plain_residuals(sample)]))
    return regression.residuals(sample.outcome[:, None])


def _is_clear_for_an_action(sums: np.ndarray) -> bool:
    """From (groups, k) sums. Those of two actions mirror each other, so they are one test."""
    z = z_of_sums(sums)
    return bool(is_clear(z[1:] if len(z) == 2 else z).any())


def _weights_distort_shares(sample: Sample, group: np.ndarray) -> bool:
    """A weighted mean of a few rows is biased if the weights go with the outcome, and more so for the rarer action."""
    cell = numbered(group * sample.n_actions + sample.action)
    if np.mean(np.bincount(cell)[cell] >= FEWEST_ROWS_OF_ACTION) > MOST:
        return False
    weight = within_groups(sample.weight[:, None], group)[:, 0]
    outcome = np.nan_to_num(sample.outcome - np.nanmean(sample.outcome))
    return bool(is_clear(z_of_sums(np.bincount(group, weight * outcome)[:, None])).any())
