"""Models, limits and figures keep to what the log showed."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import logged_bandits as lb
from tests.tables import always, codes, flat, log_of, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}


def trial(rows, effect, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "u", "v"])
    treated = rng.random(rows) < 0.5
    return table.assign(action=np.where(treated, "B", "A"), p=0.5, y=rng.normal(effect(table.x) * treated))


@pytest.fixture(scope="module")
def noise():
    table = trial(800, lambda x: 0 * x)
    model = lb.estimate_effects(log_of(table), method="t", **QUICK).model
    return table.assign(
        **{"effect:B": model.effect(table)[:, 0], "recommended_action": np.where(table.x > 0, "A", "B")}
    )


@pytest.mark.parametrize("dropped", [[], ["recommended_action"]])
def test_groups_that_a_model_made_from_these_outcomes_are_not_tested(noise, dropped):
    log = log_of(noise.drop(columns=dropped))
    assert log.features == ["x", "u", "v"]
    result = lb.estimate_effects(log, by="effect:B", method="s", **QUICK)
    assert (result.by_p_value, "column_of_a_model" in codes(result)) == (None, True)
    assert {group.effects["B"].low for group in result.effects_by} == {None}


def test_a_column_of_a_models_choices_gets_no_verdict(noise):
    column = lb.PolicyColumn("recommended_action")
    for options in ({"policies": {"it": column}}, {"policies": {"B": lb.Always("B")}, "against": column}):
        assert "`predict` made" in lb.evaluate(log_of(noise), **options, **QUICK).policies[0].no_verdict_reason


def test_a_policy_column_that_confounds_gets_no_verdict():
    rng = np.random.default_rng(0)
    advised = rng.random(2000) < 0.5
    treated = rng.random(2000) < np.where(advised, 0.8, 0.3)
    table = pd.DataFrame({"x": rng.normal(size=2000), "action": 1 * treated, "advice": 1 * advised})
    verdicts = [
        lb.evaluate(
            log_of(table.assign(y=rng.normal(pull * advised)), propensity=None),
            {"it": lb.PolicyColumn("advice")},
            **QUICK,
        )
        for pull in (1, 0)
    ]
    assert [one.policies[0].verdict for one in verdicts] == [None, "not_shown"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_no_child_is_recommended_more_than_children_got(seed):
    rng = np.random.default_rng(seed)
    child = rng.random(3000) < 0.05
    age = np.where(child, rng.integers(3, 18, 3000), rng.integers(18, 85, 3000))
    dose = rng.uniform(5, np.where(child, 20, 100))
    table = pd.DataFrame({"age": age, "x": rng.normal(size=3000), "dose": dose, "y": rng.normal(dose / 20)})
    policy = lb.learn_policy(lb.read_log(table, action="dose", outcome="y", dose=True), holdout=0.3, **QUICK).policy
    recommended = policy.predict(table)
    explored = policy.predict(table.assign(unit=range(3000)), explore=0.5, unit="unit").action
    assert min(recommended[child].min(), explored[child].min()) >= 5
    assert max(recommended[child].max(), explored[child].max(), policy.decide({"age": 17, "x": 0}).action) <= 20
    assert np.median(recommended[~child]) > 85
    assert np.median(recommended[child]) > 10


@pytest.fixture(
    scope="module", params=[{"capacity": {"B": 0.2}}, {"cost": {"B": 5}, "budget": 1}], ids=["capacity", "budget"]
)
def limited(request):
    log = log_of(trial(3000, lambda x: 1 + 0.6 * x))
    return lb.learn_policy(log, **request.param, holdout=0.3, **QUICK)


def test_a_limit_holds_on_riskier_cases_and_the_result_says_so(limited, cli, saved, tmp_path):
    cases = trial(1000, lambda x: x, seed=1).assign(x=lambda t: t.x + 0.6)[["x", "u", "v"]]
    with pytest.warns(UserWarning, match="prices were raised"):
        chosen = limited.policy.predict(cases) == "B"
    assert 195 <= chosen.sum() <= 200
    assert cases.x[chosen].mean() > cases.x[~chosen].mean() + 1
    limited.save(tmp_path / "out")
    command = "predict", tmp_path / "out", saved(cases), "--out", tmp_path / "new.csv"
    assert "prices were raised" in cli(*command).out
    with streaming(100):
        assert cli(*command, "--json").json["prices_raised"]
    assert (pd.read_csv(tmp_path / "new.csv").recommended_action == "B").tolist() == chosen.tolist()


def test_like_cases_and_single_ones_keep_the_tested_prices(limited):
    cases = trial(1000, lambda x: x, seed=1)[["x", "u", "v"]]
    with warnings.catch_warnings(action="error"):
        chosen = limited.policy.predict(cases)
        first = int(np.argmax(chosen == "B"))
        assert limited.policy.predict(cases[first : first + 1]) == ["B"]
    assert chosen[:50].tolist() == [limited.policy.decide(case).action for case in cases[:50].to_dict("records")]


@pytest.fixture(scope="module")
def rare_events():
    rng = np.random.default_rng(0)
    table = trial(1500, lambda x: x).assign(w=rng.uniform(0.5, 1.5, 1500))
    return table.assign(y=1 * (rng.random(1500) < expit(table.x - 2 + 0.6 * (table.action == "B"))))


@pytest.mark.parametrize("model", [SVC(), RidgeClassifier(), make_pipeline(StandardScaler(), SVC())])
def test_a_classifier_without_probabilities_is_refused(rare_events, model):
    for options in ({"outcome_model": model}, {"propensity_model": model}):
        with pytest.raises(lb.InputError, match="classifier without predict_proba"):
            always(log_of(rare_events, propensity=None), "B", **options)


def test_stacks_and_routed_pipelines_give_probabilities(rare_events):
    log = log_of(rare_events, propensity=None, weight="w")
    plain = always(log, "B", outcome_model=LogisticRegression(), estimator="dm").value.value
    stack = StackingClassifier([("one", LogisticRegression())], cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(StandardScaler(), LogisticRegression().set_fit_request(sample_weight=True))
        for model in (stack, routed):
            found = always(log, "B", outcome_model=model, propensity_model=model, estimator="dm", threads=1)
            assert found.value.value == approx(plain, abs=0.02)  # Of labels, it is 0.1.


def assert_one_set_of_values(result):
    reference = result.action_values[result.reference].value
    for label, effect in result.average_effects.items():
        value = result.action_values[label].value
        assert effect.value == approx(value - reference)
        risks = np.clip([value, reference], 0, 1)
        assert result.ratios[label].value == approx(max(value, 0) / reference)
        assert result.odds_ratios[label].value == approx(risks[0] / (1 - risks[0]) * (1 - risks[1]) / risks[1])


@pytest.mark.slow
def test_haart_has_one_set_of_values(real_data):
    table = pd.read_parquet(real_data / "sequences/haart.parquet").drop(columns="dropout")
    result = lb.estimate_effects(lb.read_log(table, action="haart", outcome="death"), method="s", refit=False, **QUICK)
    assert_one_set_of_values(result)
    assert result.no_verdict_reason is not None


def test_no_limit_of_a_risk_difference_passes_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    treated = rng.random(200) < expit(4 * x)
    table = pd.DataFrame(
        {"x": x, "side": x > 0, "action": 1 * treated, "y": 1 * (rng.random(200) < 0.05 + 0.9 * treated)}
    )
    result = lb.estimate_effects(log_of(table, propensity=None), by="side", **QUICK)
    assert_one_set_of_values(result)
    figures = flat(result.to_dict())
    of_effects = ("average_effects", "effects_on_", "effects_by", "/bounds/", "/effect/")
    limits = [
        one
        for path, one in figures.items()
        if path.endswith(("/low", "/high")) and any(map(path.__contains__, of_effects))
    ]
    assert max(abs(one) for one in limits if one is not None) == 1
    assert np.abs(result.model.effect_interval(table)).max() == 1


def test_recommendations_are_tailored_only_if_that_was_shown(tmp_path):
    same, differing = (trial(600, effect, seed=2) for effect in (lambda x: 0.25 + 0 * x, lambda x: 2 * np.sign(x)))
    result = lb.estimate_effects(log_of(same), method="t", **QUICK)
    result.save(tmp_path)
    model = lb.load(tmp_path / "model.zip")
    assert not result.calibration.heterogeneity_shown
    assert np.ptp(model.effect(same)) > 0
    assert set(model.predict(same)) == {model.decide({"x": -3, "u": 3, "v": 0}).action} == {"B"}
    assert set(lb.estimate_effects(log_of(same, minimize=True), method="t", **QUICK).model.predict(same)) == {"A"}
    tailored = lb.estimate_effects(log_of(differing), method="t", **QUICK).model.predict(differing)
    assert np.mean(tailored == np.where(differing.x > 0, "B", "A")) > 0.9
