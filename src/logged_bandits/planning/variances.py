"""The variance, per row, of a gain's estimate in a log that is yet to be collected."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.policies.exploration import drawn

POWER = 0.8
_PRIOR_ROWS = 30  # Rows' worth of belief that the noise where a policy acts is like that of the whole log.
_SIMULATED_CELLS = 20_000_000


def rows_for(variance: float, gain: float) -> int:
    """The rows that detect `gain` with probability `POWER`, in a two-sided test at 5%."""
    return ceil((CRITICAL_Z + ndtri(POWER)) ** 2 * variance / gain**2)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What today's log says of the outcomes. Its matrices have a last column for any action that the log lacks."""

    evidence: Evidence
    predicted: np.ndarray
    practice: np.ndarray | None  # The logging policy, if the columns are all the actions.
    observed_share: float

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        # In the next log a cluster's rows explore together, so its level stays in the noise.
        evidence = evidence.without_cluster_levels()
        assert evidence.predicted is not None
        sample = evidence.sample
        every = evidence.every_propensity
        return cls(
            evidence=evidence.weighted_by_response(),
            predicted=np.column_stack([evidence.predicted, np.full(len(sample), evidence.outcome_type.mean)]),
            practice=None if every is None else np.pad(every, ((0, 0), (0, 1))),
            observed_share=np.average(sample.observed, weights=sample.weight),
        )

    def matrix(self, policy: Assignment | None) -> np.ndarray:
        """None is current practice. Where its probabilities are unknown, the logged action stands for them."""
        practice = self.practice
        if practice is None:
            practice = np.zeros(self.predicted.shape)
            practice[self._logged] = 1
        if policy is None:
            return practice
        elsewhere = np.zeros(len(practice)) if policy.elsewhere is None else policy.elsewhere.clip(min=0)
        return np.column_stack([policy.probabilities, elsewhere]) + policy.deferred[:, None] * practice

    def value(self, policy: Assignment | None) -> float:
        if policy is None:
            return self._mean(self.evidence.sample.outcome)
        matrix = self.matrix(policy)
        return self._mean(self._expected(matrix) + matrix[self._logged] / self.evidence.propensity * self.residual)

    def ab_test(self, policy: Assignment, baseline: Assignment | None, gain: float) -> float:
        """In equal halves: 2 (Var y under the one + Var y under the other)."""
        if self.evidence.sample.binary:
            rate = self.value(baseline)
            rates = np.clip([rate, rate + self.evidence.sign * gain], 0, 1)
            variances = rates * (1 - rates)
        else:
            variances = np.array([self._variance_under(one) for one in (baseline, policy)])
        outcomes = [self._expected(self.matrix(one)) + self.residual for one in (baseline, policy)]
        design_effects = [self._design_effect(one - self._mean(one)) for one in outcomes]
        return float(2 * variances @ design_effects / self.observed_share)

    def exploring(self, policy: Assignment, baseline: Assignment | None, logger: Assignment) -> float:
        """The paired doubly robust gain's variance in a log from `logger`. Infinite if it never takes a needed action.

        E[sum_a (pi - pi')^2 Var(y | x, a) / q(a | x)] + Var(sum_a (pi - pi') mu)
        """
        own, chances = self.matrix(policy), self.matrix(logger)
        difference = own - self.matrix(baseline)
        if np.any((np.abs(difference) > 1e-6) & (chances <= 0)):
            return np.inf
        inverse = np.divide(1, chances, out=np.zeros(chances.shape), where=chances > 0)
        squares = difference**2 * inverse
        at_logged = squares[self._logged]
        expected = np.sum(squares * self._noise, axis=1)
        if baseline is None and self.practice is None:
            # With pi' the logging policy, a sum over its actions is a mean over the logged ones.
            chance, of_policy = self.evidence.propensity, own[self._logged]
            at_logged = (of_policy - chance) ** 2 * inverse[self._logged]
            expected = np.sum(own**2 * inverse * self._noise, axis=1)
            expected += (chance - 2 * of_policy) * (inverse * self._noise)[self._logged]
        noise = self._mean(expected) * self._ratio(self.residual**2, self._noise[self._logged], at_logged)
        noise *= self._design_effect_of_shared_draws(difference * inverse, chances) / self.observed_share
        gains = self._expected(difference)
        gains -= self._mean(gains)
        return max(noise, 0.0) + self._mean(gains**2) * self._design_effect(gains)

    def _variance_under(self, policy: Assignment | None) -> float:
        deviations = self.evidence.sample.outcome - self.value(policy)
        if policy is None:
            return self._mean(deviations**2)
        matrix = self.matrix(policy)
        modelled = (self.predicted - self.value(policy)) ** 2 + self._mean(self.residual**2)
        ratio = self._ratio(deviations**2, modelled[self._logged], matrix[self._logged])
        return self._mean(np.sum(matrix * modelled, axis=1)) * ratio

    def _ratio(self, seen: np.ndarray, modelled: np.ndarray, emphasis: np.ndarray) -> float:
        """Total `seen` over total `modelled`, on logged actions weighted by `emphasis`, shrunk to the overall ratio."""
        weight = self.evidence.sample.weight
        if not weight @ modelled:
            return 1.0
        overall = (weight @ seen) / (weight @ modelled)
        weight = weight * emphasis / self.evidence.propensity
        if not weight @ modelled:
            return overall
        rows = weight.sum() ** 2 / (weight @ weight)
        return (rows * (weight @ seen) / (weight @ modelled) + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)

    def _design_effect(self, terms: np.ndarray) -> float:
        """The factor by which clustering raises the variance of (n,) terms with mean 0."""
        cluster = self.evidence.cluster
        terms = terms * (self.evidence.sample.weight > 0)
        if cluster is None or not terms.any():
            return 1.0
        cluster = np.unique(cluster, return_inverse=True)[1]
        return float(np.sum(np.bincount(cluster, terms) ** 2) / np.sum(terms**2))

    def _design_effect_of_shared_draws(self, weights: np.ndarray, chances: np.ndarray) -> float:
        """A cluster's rows explore together, so they often share an action, and its effect in their cluster."""
        if self.evidence.cluster is None:
            return 1.0
        cluster = np.unique(self.evidence.cluster, return_inverse=True)[1]
        rows, counted = np.arange(len(cluster)), self.evidence.sample.weight > 0

        def products(values: np.ndarray, action: np.ndarray) -> np.ndarray:
            """Summed over each row with itself, over a cluster's other pairs with one action, and over the rest."""
            cell = np.unique(cluster * chances.shape[1] + action, return_inverse=True)[1]
            own, same, every = (np.sum(np.bincount(by, values * counted) ** 2) for by in (rows, cell, cluster))
            return np.array([own, same - own, every - same])

        logged = self.evidence.sample.action
        sums, pairs = products(self.residual, logged), products(np.ones(len(rows)), logged)
        # Where today's log has no pairs of one kind, those of the other stand for them.
        covariances = np.where(pairs > 0, sums / pairs.clip(min=1), sums[1:].sum() / max(pairs[1:].sum(), 1))
        repeats = int(np.clip(_SIMULATED_CELLS // chances.size, 1, 200))
        offset = np.random.default_rng(0).random(cluster.max() + 1)[cluster]
        actions = (drawn(chances, (offset + repeat / repeats) % 1) for repeat in range(repeats))
        exposure = np.sum([products(weights[rows, action], action) for action in actions], axis=0)
        alone = covariances[0] * exposure[0]
        return max(float(covariances @ exposure / alone), 0.0) if alone else 1.0

    @cached_property
    def _noise(self) -> np.ndarray:
        """Var(y | x, a), up to a factor. A predicted rate of 0 or 1 is not taken for certain."""
        if not self.evidence.sample.binary:
            return np.ones(self.predicted.shape)
        rates = 0.95 * self.predicted.clip(0, 1) + 0.05 * self.evidence.outcome_type.mean
        return rates * (1 - rates)

    @cached_property
    def _logged(self) -> tuple[np.ndarray, np.ndarray]:
        return self.evidence.sample.logged

    @cached_property
    def residual(self) -> np.ndarray:
        return self.evidence.sample.outcome - self.predicted[self._logged]

    def _expected(self, matrix: np.ndarray) -> np.ndarray:
        return np.sum(matrix * self.predicted, axis=1)

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.evidence.sample.weight))
