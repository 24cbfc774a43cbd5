"""The default propensity model against known logging policies.

Promises that it shares with the outcome model are tested there.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.sample import Sample
from logged_bandits.parallel.threads import using_threads
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.regression.softmax_regression import fit_softmax


@pytest.fixture(autouse=True)
def one_thread():
    with using_threads(1):
        yield


def make_sample(x, action, k):
    n = len(x)
    # Reading this outcome would spoil every answer.
    return Sample(x, action, np.full(n, np.nan), np.ones(n), np.arange(n), np.ones((n, k), bool), binary=False)


def logged_by(logits, n, d=5, seed=0):
    rng = np.random.default_rng(seed)
    x, new = rng.normal(size=(n, d)), rng.normal(size=(2000, d))
    scores = logits(x)
    return make_sample(x, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), scores.shape[1]), new


def linear(x):
    return np.column_stack([0 * x[:, 0], x[:, 0], 0.5 - x[:, 1]])


def curved(x):
    return np.column_stack([np.sin(2 * x[:, 0]), np.tanh(x[:, 1] * x[:, 2]), 0 * x[:, 0]])


def randomised(x):
    return np.tile(np.log([0.6, 0.3, 0.1]), (len(x), 1))


def probabilities(sample, x, **options):
    return softmax(fit_propensity(sample, **options).predict(x), axis=1)


@pytest.mark.parametrize(
    ("logits", "d", "effort", "tolerance"),
    [
        (linear, 5, "normal", 0.02),
        (linear, 50, "quick", 0.025),
        (curved, 5, "normal", 0.045),
        (curved, 5, "thorough", 0.045),
    ],
)
def test_recovers_the_logging_policy(logits, d, effort, tolerance):
    # The action frequencies would be out by 0.13 or more.
    sample, new = logged_by(logits, 4000, d)
    assert np.abs(probabilities(sample, new, effort=effort) - softmax(logits(new), axis=1)).mean() < tolerance


def test_a_randomised_log_gets_its_action_frequencies():
    gaps = []
    for seed in range(40):
        sample, new = logged_by(randomised, 600, seed=seed)
        gaps.append(np.abs(probabilities(sample, new) - np.bincount(sample.action) / 600).max())
    assert np.sum(np.array(gaps) < 1e-3) >= 30  # In about 15% of such logs, chance looks like a faint pattern.


def test_repeated_rows_are_not_memorised():
    people, _ = logged_by(randomised, 200)
    repeated = people.take(np.repeat(np.arange(200), 10))
    assert probabilities(repeated, people.x).std(axis=0).max() < 0.05


def test_weights_count_as_rows():
    sample, new = logged_by(linear, 3000)
    weight = np.where(sample.action == 0, 3.0, 1.0)
    estimated = probabilities(replace(sample, weight=weight / weight.mean()), new)
    assert np.abs(estimated - softmax(linear(new) + np.log([3, 1, 1]), axis=1)).mean() < 0.03


def test_an_action_is_judged_only_where_it_was_available():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    available = np.column_stack([np.ones((3000, 2), bool), x[:, 0] > 0.5])
    action = np.where(available, rng.random((3000, 3)), -1).argmax(axis=1)
    estimated = probabilities(replace(make_sample(x, action, 3), available=available), x)
    np.testing.assert_allclose(estimated, 1 / 3, atol=0.05)


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_a_hard_rule_gives_almost_no_probability(effort):
    sample, new = logged_by(lambda x: linear(x) - 50 * np.outer(x[:, 3] > 0.5, [1, 0, 0]), 2000)
    first = probabilities(sample, new, effort=effort)[:, 0]
    # The rule covers 600 rows, so one held-out row just across the fitted boundary is worth 1 / 600.
    assert np.median(first[new[:, 3] > 0.6]) < 0.003
    assert np.mean(first[new[:, 3] > 0.6] < 0.01) > 0.97
    assert np.quantile(first[new[:, 3] < 0.4], 0.01) > 0.02


def test_weighting_undoes_simpsons_paradox_in_the_kidney_stone_study():
    # Charig et al. 1986, as (large stone, action, success, patients).
    cells = [(0, 0, 1, 81), (0, 0, 0, 6), (1, 0, 1, 192), (1, 0, 0, 71)]
    cells += [(0, 1, 1, 234), (0, 1, 0, 36), (1, 1, 1, 55), (1, 1, 0, 25)]
    large, action, success = np.repeat(np.array(cells)[:, :3], np.array(cells)[:, 3], axis=0).T
    sample = make_sample(large[:, None] * 1.0, action, 2)
    fold, estimated = assign_folds(sample, 5, seed=0, purpose="test"), np.zeros((700, 2))
    for f in range(5):
        estimated[fold == f] = probabilities(sample.take(fold != f), sample.x[fold == f])
    weights = np.eye(2)[action] / estimated
    np.testing.assert_allclose(success @ weights / weights.sum(axis=0), [0.8325, 0.7789], atol=0.005)


def test_softmax_regression_agrees_with_scikit_learn():
    # With this many rows per slope, the penalty moves a probability by under 0.01.
    sample, new = logged_by(linear, 10_000, d=2)
    weight = np.random.default_rng(1).uniform(0.5, 1.5, 10_000)
    slopes, intercepts = fit_softmax(sample.x + 3, np.zeros((10_000, 3)), sample.action, weight)
    plain = LogisticRegression(C=1e6, tol=1e-8).fit(sample.x, sample.action, weight)
    np.testing.assert_allclose(softmax((new + 3) @ slopes + intercepts, axis=1), plain.predict_proba(new), atol=0.01)
