"""`--cautious`: leaving a case to current practice where the log is too thin or the gain too small."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.core.regions import Gap
from logged_bandits.core.rule import Caution, Rule
from logged_bandits.learners.task import Task
from logged_bandits.models.support import propensity_floor


def with_caution(task: Task) -> Task:
    """The task with a margin: one standard error of an action's mean outcome, were the rows shared evenly."""
    sample = task.adjusting
    noise = np.std(sample.outcome - task.outcome.out_of_fold[sample.logged])
    cautious = replace(task, caution=float(noise * np.sqrt(sample.n_actions / len(np.unique(sample.group)))))
    vars(cautious)["outcome"] = task.outcome
    return cautious


def guarded(rule: Rule, task: Task, gaps: Sequence[Gap]) -> Rule:
    if rule.guard is not None:
        return rule  # A tree has leaves that defer.
    assert task.caution is not None
    sample = task.adjusting
    # A gap in time is no region of the features.
    regions = tuple(gap for gap in gaps if all(one.column < sample.x.shape[1] for one in gap.conditions))
    logits, least = task.models.fit_propensity(sample), 2 * propensity_floor(sample.n_actions)
    return replace(rule, guard=Caution(task.outcome.predictor, logits, least, regions, task.caution, task.sign))
