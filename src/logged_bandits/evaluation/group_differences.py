"""Do the groups of `--by` differ by more than their intervals allow?"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, fdtrc

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.base.merging import sorted_union
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.worst_cases import Quantity
from logged_bandits.logs.log import Log
from logged_bandits.tables.served_columns import may_hold_own_outcomes

_CLEAR_EXCESS = 4.5  # Standard errors.
_ROUNDING = 0.02


class GroupEstimate(NamedTuple):
    estimate: Estimate
    clusters: np.ndarray  # The clusters' IDs. It is empty if the rows are independent.
    influence: np.ndarray  # Each cluster's influence on the estimate, up to a factor.

    @classmethod
    def of(cls, estimate: Estimate, intervals: Intervals, kind: Quantity) -> Self:
        """`estimate` is that of the first position in the tally."""
        sums = intervals.tally.sums.clusters
        if sums is None or estimate.value is None:
            return cls(estimate, np.zeros(0, int), np.zeros(0))
        return cls(estimate, sums.ids, intervals.worst_cases.of(0, kind).centre.gradient @ sums.sums)


def difference_p_value(groups: Iterable[GroupEstimate]) -> float | None:
    """Cochran's Q, for one true value in all groups. It is None unless two of them have an estimate and limits.

    A group's distance from the common value is measured in its own margin on that side. So the test allows for all
    that the intervals do: few events, skew, missing support. Groups that share clusters get their correlation, and
    Hotelling's F for its being estimated.
    """
    known = [one for one in groups if _is_known(one.estimate)]
    if len(known) < 2:
        return None
    values, lows, highs = np.array([(one.estimate.value, one.estimate.low, one.estimate.high) for one in known]).T
    if not np.ptp(values):
        return 1.0
    # A gain is exactly 0 where a policy does what its baseline does.
    below, above = (
        np.maximum(margin / CRITICAL_Z, 1e-6 * np.ptp(values)) for margin in (values - lows, highs - values)
    )
    freedom = len(known) - 1
    clusters = sorted_union(*(one.clusters for one in known))
    if len(clusters) == sum(len(one.clusters) for one in known):
        return float(chdtrc(freedom, _least_distance(values, below, above, np.eye(len(known)))))
    spare = len(clusters) - freedom
    if spare < 2:
        return None
    distance = _least_distance(values, below, above, np.linalg.inv(_correlation(known, clusters)))
    return float(fdtrc(freedom, spare, distance * spare / freedom / (len(clusters) - 1)))


def least_p_value(p_values: Iterable[float | None]) -> float | None:
    """For a difference in any of several tests, by Bonferroni's rule."""
    known = [p_value for p_value in p_values if p_value is not None]
    return min(len(known) * min(known), 1.0) if known else None


def after_action_notices(column: str, log: Log, weighted: Iterable[tuple[Intervals, Sequence[int]]]) -> list[Notice]:
    """`weighted` has each group's intervals, with the positions of the whole policies in them.

    Within the levels of a column that was known beforehand, weights average to 1. They need not do so for a
    column that came after the action, or for a confounder that is not adjusted for.
    """
    if may_hold_own_outcomes(column, log.table.names, log.roles.action):
        message = (
            f"`predict` made {column!r}. If its model was learned from these rows, the groups were made from the "
            "outcomes that would test them, so they get no intervals and no test. If it was not, rename the column."
        )
        return [Notice("column_of_a_model", message)]
    if column in log.adjusted_for:
        return []
    leaks = any(one.column == column and one.kind in ("outcome_leak", "action_leak") for one in log.findings)
    gaps = (
        one.sampling.weight_gap(policy) for one, policies in weighted if one.tally.total_weight for policy in policies
    )
    if not leaks and not any(gap > max(_CLEAR_EXCESS * error, _ROUNDING) for gap, error in gaps):
        return []
    message = (
        f"{column!r} is associated with the action or the outcome beyond the features, so it may have been recorded "
        "after the action. Its groups get no intervals and no test. If it was known before the action, add it to "
        "--features; otherwise, name another column for --by."
    )
    return [Notice("groups_follow_action", message)]


def _is_known(estimate: Estimate) -> bool:
    return bool(np.isfinite(np.array([estimate.value, estimate.low, estimate.high], float)).all())


def _correlation(groups: Sequence[GroupEstimate], clusters: np.ndarray) -> np.ndarray:
    influences = np.zeros((len(groups), len(clusters)))
    for row, group in zip(influences, groups, strict=True):
        row[np.searchsorted(clusters, group.clusters)] = group.influence / (np.linalg.norm(group.influence) or 1.0)
    correlation = (1 - 1e-6) * influences @ influences.T  # So that it has an inverse.
    np.fill_diagonal(correlation, 1)
    return correlation


def _least_distance(values: np.ndarray, below: np.ndarray, above: np.ndarray, precision: np.ndarray) -> float:
    """The least over the common value. Between two neighbouring estimates, the distance is quadratic in that value."""
    distances = []
    for start, end in pairwise([-np.inf, *np.unique(values), np.inf]):
        errors = np.where(values >= end, below, above)
        towards = precision @ (1 / errors)
        common = np.clip(towards @ (values / errors) / (towards @ (1 / errors)), start, end)
        z = (values - common) / errors
        distances.append(z @ precision @ z)
    return max(float(min(distances)), 0.0)
