"""What the saved policy does with the rows in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.evaluation.group_gains import GroupChoices
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.doses import DoseSummary
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.rule import Rule


@dataclass(frozen=True, kw_only=True)
class ItemBehaviour:
    rows: int  # That it describes.
    items: int
    recommended_items: int
    shortlist: int | None
    case_drivers: dict[str, float]
    item_drivers: dict[str, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class Behaviour:
    """The fields are keys of result.json."""

    best_action: str
    action_shares: dict[str, float]
    deferred_share: float | None  # Of a cautious policy.
    refit_agreement: float | None  # With the tested policy, if that is another.
    action_shares_by: dict[str, dict[str, float]]
    new_item_share: float | None = None
    item_choices: ItemBehaviour | None = None
    recommended_doses: DoseSummary | None = None


def behaviour_of(fit: SplitFit[PolicyTask, Any], whole: PolicyTask, log: Log, groups: Subgroups | None) -> Behaviour:
    saved = fit.saved.learned.rule
    weight = whole.sample.weight
    as_saved = _probabilities(saved, whole)
    agreement = None
    doses = whole.sample.doses
    if fit.refitted:
        as_tested = _probabilities(fit.tested.learned.rule, whole)
        agreement = float(np.mean(1 - np.abs(as_saved - as_tested).max(axis=1)))
        if doses:  # Amounts agree if they are within the bandwidth of each other.
            apart = np.abs((as_saved - as_tested) @ doses.grid.amounts)
            agreement = float(np.mean(apart <= doses.bandwidth * (1 + 1e-6) + 1e-9 * np.ptp(doses.grid.amounts)))
    summary = DoseSummary.of(doses.grid.amounts, weight @ as_saved) if doses else None
    as_saved = as_saved @ doses.grid.in_band if doses else as_saved
    by_group = {}
    if groups:
        choices = GroupChoices.of(groups.of_rows(log.table), lambda rows: weight[rows] @ as_saved[rows], weight)
        by_group = choices.shares(groups, log)
    return Behaviour(
        best_action=(doses.grid.labels if doses else log.actions)[fit.saved.best_action],
        action_shares=dict(zip(log.actions, (weight @ as_saved / weight.sum()).tolist(), strict=True)),
        deferred_share=float(np.average(1 - as_saved.sum(axis=1), weights=weight)) if saved.guard else None,
        refit_agreement=agreement,
        action_shares_by=by_group,
        recommended_doses=summary,
    )


def _probabilities(rule: Rule, task: PolicyTask) -> np.ndarray:
    sample = task.sample

    def of_chunk(rows: slice) -> np.ndarray:
        return rule.distribution(sample.x[rows], sample.permitted[rows], task.costs[rows])

    return np.vstack(parallel_map(of_chunk, row_chunks(len(sample))))
