"""`--by` for effects: each group's, and whether they differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.effects.contrasts import contrast
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.group_differences import (
    GroupEstimate,
    after_action_notices,
    difference_p_value,
    least_p_value,
)
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.log import Log


class GroupContrasts(NamedTuple):
    """One batch's tallies, by group. Several batches merge."""

    tallies: dict[int, dict[int, Tally]]  # Then by action.
    rows: dict[int, int]  # That have an outcome.

    @classmethod
    def of(cls, log: Log, evidence: Evidence, groups: Subgroups, actions: Sequence[int], reference: int) -> Self:
        found = cls({}, {})
        for group, _, own in groups.parts(log, groups.of_rows(log.table), evidence):
            found.tallies[group] = {action: contrast(own, action, reference) for action in actions}
            found.rows[group] = own.scored_rows
        return found


@dataclass(frozen=True, kw_only=True)
class GroupEffects:
    group: str
    rows: int
    effects: dict[str, Estimate]


def group_effects(
    totals: GroupContrasts | None, groups: Subgroups | None, log: Log, evidence: Evidence, *, has_limits: bool
) -> tuple[list[GroupEffects], float | None, list[Notice]]:
    """Each group's effects, and the p-value for a difference between the groups in any action's effect."""
    if totals is None or groups is None:
        return [], None, []
    intervals = {
        group: {log.actions[action]: evidence.intervals(tally, log.census.cases) for action, tally in tallies.items()}
        for group, tallies in sorted(totals.tallies.items())
    }
    weighted = ((one, (1, 2)) for by_action in intervals.values() for one in by_action.values())
    notices = after_action_notices(groups.column, log, weighted)

    def effect(one: Intervals) -> Estimate:
        holds = has_limits and not notices and one.tally.moments.units > 1
        return one.difference() if holds else one.difference().without_limits()

    found = {
        group: GroupEffects(
            group=groups.name(group),
            rows=totals.rows[group],
            effects={
                label: effect(one) if totals.rows[group] >= FEWEST_CASES else UNKNOWN
                for label, one in by_action.items()
            },
        )
        for group, by_action in intervals.items()
    }
    p_values = (
        difference_p_value(
            GroupEstimate.of(found[group].effects[label], by_action[label], "difference")
            for group, by_action in intervals.items()
        )
        for label in next(iter(intervals.values()))
    )
    return list(found.values()), least_p_value(p_values), notices
