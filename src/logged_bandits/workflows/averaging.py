"""Average effects over a whole log: for everyone, for the treated, and by group."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.effects.averages import contrast, contrast_on_treated, weight_without_support
from logged_bandits.effects.groups import Groups
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import HiddenBias
from logged_bandits.evaluation.tally import Tally
from logged_bandits.logs.holdout import Holdout
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import BatchHashes
from logged_bandits.policies.training_rows import TrainingRows
from logged_bandits.results.records import GroupEffects
from logged_bandits.workflows.rows import ModelledRows


class Totals(NamedTuple):
    """By action. Those of several batches merge."""

    everyone: dict[int, Tally]
    treated: dict[int, Tally]
    unsupported: dict[int, float]
    groups: dict[int, dict[int, Tally]]  # First by group.
    batch_hashes: tuple[BatchHashes, ...] | None


@dataclass(frozen=True, eq=False)
class Averaging:
    reference: int
    groups: Groups | None
    holdout: Holdout | None  # Of a streamed log, whose training rows are traced on the way.
    training_rows: int

    def totals(self, log: Log, evidence: Evidence) -> Totals:
        others = [action for action in range(len(log.actions)) if action != self.reference]

        def each(measure: Any, rows: Evidence) -> dict[int, Any]:
            return {action: measure(rows, action, self.reference) for action in others}

        group = self.groups.of_rows(log.table) if self.groups else np.zeros(0, int)
        return Totals(
            each(contrast, evidence),
            each(contrast_on_treated, evidence),
            each(weight_without_support, evidence),
            {one: each(contrast, evidence.take(group == one)) for one in np.unique(group).tolist()},
            TrainingRows.batch_hashes(log, self.holdout.masks(log).training, self.training_rows)
            if self.holdout
            else None,
        )

    def findings(self, totals: Totals, rows: ModelledRows, gammas: list[float]) -> tuple[dict[str, Any], list[Notice]]:
        """The result's fields, and the warnings about them."""
        log, evidence, labels = rows.log, rows.evidence, rows.log.actions

        def effects(tallies: dict[int, Tally], evidence: Evidence = evidence) -> dict[str, Estimate]:
            return {labels[a]: Intervals.of(one, evidence, log.census.rows).difference() for a, one in tallies.items()}

        averages, one_hot, notices = effects(totals.everyone), np.eye(len(labels)), []
        sensitivity = dict.fromkeys(averages)
        for action, tally in totals.everyone.items():
            label, intervals = labels[action], Intervals.of(tally, evidence)
            if gammas:
                bias = HiddenBias(evidence, one_hot[[action]] - one_hot[[self.reference]])
                sensitivity[label] = bias.around(averages[label], gammas, either_sign=True, sampled=bool(self.holdout))
            for policy, name in ((1, label), (2, labels[self.reference])):
                subject = f"Giving {name!r} to all"
                notices += evidence_notices(subject, intervals, policy, range_known=log.known_range is not None)
        by_group = [
            GroupEffects(group=self.groups.name(group), rows=next(iter(one.values())).rows.units, effects=effects(one))
            for group, one in sorted(totals.groups.items())
            if self.groups
        ]
        return {
            "current_practice": intervals.current_practice(),
            "average_effects": averages,
            "effects_on_treated": effects(
                totals.treated, replace(evidence, propensity_rows=evidence.every_propensity_rows)
            ),
            "unsupported_shares": {labels[a]: weight / log.census.rows for a, weight in totals.unsupported.items()},
            "breakdown_gamma": {label: one.breakdown_gamma if one else None for label, one in sensitivity.items()},
            "sensitivity": sensitivity,
            "by": self.groups.column if self.groups else None,
            "effects_by": by_group,
        }, [*precision_notices(intervals), *notices]
