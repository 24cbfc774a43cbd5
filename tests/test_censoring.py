"""The outcome corrected for censoring: by hand, against its exact bias, and through the traps of binning."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from logged_bandits.logs.sample import Sample
from logged_bandits.survival.censoring import CensoredOutcomes, Chances, FollowUpModel, Payoff, Span
from logged_bandits.survival.endings import CENSORED, EVENT
from logged_bandits.survival.hazard import Histories, fit_hazard


def sample_of(time, ending, horizon, measure="survival", x=None, action=None):
    follow_up = CensoredOutcomes(np.asarray(time, float), np.asarray(ending), horizon, measure)
    rows = len(time)
    x = np.empty((rows, 0)) if x is None else x
    action = np.zeros(rows, int) if action is None else action
    available = np.ones((rows, action.max() + 1), bool)
    return Sample(x, action, follow_up.outcome, np.ones(rows), np.arange(rows), available, False, history=follow_up)


def corrected_outcome(sample):
    return sample.history.corrected(sample, seed=0).outcome


def corrected(*arguments, **options):
    return corrected_outcome(sample_of(*arguments, **options))


def test_five_rows_by_hand():
    times = [1, 2, 2, 3, 4]
    risk = 1 - corrected(times, [1, 1, 0, 1, 0], 4)
    assert risk == approx([1, 1, 0.5, 1.25, -0.25])
    assert (risk.mean(), np.sum((risk - 0.7) ** 2) / 25) == approx((0.7, 0.057))  # Kaplan-Meier's, and Greenwood's.
    assert corrected(times, [1, 1, 0, 1, 0], 4, "time") == approx([1, 2, 3.5, 2.75, 4.25])
    assert 1 - corrected(times, [1, 2, 0, 1, 0], 4) == approx([1, 0, 0.5, 1.25, -0.25])


@pytest.mark.parametrize("measure", ["survival", "time"])
def test_without_censoring_it_is_the_outcome(measure):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2))
    sample = sample_of(rng.exponential(np.exp(x[:, 0])), rng.integers(1, 3, 500), 1.5, measure, x)
    assert corrected_outcome(sample) == approx(sample.outcome)


@pytest.mark.parametrize(("events_right", "censoring_right"), list(product([True, False], repeat=2)))
def test_the_bias_is_the_product_of_the_two_errors(events_right, censoring_right):
    """Over every way in which three steps can end."""
    rng = np.random.default_rng(0)
    event, competing, lost = true = rng.uniform(0.1, 0.3, (3, 3))
    right = np.array([events_right, events_right, censoring_right])[:, None]
    fitted = np.where(right, true, rng.uniform(0.1, 0.3, (3, 3)))
    pays = rng.normal(size=(2, 3))

    def before(factors):
        return np.r_[1, factors[:-1].cumprod()]

    followed, entering = before(1 - lost), before(1 - event - competing)
    passing = (1 - event - competing) * np.r_[lost[:2], 1]
    chance = (entering * followed * np.array([event, competing, passing])).ravel()
    assert chance.sum() == approx(1)
    own = Chances(*(np.tile(one[:, None], 9) for one in (fitted[0], fitted[1], *[before(1 - fitted[2])] * 2)))
    payoff = Payoff(*pays, 0.3, np.r_[pays.ravel(), np.full(3, 0.3)])
    mean = chance @ own.corrected(payoff, Span(np.zeros(9, int), np.tile(np.arange(3), 3), np.arange(9) < 6), 1.0)
    truth = np.sum(entering * true[:2] * pays) + 0.3 * np.prod(1 - event - competing)

    after = np.full(3, 0.3)
    for step in (2, 1):
        after[step - 1] = fitted[:2, step] @ pays[:, step] + (1 - fitted[:2, step].sum()) * after[step]
    bias = np.sum(entering * (followed / before(1 - fitted[2]) - 1) * (true[:2] - fitted[:2]) * (pays - after))
    assert mean - truth == approx(bias, abs=1e-12)
    assert (abs(bias) < 1e-12) == (events_right or censoring_right)


@pytest.mark.slow
@pytest.mark.parametrize("visits", [False, True])
def test_binning_the_times_adds_no_bias(visits):
    """Rounding censorings to the nearest edge would count those just before a visit as having passed it."""
    rng = np.random.default_rng(0)
    event, other, lost = rng.exponential([[1], [3], [1]], (3, 100_000))
    event = np.ceil(2 * event) / 2 if visits else event
    times = np.array([lost, event, other])
    seen = (event <= other) & (event <= 2)
    for measure, truth in {"survival": 1 - seen.mean(), "time": np.where(seen, event, 2).mean()}.items():
        assert corrected(times.min(axis=0), times.argmin(axis=0), 2, measure).mean() == approx(truth, abs=0.006)


def test_the_models_follow_censoring_that_depends_on_features_and_action():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(6000, 3)), rng.integers(2, size=6000)
    frail = (x[:, 0] > 0) & (x[:, 1] > 0)
    event, lost = rng.exponential([np.where(frail, 0.5, 5), np.where(frail & (action == 1), 0.6, 8)])
    sample = sample_of(np.minimum(event, lost), np.where(event <= lost, EVENT, CENSORED), 1, x=x, action=action)
    found = corrected_outcome(sample)
    assert np.mean((found - (event > 1))[action == 1]) == approx(0, abs=0.012)
    assert np.mean((sample.outcome - (event > 1))[action == 1]) > 0.08
    chances = FollowUpModel.fit(sample, 0).chances(np.array([[1.0, 1, 0], [-1, 1, 0]]), 1)
    assert chances.followed[-1] == approx(np.exp([-1 / 0.6, -1 / 8]), abs=0.2)
    assert not chances.competing.any()


def test_a_weight_of_two_is_two_rows_in_the_baseline():
    sample = sample_of(np.ones(4), np.ones(4, int), 1)
    histories = Histories(np.array([0, 1, 1, 2]), np.array([True, True, False, False]))
    model = fit_hazard(replace(sample, weight=np.array([2.0, 1, 1, 1])), histories, 2, seed=0)
    assert 1 - np.exp(-model.rates(sample.x[:1], np.zeros(1, int))[:, 0]) == approx([2 / 5, 1 / 2])
