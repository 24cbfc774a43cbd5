"""Intervals are about as narrow as the log allows, and wider where both models miss the confounding."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit

import logged_bandits as lb
from benchmarks import catalogue_honesty, designs
from benchmarks.audit import judged
from benchmarks.plain_tools import compared
from benchmarks.random_worlds import world
from logged_bandits.nuisance.rank_products import LinesAndProducts
from logged_bandits.nuisance.support import shown_floors
from tests.tables import codes

QUICK = {"effort": "quick", "quiet": True}


def table_of(x, treated, y, **more):
    return pd.DataFrame(x).add_prefix("x").assign(action=np.where(treated, "B", "A"), y=y, **more)


def b_for_all(table, evaluating=QUICK, **options):
    return lb.evaluate(lb.read_log(table, action="action", outcome="y", **options), {"B": lb.Always("B")}, **evaluating)


def width(estimate):
    return estimate.high - estimate.low


def test_a_trial_with_a_skewed_covariate_is_as_sharp_as_least_squares():
    found = pd.DataFrame([compared("A trial with a skewed covariate", seed, "quick") for seed in range(3)])
    assert found.width.max() < 1.15
    assert found.shown.all()


def test_a_wild_value_in_a_skewed_feature_steers_no_decision_and_spoils_no_interval():
    rng = np.random.default_rng(0)
    x, treated = rng.lognormal(0, 1.25, 2000), rng.random(2000) < 0.5
    table = table_of(x, treated, rng.normal(3 * x + 0.5 * treated))
    learned = lb.learn_policy(
        lb.read_log(table, action="action", outcome="y", propensity=0.5), method="outcome", **QUICK
    )
    assert learned.gain.low > 0
    with pytest.warns(UserWarning, match="unlike the log"):
        chances = learned.policy.probabilities(pd.DataFrame({"x0": [60.0, 1e3, 1e9]}))
    assert (chances == chances[0]).all()
    mistyped = b_for_all(table.assign(x0=table.x0.where(table.index != 7, 1e9)), propensity=0.5).policies[0].gain
    assert width(mistyped) < 4 * np.ptp(table.y) / len(table) + 1


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_many_weak_confounders_leave_little_bias(effort):
    """Without the regression on the residuals, the estimates lie five standard errors above those of least squares."""
    found = pd.DataFrame([compared("200 weak confounders", seed, effort) for seed in range(3)])
    assert found.distance.abs().max() < 1.5
    assert abs(found.distance.mean()) < 0.5  # Nor may the correction overshoot.
    assert found.width.max() < 1.5


def hidden_product(seed, rows=3000):
    """Neither of its two features, among 60, has a slope of its own. The action does nothing."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 60))
    severity = 0.7 * x[:, 7] * x[:, 41] + 0.3 * x[:, :5].sum(axis=1)
    x[:, 41] = np.exp(x[:, 41])
    return table_of(x, rng.random(rows) < expit(severity), 1 * (rng.random(rows) < expit(severity)))


def test_the_product_that_sways_the_action_is_found_whatever_the_outcome():
    sample = lb.read_log(hidden_product(0), action="action", outcome="y").sample
    found = LinesAndProducts.of(sample)
    assert found.lines.curved[found.pairs[:, 0] - 60].tolist() == [7, 41]
    assert (LinesAndProducts.of(replace(sample, outcome=sample.outcome[::-1])).pairs == found.pairs).all()


@pytest.mark.slow
def test_an_interaction_among_many_features_leaves_little_bias():
    gains = [b_for_all(hidden_product(seed)).policies[0].gain for seed in range(6)]
    assert abs(np.mean([gain.value / gain.std_error for gain in gains])) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["400,000 rows", "A lognormal outcome, with a few tiny propensities"])
def test_a_large_log_is_as_sharp_as_the_oracle(name):
    assert compared(name, 0, "quick")["width"] < 1.25


def test_the_floor_falls_as_the_log_grows_but_stays_above_cases_that_never_got_the_action():
    rng = np.random.default_rng(0)
    chance = expit(1.5 * rng.normal(size=100_000) - 1.5)
    taken = rng.random(len(chance)) < chance
    estimated = np.column_stack([1 - chance, chance])

    def floor(taken, cases):
        return shown_floors(lb.Log.from_arrays(None, 1 * taken, chance).sample, estimated, cases)[1]

    assert [floor(taken, cases) for cases in (1000, 100_000)] == approx([0.01, 0.001])
    assert [floor(taken & (chance > least), 100_000) for least in (0.008, 0.05)] == approx([0.008, 0.05], rel=0.1)


def test_a_file_that_is_sorted_by_its_action_lacks_no_support():
    sample = lb.Log.from_arrays(None, np.arange(1000) // 500, np.zeros(1000)).sample
    assert shown_floors(sample, np.full((1000, 2), 0.5), 1000) == approx(0.01)


@pytest.mark.parametrize("options", [{}, {"sample_rows": 15_000}], ids=["whole", "streamed"])
def test_confounding_that_neither_model_can_learn_widens_the_interval_on_its_side(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3))
    risk = 1.5 * np.sin(2.5 * x[:, 0] * x[:, 1]) + np.cos(2 * x.sum(axis=1))
    result = b_for_all(table_of(x, rng.random(20_000) < expit(risk), rng.normal(risk)), QUICK | options)
    gain = result.policies[0].gain
    assert gain.value > 4 * gain.std_error
    assert gain.low < 0
    assert gain.high - gain.value < 2.1 * gain.std_error
    assert "models_disagree" in codes(result)


@pytest.mark.slow
def test_kang_and_schafers_design_seldom_shows_a_gain_that_is_not_there():
    """The estimates are over two standard errors too high, so plain intervals would show one in most logs."""
    tables = (designs.kang_schafer(np.random.default_rng(seed), 0.0).drop(columns="true_effect") for seed in range(20))
    assert sum(b_for_all(one.rename(columns={"outcome": "y"})).policies[0].verdict == "better" for one in tables) <= 2


def clustered_trial(rng, treated):
    site = np.arange(len(treated)) // 10
    return table_of(
        rng.normal(size=len(site)), treated, rng.normal(3 * rng.normal(size=site.max() + 1)[site]), site=site
    )


def test_what_a_clusters_rows_share_is_no_noise_in_a_gain():
    rng = np.random.default_rng(0)
    gain = b_for_all(clustered_trial(rng, rng.random(3000) < 0.5), propensity=0.5, cluster="site").policies[0].gain
    assert gain.std_error == approx(1.05 / np.sqrt(3000), rel=0.15)
    assert abs(gain.value) < 3 * gain.std_error


def test_a_clusters_level_makes_no_gain_look_safer_from_hidden_confounding():
    rng = np.random.default_rng(0)
    table = clustered_trial(rng, rng.random(3000) < 0.5)
    spans = []
    for options in ({"cluster": "site"}, {"ignore": "site"}):
        bounds = b_for_all(table, propensity=0.5, **options).policies[0].sensitivity.bounds[-1]
        spans.append(bounds.upper - bounds.lower)
    assert spans[0] == approx(spans[1], rel=0.1)


def test_a_clusters_level_stays_noise_where_whole_clusters_got_one_action():
    rng = np.random.default_rng(0)
    table = clustered_trial(rng, (rng.random(300) < 0.5).repeat(10))
    assert b_for_all(table, propensity=0.5, cluster="site").policies[0].gain.std_error == approx(
        3 / np.sqrt(300), rel=0.15
    )


def test_a_clusters_level_biases_nothing_where_only_some_clusters_got_one_action():
    """B helps by 1.3 in those, and harms by 0.7 in the others, so it gains nothing."""
    rng = np.random.default_rng(0)
    is_whole = (np.arange(1000) % 20 < 7).repeat(10)
    treated = np.where(is_whole, (rng.random(1000) < 0.5).repeat(10), rng.random(10_000) < 0.5)
    table = clustered_trial(rng, treated)
    table["y"] += treated * np.where(is_whole, 1.3, -0.7)
    gain = b_for_all(table, propensity=0.5, cluster="site").policies[0].gain
    assert abs(gain.value) < 3 * gain.std_error


@pytest.mark.parametrize("reacting", ["the logging policy", "the user"])
def test_no_level_is_taken_from_rows_that_a_rows_action_swayed(reacting):
    """The logger repeats an action after a good outcome, or a user with a poor one leaves after B."""
    rng = np.random.default_rng(0)
    level, effect = rng.normal(size=(2, 1000))
    chance, stays, visits = np.full(1000, 0.5), np.ones(1000, bool), []
    for _ in range(4):
        b = rng.random(1000) < chance
        y = rng.normal(level + b * effect, 0.5)
        visits.append(table_of(rng.normal(size=1000), b, y, site=range(1000), p=np.where(b, chance, 1 - chance))[stays])
        if reacting == "the logging policy":
            chance = np.where(b == (y > 0), 0.8, 0.2)
        else:
            stays = stays & ~(b & (y < 0))
    rows = b_for_all(pd.concat(visits), propensity="p", cluster="site").scores()
    assert rows["expected:B"].std() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("agreement", [0.0, 0.3, -1.0])
def test_a_clusters_level_hides_no_error_however_its_actions_agree(agreement):
    """Over 60 logs, the spread of right z is known to 0.09."""
    z = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        own, shared = rng.random(600) < 0.5, (rng.random(60) < 0.5).repeat(10)
        mixed = np.where(rng.random(600) < max(agreement, 0) ** 0.5, shared, own)
        table = clustered_trial(rng, np.arange(600) % 2 == 0 if agreement < 0 else mixed)
        gain = b_for_all(table, propensity=0.5, cluster="site").policies[0].gain
        z.append(gain.value / gain.std_error)
    assert np.std(z) == approx(1, abs=0.27)


def test_small_counts_that_repeat_a_decision_are_not_taken_for_missing_weight():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(600, 3)).round()
    chances = np.exp(np.outer(x[:, 0], [-0.4, 0, 0.4]))
    chances /= chances.sum(axis=1, keepdims=True)
    action = np.sum(rng.random((600, 1)) > chances.cumsum(axis=1), axis=1)
    columns = {"y": x[:, 0] + 0.2 * action + rng.normal(size=600), "p": chances[np.arange(600), action]}
    table = table_of(x, True, n=rng.integers(1, 4, 600), **columns).assign(action=np.array([*"ABC"])[action])
    gain = b_for_all(table, count="n", propensity="p").policies[0].gain
    assert width(gain) < 4.2 * gain.std_error


def test_a_catalogue_with_estimated_propensities_is_nearly_as_sharp_as_with_recorded_ones():
    design = catalogue_honesty.Design(rows=20_000, informed=True)
    table = catalogue_honesty.draw(design, 0, 1)[0]
    recorded, estimated = (
        lb.evaluate(catalogue_honesty.read(one, table), {"rule": lb.PolicyColumn("rule")}, **QUICK).policies[0].gain
        for one in (design, design._replace(recorded=False))
    )
    assert width(estimated) < 1.4 * width(recorded)
    assert estimated.value == approx(recorded.value, abs=1.5 * recorded.std_error)


@pytest.mark.parametrize("digits", [1, 6])
def test_a_column_that_scales_the_logged_dose_is_a_shift(digits):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    dose = rng.gamma(4, 2.5 * np.exp(0.2 * x))
    table = pd.DataFrame({"x": x, "dose": dose, "y": rng.normal(dose + x), "less": (0.8 * dose).round(digits)})
    log = lb.read_log(table, action="dose", outcome="y", features="x", dose=True)
    result = lb.evaluate(log, {"column": lb.PolicyColumn("less"), "array": table.less.to_numpy()}, **QUICK)
    for policy in result.policies:
        assert policy.gain.low < -0.2 * dose.mean() < policy.gain.high < policy.gain.low + 1
        assert policy.shift == approx(-0.2 * dose.mean(), abs=0.01)
    assert "policy_moves_dose" in codes(result)
    with pytest.raises(lb.InputError, match="shift cannot be a baseline"):
        lb.evaluate(log, {"ten": lb.Always(10)}, against="less", **QUICK)


def test_a_small_change_to_some_cases_doses_is_no_shift():
    rng = np.random.default_rng(0)
    x, dose = rng.normal(size=3000), rng.normal(10, 2, 3000)
    table = pd.DataFrame({"x": x, "dose": dose, "y": rng.normal(dose * np.where(x > 0.5, -1, 1))})
    log = lb.read_log(table, action="dose", outcome="y", dose=True)
    policy = lb.evaluate(log, {"some": dose + 0.15 * (x > 0.5)}, **QUICK).policies[0]
    assert (policy.shift, policy.verdict == "better") == (None, False)


def test_a_random_world_is_the_same_for_one_seed_and_its_oracle_is_right():
    pd.testing.assert_frame_equal(world(3).table, world(3).table)
    truths = [drawn.gain(np.eye(drawn.means.shape[1])[drawn.rule]) for drawn in map(world, range(150))]
    z = [truth.oracle_miss / truth.oracle_error for truth in truths]
    assert (np.mean(z), np.std(z)) == (approx(0, abs=0.25), approx(0.97, abs=0.2))


@pytest.mark.slow
def test_intervals_cover_on_random_worlds_of_every_kind():
    worlds = pd.DataFrame(judged(seed, "quick") for seed in range(40))
    given = worlds[worlds["is evidence"]]
    assert len(given) >= 34
    assert np.mean((given.low <= given.truth) & (given.truth <= given.high)) >= 0.85
    assert np.median((given.high - given.low) / (3.92 * given.oracle)) < 1.25
