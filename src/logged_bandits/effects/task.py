"""What every effect learner learns from, and the loss by which they are compared without ground truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.evaluation.evidence import doubly_robust_scores
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.parallel.progress import stage
from logged_bandits.regression.members import Member

_WEAK_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class EffectTask:
    sample: Sample
    propensities: np.ndarray  # (n, k) cross-fitted or recorded.
    reference: int
    models: NuisanceModels

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, sample=self.sample.take(rows), propensities=self.propensities[rows])

    @property
    def others(self) -> list[int]:
        return [action for action in range(self.sample.n_actions) if action != self.reference]

    @cached_property
    def outcome(self) -> Member:
        with stage("Modelling the outcome"):
            fit = self.models.fit_outcome(self.sample)
        return Member(fit.predictor, fit.out_of_fold)

    def against_reference(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes - outcomes[:, [self.reference]]

    def pseudo_effects(self, outcomes: np.ndarray) -> np.ndarray:
        """(n, k) doubly robust differences D, whose expectation given x is the effect."""
        logged = self.propensities[self.sample.logged].clip(min=propensity_floor(self.sample.n_actions))
        return self.against_reference(doubly_robust_scores(self.sample, logged, outcomes))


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
        task, root_weight = self.task, np.sqrt(self.task.sample.weight)
        if self.name == "DR":
            return (root_weight[:, None] * task.against_reference(candidate)[:, task.others]).ravel()
        return root_weight * (candidate[task.sample.logged] - np.sum(task.propensities * candidate, axis=1))

    def row_losses(self, candidate: np.ndarray) -> np.ndarray:
        return ((self.target - self.design(candidate)) ** 2).reshape(len(candidate), -1).mean(axis=1)
