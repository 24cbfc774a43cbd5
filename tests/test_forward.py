"""Forward testing: what is scored by what, and when the single split is kept."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.sources.holdout import hold_out
from logged_bandits.sources.source import LogSource
from tests.tables import codes, log_of, visits

QUICK = {"effort": "quick", "quiet": True, "outcome_model": LinearRegression()}


def log_of_visits(table=None, **roles):
    return log_of(visits(1000) if table is None else table, features="x", **roles)


def said(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("roles", [{}, {"cluster": "person"}, {"time": "day"}, {"cluster": "person", "time": "day"}])
def test_each_block_is_new_to_its_policy_and_to_all_before_it(roles):
    table = visits(1000)
    source = LogSource.of(log_of_visits(table, **roles), None, 0)
    blocks = [one.masks(source.log) for one in hold_out(source, 0.3, 0, forward=True).holdouts]
    seen = blocks[0].training
    assert seen.mean() == approx(0.2, abs=0.12)
    for training, held_out in blocks:
        assert (training == seen).all()
        assert not (training & held_out).any()
        if "cluster" in roles:
            assert set(table.person[training]).isdisjoint(table.person[held_out])
        elif roles:
            assert table.day[training].max() < table.day[held_out].min()
        seen = seen | held_out
    assert seen.all()


def test_the_gain_is_the_mean_of_the_blocks_and_of_the_rows_scores():
    result = lb.learn_policy(log_of_visits(), **QUICK)
    assert (result.test, result.refit, result.holdout_rows, result.training_rows) == ("forward", True, 800, 900)
    assert result.gain.value == approx(np.mean([block.gain.value for block in result.blocks]))
    rows = result.scores().query("block > 0")
    value = sum(rows[f"policy:{label}"] * rows[f"score:{label}"] for label in "ab")
    assert (len(rows), result.gain.value) == (800, approx((value - rows.outcome).mean()))
    assert "Out of sample, on 800 rows. The rows were put in random order, and each of 8 blocks" in said(result)


def test_an_outcome_changes_nothing_in_its_own_block_or_an_earlier_one():
    table = visits(1000)
    before = lb.learn_policy(log_of_visits(table), **QUICK).scores()
    changed = table.assign(y=table.y.where(before.block != 4, -table.y))
    after = lb.learn_policy(log_of_visits(changed), **QUICK).scores()
    fitted = ["policy:b", "expected:a", "expected:b"]
    pd.testing.assert_frame_equal(before.query("block <= 4")[fitted], after.query("block <= 4")[fitted])
    assert not before.query("block == 5")[fitted].equals(after.query("block == 5")[fitted])


class Memory(RegressorMixin, BaseEstimator):
    """It would look excellent on the rows that it was fitted on."""

    def fit(self, x, y):
        self.x_, self.y_ = x[:, 0], y
        return self

    def predict(self, x):
        return self.y_[np.abs(x[:, :1] - self.x_).argmin(axis=1)]


def test_a_learner_that_memorises_noise_claims_nothing():
    rng = np.random.default_rng(0)
    logs = (
        lb.Log.from_arrays(rng.random((200, 1)), rng.integers(2, size=200), rng.random(200), 0.5) for _ in range(20)
    )
    gains = [lb.learn_policy(log, method="outcome", **QUICK | {"outcome_model": Memory()}).gain for log in logs]
    assert sum(gain.low > 0 for gain in gains) <= 2
    assert np.mean([gain.value for gain in gains]) == approx(0, abs=0.025)


@pytest.mark.parametrize("options", [{"holdout": 0.3}, {"refit": False}, {"method": "tree"}, {"sample_rows": 600}])
def test_the_single_split_saves_the_tested_policy(options):
    table = visits(1000)
    result = lb.learn_policy(log_of_visits(table), **QUICK, **options)
    assert (result.test, result.refit, len(result.blocks)) == ("split", False, 1)
    rows = result.scores().query("block > 0")
    assert (result.policy.probabilities(table.iloc[rows.row - 1])[:, 1] == rows["policy:b"]).all()
    assert "The saved policy is the tested one" in said(result)


def test_a_gain_that_has_ended_gets_no_verdict():
    table = visits(2000)
    ended = table.assign(y=table.x + (table.action == "b") * 3 * (table.day < 160) + np.sin(table.index))
    result = lb.learn_policy(log_of_visits(ended, time="day"), **QUICK)
    assert (result.verdict, "gain_fell" in codes(result)) == (None, True)
    assert "gain_fell" not in codes(lb.learn_policy(log_of_visits(table, time="day"), **QUICK))


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}])
def test_a_gain_that_has_ended_is_seen_in_clusters_that_span_the_log(options):
    rng = np.random.default_rng(0)
    week = np.tile(np.arange(20), 150) + rng.random(3000)
    action = rng.integers(2, size=3000)
    y = rng.normal(action * np.where(week < 16, 2, -1))
    log = lb.Log.from_arrays(rng.random((3000, 1)), action, y, 0.5, cluster=np.arange(3000) // 20, time=week)
    result = lb.learn_policy(log, **QUICK, **options)
    assert (result.verdict, "gain_fell" in codes(result)) == (None, True)


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}])
@pytest.mark.parametrize("drift", [0, 3])
def test_a_gain_from_breaking_a_limit_gets_no_verdict(drift, options):
    rng = np.random.default_rng(0)
    x = rng.normal(np.linspace(0, drift, 3000))
    action = rng.integers(2, size=3000)
    log = lb.Log.from_arrays(x[:, None], action, rng.normal(action * (2 + 0.3 * x)), 0.5, time=np.arange(3000))
    result = lb.learn_policy(log, capacity={1: 0.5}, **QUICK, **options)
    assert (result.verdict is None, "limit_exceeded" in codes(result)) == (bool(drift), bool(drift))


@pytest.mark.slow
def test_groups_that_different_policies_scored_are_not_compared():
    log = log_of_visits(visits(1000).assign(era=lambda rows: rows.day > rows.day.median()), time="day")
    result = lb.learn_policy(log, by="era", **QUICK)
    assert (result.by_p_value, "groups_follow_time" in codes(result)) == (None, True)
    assert lb.learn_policy(log, by="x", **QUICK).by_p_value is not None


def test_a_true_split_recurs_and_one_of_noise_does_not():
    rng = np.random.default_rng(0)
    table = visits(1500).assign(**{f"noise{number}": rng.random(1500) for number in range(4)})
    options = {"method": "tree", "depth": 1, "effort": "quick", "quiet": True}
    real = lb.learn_policy(log_of(table, features="x,noise*"), **options)
    assert real.stability.splits[0].condition.startswith("x > ")
    assert min(real.stability.splits[0].share, real.stability.agreement) > 0.9
    assert "How often each split recurs: x > " in said(real)
    noise = lb.learn_policy(log_of(table.assign(y=rng.normal(size=1500)), features="x,noise*"), **options)
    assert noise.stability.splits[0].share < 0.7


def trial_with_effect(effect, seed):
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=600)
    return lb.Log.from_arrays(rng.normal(size=(600, 1)), action, rng.normal(effect * action), 0.5)


def test_only_a_close_call_is_tested_in_several_orders():
    assert lb.learn_policy(trial_with_effect(1.0, 0), **QUICK).orders == 1
    results = [lb.learn_policy(trial_with_effect(0.22, seed), **QUICK) for seed in range(4)]
    result = max(results, key=lambda one: one.orders)
    assert 1 < result.orders <= 10
    assert f"{result.orders} orders were tried" in said(result)
    rows = result.scores().query("block > 0")
    value = sum(rows[f"policy:{label}"] * rows[f"score:{label}"] for label in "01")
    assert (result.refit, result.gain.value) == (True, approx((value - rows.outcome).mean()))


def test_each_fifth_of_the_rows_is_left_unscored_in_one_of_five_orders():
    source = LogSource.of(log_of_visits(), None, 0)
    aside = hold_out(source, 0.3, 0, forward=True)
    orders = [aside.holdouts, *(order() for order in aside.other_orders[:4])]
    assert (np.sum([one[0].masks(source.log).training for one in orders], axis=0) == 1).all()
    assert not hold_out(LogSource.of(log_of_visits(time="day"), None, 0), 0.3, 0, forward=True).other_orders
