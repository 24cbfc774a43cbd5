"""Average effects over a whole log: for everyone, for the treated, and by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.effects.contrasts import contrast, contrast_on_treated, weight_without_support
from logged_bandits.effects.groups import Groups
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import HiddenBias, Sensitivity
from logged_bandits.evaluation.tally import Tally
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import shows_every_propensity


class AverageTotals(NamedTuple):
    """By action. Those of several batches merge."""

    everyone: dict[int, Tally]
    treated: dict[int, Tally]
    unsupported: dict[int, float]
    groups: dict[int, dict[int, Tally]]  # First by group.

    @classmethod
    def of(cls, log: Log, evidence: Evidence, reference: int, groups: Groups | None) -> Self:
        others = [action for action in range(len(log.actions)) if action != reference]
        by_group = {}
        if groups:
            group_of_row = groups.of_rows(log.table)
            for group in np.unique(group_of_row).tolist():
                rows = evidence.take(group_of_row == group)
                by_group[group] = {action: contrast(rows, action, reference) for action in others}
        return cls(
            everyone={action: contrast(evidence, action, reference) for action in others},
            treated={action: contrast_on_treated(evidence, action, reference) for action in others},
            unsupported={action: weight_without_support(evidence, action, reference) for action in others},
            groups=by_group,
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
    notices: list[Notice]


def average_effects(
    totals: AverageTotals, modelled: ModelledLog, *, reference: int, groups: Groups | None, gammas: Sequence[float]
) -> AverageEffects:
    log = modelled.log
    evidence = modelled.evidence
    labels = log.actions
    on_everyone = _effects(totals.everyone, evidence, log)
    # The effect on the treated rests on every action's propensity, and so has only their precision.
    on_treated = _effects(totals.treated, replace(evidence, propensity_rows=evidence.every_propensity_rows), log)

    one_hot = np.eye(len(labels))
    sensitivity = {}
    notices = []
    for action, tally in totals.everyone.items():
        label = labels[action]
        hidden_bias = HiddenBias(evidence, one_hot[[action]] - one_hot[[reference]])
        sensitivity[label] = hidden_bias.around(on_everyone[label], gammas, either_sign=True)
        intervals = Intervals.of(tally, evidence)
        for policy, name in ((1, label), (2, labels[reference])):
            subject = f"Giving {name!r} to all"
            notices += evidence_notices(subject, intervals, policy, range_known=log.known_range is not None)

    by_group = []
    if groups:
        for group, tallies in sorted(totals.groups.items()):
            rows = next(iter(tallies.values())).rows.units
            by_group.append(GroupEffects(group=groups.name(group), rows=rows, effects=_effects(tallies, evidence, log)))

    # Every action's tally has all the rows, so the last one's intervals serve for the log as a whole.
    return AverageEffects(
        current_practice=intervals.current_practice(),
        on_everyone=on_everyone,
        on_treated=on_treated,
        by_group=by_group,
        unsupported_shares={labels[action]: weight / log.census.rows for action, weight in totals.unsupported.items()},
        sensitivity=sensitivity,
        notices=[*precision_notices(intervals), *notices, *_propensity_notices(log)],
    )


def _effects(tallies: dict[int, Tally], evidence: Evidence, log: Log) -> dict[str, Estimate]:
    return {
        log.actions[action]: Intervals.of(tally, evidence, log.census.rows).difference()
        for action, tally in tallies.items()
    }


def _propensity_notices(log: Log) -> list[Notice]:
    if log.propensity is None or shows_every_propensity(log):
        return []
    message = (
        "Only the logged action's propensity is recorded. The other actions' were estimated, for the effect model "
        "and the effects on the treated; the average effects use the recorded ones alone."
    )
    return [Notice("other_propensities_estimated", message)]
