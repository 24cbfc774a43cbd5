"""`--by` for a policy: each group's gain, and its shares of the actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.evaluation.group_differences import GroupEstimate, after_action_notices, difference_p_value
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.tally import BASELINE, POLICY, Parameters, Tally
from logged_bandits.logs.log import Log


class GroupTotals(NamedTuple):
    """By group. Those of several batches merge."""

    tallies: dict[int, Tally]
    rows: dict[int, int]  # The number that have an outcome.

    @classmethod
    def of(
        cls,
        parts: Sequence[tuple[int, np.ndarray, Evidence]],
        policy: Assignment,
        baseline: Assignment | None,
        parameters: Parameters | None = None,
    ) -> Self:
        """`parts` come from `Subgroups.parts`."""
        tallies = {
            group: gain_tally(evidence, policy.take(rows), baseline and baseline.take(rows), parameters)
            for group, rows, evidence in parts
        }
        return cls(tallies, {group: evidence.scored_rows for group, _, evidence in parts})


class GroupChoices(NamedTuple):
    """By group. Those of several batches merge."""

    given: dict[int, np.ndarray]  # (k,) the sampling weight that goes to each action.
    weight: dict[int, float]

    @classmethod
    def of(cls, group_of_row: np.ndarray, totals: Callable[[np.ndarray], np.ndarray], weight: np.ndarray) -> Self:
        """`totals` gives, for a mask of the rows, the weight that goes to each action."""
        masks = {group: group_of_row == group for group in np.unique(group_of_row).tolist()}
        given = {group: totals(rows) for group, rows in masks.items()}
        return cls(given, {group: float(weight[rows].sum()) for group, rows in masks.items()})

    def shares(self, groups: Subgroups, log: Log) -> dict[str, dict[str, float]]:
        return {
            groups.name(group): log.census.by_name(given / self.weight[group])
            for group, given in sorted(self.given.items())
        }


@dataclass(frozen=True, kw_only=True)
class GroupGains:
    """The dicts go by the group's name, and are empty without `--by`."""

    gains: dict[str, Estimate] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    p_value: float | None = None
    notices: Sequence[Notice] = ()


def group_gains(
    totals: GroupTotals | None,
    groups: Subgroups | None,
    log: Log,
    evidence: Evidence,
    *,
    scored_rows: int,
    estimator: str = "dr",
) -> GroupGains:
    if totals is None or groups is None:
        return GroupGains()
    intervals = {
        groups.name(group): evidence.intervals(tally, scored_rows, estimator)
        for group, tally in sorted(totals.tallies.items())
    }
    weighted = ((one, (POLICY, BASELINE) if one.tally.is_paired else (0,)) for one in intervals.values())
    notices = after_action_notices(groups.column, log, weighted)
    gains = {name: one.gain() for name, one in intervals.items()}
    rows = {groups.name(group): rows for group, rows in sorted(totals.rows.items())}
    for name, one in intervals.items():
        if rows[name] < FEWEST_CASES:
            gains[name] = UNKNOWN
        elif notices or one.tally.moments.units < 2:
            gains[name] = gains[name].without_limits()
    p_value = difference_p_value(GroupEstimate.of(gains[name], one, "gain") for name, one in intervals.items())
    return GroupGains(gains=gains, rows=rows, p_value=p_value, notices=notices)
