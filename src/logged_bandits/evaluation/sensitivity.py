"""How much hidden confounding a finding can bear, under the marginal sensitivity model.

Something unrecorded may multiply or divide the odds of an action by up to Gamma. The sharp bounds on a value are
again doubly robust means (Dorn, Guo and Kallus), of these scores:

    G+-(i, a) = rho + 1(a was logged) [y - rho + (R - rho) (1 - e) / e],   R = Q + Gamma^(+-sign(y - Q)) (y - Q)

where Q is the outcome's quantile at Gamma / (1 + Gamma) for the upper bound, or 1 / (1 + Gamma), and rho = E[R | x, a].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import cast

import numpy as np
import scipy

from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.base.moments import weighted_mean
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence

LARGEST_GAMMA = 20.0
USUAL_GAMMAS = (1.25, 1.5, 2.0, 3.0, 5.0)


@dataclass(frozen=True)
class GammaBounds:
    """Where a gain or effect lies under hidden confounding of this strength; and that with sampling error."""

    gamma: float
    lower: float
    upper: float
    low: float
    high: float


@dataclass(frozen=True)
class Sensitivity:
    breakdown_gamma: float  # Where the estimate reaches 0. 20 means 20 or more.
    breakdown_gamma_of_limit: float  # Where the estimate's confidence limit reaches 0.
    bounds: list[GammaBounds]


@dataclass(frozen=True, eq=False)
class HiddenBias:
    """Bounds on mean(sum_a target G + offset). Unsupported cells are left to the estimate's own worst case."""

    evidence: Evidence
    target: np.ndarray  # (n, k) a policy, or a difference of two. Rows where those agree add nothing.
    offset: np.ndarray | float = 0.0

    @cached_property
    def _sides(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """The target's positive and negative cells, as (sign, rows, actions, mass)."""
        seen = self.target * self.evidence.supported
        cells = {sign: np.nonzero(sign * seen > 0) for sign in (1, -1)}
        return [(sign, at[0], at[1], seen[at]) for sign, at in cells.items() if len(at[0])]

    @cached_property
    def _residuals(self) -> list[np.ndarray]:
        """Each action's sorted residuals, or all if it has none. A rough quantile only widens the bounds."""
        sample = self.evidence.sample
        predicted = self.evidence.predicted
        assert predicted is not None
        residuals = sample.outcome - sample.at_logged(predicted)
        own_rows = ((sample.action == action) & (sample.weight > 0) for action in range(sample.n_actions))
        pooled = np.sort(residuals[sample.weight > 0]) if sample.weight.any() else np.zeros(1)
        return [np.sort(residuals[rows]) if rows.any() else pooled for rows in own_rows]

    def bound(self, gamma: float, direction: int, less: np.ndarray | float = 0.0) -> tuple[float, float]:
        """The upper (+1) or lower (-1) bound, and its standard error."""
        mean = weighted_mean(self._terms(gamma, direction) - less, self.evidence.sample.weight, self.evidence.cluster)
        return cast(float, mean.value), cast(float, mean.std_error)

    def _terms(self, gamma: float, direction: int) -> np.ndarray:
        terms = np.zeros(len(self.evidence.sample)) + self.offset
        for sign, rows, actions, mass in self._sides:
            terms += np.bincount(rows, mass * self._scores(rows, actions, gamma, sign * direction), len(terms))
        return terms

    def _scores(self, rows: np.ndarray, actions: np.ndarray, gamma: float, side: int) -> np.ndarray:
        evidence = self.evidence
        level = gamma / (1 + gamma) if side > 0 else 1 / (1 + gamma)
        assert evidence.predicted is not None
        mu = evidence.predicted[rows, actions]
        y = evidence.sample.outcome[rows]
        e = evidence.propensity[rows]

        def tilted(values: np.ndarray, quantile: np.ndarray | float) -> np.ndarray:
            return quantile + np.where(side * (values - quantile) > 0, gamma, 1 / gamma) * (values - quantile)

        if evidence.sample.binary:
            quantile = 1.0 * (mu > 1 - level)
            rho = mu * tilted(np.ones(1), quantile) + (1 - mu) * tilted(np.zeros(1), quantile)
        else:
            cuts = np.array([one[int(level * len(one))] for one in self._residuals])
            shifts = np.array([np.mean(tilted(one, cut) - one) for one, cut in zip(self._residuals, cuts, strict=True)])
            quantile = mu + cuts[actions]
            rho = mu + shifts[actions]
        return rho + (evidence.sample.action[rows] == actions) * (y - rho + (tilted(y, quantile) - rho) * (1 - e) / e)

    def around(self, estimate: Estimate, gammas: Sequence[float], *, either_sign: bool = False) -> Sensitivity | None:
        """How `estimate`, whose doubly robust terms these are, and its interval spread as Gamma grows.

        If these rows are a sample of those behind the estimate, the spread's own error is added to the limits.
        If they are no random sample, or there are no `gammas`, there are no bounds.
        """
        if not gammas or self.evidence.scope == "part" or not self.evidence.sample.weight.any():
            return None
        if estimate.value is None or estimate.low is None or estimate.high is None:
            return None
        centre = estimate.value
        ends = {-1: estimate.low, 1: estimate.high}
        plain, plain_error = self.bound(1.0, 1)
        plain_terms = self._terms(1.0, 1)
        critical = self.evidence.interval.critical(CRITICAL_Z)

        @cache
        def moved(gamma: float, direction: int) -> tuple[float, float]:
            if self.evidence.scope == "sample":
                shift, error = self.bound(gamma, direction, less=plain_terms)
                return centre + shift, ends[direction] + shift + direction * critical * error
            value, error = self.bound(gamma, direction)
            widening = direction * critical * (error - plain_error)
            return centre + value - plain, ends[direction] + value - plain + widening

        bounds = []
        for gamma in sorted(set(gammas)):
            lower, low = moved(gamma, -1)
            upper, high = moved(gamma, 1)
            largest = 1.0 if self.evidence.sample.binary else np.inf
            bounds.append(GammaBounds(gamma, *np.clip([lower, upper, low, high], -largest, largest).tolist()))
        sign = -1 if either_sign and centre < 0 else 1
        of_estimate, of_limit = (_first_crossing(lambda gamma, at=at: sign * moved(gamma, -sign)[at]) for at in (0, 1))  # type: ignore[misc]
        return Sensitivity(of_estimate, of_limit, bounds)


def hidden_bias_of_gain(evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> HiddenBias:
    """Over the baseline, or else over current practice, which is the policy that always defers."""
    target = policy.probabilities - baseline.probabilities if baseline else policy.probabilities
    deferred = policy.deferred - (baseline.deferred if baseline else 1)
    return _of_contrast(evidence, evidence.sign * target, evidence.sign * deferred)


def of_effect(evidence: Evidence, action: int, reference: int) -> HiddenBias:
    one_hot = np.eye(evidence.sample.n_actions)
    return _of_contrast(evidence, one_hot[[action]] - one_hot[[reference]], 0.0)


def _of_contrast(evidence: Evidence, target: np.ndarray, of_outcome: np.ndarray | float) -> HiddenBias:
    """For the mean of the target's scores, plus a multiple of the logged outcome."""
    evidence = evidence.without_cluster_levels().complete_cases()
    if evidence.carrying:
        of_outcome = of_outcome + np.sum(target * (evidence.supported & ~evidence.judged), axis=1)
        target = evidence.carrying.as_compared(target * evidence.supported)
    return HiddenBias(evidence, target, of_outcome * evidence.outcome)


def _first_crossing(margin: Callable[[float], float]) -> float:
    """The least Gamma at which the margin reaches 0. Estimated bounds need not be monotone, so a grid comes first."""
    previous = 1.0
    for gamma in np.geomspace(1, LARGEST_GAMMA, 16):
        if not margin(gamma) > 0:
            return 1.0 if gamma == 1 else float(scipy.optimize.brentq(margin, previous, gamma, xtol=1e-7))
        previous = gamma
    return LARGEST_GAMMA
