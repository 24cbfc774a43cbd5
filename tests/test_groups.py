"""Groups that sway the action are adjusted for, however they come, and others are left alone."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import logged_bandits as lb
from benchmarks.designs import cluster_trial, sites
from logged_bandits.nuisance.screens import with_groups_adjusted
from logged_bandits.sources.source import LogSource
from tests.tables import codes, message

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}
LINEAR = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression(), **QUICK}


def site_table(groups, size, effect=0.0, seed=0, **more):
    return sites(groups, size, **more)(np.random.default_rng(seed), effect).filter(regex="^(?!true_)")


def read(table, **options):
    return lb.read_log(table, action="action", outcome="outcome", **options)


def b_for_all(table, models=QUICK, **options):
    return lb.evaluate(read(table, **options), {"B": lb.Always("B")}, **models)


def as_codes(table):
    number = table.site.str[5:].astype(int)
    return table.assign(site=np.random.default_rng(0).permutation(number.max() + 1)[number])


def test_a_few_levels_that_have_few_rows_each_are_adjusted_for_as_groups():
    """There is no gain. Their indicators alone are shrunk too far, and leave a bias."""
    verdicts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        pull = rng.normal(size=12).repeat(9)
        action = np.where(rng.logistic(size=108) < 1.5 * pull, "B", "A")
        site = [f"site {row // 9}" for row in range(108)]
        table = pd.DataFrame({"site": site, "action": action, "outcome": rng.normal(2 * pull)})
        verdicts.append(b_for_all(table).policies[0].verdict)
    assert verdicts.count("better") <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "written", "options"),
    [
        ((60, 50), None, {"cluster": "site"}),
        ((60, 50), None, {"cluster": "site", "features": "site,x0"}),
        ((8, 400), None, {"cluster": "site"}),
        ((400, 25), None, {}),
        ((150, 30), as_codes, {}),
        ((150, 30), as_codes, {"categorical": "site"}),
        ((150, 30), lambda table: as_codes(table).astype({"site": "category"}), {}),
        ((150, 30), lambda table: as_codes(table).assign(site=lambda rows: 250 + rows.site / 10), {}),
        ((150, 30), lambda table: as_codes(table).assign(site=lambda rows: 10**17 + rows.site), {}),
        ((150, 30), as_codes, {"time": "site"}),
        ((16, 300), as_codes, {}),
        ((600, 6), lambda table: as_codes(table).rename(columns={"site": "site_id"}), {}),
    ],
    ids=["cluster", "named", "few", "text", "codes", "declared", "dtype", "decimal", "long", "days", "large", "id"],
)
def test_a_site_is_adjusted_for_however_it_is_written(size, written, options):
    table = site_table(*size)
    result = b_for_all(written(table) if written else table, **options)
    gain = result.policies[0].gain
    assert gain.low < 0 < gain.high < 0.15  # Unadjusted, it is about 0.4.
    assert [name[:4] for name in result.adjusted_groups] == ["site"]
    assert set(result.adjusted_for) == {"x0", *result.adjusted_groups}
    assert "cluster" not in options or result.features == ["x0"]


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "size", "mixing"), [(40, 100, 1), (300, 30, 1), (1000, 5, 0.81)])
def test_adjusted_effects_are_unbiased_and_cover(groups, size, mixing):
    results = [b_for_all(site_table(groups, size, 0.5, seed), LINEAR, cluster="site") for seed in range(12)]
    gains = pd.DataFrame(result.to_dict()["policies"][0]["gain"] for result in results)
    assert gains.value.mean() == approx(0.25, abs=3.5 * gains.std_error.mean() / 12**0.5)
    assert ((gains.low < 0.25) & (gains.high > 0.25)).sum() >= 9
    assert (gains.high - gains.low).median() < 0.14
    assert np.mean([result.compared_share for result in results]) == approx(mixing, abs=0.02)


def test_the_saved_models_are_adjusted_too_and_read_no_group():
    table = site_table(80, 50, effect=-0.3)
    log = read(table, cluster="site")
    learned = lb.learn_policy(log, method="outcome", **QUICK)
    assert (learned.policy.features, learned.action_shares["A"]) == (["x0"], approx(1, abs=0.1))
    assert "within the groups of site" in " ".join(str(learned).split())
    assert lb.TLearner(effort="quick").fit(log).effect(table[["x0"]]).mean() == approx(-0.3, abs=0.12)


def test_with_three_actions_each_is_compared_where_it_occurs():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(2000), 4)
    hidden = rng.normal(size=2000)[site]
    action = np.argmax(hidden[:, None] * [-1, 0, 1] + rng.gumbel(size=(8000, 3)), axis=1)
    table = pd.DataFrame({"site": site, "action": action, "outcome": rng.normal(2 * hidden + 0.5 * (action == 1))})
    found = lb.estimate_effects(read(table, cluster="site"), method="s", **QUICK)
    assert [one.value for one in found.average_effects.values()] == approx([0.5, 0], abs=0.12)
    assert found.unsupported_shares == {"1": 0, "2": 0}
    assert "the groups that got more than one action" in " ".join(str(found).split())


def test_users_who_do_not_sway_the_action_are_not_adjusted_for():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(1500), 2)
    x = rng.normal(size=1500)[user]
    action = np.where(rng.random(3000) < expit(1.5 * np.sin(2 * x)), "B", "A")
    table = pd.DataFrame({"user": user, "x": x, "action": action, "outcome": rng.normal(x + np.cos(user))})
    result = b_for_all(table, cluster="user")
    assert (result.adjusted_for, result.compared_share) == (["x"], 1)


@pytest.mark.slow
def test_a_score_whose_values_the_models_learn_is_no_group():
    rng = np.random.default_rng(0)
    kind = rng.integers(20, size=6000)
    scores = rng.normal(rng.uniform(1, 15, (20, 4))[kind], 0.7).round().clip(0, 15)
    action = np.where(rng.random(6000) < 0.5, kind, rng.integers(20, size=6000))
    table = pd.DataFrame(scores).add_prefix("score").assign(action=action, outcome=rng.normal(kind == action))
    assert with_groups_adjusted(LogSource.of(read(table), None, 0), 0).log.groups == ()


def test_an_age_is_no_group_and_recorded_propensities_need_none():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 90, 4000)
    action = np.where(rng.random(4000) < np.where(age > 65, 0.8, 0.3), "B", "A")
    assert (
        b_for_all(pd.DataFrame({"age": age, "action": action, "outcome": rng.normal(age / 30)})).adjusted_groups == []
    )
    table = site_table(60, 50)
    chance = (table.action == "B").groupby(table.site).transform("mean")
    recorded = table.assign(p=np.where(table.action == "B", chance, 1 - chance))
    assert b_for_all(recorded, cluster="site", propensity="p").adjusted_groups == []


@pytest.mark.slow
def test_outcomes_that_sway_later_actions_get_no_verdict():
    result = b_for_all(site_table(400, 5, feedback=1), cluster="site", time="time")
    assert (result.policies[0].verdict, "outcomes_sway_actions" in codes(result)) == (None, True)
    assert str(result).startswith("Verdict        No verdict: earlier outcomes influenced later actions")
    # The tests raise a false alarm on about one such log in 100.
    drifting = [b_for_all(site_table(400, 5, seed=seed, trend=2), cluster="site", time="time") for seed in range(5)]
    assert sum(one.policies[0].verdict is None for one in drifting) <= 1
    assert "no outcome influenced a later action. That was tested" in " ".join(str(drifting[-1]).split())


def trial_table(seed):
    return cluster_trial(np.random.default_rng(seed), 0.0).drop(columns="true_effect")


@pytest.mark.slow
def test_unequal_clusters_that_got_one_action_each_are_covered():
    models = {"estimator": "snips", **QUICK}
    results = [b_for_all(trial_table(seed), models, cluster="site", propensity="p") for seed in range(200)]
    values = pd.DataFrame(result.to_dict()["policies"][0]["value"] for result in results)
    assert ((values.low < 0) & (values.high > 0)).mean() >= 0.93
    assert (values.high - values.low).median() < 1.5 * 3.92 * values.value.std()
    alarms = {"no_overlap", "determines_action", "action_leak", "after_action", "propensity_mismatch", "imbalance"}
    assert np.mean([bool(alarms.intersection(codes(result))) for result in results]) <= 0.03


def test_whole_groups_need_to_be_declared():
    table = trial_table(0).drop(columns="p").assign(site=lambda rows: "s" + rows.site.astype(str))
    assert b_for_all(table, cluster="site").adjusted_groups == []
    undeclared = b_for_all(table)
    assert undeclared.policies[0].verdict is None
    assert "--cluster 'site'" in message(undeclared, "actions_by_group")
    recorded = b_for_all(table.assign(p=trial_table(0).p), propensity="p", features=["x0", "s*"])
    assert "needs --cluster" in recorded.policies[0].no_verdict_reason


@pytest.mark.parametrize("refit", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_time_adjusts_the_saved_models(refit):
    rng = np.random.default_rng(0)
    time = rng.random(4000)
    treated = rng.random(4000) < 0.15 + 0.7 * time
    table = pd.DataFrame({"t": time, "x": rng.normal(size=4000), "action": np.where(treated, "B", "A")})
    log = read(table.assign(outcome=rng.normal(4 * time - 0.3 * treated)), time="t")
    for method in ("s", "t", "dr"):
        found = lb.estimate_effects(log, method=method, refit=refit, **QUICK)
        assert found.model.effect(table).mean() == approx(-0.3, abs=0.1)
    assert (found.features, found.adjusted_for) == (["x"], ["t", "x"])
    for options in ({}, {"cautious": True}):
        assert lb.learn_policy(log, method="outcome", **options, **QUICK).action_shares["B"] < 0.05


def test_only_rows_with_the_same_choice_are_compared():
    table = site_table(1500, 6)
    eligible = np.random.default_rng(1).random(len(table)) < 0.4
    log = read(
        table.assign(ok_B=eligible, action=table.action.where(eligible, "A")), cluster="site", available_prefix="ok_"
    )
    gain = lb.evaluate(log, {"B": np.where(eligible, "B", "A")}, **QUICK).policies[0].gain
    assert gain.low < 0 < gain.high < 0.05


def test_small_groups_under_weights_that_follow_the_outcome_get_no_verdict():
    table = site_table(1000, 6).assign(outcome=lambda rows: 1 * (rows.outcome > 0))
    kept = table[(table.outcome == 1) | (np.random.default_rng(1).random(6000) < 0.25)]
    result = b_for_all(kept.assign(w=4 - 3 * kept.outcome), cluster="site", weight="w")
    assert (result.policies[0].verdict, "weights_within_groups" in codes(result)) == (None, True)


@pytest.mark.slow
def test_each_level_of_an_adjusted_group_has_an_interval():
    found = lb.estimate_effects(read(site_table(40, 80)), method="s", by="site", **QUICK)
    assert found.adjusted_groups == ["site"]
    assert np.mean([(one := group.effects["B"]).low < 0 < one.high for group in found.effects_by]) > 0.85


def test_feedback_that_masks_a_groups_pull_gets_no_verdict():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=600)
    outcome = np.zeros(600)
    visits = []
    for time in range(6):
        last = outcome
        action = np.where(rng.random(600) < expit(0.5 * hidden - last), "B", "A")
        outcome = rng.normal(hidden)
        visits.append(
            pd.DataFrame({"site": range(600), "time": time, "last": last, "action": action, "outcome": outcome})
        )
    assert b_for_all(pd.concat(visits), cluster="site", time="time").policies[0].verdict is None
