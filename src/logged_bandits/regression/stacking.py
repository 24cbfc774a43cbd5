"""Combine outcome regressions, with separate weights for each one's mean level and its contrasts between actions.

    mu(x, a) = b_a + sum_j alpha_j level_j(x) + sum_j beta_j (f_j(x, a) - level_j(x)),   alpha, beta >= 0

where level_j is the mean of member f_j over actions. The best model of prognosis is seldom the best model of effects.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend
from logged_bandits.regression.members import Member


@dataclass(frozen=True, eq=False)
class Stack:
    blend: Blend
    out_of_fold: np.ndarray  # (n, k)
    level: np.ndarray  # (n,) its mean over actions.


def stack(sample: Sample, members: list[Member], propensity: np.ndarray) -> Stack:
    """Fit the weights to held-out predictions. A rough (n, k) `propensity` only sharpens the choice of beta."""
    totals = np.bincount(sample.action, sample.weight, sample.n_actions)
    shares = totals / totals.sum()
    alpha, beta = _weights(sample, members, shares, propensity) if members else (np.zeros(0), np.zeros(0))
    predicted = np.zeros(sample.available.shape)
    for member, level_weight, weight in zip(members, alpha - beta, beta, strict=True):
        predicted += weight * member.out_of_fold
        predicted += level_weight * (member.out_of_fold @ shares)[:, None]
    intercepts = _intercepts(sample, predicted, totals)
    predicted += intercepts
    used = np.flatnonzero(alpha + beta > 0)
    blend = Blend(tuple(members[j].predictor for j in used), beta[used], intercepts, (alpha - beta)[used], shares)
    return Stack(blend, predicted, predicted @ shares)


def _weights(
    sample: Sample, members: list[Member], shares: np.ndarray, propensity: np.ndarray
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
    beta = _non_negative_ridge(columns[:, :-1], columns[:, -1])
    return _non_negative_ridge(levels, outcome - (logged - levels) @ beta), beta


def _non_negative_ridge(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares under a half-normal prior of scale 1, so that a faint member is not blown up to fit noise."""
    count = columns.shape[1]
    triangle = np.asarray(np.linalg.qr(np.column_stack([columns, target]), mode="r"))
    noise = max(abs(triangle[-1, -1]) / np.sqrt(len(target)), 1e-4)
    return scipy.optimize.nnls(
        np.vstack([triangle[:, :-1], noise * np.eye(count)]), np.r_[triangle[:, -1], np.zeros(count)]
    )[0]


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
