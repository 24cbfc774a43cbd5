"""Tests of how a row's outcome goes with the actions, and the weights, of its group's rows."""

import numpy as np
from scipy.special import ndtri

from logged_bandits.logs.agreement import group_sums, plain_residuals
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.scaler import Scaler

_FALSE_ALARM_CHANCE = 0.005
_MOST_COLUMNS = 100
_FEWEST_ROWS_OF_MEAN = 10


def outcomes_follow_others(sample: Sample, actions: np.ndarray, units: np.ndarray | None) -> bool:
    """Mundlak's test. If they do, something about the group is behind both its actions and its outcomes.

    `actions` are (n, k) residuals, and `sample.group` the groups. Rows of one of the `units` are not paired.
    """
    rows = np.flatnonzero(sample.observed)
    sample = sample.take(rows)
    actions = actions[rows]
    outcomes = _residuals(sample.outcome[:, None], sample, plain_residuals(sample))
    group = np.unique(sample.group, return_inverse=True)[1]
    unit = np.arange(len(rows)) if units is None else np.unique(units[rows], return_inverse=True)[1]
    _, first_row, cell = np.unique(group * len(rows) + unit, return_index=True, return_inverse=True)
    own = group_sums(group_sums(outcomes, cell) * group_sums(actions, cell), group[first_row])
    pairs = group_sums(outcomes, group) * group_sums(actions, group) - own
    return _differ_from_zero(pairs / np.bincount(group)[:, None], tests=1)


def outcomes_sway_later_actions(log: Log, group: np.ndarray) -> bool:
    """As one visit's outcome may sway the next prescription.

    What sets a group apart links its outcomes to its earlier and its later actions alike. Feedback does not. So this
    tests the difference of the two, for the previous row and for the mean of all earlier ones.
    """
    if log.time is None:
        return False
    rows = np.flatnonzero(log.sample.observed)
    rows = rows[np.lexsort((log.time[rows], group[rows]))]
    sample = log.with_time.take(rows)
    group = np.unique(group[rows], return_inverse=True)[1]
    actions = plain_residuals(sample)
    outcomes = _residuals(sample.outcome[:, None], sample, actions)
    actions = _residuals(actions, sample, actions[:, :0])

    first_of_group = np.searchsorted(group, group)
    new_moment = np.r_[True, (np.diff(group) != 0) | (np.diff(log.time[rows]) != 0)]
    first_of_moment = np.maximum.accumulate(np.where(new_moment, np.arange(len(rows)), 0))
    for start in (np.maximum(first_of_moment - 1, first_of_group), first_of_group):
        earlier_outcomes, earlier_actions = (_means_between(one, start, first_of_moment) for one in (outcomes, actions))
        if _differ_from_zero(group_sums(earlier_outcomes * actions - earlier_actions * outcomes, group), tests=2):
            return True
    return False


def weights_distort_shares(sample: Sample, group: np.ndarray) -> bool:
    """A weighted mean of a few rows is biased if the weights go with the outcome, and more so for the rarer action."""
    cell = np.unique(group * sample.n_actions + sample.action, return_inverse=True)[1]
    if np.mean(np.bincount(cell)[cell] < _FEWEST_ROWS_OF_MEAN) < 0.1:
        return False
    weight = sample.weight - (np.bincount(group, sample.weight) / np.bincount(group))[group]
    outcome = np.nan_to_num(sample.outcome - np.nanmean(sample.outcome))
    sums = np.bincount(group, weight * outcome)
    return _differ_from_zero(np.column_stack([sums, -sums]), tests=10)


def _residuals(values: np.ndarray, sample: Sample, more_columns: np.ndarray) -> np.ndarray:
    x = sample.x[:, -_MOST_COLUMNS:]
    design = np.column_stack([Scaler.fit(x).transform(x), more_columns, np.ones(len(x))])
    return values - design @ np.linalg.lstsq(design.T @ design, design.T @ values, rcond=1e-10)[0]


def _differ_from_zero(sums: np.ndarray, *, tests: int) -> bool:
    """Of (groups, k) independent sums, in any action's column."""
    critical = -ndtri(_FALSE_ALARM_CHANCE / 2 / tests / (sums.shape[1] - 1))
    return bool(np.any(np.abs(sums.sum(axis=0)) > critical * np.sqrt(np.sum(sums**2, axis=0)) + 1e-9))


def _means_between(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For each row, of the rows from its `start` up to its `end`; 0 if there are none."""
    totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    return (totals[end] - totals[start]) / np.maximum(end - start, 1)[:, None]
