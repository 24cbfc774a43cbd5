"""Tests of how a row's outcome goes with the actions, and the weights, of its group's rows."""

import numpy as np

from logged_bandits.logs.agreement import group_sums, plain_residuals
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import MOST, is_clear, numbered, z_of_sums
from logged_bandits.screening.regression import Regression, standard_features, within_groups


def outcomes_follow_others(sample: Sample, actions: np.ndarray, units: np.ndarray | None) -> bool:
    """Mundlak's test. If they do, something about the group is behind both its actions and its outcomes.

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


def exceptions_disagree(sample: Sample, group: np.ndarray) -> bool:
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


def weights_distort_shares(sample: Sample, group: np.ndarray) -> bool:
    """A weighted mean of a few rows is biased if the weights go with the outcome, and more so for the rarer action."""
    cell = numbered(group * sample.n_actions + sample.action)
    if np.mean(np.bincount(cell)[cell] >= FEWEST_ROWS_OF_ACTION) > MOST:
        return False
    weight = within_groups(sample.weight[:, None], group)[:, 0]
    outcome = np.nan_to_num(sample.outcome - np.nanmean(sample.outcome))
    return bool(is_clear(z_of_sums(np.bincount(group, weight * outcome)[:, None])).any())
