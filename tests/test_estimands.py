"""Each action's value, ratios, the number needed to treat, and effects on the untreated and the overlap."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.effects.ratios import Contrast, number_needed, ratio
from tests.tables import codes, log_of


def effects_of(table, **roles):
    return lb.estimate_effects(log_of(table, **roles), method="s", effort="quick", refit=False, quiet=True)


def test_a_trial_gives_the_textbooks_figures():
    table = pd.DataFrame({"action": list("AABB"), "y": [1, 0, 1, 0], "n": [400, 1600, 200, 1800]})
    result = effects_of(table, propensity=0.5, count="n", minimize=True, randomised=True)
    assert [one.value for one in result.action_values.values()] == approx([0.2, 0.1], abs=1e-3)
    risk, odds, needed = result.ratios["B"], result.odds_ratios["B"], result.numbers_needed_to_treat["B"]
    assert (risk.value, risk.low, risk.high) == approx((0.5, 0.427, 0.586), abs=0.008)  # Katz's limits.
    assert (odds.value, odds.low, odds.high) == approx((0.444, 0.370, 0.533), abs=0.008)  # Woolf's.
    assert (needed.value, needed.low, needed.high, needed.harm) == approx((10, 8.2, 12.8, False), abs=0.2)
    assert " ".join(str(result).split()).startswith(
        "Finding On average, compared with action = A, action = B lowers the risk of y by 10.0 percentage points (95% "
        "CI"
    )


def test_the_limits_of_a_ratio_are_fiellers():
    top, bottom = Estimate.around(3.0, 0.5), Estimate.around(2.0, 0.4)
    found = ratio(Contrast(top, bottom, Estimate.around(1.0, np.hypot(0.5, 0.4))))
    roots = np.roots([4 - (CRITICAL_Z * 0.4) ** 2, -12, 9 - (CRITICAL_Z * 0.5) ** 2])
    assert [found.high, found.low] == approx(roots, rel=1e-4)
    assert ratio(Contrast(top, Estimate.around(0.5, 0.4), Estimate.around(2.5, 0.64))).high is None


def test_the_number_needed_has_no_upper_limit_where_the_effect_may_be_nothing():
    needed = number_needed(Estimate(0.05, 0.04, -0.025, 0.125), sign=-1)
    assert (needed.value, needed.low, needed.high, needed.harm) == (20, 8, None, True)


def confounded(strength, rows=6000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    chance = expit(strength * (x - 0.7))
    treated = rng.random(rows) < chance
    effect = 1 + x
    table = pd.DataFrame({"x": x, "action": np.where(treated, "B", "A"), "y": rng.normal(x + treated * effect, 0.5)})
    return table, effect, chance


def test_each_population_gets_its_own_effect():
    table, effect, chance = confounded(1.0)
    result = effects_of(table, propensity=None)
    weights = {
        "average_effects": np.ones(len(table)),
        "effects_on_treated": chance,
        "effects_on_untreated": 1 - chance,
        "effects_on_overlap": chance * (1 - chance),
    }
    for key, weight in weights.items():
        assert getattr(result, key)["B"].value == approx(np.average(effect, weights=weight), abs=0.06), key
    assert (result.leading_estimands, result.ratios, result.odds_ratios) == ({"B": "average"}, {}, {})


def test_poor_overlap_leads_with_the_overlap_and_says_whom_it_describes():
    table, effect, chance = confounded(6.0)
    result = effects_of(table, propensity=None)
    found = result.effects_on_overlap["B"]
    assert found.low < np.average(effect, weights=chance * (1 - chance)) < found.high < found.low + 0.25
    said = " ".join(str(result).split())
    assert said.startswith(
        "Finding Among the cases that could have got either action (about 29%), compared with action = A, "
    )
    assert "the ATO describes cases where x is mostly 0." in said


@pytest.mark.parametrize("seed", range(3))
def test_a_ratio_excludes_one_just_when_the_difference_excludes_zero(seed):
    rng = np.random.default_rng(seed)
    action = rng.integers(12, size=2400)
    log = lb.Log.from_arrays(None, action, 1 * (rng.random(2400) < 0.1 + 0.012 * action), 1 / 12)
    result = lb.estimate_effects(log, method="s", effort="quick", outcome_model=LinearRegression(), quiet=True)
    shown = [effect.low > 0 for effect in result.average_effects.values()]
    assert 0 < sum(shown) < 11
    assert (
        [one.low > 1 for one in result.ratios.values()] == [one.low > 1 for one in result.odds_ratios.values()] == shown
    )


def test_recorded_propensities_undo_a_choice_that_the_features_do_not_explain():
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(2, 3000))
    chances = softmax(np.outer(hidden, [0, 1, -0.5]), axis=1)
    action = (rng.random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    table = pd.DataFrame({"x": x, "action": action, "p": chances[np.arange(3000), action], "y": rng.normal(x + hidden)})
    result = effects_of(table, propensity="p")
    for effects in (result.effects_on_overlap, result.effects_on_treated, result.effects_on_untreated):
        assert [one.value for one in effects.values()] == approx([0, 0], abs=0.25)  # By the features alone, 0.8.


def test_the_edge_of_a_fixed_rule_is_no_overlap():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["u", "v", "w"])
    score = table.u / np.exp(table.v) + table.w / 2
    table = table.assign(action=np.where(score > 0, "drug", "none"), y=rng.normal(2 * np.tanh(score), 0.5))
    result = effects_of(table, propensity=None)
    assert (result.effects_on_overlap["drug"].low, result.leading_estimands["drug"]) == (None, "average")
    assert result.average_effects["drug"].low < 0 < result.average_effects["drug"].high
    assert "overlap_not_shown" in codes(result)


@pytest.mark.parametrize("seed", range(3))
def test_an_arm_without_events_has_a_ratio_of_zero_or_without_end(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=1000), "action": rng.choice(["A", "B"], 1000), "p": 0.5})
    events = rng.random(1000) < 0.06
    fewer, more = (effects_of(table.assign(y=events & (table.action == arm))).ratios["B"] for arm in "AB")
    assert (fewer.value, fewer.low, more.value, more.high) == (0, 0, None, None)
    assert fewer.high < 0.3
    assert more.low > 3


def test_the_flow_of_rows_adds_up():
    table = pd.DataFrame({"action": list("AB") * 200, "y": np.r_[np.full(40, np.nan), np.sin(np.arange(360))]})
    result = effects_of(table, propensity=0.5)
    assert (result.rows, result.logged_rows) == (360, {"A": 180, "B": 180})
