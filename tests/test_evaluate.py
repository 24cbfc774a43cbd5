from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

import logged_bandits as lb
from logged_bandits.datasets.clinic import clinic
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.logs.folds import assign_folds
from logged_bandits.nuisance.estimates import NuisanceFit
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import find_gaps
from tests.tables import always, codes, log_of, message, noisy_t, table_h, table_t

pytestmark = pytest.mark.usefixtures("shared_fits")


@pytest.mark.parametrize("repeats", [100, 1000])
def test_weighting_by_hand_fits_no_model(repeats, monkeypatch):
    monkeypatch.delattr("logged_bandits.nuisance.estimates.cross_fit")
    found = always(log_of(table_h(repeats)), "A", estimator=["ips", "snips"]).estimators
    assert (found["ips"].value, found["snips"].value) == approx((0.5, 1 / 3))
    scale = (100 / repeats) ** 0.5
    assert (found["ips"].std_error, found["snips"].std_error) == approx((0.0433 * scale, 0.0314 * scale), rel=3e-3)


def test_every_form_of_one_policy_gives_one_answer(saved):
    table = table_t().assign(rec=lambda t: np.where(t.x, "b", "A"), pi_A=lambda t: 1 - t.x, pi_B=lambda t: t.x)
    forms = {
        "column": lb.PolicyColumn("rec"),
        "prefix": lb.PolicyPrefix("pi_"),
        "function": lambda rows: np.where(np.asarray(rows["x"]) == 1, "B", "A"),
        "labels": table.rec,
        "probabilities": table[["pi_A", "pi_B"]].to_numpy(),
    }
    for source in (table, saved(table), pl.from_pandas(table)):
        result = lb.evaluate(log_of(source), forms, effort="quick")
        assert result.features == ["x", "z"]
        found = [astuple(policy.value) + astuple(policy.gain) for policy in result.policies]
        assert np.ptp(found, axis=0).max() < 1e-12
    alone = lb.evaluate(log_of(table_t()), {"alone": forms["function"]}, effort="quick").policies[0]
    assert (alone.value.value, alone.verdict) == (approx(1, abs=0.01), "better")
    assert result.policies[0].gain.low == approx(alone.gain.low)


@pytest.mark.parametrize("label", ["applied", "policy", "model", "amount"])
def test_a_frame_of_probabilities_is_one_whatever_its_columns_are_named(label):
    table = table_t().replace({"action": {"B": label}})
    frame = pd.DataFrame({"A": 1 - table.x, label: table.x})
    policies = {"frame": frame, "labels": np.where(table.x, label, "A")}
    first, second = lb.evaluate(log_of(table), policies, effort="quick").policies
    assert first.value.value == approx(second.value.value)
    with pytest.raises(lb.InputError, match="Give labels as a Series"):
        lb.evaluate(log_of(table), {"labels": pd.DataFrame({label: policies["labels"]})})


def test_gains_of_different_policies_are_simultaneous():
    log, rng = log_of(noisy_t()), np.random.default_rng(0)
    policies = {str(index): rng.choice(["A", "B"], 400) for index in range(10)}
    first = lb.evaluate(log, policies, estimator="snips").policies[0]
    assert (first.gain.high - first.gain.value) / first.gain.std_error == approx(2.8, abs=0.1)
    assert (first.value.high - first.value.value) / first.value.std_error == approx(1.97, abs=0.02)


def test_a_rule_cannot_see_the_outcome():
    with pytest.raises(lb.InputError, match="not known before the action"):
        lb.evaluate(log_of(table_t()), {"cheat": lambda rows: np.where(rows["y"], "A", "B")})
    with pytest.raises(lb.InputError, match="logged action"):
        lb.evaluate(log_of(table_t()), {"cheat": lb.PolicyColumn("action")})


def test_minimizing_keeps_the_units_and_turns_the_gain():
    best = {"best": lambda rows: np.where(rows["x"], "B", "A")}
    options = {"estimator": ["snips", "log-smoothing"]}
    higher, lower = (
        lb.evaluate(log_of(noisy_t(), minimize=flag), best, **options).policies[0] for flag in (False, True)
    )
    assert lower.value == higher.value
    assert (lower.gain, lower.verdict, higher.verdict) == (-higher.gain, "worse", "better")
    assert higher.estimators["log-smoothing"].value < higher.value.value < lower.estimators["log-smoothing"].value


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if not ESTIMATORS[name].marginal])
@pytest.mark.parametrize("propensity", ["p", None])
def test_only_a_valid_interval_gives_a_verdict(name, propensity):
    found = always(log_of(table_t(), propensity=propensity), "A", estimator=name)
    valid = name in ("dr", "sndr") or (name in ("ips", "snips") and propensity)
    assert found.verdict == ("not_shown" if valid else None)
    assert found.value.value == approx(0.5, abs=0.04)
    assert (found.value.low is None) == (name == "dm")


def half_without_b():
    table = table_t()
    table.loc[table.x == 1, ["action", "p", "y"]] = ["A", 1, 0]
    return table


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ({}, "dr"),
        ({}, "ips"),
        ({}, "snips"),
        ({"propensity": None, "ignore": "p"}, "dr"),
    ],
)
def test_a_region_without_the_action_gets_the_worst_case(options, estimator):
    result = lb.evaluate(log_of(half_without_b(), **options), {"B": lb.Always("B")}, estimator=estimator)
    found = result.policies[0]
    assert (found.verdict, found.unsupported_share) == ("unsupported", approx(0.5))
    assert -0.06 < found.value.low <= 0
    assert 0.5 <= found.value.high < 0.58
    assert "unsupported_rows" in codes(result)


def test_a_region_that_the_propensities_deny_gets_the_worst_case_and_no_verdict():
    found = always(log_of(half_without_b(), propensity=0.5, ignore="p"), "B")
    assert (found.verdict, found.unsupported_share) == (None, approx(0.5))
    assert "propensities disagree" in found.no_verdict_reason


def test_a_gap_among_three_actions_is_found_though_only_logged_propensities_are_recorded():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 100, 3000).round()
    action = np.where(age > 80, rng.integers(2, size=3000), rng.integers(3, size=3000))
    table = pd.DataFrame({"age": age, "action": action, "p": np.where(age > 80, 1 / 2, 1 / 3), "y": rng.random(3000)})
    result = lb.evaluate(log_of(table), {str(a): lb.Always(a) for a in range(3)}, estimator="snips")
    assert [policy.unsupported_share for policy in result.policies] == approx([0, 0, np.mean(age > 80)])
    assert "'2' was never given where 'age' > 80.5" in message(result, "no_overlap")
    assert "the range observed" in message(result, "unsupported_rows")


def test_an_uncommon_action_is_seldom_mistaken_for_an_absent_one():
    logs = (lb.read_log(clinic(400, seed)[0], action="treatment", outcome="recovered") for seed in range(40))
    assert sum(bool(find_gaps(log.sample, None)) for log in logs) <= 1


def test_an_action_never_logged_may_be_worth_anything():
    found = always(log_of(table_t()), "C")
    assert (found.verdict, found.unsupported_share, found.value) == ("unsupported", 1, lb.Estimate(None, None, 0, 1))
    assert always(log_of(table_t(), outcome_range=(-2, 5)), "C").value == lb.Estimate(None, None, -2, 5)


def test_the_worst_case_can_still_settle_the_verdict():
    table = table_t().assign(y=lambda t: 1 * (t.action == "B"), ok_B=lambda t: (t.action == "B") | (t.z > 0))
    found = always(log_of(table, available_prefix="ok_"), "B")
    assert (found.verdict, found.unsupported_share) == ("better", approx(1 - table.ok_B.mean()))


def test_a_tiny_recorded_propensity_is_support_but_gives_no_false_confidence():
    table = half_without_b().assign(p=lambda t: t.p.clip(upper=0.9999))
    result = lb.evaluate(log_of(table), {"B": lb.Always("B")}, effort="quick")
    found = result.policies[0]
    assert (found.unsupported_share, found.verdict) == (0, "not_shown")
    assert found.value.low > -0.05
    assert found.value.high >= 0.5  # B may be perfect on the half where it never came up.
    assert "missing_weight" in codes(result)


def test_no_event_in_a_few_rows_does_not_prove_an_action_useless():
    table = pd.DataFrame({"action": np.arange(4000) % 40, "p": 1 / 40, "y": 1 * (np.arange(4000) % 120 == 1)})
    found = always(log_of(table), 0, estimator="ips")
    assert (found.value.value, found.verdict) == (0, "not_shown")
    assert found.value.high == approx(0.037, abs=0.001)  # Wilson's limit for 0 of 100.


@pytest.mark.parametrize("propensity", ["p", None])
def test_one_row_of_a_third_action_is_named_as_too_rare(propensity):
    table = pd.concat([table_t(), pd.DataFrame([{"x": 0, "z": 0, "action": "C", "p": 0.01, "y": 1}])])
    result = lb.evaluate(
        log_of(table.drop(columns=[] if propensity else "p"), propensity=propensity), {a: lb.Always(a) for a in "ABC"}
    )
    assert [policy.value.value for policy in result.policies[:2]] == approx([0.5, 0.5], abs=0.02)
    assert result.policies[2].verdict in ("not_shown", "unsupported")
    assert "'C'" in message(result, "rare_action")


def test_clusters_undo_repeated_rows():
    people = noisy_t().assign(user_id=np.arange(400))
    once = always(log_of(people), "A")
    repeated = always(log_of(people.loc[people.index.repeat(10)], cluster="user_id"), "A")
    assert repeated.value.std_error == approx(once.value.std_error, rel=0.1)


def test_sampling_weights_change_the_population():
    log = log_of(table_t().assign(w=lambda t: 1 + 2 * t.x), weight="w")
    assert always(log, "B").value.value == approx(0.75, abs=0.01)


def test_time_adjusts_for_drift():
    rng = np.random.default_rng(0)
    day = rng.random(3000)
    table = pd.DataFrame({"day": day, "action": 1 * (rng.random(3000) < 0.15 + 0.7 * day), "y": rng.normal(4 * day)})
    log = log_of(table, propensity=None, time="day")
    assert log.features == []
    assert always(log, 1).gain.value == approx(0, abs=0.1)  # Unadjusted, it is 0.47.


def test_labels_and_column_order_change_no_number():
    renamed = noisy_t().replace({"action": {"A": "no offer", "B": "10% off"}}).iloc[:, ::-1]
    for propensity in ("p", None):
        before, after = (
            always(log_of(noisy_t(), propensity=propensity), "A"),
            always(log_of(renamed, propensity=propensity), "no offer"),
        )
        assert after.value.value == approx(before.value.value, abs=1e-5)


def test_finite_sample_bounds_appear_only_where_they_hold():
    bounds = always(log_of(table_t()), "A").finite_sample_bounds
    assert all(0 <= bound < 0.5 for bound in bounds.values())
    assert bounds["empirical_likelihood"] > 0.43
    assert all(bound > 0.5 for bound in always(log_of(table_t(), minimize=True), "A").finite_sample_bounds.values())
    for log in (log_of(table_t(), propensity=None), log_of(noisy_t()), log_of(table_t(), cluster="z")):
        assert always(log, "A").finite_sample_bounds is None


def test_a_policy_column_that_knows_more_than_the_features_is_pointed_out():
    rng = np.random.default_rng(0)
    hunch = rng.integers(2, size=1000)
    table = pd.DataFrame({"x": rng.random(1000), "action": hunch ^ (rng.random(1000) < 0.25), "y": rng.random(1000)})
    policies = {"rec": lb.PolicyColumn("rec")}
    for values, features, warned in [(hunch, None, True), (hunch, "x,rec", False), (1 * (table.x > 0.5), None, False)]:
        result = lb.evaluate(
            log_of(table.assign(rec=values), propensity=None, features=features), policies, effort="quick"
        )
        assert ("policy_predicts_action" in codes(result)) == warned


def test_a_row_never_informs_its_own_prediction():
    log = log_of(noisy_t())
    fold = assign_folds(log.sample, 5, seed=0, purpose="cross-fitting")
    moved = replace(log, sample=replace(log.sample, outcome=np.r_[100, log.sample.outcome[1:]]))
    before, after = (NuisanceFit.of(one, NuisanceModels(), outcomes=True)[0].outcomes for one in (log, moved))
    np.testing.assert_array_equal(before[fold == fold[0]], after[fold == fold[0]])
    assert not np.allclose(before[fold != fold[0]], after[fold != fold[0]])


def test_users_own_models_are_used_and_seeded():
    log = log_of(table_t(), propensity=None)
    flat = always(log, "A", estimator="dm", outcome_model=DummyRegressor(strategy="constant", constant=0.3))
    assert flat.value.value == approx(0.3)
    options = {"outcome_model": RandomForestRegressor(5), "propensity_model": LogisticRegression()}
    noisy = log_of(noisy_t(), propensity=None)
    assert always(noisy, "A", **options) == always(noisy, "A", **options)
    assert always(log, "A", outcome_model=LogisticRegression()).value.value == approx(0.5, abs=0.02)
    with pytest.raises(lb.InputError, match="not 0/1"):
        always(noisy, "A", outcome_model=LogisticRegression())


def test_a_few_purchases_one_heavy_row_or_one_cluster_prove_nothing():
    rng, table = np.random.default_rng(0), table_t()
    purchases = log_of(table.assign(y=20 * np.isin(table.index, [0, 2, 4, 6, 8])))
    heavy = log_of(
        table.assign(y=np.r_[-2, rng.normal(size=399)], w=np.r_[3000, np.ones(399)]), weight="w", features="x"
    )
    lone = table.assign(
        site=table.index // 10, action=np.where(table.index < 40, "B", "A"), p=np.where(table.index < 40, 0.1, 0.9)
    )
    lone = log_of(lone.assign(site=lone.site.clip(lower=3), y=rng.normal(lone.action == "B")), cluster="site")
    for log in (purchases, heavy, lone):
        result = lb.evaluate(log, {"B": lb.Always("B")}, estimator="snips")
        assert (result.policies[0].verdict, "sparse_evidence" in codes(result)) == ("not_shown", True)


def test_an_impossible_estimate_is_called_so():
    log = log_of(table_t().assign(p=np.r_[1e-5, np.full(399, 0.5)]))
    assert "impossible_value" in codes(lb.evaluate(log, {"A": lb.Always("A")}, estimator="ips"))
