"""The summary says what the figures show."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.report.text import summary
from logged_bandits.report.words import number, p_value, with_interval
from logged_bandits.workflows.result import in_words
from tests.tables import ROLES, codes, log_of, table_t

QUICK = {"effort": "quick", "quiet": True, "outcome_model": LinearRegression()}


def said(text):
    return " ".join(str(text).split())


def trial(effect, rows=2000):
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=rows), rng.random(rows) < 0.5
    y = rng.normal(treated * effect(x))
    return pd.DataFrame({"x": x, "action": np.where(treated, "B", "A"), "p": 0.5, "y": y})


@pytest.mark.parametrize(("cost", "verdict"), [(3, "not_shown"), (0.01, "better")])
def test_with_a_worth_the_headline_is_about_the_net(cost, verdict):
    result = lb.learn_policy(log_of(trial(lambda x: 1)), cost={"B": cost}, outcome_worth=1, **QUICK)
    assert (result.verdict, result.net_verdict) == (verdict, "better")
    assert said(result).startswith("Verdict Better than current practice, net of costs.")
    assert "Do not use it" not in said(result)
    not_net = result.to_dict() | {"net_verdict": "not_shown", "net_gain": {**result.to_dict()["net_gain"], "low": -1}}
    assert said(summary(in_words(not_net))).startswith("Verdict No improvement shown, net of costs.")


@pytest.mark.parametrize(
    ("limit", "words"),
    [({"cost": {"B": 1}, "budget": 0.1}, "over the budget of 0.1."), ({"capacity": {"B": 0.1}}, "capacity of 10.0%.")],
)
def test_a_limit_that_current_practice_breaks_is_named(limit, words):
    text = said(lb.learn_policy(log_of(trial(lambda x: 1)), **limit, **QUICK)).partition(" Policy ")[0]
    assert "did worse than current practice. The limits rule out current practice" in text
    assert text.endswith(words)


@pytest.mark.parametrize(("minimize", "harmed"), [(False, "low"), (True, "high")])
def test_groups_that_differ_are_in_the_headline(minimize, harmed):
    table = trial(lambda x: 0.25 * np.sign(x))
    table["marker"] = np.where(table.pop("x") > 0, "high", "low")
    result = lb.estimate_effects(log_of(table, minimize=minimize), by="marker", method="s", **QUICK)
    content = result.to_dict()
    content["calibration"]["heterogeneity_shown"] = False
    text = said(summary(in_words(content)))
    assert f"differs between the groups of marker (p < 0.001). B does harm where marker is {harmed}." in text
    assert "rely on the average" not in text


@pytest.mark.parametrize(
    ("numbers", "options", "text"),
    [
        ((0.02, -0.0001, 0.04), {"signed": True}, "+0.0200 (-0.0001 to +0.0400)"),
        ((0.02, -0.005, 0.04), {"signed": True}, "+0.020 (-0.005 to +0.040)"),
        ((0.02, -1e-9, 0.04), {"signed": True}, "+0.02000 (just under 0 to +0.04000)"),
        ((0.007, 0.0, 0.3), {}, "0.0070 (0.0000 to 0.3000)"),
        ((1.2, 1.002, 1.5), {"neutral": 1}, "1.200 (1.002 to 1.500)"),
        ((3.0, 1.5, None), {"neutral": 1}, "3.00 (1.50 or more)"),
    ],
)
def test_rounding_hides_no_limit(numbers, options, text):
    assert with_interval(dict(zip(("value", "low", "high"), numbers, strict=True)), 2, **options) == text


def test_small_rates_and_p_values_keep_their_meaning():
    assert (number(0.007, 2), p_value(0.04996)) == ("0.0070", "p = 0.049")
    log = lb.Log.from_arrays(None, np.arange(600) % 2, 1 * (np.arange(600) % 299 == 0), 0.5)
    result = lb.evaluate(log, {"0": lb.Always(0), "1": lb.Always(1)}, effort="quick")
    assert all(0 <= one.low < one.high <= 1 for one in (result.current_practice, *(p.value for p in result.policies)))


def test_a_printed_rule_has_the_restriction_that_its_sql_has():
    table = table_t().assign(ok_A=1, ok_B=lambda rows: 1 * ((rows.z > 0) | (rows.action == "B")))
    result = lb.learn_policy(log_of(table, available_prefix="ok_", propensity=None), method="tree", **QUICK)
    assert "ok_B" in result.sql
    assert "Where that action is not available: the first available of " in result.rules


def test_tailoring_that_is_shown_to_be_worse_is_called_so():
    content = lb.learn_policy(log_of(table_t()), method="outcome", **QUICK).to_dict()
    content["gain_over_best_action"] = {"value": -0.09, "std_error": 0.035, "low": -0.16, "high": -0.02}
    assert "so tailoring is shown to be worse" in said(summary(in_words(content)))


def test_balance_is_the_usual_standardised_difference_and_counts_missingness():
    rng = np.random.default_rng(0)
    treated = rng.random(3000) < 0.3
    gappy = np.where(rng.random(3000) < np.where(treated, 0.5, 0.2), np.nan, rng.normal(size=3000))
    table = pd.DataFrame(
        {"x": rng.normal(0.5 * treated, 1 + treated), "gappy": gappy, "action": treated, "y": gappy * 0}
    )
    result = lb.diagnose(log_of(table.assign(y=rng.random(3000)), propensity=None), effort="quick")
    checks = result.diagnostics
    for name, column in {"x": table.x, "gappy": 1.0 * table.gappy.isna()}.items():
        arms = column.groupby(treated)
        usual = np.ptp(arms.mean()) / np.sqrt(arms.var().mean())
        assert checks["balance"][name]["before"] == approx(usual, rel=0.002)
        assert checks["balance"][name]["after"] < 0.15
    first = checks["feature_table"]["rows"][0]
    assert list(first["before"]["means"].values()) == approx(table.x.groupby(treated).mean().tolist(), abs=1e-6)
    assert "imbalance" not in codes(result)


def test_an_option_is_refused_with_two_values_and_taken_with_one_twice(cli, saved):
    arguments = "evaluate", saved(table_t()), *ROLES, "--propensity", "p", "--always", "A", "--estimator", "ips"
    assert "'--outcome y' and '--outcome z' were both given" in cli(*arguments, "--outcome", "z").refusal
    assert "'--seed 0' and '--seed 1' were both given" in cli(*arguments, "--seed", "0", "--seed", "1").refusal
    assert cli(*arguments, "--outcome", "y", "--json").json["outcome"] == "y"


def test_a_scattered_numeric_action_gets_the_true_reason():
    with pytest.raises(lb.InputError, match="533 different numbers in 600 rows, and most occur only once"):
        log_of(pd.DataFrame({"action": np.arange(600) % 533 / 7, "y": np.arange(600) % 2, "p": 0.5}))
