"""Learning against an earlier model. If behaviour has changed since, its rows would only teach it again."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.learners.constant import errors_ahead
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.census import FEWEST_CLUSTERS

NEW_ROWS_ALONE = Notice(
    "behaviour_changed",
    "What works has changed since the rows that the baseline was learned from, so the policy was learned from "
    "the newer rows alone.",
)


def on_new_rows_if_better(task: PolicyTask) -> PolicyTask:
    """The task's new rows alone, if on them a model of those clearly decides better than one of all its rows."""
    is_new = task.is_new
    if is_new is None or is_new.all() or len(np.unique(task.sample.group[is_new])) < FEWEST_CLUSTERS:
        return task
    new = replace(task.take(is_new), leaves_out_old_rows=True)
    if len(np.unique(new.sample.action)) < len(np.unique(task.sample.action)):
        return task
    own, pooled = (
        np.where(new.allowed, new.as_rewards(outcomes), -np.inf).argmax(axis=1)
        for outcomes in (new.outcome.out_of_fold, task.visible_outcome.out_of_fold[is_new])
    )
    return (new if errors_ahead(new.sample, new.scores, own, pooled) > CRITICAL_Z else task).varied()
