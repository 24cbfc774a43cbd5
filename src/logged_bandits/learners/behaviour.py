"""What the saved policy does with the rows in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.evaluation.group_gains import GroupChoices
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.rule import Rule


@dataclass(frozen=True, kw_only=True, repr=False)
class Behaviour:
    """The fields are keys of result.json."""

    best_action: str
    action_shares: dict[str, float]
    deferred_share: float | None = None  # The share that a cautious policy leaves to current practice.
    refit_agreement: float | None  # How often the refitted policy agrees with the tested one.
    action_shares_by: dict[str, dict[str, float]]
    # These are some action spaces' own.
    new_item_share: float | None = None
    item_choices: Any = None
    recommended_doses: Any = None

    @classmethod
    def of(cls, totals: Callable[[np.ndarray], np.ndarray], log: Log, groups: Subgroups | None, **fields: Any) -> Self:
        """`totals` gives, for a mask of the rows, the sampling weight that goes to each action."""
        weight = log.sample.weight
        by_group = GroupChoices.of(groups.of_rows(log.table), totals, weight).shares(groups, log) if groups else {}
        shares = log.census.by_name(totals(np.ones(log.cases, bool)) / weight.sum())
        return cls(action_shares=shares, action_shares_by=by_group, **fields)


def probabilities_on(task: PolicyTask, fit: SplitFit[PolicyTask, Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """The (n, k) probabilities of the saved rule and, if that was refitted, of the tested rule."""
    sample = task.sample

    def of_rule(rule: Rule) -> np.ndarray:
        def of_chunk(rows: slice) -> np.ndarray:
            return rule.distribution(sample.x[rows], sample.permitted[rows], task.costs[rows])

        return np.vstack(parallel_map(of_chunk, row_chunks(len(sample))))

    return of_rule(fit.saved.learned.rule), of_rule(fit.tested.learned.rule) if fit.refitted else None
