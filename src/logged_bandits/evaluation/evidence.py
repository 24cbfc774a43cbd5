"""The rows that score a policy, and the per-row terms that they give."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.core.log import Log
from logged_bandits.core.sample import Sample
from logged_bandits.evaluation.estimators import Parts
from logged_bandits.models.logging_policy import LoggingPolicy


class Unsupported(NamedTuple):
    """(n,) arrays about the part of a policy that the log says nothing about."""

    mass: np.ndarray  # Its probability; in a difference of policies, that of the first.
    negative_mass: np.ndarray  # In a difference of policies, that of the second.
    guess: np.ndarray  # What the model, or else the mean outcome, expects it to add to the value.
    deferred: np.ndarray | None = None  # Beside those: the probability of leaving the row to current practice,
    deferred_outcome: np.ndarray | None = None  # and that times the logged outcome, which it then earns.


@dataclass(frozen=True, eq=False)
class Evidence:
    """Logged rows, with model estimates that were not fitted on them. Outcomes are in their own units."""

    sample: Sample
    propensity: np.ndarray  # (n,) of the logged action.
    predicted: np.ndarray | None  # (n, k)
    supported: np.ndarray  # (n, k) bool
    outcome_range: tuple[float, float]
    sign: int = 1  # -1 if lower outcomes are better.
    clustered: bool = False

    @classmethod
    def of(cls, log: Log, logging: LoggingPolicy, predicted: np.ndarray | None) -> Self:
        clustered = log.roles.cluster is not None
        return cls(log.sample, logging.propensity, predicted, logging.supported, log.outcome_range, log.sign, clustered)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            sample=self.sample.take(rows),
            propensity=self.propensity[rows],
            predicted=None if self.predicted is None else self.predicted[rows],
            supported=self.supported[rows],
        )

    def split(
        self, target: np.ndarray, elsewhere: np.ndarray | float = 0.0, deferred: np.ndarray | float = 0.0
    ) -> tuple[Parts, Unsupported]:
        """`target` is a policy's (n, k) probabilities or, for a linear estimator, a difference of two.

        `elsewhere` is its probability on actions that the log does not know, whose guess is the mean outcome.
        """
        logged, outcome = self.sample.logged, self.sample.outcome
        seen, unseen = target * self.supported, target * ~self.supported
        mean_outcome = np.average(outcome, weights=self.sample.weight)
        if self.predicted is None:
            direct, residual, guess = np.zeros(len(outcome)), outcome, unseen.sum(axis=1) * mean_outcome
        else:
            direct, residual = np.einsum("ij,ij->i", seen, self.predicted), outcome - self.predicted[logged]
            guess = np.einsum("ij,ij->i", unseen, self.predicted)
        worst, best = self.outcome_range[:: self.sign]
        parts = Parts(seen[logged] / self.propensity, outcome, direct, residual, seen.sum(axis=1), worst, best)
        mass, negative_mass = unseen.clip(min=0).sum(axis=1), -unseen.clip(max=0).sum(axis=1)
        return parts, Unsupported(
            mass + elsewhere,
            negative_mass,
            guess + elsewhere * mean_outcome,
            deferred + 0 * outcome,
            deferred * outcome,
        )


def doubly_robust_scores(sample: Sample, propensity: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The (n, k) matrix G = mu(x, a) + 1(a was logged) r / e. A policy's terms are sum_a pi(a|x) G."""
    scores = predicted.copy()
    scores[sample.logged] += (sample.outcome - predicted[sample.logged]) / propensity
    return scores
