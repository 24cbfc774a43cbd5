"""Effects for cases unlike all those that got the action."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.tree import DecisionTreeClassifier

import logged_bandits as lb
from logged_bandits.effects.extrapolation import doubt_of_carrying_over
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.predictors.unpooled import WorseExtreme, scarcity
from tests.tables import codes

FAR = pd.DataFrame({"x": np.linspace(1.5, 2.5, 20), "z": 0.0})
NEAR = FAR.assign(x=np.linspace(-2.2, -1.4, 20))


@cache
def estimated(slope_near):
    """Only cases with x under -1 are treated, and it adds 1 for them. Beyond, the untreated do far better."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-3, 3, (2, 1200))
    treated = (x < -1) & (rng.random(1200) < 0.4)
    outcome = rng.normal(3 * (x + 1).clip(min=0) + slope_near * np.sin(2 * z) * z + treated)
    table = pd.DataFrame({"x": x, "z": z, "action": 1 * treated, "outcome": outcome})
    log = lb.read_log(table, action="action", outcome="outcome")
    return lb.estimate_effects(log, effort="quick", propensity_model=DecisionTreeClassifier(max_depth=1))


def test_where_the_log_cannot_choose_the_interval_holds_both_answers():
    result = estimated(0)
    low, high = (end[:, 0] for end in result.model.effect_interval(FAR))
    same_effect, same_outcome = 1, 1 - 3 * (FAR.x + 1)
    assert "effects_extrapolated" in codes(result)
    assert np.all((low < same_outcome) & (same_effect < high))
    assert np.all((same_outcome < result.model.effect(FAR)[:, 0]) & (result.model.effect(FAR)[:, 0] < same_effect))


def test_cases_like_the_treated_keep_a_narrow_interval():
    low, high = estimated(0).model.effect_interval(NEAR)
    assert np.all((low < 1) & (high > 1) & (high - low < 1.5))


@pytest.mark.slow
def test_where_pooling_is_clearly_better_only_the_estimate_follows_it():
    result = estimated(3)
    assert "effects_extrapolated" in codes(result)
    low, high = result.model.effect_interval(FAR)
    assert np.all((low[:, 0] < 1 - 3 * (FAR.x + 1)) & (high[:, 0] > 1))
    assert result.model.effect(FAR).mean() > -1  # Carrying the outcome over would give -8.


@pytest.mark.parametrize(
    ("slope", "spread", "least", "most"),
    [(1, 3, 0, 0.1), (1.5, 3, 0, 0.01), (0.3, 3, 0.99, 1), (-9, 9, 0.99, 1), (1, 0, 0.5, 0.5)],
)
def test_an_effect_is_carried_over_as_far_as_the_outcomes_follow_the_prognosis(slope, spread, least, most):
    rng = np.random.default_rng(1)
    prognosis = spread * rng.normal(size=200)
    own = lb.Log.from_arrays(None, np.arange(200) % 2, rng.normal(slope * prognosis)).sample
    assert least <= doubt_of_carrying_over(own, prognosis) <= most


def test_a_scarce_action_is_not_recommended_on_a_guess():
    """It is harmful to all, but those that got it all had the lowest costs to begin with."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2)).clip(min=[-1.2, -9])
    action = (x[:, 0] == -1.2) * rng.integers(2, size=1000)
    table = pd.DataFrame(x, columns=["x", "z"]).assign(action=action, outcome=rng.normal(2 * x[:, 0] + action))
    log = lb.read_log(table, action="action", outcome="outcome", minimize=True)
    model = EFFECT_LEARNERS["auto"](effort="quick").fit(log).model_
    assert model.effect(FAR).max() < 0
    assert set(model.predict(FAR)) == {0}


@pytest.mark.slow
@pytest.mark.parametrize(("eligible", "has_two_models"), [("x", True), ("hidden", False)])
def test_only_availability_that_follows_the_features_leaves_a_gap(eligible, has_two_models):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "hidden"])
    table = table.assign(can_0=1, can_1=1 * (table[eligible] < 0)).drop(columns="hidden")
    table["action"] = table.can_1 * rng.integers(2, size=600)
    table["outcome"] = rng.normal(table.x + table.action)
    log = lb.read_log(table, action="action", outcome="outcome", available_prefix="can_")
    result = lb.estimate_effects(log, effort="quick")
    assert isinstance((result.model.of_each_case or result.model.rule).scorer, WorseExtreme) == has_two_models
    assert "effects_extrapolated" not in codes(result)


def test_the_saved_model_gives_the_same_intervals(tmp_path):
    estimated(0).save(tmp_path)
    assert np.array(lb.load(tmp_path).effect_interval(FAR)) == approx(np.array(estimated(0).model.effect_interval(FAR)))


@pytest.mark.parametrize(("propensity", "expected"), [(0, 1), (0.05, 0.5), (0.1, 0), (0.9, 0)])
def test_scarcity_is_relative_to_the_actions_share(propensity, expected):
    assert scarcity(np.array([[propensity]]), np.array([0.3])) == approx(expected)
