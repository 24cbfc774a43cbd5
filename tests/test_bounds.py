import numpy as np
import pytest

from logged_bandits.inference.bounds import bernstein_bound, likelihood_bound, log_smoothing_bound

HALF = np.repeat([0.0, 1.0], 50)


def test_bernstein_by_hand():
    assert bernstein_bound(HALF, 1) == pytest.approx(0.276562, abs=1e-6)


@pytest.mark.parametrize("weight_range", [(1, 1), (0, 10), (0, np.inf)])
def test_likelihood_with_unit_weights_is_the_binomial_bound(weight_range):
    assert likelihood_bound(np.ones(100), HALF, weight_range) == pytest.approx(0.418310, abs=1e-6)


def test_likelihood_at_the_ends():
    assert likelihood_bound(np.ones(100), np.zeros(100), (0, 2)) == 0
    assert likelihood_bound(np.ones(100), np.ones(100), (0, 2)) == pytest.approx(np.exp(-2.705543 / 200), abs=1e-5)


def test_bounds_hold_and_are_not_vacuous():
    rng = np.random.default_rng(0)
    rows, runs, truth = 500, 200, 0.6
    bounds = []
    for _ in range(runs):
        chance = rng.choice([0.1, 0.5], rows)
        weight, reward = (rng.random(rows) < chance) / chance, 1.0 * (rng.random(rows) < truth)
        bounds.append(
            [
                log_smoothing_bound(weight, reward, rows**-0.5),
                bernstein_bound(weight * reward, 10),
                likelihood_bound(weight, reward, (0, 10)),
            ]
        )
    # At a true 5%, over 19 failures in 200 has probability 0.003.
    assert (np.sum(np.array(bounds) > truth, axis=0) <= 19).all()
    assert (np.mean(bounds, axis=0) > [0.35, 0.15, 0.48]).all()
