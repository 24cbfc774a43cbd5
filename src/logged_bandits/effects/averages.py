"""Average effects over a whole log: for everyone, for the treated, and by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.effects.contrasts import contrast, contrast_on_treated, weight_without_support
from logged_bandits.effects.groups import Groups
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Bounds, Intervals
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.scores import practice_tally
from logged_bandits.evaluation.sensitivity import Sensitivity, of_effect
from logged_bandits.evaluation.tally import Tally
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import shows_every_propensity


class AverageTotals(NamedTuple):
    """By action. Those of several batches merge."""

    practice: Tally
    everyone: dict[int, Tally]
    treated: dict[int, Tally]
    unsupported: dict[int, float]
    groups: dict[int, dict[int, Tally]]  # First by group.
    group_rows: dict[int, int]  # That have an outcome.

    @classmethod
    def of(cls, log: Log, evidence: Evidence, reference: int, groups: Groups | None) -> Self:
        others = [action for action in range(len(log.actions)) if action != reference]
        by_group = {}
        group_rows = {}
        if groups:
            group_of_row = groups.of_rows(log.table)
            # One level of an adjusted group has no other levels to take its variance from.
            own_levels = not log.clustered and any(one.column == groups.column for one in log.groups[:1])
            for group in np.unique(group_of_row).tolist():
                rows = replace(evidence.take(group_of_row == group), clustered=evidence.clustered and not own_levels)
                by_group[group] = {action: contrast(rows, action, reference) for action in others}
                group_rows[group] = int(rows.sample.observed.sum())
        return cls(
            practice=practice_tally(evidence),
            everyone={action: contrast(evidence, action, reference) for action in others},
            treated={action: contrast_on_treated(evidence, action, reference) for action in others},
            unsupported={action: weight_without_support(evidence, action, reference) for action in others},
            groups=by_group,
            group_rows=group_rows,
        )


@dataclass(frozen=True, kw_only=True)
class GroupEffects:
    group: str
    rows: int
    effects: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class AverageEffects:
    """The dicts go by label."""

    current_practice: Estimate
    on_everyone: dict[str, Estimate]
    on_treated: dict[str, Estimate]
    by_group: list[GroupEffects]
    unsupported_shares: dict[str, float]
    sensitivity: dict[str, Sensitivity | None]
    missing_outcome_bounds: dict[str, Bounds | None]
    no_verdict_reason: str | None
    notices: list[Notice]


def average_effects(
    totals: AverageTotals,
    modelled: ModelledLog,
    *,
    reference: int,
    groups: Groups | None,
    gammas: Sequence[float],
    obstacle: str | None,
) -> AverageEffects:
    """`obstacle` says why no interval on this log holds, if that is known."""
    log = modelled.log
    evidence = modelled.evidence
    labels = log.actions
    intervals = {action: Intervals.of(tally, evidence) for action, tally in totals.everyone.items()}
    notices = []
    for action, one in intervals.items():
        for policy, name in ((1, labels[action]), (2, labels[reference])) if one.tally.total_weight else ():
            notices += evidence_notices(f"Giving {name!r} to all", one, policy, log)
    reason = obstacle or no_verdict_reason(notices)

    def effects(tallies: dict[int, Tally], evidence: Evidence) -> dict[str, Estimate]:
        found = (Intervals.of(tally, evidence, log.census.cases).difference() for tally in tallies.values())
        return {labels[a]: one.without_limits() if reason else one for a, one in zip(tallies, found, strict=True)}

    on_everyone = effects(totals.everyone, evidence)
    by_group = [
        GroupEffects(group=groups.name(group), rows=totals.group_rows[group], effects=effects(tallies, evidence))
        for group, tallies in sorted(totals.groups.items())
        if groups
    ]
    practice = Intervals.of(totals.practice, evidence)
    return AverageEffects(
        current_practice=practice.current_practice(),
        on_everyone=on_everyone,
        # The effect on the treated rests on every action's propensity, and so has only their precision.
        on_treated=effects(totals.treated, replace(evidence, propensity_rows=evidence.every_propensity_rows)),
        by_group=by_group,
        unsupported_shares={labels[action]: weight / log.census.cases for action, weight in totals.unsupported.items()},
        sensitivity={
            labels[action]: of_effect(evidence, action, reference).around(
                on_everyone[labels[action]], gammas, either_sign=True
            )
            for action in intervals
        },
        missing_outcome_bounds={
            labels[action]: None if reason else one.missing_outcome_bounds(0, "difference")
            for action, one in intervals.items()
        },
        no_verdict_reason=reason,
        notices=[*precision_notices(practice), *notices, *_propensity_notices(log)],
    )


def _propensity_notices(log: Log) -> list[Notice]:
    if log.propensity is None or shows_every_propensity(log):
        return []
    message = (
        "Only the logged action's propensity is recorded. The other actions' were estimated, for the effect model "
        "and the effects on the treated; the average effects use the recorded ones alone."
    )
    return [Notice("other_propensities_estimated", message)]
