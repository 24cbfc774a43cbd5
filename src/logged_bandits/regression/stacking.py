"""Combine outcome regressions, with separate weights for each one's mean level and its contrasts between actions.

    mu(x, a) = b_a + sum_j alpha_j level_j(x) + sum_j beta_j (f_j(x, a) - level_j(x)),   alpha, beta >= 0

where level_j is the mean of member f_j over actions. The best model of prognosis is seldom the best model of effects.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend
from logged_bandits.regression.members import Member

_NEWTON_STEPS = 40
_LEAST_WEIGHT = 0.03  # A member with less is not worth saving and scoring.


@dataclass(frozen=True, eq=False)
class Stack:
    blend: Blend
    out_of_fold: np.ndarray  # (n, k)
    level: np.ndarray  # (n,) its mean over actions.


def stack(sample: Sample, trusted: list[tuple[Member, int]], propensity: np.ndarray) -> Stack:
    """Fit the weights to held-out predictions. Each member comes with a number to which its prior beta is proportional.

    A rough (n, k) `propensity` only sharpens the choice of beta.
    """
    members, trust = [member for member, _ in trusted], np.array([share for _, share in trusted])
    totals = np.bincount(sample.action, sample.weight, sample.n_actions)
    shares = totals / totals.sum()
    alpha, beta = _weights(sample, members, trust, shares, propensity) if members else (np.zeros(0), np.zeros(0))
    if not (used := alpha + beta > _LEAST_WEIGHT).all():
        return stack(sample, list(compress(trusted, used)), propensity)
    predicted = np.zeros(sample.available.shape)
    for member, level_weight, weight in zip(members, alpha - beta, beta, strict=True):
        predicted += weight * member.out_of_fold
        predicted += level_weight * (member.out_of_fold @ shares)[:, None]
    intercepts = _intercepts(sample, predicted, totals)
    predicted += intercepts
    blend = Blend(tuple(member.predictor for member in members), beta, intercepts, alpha - beta, shares)
    return Stack(blend, predicted, predicted @ shares)


def _weights(
    sample: Sample, members: list[Member], trust: np.ndarray, shares: np.ndarray, propensity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def within_actions(columns: list[np.ndarray]) -> np.ndarray:
        centred = [column - _action_means(sample, column)[sample.action] for column in columns]
        return np.column_stack(centred) * np.sqrt(sample.weight)[:, None]

    levels = within_actions([member.out_of_fold @ shares for member in members])
    logged = within_actions([member.out_of_fold[sample.logged] for member in members])
    expected = within_actions([np.einsum("ia,ia->i", member.out_of_fold, propensity) for member in members])
    outcome = within_actions([sample.outcome])[:, 0]
    # About its expectation under the logger, a contrast is unrelated to any function of x, so it cannot
    # earn weight by mending the prognosis (Robinson 1988).
    nuisance = np.column_stack([levels, expected])
    columns = np.column_stack([logged - expected, outcome])
    columns -= nuisance @ np.linalg.lstsq(nuisance, columns, rcond=1e-8)[0]
    beta = weights_near(trust, columns[:, :-1], columns[:, -1], concentration=8, spread_of_sum=0.2)
    rest = outcome - (logged - levels) @ beta
    return weights_near(np.ones(len(members)), levels, rest, concentration=1, spread_of_sum=np.inf), beta


def weights_near(
    trust: np.ndarray, columns: np.ndarray, target: np.ndarray, *, concentration: float, spread_of_sum: float
) -> np.ndarray:
    """Least squares under a Dirichlet prior whose mean is in proportion to `trust`. The sum may stray from 1.

    Effects are faint beside the noise, so plain least squares mostly picks members by luck. With weak evidence this is
    an average of the members, and with strong evidence it can still give one of them everything.
    """
    triangle = np.asarray(np.linalg.qr(np.column_stack([columns, target]), mode="r"))
    noise = (triangle[-1, -1] ** 2 + 0.25) / len(target)  # Few rows may fit exactly. The outcome has variance 1.
    products = triangle.T @ triangle / noise + 1 / spread_of_sum**2
    weights, shapes = trust / trust.sum(), concentration * trust / trust.sum()
    for _ in range(_NEWTON_STEPS):  # On the loss plus sum(concentration * weights - shapes * log(weights)).
        slope = products[:-1] @ np.r_[weights, -1] + concentration - shapes / weights
        curvature = products[:-1, :-1] + np.diag(shapes / weights**2 + slope.clip(min=0) / weights)
        weights = np.maximum(weights - np.linalg.solve(curvature, slope), weights / 10)
    return weights


def _intercepts(sample: Sample, predicted: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The b_a that fit each action's rows, less the part of its main effect that is likely to be noise."""
    residuals = sample.outcome - predicted[sample.logged]
    intercepts = _action_means(sample, residuals)
    noise = np.average((residuals - intercepts[sample.action]) ** 2, weights=sample.weight)
    effects = sample.weight @ predicted / totals.sum() + intercepts
    effects -= np.average(effects, weights=totals)
    # A generous bound on the variance of true effects, from their chi-squared statistic: this shrinks rare
    # actions, and many similar ones, but hardly touches a few well-observed ones.
    k = np.count_nonzero(totals)
    spread = max(totals @ effects**2 + noise * (20 + 2 * np.sqrt(2 * k) - k), 0) / totals.sum()
    trust = totals * spread / (totals * spread + noise + 1e-12)
    trust[np.bincount(sample.action, minlength=len(totals)) < 2] = 0
    return intercepts - (1 - trust) * effects


def _action_means(sample: Sample, values: np.ndarray) -> np.ndarray:
    totals = np.bincount(sample.action, sample.weight, sample.n_actions)
    return np.bincount(sample.action, sample.weight * values, sample.n_actions) / np.where(totals > 0, totals, 1)
