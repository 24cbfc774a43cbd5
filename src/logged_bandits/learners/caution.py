"""`--cautious`: leaving a case to current practice where the log is too thin or the gain too small."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.policies.regions import Gap
from logged_bandits.policies.rule import Caution, Rule


def with_caution(task: PolicyTask) -> PolicyTask:
    """The task with a margin: one standard error of an action's mean outcome, were the rows shared evenly."""
    sample = task.adjusting
    noise = np.std(sample.outcome - task.outcome.out_of_fold[sample.logged])
    return task.varied(caution=float(noise * np.sqrt(sample.n_actions / len(np.unique(sample.group)))))


def gaps_ahead(log: Log, logging: LoggingPolicy) -> list[Gap]:
    """Where new cases lack support. A policy reads no time, so an action that was given up lacks it everywhere."""
    gaps = [gap for gap in logging.gaps if all(one.column < log.sample.x.shape[1] for one in gap.conditions)]
    if log.time is not None:
        latest = log.time >= np.quantile(log.time, 0.9)
        given_up = logging.supported[latest].sum(axis=0) < 0.05 * log.sample.available[latest].sum(axis=0)
        gaps += [Gap(action, ()) for action in np.flatnonzero(given_up).tolist()]
    return gaps


def guarded(rule: Rule, task: PolicyTask, gaps: Sequence[Gap]) -> Rule:
    if rule.guard is not None:
        return rule  # A tree has leaves that defer.
    assert task.caution is not None
    sample = task.adjusting
    logits, least = task.models.fit_propensity(sample), 2 * propensity_floor(sample.n_actions)
    return replace(rule, guard=Caution(task.outcome.predictor, logits, least, tuple(gaps), task.caution, task.sign))
