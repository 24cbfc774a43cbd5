"""The default outcome model: a stack of regressions that share what is common to all actions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from logged_bandits.core.predictors import Blend, Clipped, Predictor
from logged_bandits.core.sample import Effort, Sample
from logged_bandits.models.members import Member, Task, design_effect
from logged_bandits.models.outcome_members import additive_member, boosted_member, kernel_member


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    predictor: Predictor  # The expected outcome of every action.
    out_of_fold: np.ndarray  # (n, k) for the training rows, from members that did not see the row's group.


def fit_outcome(sample: Sample, *, effort: Effort = "normal", seed: int = 0) -> OutcomeFit:
    """Estimate E[outcome | x, action] for every action."""
    centre = np.average(sample.outcome, weights=sample.weight)
    scale = np.sqrt(np.average((sample.outcome - centre) ** 2, weights=sample.weight)) or 1.0
    outcome = (sample.outcome - centre) / scale
    standard = replace(sample, outcome=outcome, weight=sample.weight / design_effect(sample, outcome))
    task = Task.of(standard, folds=3 if effort == "quick" else 4, seed=seed, purpose="outcome model")
    members = []
    if task.learnable and np.ptp(outcome) > 0:
        anchors = int(min(300, len(sample) / 15 + 1, 1500 / np.sqrt(sample.n_actions)))
        members = [
            additive_member(task, curves=3),
            kernel_member(task, width=0.5, anchors=anchors),
            boosted_member(task, rate=0.15, rounds=200),
        ]
    blend, held_out = stack(standard, members)
    blend = replace(
        blend,
        weights=blend.weights * scale,
        shared_weights=blend.shared_weights * scale,
        intercepts=blend.intercepts * scale + centre,
    )
    held_out = held_out * scale + centre
    if sample.binary:
        return OutcomeFit(Clipped(blend, 0.0, 1.0), held_out.clip(0, 1))
    return OutcomeFit(blend, held_out)


def stack(sample: Sample, members: list[Member]) -> tuple[Blend, np.ndarray]:
    k, w, count = sample.n_actions, sample.weight, len(members)
    totals = np.bincount(sample.action, w, k)
    shares = totals / totals.sum()
    shared = [member.out_of_fold @ shares for member in members]
    own = [member.out_of_fold[sample.logged] - level for member, level in zip(members, shared, strict=True)]
    columns = np.column_stack([*shared, *own, sample.outcome])
    means = np.column_stack([np.bincount(sample.action, w * c, k) for c in columns.T]) / totals.clip(1e-12)[:, None]
    centred = (columns - means[sample.action]) * np.sqrt(w)[:, None]
    weights = nnls(centred[:, :-1], centred[:, -1])[0] if members else np.zeros(0)
    intercepts = means[:, -1] - means[:, :-1] @ weights
    intercepts[totals == 0] = intercepts @ shares
    held_out = np.tile(intercepts, (len(sample), 1))
    for j, member in enumerate(members):
        held_out += weights[count + j] * member.out_of_fold + (weights[j] - weights[count + j]) * shared[j][:, None]
    predictors = tuple(member.predictor for member in members)
    return Blend(predictors, weights[count:], intercepts, weights[:count] - weights[count:], shares), held_out
