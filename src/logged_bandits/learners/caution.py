"""`--cautious`: leaving a case to current practice where the log is too thin or the gain too small."""

from dataclasses import replace

import numpy as np

from logged_bandits.learners.task import PolicyTask
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.policies.rule import Caution, Rule


def with_caution(task: PolicyTask) -> PolicyTask:
    """The task with a margin: one standard error of an action's mean outcome, were the rows shared evenly."""
    sample = task.adjusting
    noise = np.std(sample.outcome - task.outcome.out_of_fold[sample.logged])
    return task.varied(caution=float(noise * np.sqrt(sample.n_actions / len(np.unique(sample.group)))))


def guarded(rule: Rule, task: PolicyTask) -> Rule:
    if rule.guard is not None:
        return rule  # A tree has leaves that defer.
    assert task.caution is not None
    sample = task.sample
    caution = Caution(
        outcomes=task.visible_outcome.predictor,
        logits=task.models.fit_propensity(sample.without_rare_actions()),
        least_propensity=2 * propensity_floor(sample.n_actions),
        gaps=tuple(task.gaps),
        margin=task.caution,
        sign=task.sign,
    )
    return replace(rule, guard=caution)
