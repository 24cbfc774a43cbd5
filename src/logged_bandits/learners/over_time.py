"""What a change over time does to the test of a policy: its gain, its limits, and its groups."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_of_part, gain_tally_of
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.held_out import HeldOutRows
from logged_bandits.logs.log import Log

_LATEST_SHARE = 0.2
_GOES_WITH_TIME = 0.1  # The share of the variance of the rows' blocks that their groups explain.


def latest_rows(log: Log, rows: HeldOutRows) -> np.ndarray | None:
    """A mask of the held-out rows in the log's last fifth, where the test also pools much earlier ones.

    It goes by each row's own time, since clusters that stay whole may each span the log.
    """
    if log.time is None or log.scope != "whole" or not (rows.block.any() or log.clustered):
        return None
    time = log.time[rows.mask]
    latest = time > np.quantile(log.time, 1 - _LATEST_SHARE)
    latest = latest if latest.any() else time == time.max()
    return None if latest.all() else latest


def falling_gain_notices(rows: HeldOutRows, evidence: Evidence, latest: np.ndarray, what: str) -> list[Notice]:
    """The pooled gain describes the saved policy only if the gain has not been falling over time."""
    before, after, pooled = (
        gain_of_part(gain_tally_of(mask, evidence, rows.policy, rows.baseline), len(latest), evidence)
        for mask in (~latest, latest, np.ones_like(latest))
    )
    if before.value is None or before.low is None or after.value is None or after.high is None:
        return []
    if not before.value - after.value > np.hypot(before.value - before.low, after.high - after.value):
        return []
    message = (
        f"The {what} fell from {before.value:+.3g} on the earlier rows to {after.value:+.3g} on the latest, so its "
        "mean overstates what is to come. Learn from recent rows alone."
    )
    misleads = pooled.sign_shown > 0 >= after.sign_shown
    reason = f"the {what} fell over time, and the latest rows show none"
    return [Notice("gain_fell", message, no_verdict_reason=reason if misleads else None)]


def broken_limit_notices(rows: HeldOutRows, constraints: Constraints, latest: np.ndarray | None) -> list[Notice]:
    """Fixed prices keep to a limit only on cases like those that they were set on."""
    parts = {"held-out": np.ones(len(rows.block), bool)} | ({} if latest is None else {"latest": latest})
    for name, mask in parts.items():
        spending = constraints.spending(rows.evidence.take(mask), rows.policy.take(mask), None, rows.costs[mask])
        if spending and (broken := spending.broken_limit()):
            message = (
                f"On the {name} rows, the tested policy {broken}. Those cases differ from the ones that it was "
                "learned from, and new cases may too. Learn from recent rows alone."
            )
            reason = f"the tested policy {broken}" if mask.all() else None
            return [Notice("limit_exceeded", message, no_verdict_reason=reason)]
    return []


def late_group_notices(log: Log, rows: HeldOutRows, groups: Subgroups | None) -> list[Notice]:
    """Later blocks score policies that learned from more rows, so a later group would seem to gain more."""
    if groups is None or log.time is None or not rows.block.any():
        return []
    group = np.unique(groups.of_rows(log.table)[rows.mask], return_inverse=True)[1]
    means = np.bincount(group, rows.block) / np.bincount(group)
    if means[group].var() < _GOES_WITH_TIME * rows.block.var():
        return []
    message = (
        f"The groups of {groups.column!r} lie in different periods, so they tested different policies, and their "
        "gains are not compared. To test one policy in all of them, leave out --time."
    )
    return [Notice("groups_follow_time", message)]
