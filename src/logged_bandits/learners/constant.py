"""One action for all, and the test of whether anything beats it."""

import numpy as np

from logged_bandits.base.moments import Moments
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.sample import Sample
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.linear import Constant

CONSTANT = "constant"


def best_single_action(task: PolicyTask) -> tuple[int, Rule]:
    """The action with the best doubly robust value, and the rule that falls to the next where it is unavailable."""
    advantage = task.scores - task.reward[:, None]
    weight = task.sample.weight[:, None] * task.sample.permitted
    # Against the logged outcome, so that an action open only to easy cases does not look better for that.
    values = (weight * advantage).sum(axis=0) / weight.sum(axis=0).clip(min=1e-12)
    rule = task.rule(Constant(values))
    return int(rule.best(values[None], weight.sum(axis=0, keepdims=True) > 0)[0]), rule


def evidence_for_tailoring(task: PolicyTask, constant: Rule) -> float:
    """How many standard errors the outcome model's out-of-fold choices are ahead of the constant rule.

    Each row counts in proportion to the advantage that the model predicts for it. That is the most powerful
    weighting when the model is calibrated, and it ignores the many rows where the choice hardly matters.
    """
    sample = task.sample
    rows = np.arange(len(task.sample))
    expected = task.as_rewards(task.visible_outcome.out_of_fold)
    tailored = constant.best(expected, sample.permitted)
    common = constant.choose(sample.x, sample.permitted)
    return errors_ahead(sample, task.scores, tailored, common, expected[rows, tailored] - expected[rows, common])


def share_lost(task: PolicyTask, constant: Rule) -> float:
    """Of the gain that the outcome model expects of its own choices, the share that the constant rule gives up."""
    sample = task.sample
    rows = np.arange(len(sample))
    expected = task.as_rewards(task.visible_outcome.out_of_fold)
    choices = constant.best(expected, sample.permitted), constant.choose(sample.x, sample.permitted), sample.action
    tailored, common, practice = (sample.weight @ expected[rows, chosen] for chosen in choices)
    return (tailored - common) / (tailored - practice) if tailored > practice else 0.0


def errors_ahead(
    sample: Sample, scores: np.ndarray, chosen: np.ndarray, other: np.ndarray, emphasis: np.ndarray | float = 1.0
) -> float:
    """The lead of one set of choices over another, in standard errors."""
    rows = np.arange(len(sample))
    moments = Moments.of(
        {"lead": sample.weight * emphasis * (scores[rows, chosen] - scores[rows, other])}, sample.group
    )
    lead = moments.mean("lead")
    error = moments.std_error(lead)
    return lead.value / error if error > 0 else np.inf if lead.value > 0 else 0.0
