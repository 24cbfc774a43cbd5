"""The Gaussian process against slow twins, and CFR's distances by hand."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.stats import multivariate_normal

import logged_bandits as lb
from logged_bandits.effects.cfr import balancing_weights
from logged_bandits.effects.gp import Posterior, _evenly_by_action
from logged_bandits.effects.kernel_fitting import negative_log_likelihood, starting_point
from logged_bandits.nets import cfr
from logged_bandits.nets.gp_risk import risk_with_gradient
from logged_bandits.predictors.gaussian_process import GaussianProcess, KernelPart
from logged_bandits.predictors.scaler import Scaler

RNG = np.random.default_rng(0)
ROWS = lb.Log.from_arrays(RNG.normal(size=(24, 2)), np.arange(24) % 2, RNG.normal(size=24)).sample
KERNEL = starting_point(ROWS).kernel()
NEW = RNG.normal(size=(5, 2))


def posterior(rows=ROWS, kernel=KERNEL):
    """With every row as an inducing point, which makes it exact."""
    return Posterior(rows, tuple(map(KernelPart, kernel.projections, kernel.betweens)), kernel.noise, rows)


def process(solved):
    identity = Scaler(np.zeros(2), np.ones(2), np.zeros(0, int))
    points = solved.inducing
    arrays = solved.solve(np.array_split(np.arange(len(solved.rows)), 2))[:2]
    return GaussianProcess(identity, np.arange(2), solved.parts, points.x, points.action, *arrays, np.zeros(2), 1.0)


def exact_process(rows=ROWS, kernel=KERNEL):
    """The slow twin, by the textbook's formula."""
    solved = posterior(rows, kernel)
    root = np.linalg.inv(np.linalg.cholesky(solved.covariance(rows, rows) + np.diag(kernel.noise[rows.action])))
    return replace(process(solved), coefficients=root.T @ root @ rows.outcome, explained=root)


@pytest.mark.parametrize("strip_rows", [7, 128])
def test_the_likelihood_and_its_gradient(strip_rows, monkeypatch):
    monkeypatch.setattr("logged_bandits.effects.kernel_fitting._STRIP_ROWS", strip_rows)
    covariance = posterior().covariance(ROWS, ROWS) + np.diag(KERNEL.noise[ROWS.action])
    start = starting_point(ROWS)
    value, gradient = negative_log_likelihood(KERNEL, ROWS)
    assert -value - 12 * np.log(2 * np.pi) == approx(multivariate_normal(cov=covariance).logpdf(ROWS.outcome))
    moved = [
        [negative_log_likelihood(start.like(start.flat() + side * step).kernel(), ROWS)[0] for side in (1, -1)]
        for step in 1e-6 * np.eye(len(start.flat()))
    ]
    assert start.pull_back(gradient).flat() == approx(np.array(moved) @ [1, -1] / 2e-6, abs=1e-5)


def test_the_risk_matches_refits_without_each_row_and_ignores_the_scale():
    errors = [
        ROWS.outcome[row] - exact_process(ROWS.take(np.arange(24) != row)).predict(ROWS.x)[row, ROWS.action[row]]
        for row in range(24)
    ]
    other, solved = replace(ROWS, action=1 - ROWS.action), posterior()
    with_rows, covariance = (
        solved.covariance(other, ROWS),
        solved.covariance(ROWS, ROWS) + np.diag(KERNEL.noise[ROWS.action]),
    )
    unseen = (
        np.diag(solved.covariance(other, other) - with_rows @ np.linalg.solve(covariance, with_rows.T))
        + KERNEL.noise[other.action]
    )
    arrays = ROWS.x, ROWS.action, ROWS.outcome, ROWS.weight
    value, scale, _ = risk_with_gradient(KERNEL, *arrays)
    assert value == approx(np.mean(np.square(errors)) + scale * unseen.mean(), abs=1e-8)
    tenfold = KERNEL._replace(betweens=[10 * one for one in KERNEL.betweens], noise=10 * KERNEL.noise)
    assert risk_with_gradient(tenfold, *arrays)[0] == approx(value)


def test_unrelated_actions_are_two_separate_processes():
    apart = KERNEL._replace(betweens=[np.diag(np.diag(one)) for one in KERNEL.betweens])
    alone = [exact_process(ROWS.take(ROWS.action == a), apart).predict(NEW)[:, a] for a in (0, 1)]
    assert exact_process(kernel=apart).predict(NEW) == approx(np.transpose(alone))


def test_every_row_as_an_inducing_point_gives_the_exact_posterior():
    exact, sparse = exact_process(), process(posterior())
    assert sparse.predict(NEW) == approx(exact.predict(NEW), abs=1e-5)
    assert sparse.effect_variance(NEW, 0) == approx(exact.effect_variance(NEW, 0), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "rows"), [("likelihood", 300), ("risk", 300), ("likelihood", 1500)])
def test_credible_intervals_hold_a_smooth_effect(criterion, rows):
    rng = np.random.default_rng(1)
    x, action = rng.normal(size=(rows, 3)), rng.integers(2, size=rows)
    log = lb.Log.from_arrays(x, action, rng.normal(x[:, 1] + action * np.sin(x[:, 0]), 0.5), 0.5)
    low, high = lb.CausalGP(criterion=criterion, effort="quick").fit(log).model_.effect_interval(x)
    assert np.mean((low[:, 0] < np.sin(x[:, 0])) & (np.sin(x[:, 0]) < high[:, 0])) > 0.8
    assert np.median(high - low) < 12 / np.sqrt(rows)


def test_credible_intervals_allow_for_events_that_the_kernel_rows_lack():
    rng = np.random.default_rng(1)
    x, action, outcome = rng.normal(size=(1500, 4)), rng.integers(2, size=1500), np.zeros(1500)
    outcome[rng.choice(np.setdiff1d(np.arange(1500), _evenly_by_action(action, 448, 0)), 9)] = 1
    low, high = lb.CausalGP(effort="quick").fit(lb.Log.from_arrays(x, action, outcome, 0.5)).model_.effect_interval(x)
    assert np.mean((low < 0) & (high > 0)) > 0.9
    assert np.median(high - low) > 0.8 * 3.92 * outcome.std() * np.sqrt(4 / 1500)  # That of a constant effect.


def test_balancing_weights_average_one():
    action = np.array([0, 0, 0, 1])
    assert balancing_weights(action, np.ones(4)) == approx([2 / 3, 2 / 3, 2 / 3, 2])


def test_distances_by_hand():
    points, shift = RNG.normal(size=(16, 2)), np.array([3.0, 4])
    first, second = np.repeat(np.eye(2), 16, axis=0).T[:, :, None] / 16
    same, shifted = np.vstack([points, points]), np.vstack([points, points + shift])
    assert float(cfr.linear_mmd(shifted, first, second)[0]) == approx(25)
    assert float(cfr.wasserstein(np.array([[0.0, 0], shift]), *np.eye(2)[:, :, None])[0]) == approx(5)
    assert 0 < float(cfr.wasserstein(same, first, second)[0]) < 0.2
    assert float(cfr.rbf_mmd(same, first, second)[0]) == 0
    assert float(cfr.rbf_mmd(shifted, first, second)[0]) > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("distance", ["wasserstein", "mmd", "linear-mmd"])
def test_the_penalty_sees_separated_arms_whatever_the_scale_and_skips_a_lone_row(distance, k):
    action, z = np.arange(120) % k, RNG.normal(size=(120, 3))

    def penalty(z, action=action):
        return float(cfr.imbalance(cfr.DISTANCES[distance], z, {"action": action, "weight": np.ones(120)}, k))

    assert penalty(z + 3 * action[:, None]) > 1.3 * penalty(z)
    assert penalty(0.1 * z) == approx(penalty(z), rel=0.01, abs=1e-4)
    assert k > 2 or penalty(z, 1 * (np.arange(120) == 0)) == 0
