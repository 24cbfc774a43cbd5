"""Running one estimator over several policies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.core.results import Estimate
from logged_bandits.evaluation.estimators import ESTIMATORS, Estimator, Parts
from logged_bandits.evaluation.evidence import Evidence, Unsupported
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.tally import Tally


@dataclass(frozen=True, eq=False)
class Scores:
    intervals: Intervals
    parameters: list[float | None]
    has_interval: bool

    def value(self, policy: int) -> Estimate:
        return self._shown(self.intervals.value(policy))

    def gains(self) -> list[Estimate]:
        return [self._shown(gain) for gain in self.intervals.gains()]

    def _shown(self, estimate: Estimate) -> Estimate:
        return estimate if self.has_interval else replace(estimate, low=None, high=None)


def score(
    evidence: Evidence,
    splits: Sequence[tuple[Parts, Unsupported]],
    estimator: Estimator,
    seed: int,
    population: np.ndarray | None = None,
) -> Scores:
    """`population` marks the rows that the means are per, if not all."""
    tune = estimator.parameter
    parameters = [tune(parts, evidence.sample.weight) if tune else None for parts, _ in splits]
    terms = [
        (estimator.terms(parts, np.nan if parameter is None else parameter), parts, unsupported)
        for (parts, unsupported), parameter in zip(splits, parameters, strict=True)
    ]
    tally = Tally.of(evidence, terms, population)
    intervals = Intervals(
        tally, evidence.outcome_range, evidence.sign, evidence.sample.binary, evidence.clustered, seed
    )
    return Scores(intervals, parameters, estimator.uses_weights)


def doubly_robust(evidence: Evidence, target: np.ndarray) -> Intervals:
    """Of one policy, whose all-zero rows are left to current practice."""
    return score(evidence, [evidence.split(target, deferred=1.0 * ~target.any(axis=1))], ESTIMATORS["dr"], 0).intervals


def doubly_robust_difference(evidence: Evidence, target: np.ndarray, other: np.ndarray) -> Estimate:
    """The gain of one such policy over another."""
    split = evidence.split(target - other, deferred=1.0 * other.any(axis=1) - target.any(axis=1))
    return score(evidence, [split], ESTIMATORS["dr"], 0).intervals.gain_of_difference(0)
