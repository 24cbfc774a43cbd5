"""The loss by which effect models are compared without ground truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.effects.task import EffectTask

_WEAK_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class EffectLoss:
    """|target - design(candidate)|^2: a candidate's error in the effects, plus a constant.

    It is the DR loss or, where overlap is weak and that would be ruled by a few rows, the R loss.
    """

    task: EffectTask
    outcomes: np.ndarray  # (n, k) out-of-fold predictions, shared by all candidates.

    @cached_property
    def name(self) -> str:
        task = self.task
        rare = (task.propensities < _WEAK_OVERLAP).any(axis=1)
        return "R" if rare.mean() > _WEAK_OVERLAP else "DR"

    @cached_property
    def target(self) -> np.ndarray:
        task = self.task
        if self.name == "DR":
            return self.design(task.pseudo_effects(self.outcomes))
        return np.sqrt(task.sample.weight) * (task.sample.outcome - np.sum(task.propensities * self.outcomes, axis=1))

    def design(self, candidate: np.ndarray) -> np.ndarray:
        """`candidate` is (n, k) outcomes, up to a constant in each row."""
        task = self.task
        root_weight = np.sqrt(self.task.sample.weight)
        if self.name == "DR":
            return (root_weight[:, None] * task.against_reference(candidate)[:, task.others]).ravel()
        return root_weight * (candidate[task.sample.logged] - np.sum(task.propensities * candidate, axis=1))

    def row_losses(self, candidate: np.ndarray) -> np.ndarray:
        return ((self.target - self.design(candidate)) ** 2).reshape(len(candidate), -1).mean(axis=1)
