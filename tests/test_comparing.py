"""`--against`, `--by` and `--scores`."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.stats import chi2
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.group_differences import GroupEstimate, difference_p_value
from tests.tables import ROLES, codes, log_of, visits

QUICK = {"effort": "quick", "quiet": True, "outcome_model": LinearRegression()}
LOG_OPTIONS = (*ROLES, "--propensity", "p", "--features", "x", "--effort", "quick")
RULE = {"rule": lb.PolicyColumn("rule")}


@pytest.fixture(scope="module")
def log():
    return log_of(visits(), features="x,site")


def test_the_gain_is_the_paired_difference_of_the_rows_scores(log):
    result = lb.evaluate(log, RULE, against="b", **QUICK)
    scores = result.scores()
    paired = (visits().rule == "a") * (scores["score:a"] - scores["score:b"])
    (rule,) = result.policies
    assert (result.against, rule.verdict) == ("b", "better")
    assert (rule.gain.value, rule.gain.std_error) == approx((paired.mean(), paired.sem()), rel=1e-3)
    assert rule.gain.low < 0.5 < rule.gain.high
    assert result.baseline.value.value == approx(scores["score:b"].mean())
    assert str(result).startswith("Verdict        Better than action = b for everyone: rule.")


@pytest.mark.parametrize("minimize", [False, True])
def test_swapping_the_two_negates_the_gain(minimize):
    log = log_of(visits(), features="x", minimize=minimize)
    forth = lb.evaluate(log, RULE, against="a", **QUICK).policies[0]
    back = lb.evaluate(log, {"a": lb.Always("a")}, against="rule", **QUICK).policies[0]
    assert (forth.gain.value, forth.gain.low) == approx((-back.gain.value, -back.gain.high))
    assert [forth.verdict, back.verdict] == ["better", "worse"][:: -1 if minimize else 1]


def test_a_policy_gains_nothing_over_itself(log):
    (rule,) = lb.evaluate(log, RULE, against=visits().rule.to_numpy(), **QUICK).policies
    assert (rule.verdict, rule.gain.value, rule.gain.std_error) == ("not_shown", 0, 0)


def test_learn_beats_an_action_and_not_the_best_rule(log):
    assert lb.learn_policy(log, against="b", **QUICK).verdict == "better"
    result = lb.learn_policy(log_of(visits(), ignore="person,w,day,site"), against="rule", **QUICK)
    assert (result.verdict, result.features) == ("not_shown", ["x"])
    assert result.gain.value == approx(0, abs=0.08)


def test_a_guideline_that_sways_the_action_is_adjusted_for_and_never_read():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    severe = rng.random(3000) < 0.3
    action = np.where(rng.random(3000) < np.where(severe, 0.7, 0.3), "drug", "none")
    guideline = np.where(severe, "drug", "none")
    table = pd.DataFrame({"x": x, "guideline": guideline, "action": action, "y": rng.normal(x - 3 * severe)})
    log = log_of(table, propensity=None)
    value = lb.evaluate(log, {"none": lb.Always("none")}, against="guideline", **QUICK).policies[0].value
    assert value.low < -0.9 < value.high
    result = lb.learn_policy(log, against="guideline", **QUICK)
    assert (result.features, result.policy.features, result.adjusted_for) == (["x"], ["x"], ["x", "guideline"])
    assert (result.verdict, result.decide_on) == ("not_shown", None)


def test_a_model_is_compared_only_on_rows_that_are_new_to_it(cli, saved, tmp_path):
    table = visits().assign(x=lambda rows: rows.x + np.random.default_rng(0).normal(0, 0.01, len(rows)))
    old = saved(table[:1000], "old.csv")
    assert cli("learn", old, *LOG_OPTIONS, "--no-refit", "--holdout", 0.1, "--out", tmp_path / "old").status == 0
    against = "--against", tmp_path / "old/model.zip", "--always", "a", "--json"
    both = cli("evaluate", saved(table), *LOG_OPTIONS, *against).json
    assert 900 <= both["baseline"]["left_out_rows"] < 910  # A few others round to the same x.
    assert both["policies"][0]["verdict"] == "worse"
    result = lb.evaluate(log_of(table, features="x"), RULE, against=tmp_path / "old/model.zip", **QUICK)
    scores = result.scores()
    of_rule = np.where(table.rule == "a", scores["score:a"], scores["score:b"])
    assert result.policies[0].value.value == approx(np.average(of_rule, weights=scores.sampling_weight))
    only_trained = cli("evaluate", saved(table[:30], "few.csv"), *LOG_OPTIONS, *against).json
    assert only_trained["policies"][0]["verdict"] is None
    assert "is an input" in cli("learn", old, *LOG_OPTIONS, *against[:2], "--out", tmp_path / "old").refusal


@pytest.mark.parametrize(
    ("against", "words"),
    [
        ("c", "not an action, a column or a model.zip"),
        ("site", "none of the actions"),
        ("a", "the action or the column"),
    ],
)
def test_an_unclear_baseline_is_refused(against, words):
    with pytest.raises(lb.InputError, match=words):
        lb.evaluate(log_of(visits(200).assign(a="b"), features="x"), RULE, against=against, **QUICK)


def test_groups_add_up_to_the_whole_and_their_difference_is_found():
    table = visits().assign(side=lambda rows: np.where(rows.x > 0, "high", "low"))
    log = log_of(table, features="x,side,site")
    result = lb.evaluate(log, {"b": lb.Always("b")}, against="a", by="side", **QUICK)
    (found,) = result.policies
    gains = {side: gain.value for side, gain in found.gains_by.items()}
    assert gains == approx({"high": 1, "low": -1}, abs=0.2)
    assert found.gain.value == approx(np.average(list(gains.values()), weights=list(found.rows_by.values())))
    assert result.by_p_value < 1e-6
    assert "b does worse where side is low" in " ".join(str(result).split())
    learned = lb.learn_policy(log, by="side", **QUICK)
    assert [shares["b"] for shares in learned.action_shares_by.values()] == approx([1, 0], abs=0.02)
    assert lb.evaluate(log, RULE, by="site", **QUICK).by_p_value > 0.05


def test_the_test_between_independent_groups_is_cochrans_q():
    values, errors = np.array([0.1, 0.5, -0.2]), np.array([0.1, 0.2, 0.3])
    q = np.sum(((values - np.average(values, weights=errors**-2)) / errors) ** 2)
    groups = [GroupEstimate(Estimate.around(*pair), np.zeros(0, int), np.zeros(0)) for pair in zip(values, errors)]  # noqa: B905
    assert difference_p_value(groups) == approx(chi2.sf(q, 2))
    assert difference_p_value(groups[:1]) is None


@pytest.mark.slow
def test_groups_that_share_clusters_are_told_apart_in_about_one_run_of_twenty():
    def p_value(seed):
        rng = np.random.default_rng(seed)
        site, action = np.arange(600) // 20, rng.integers(2, size=600)
        y = rng.normal(action * rng.normal(size=30)[site], 0.5)
        table = pd.DataFrame({"site": site, "action": action, "y": y, "g": rng.choice(list("uvw"), 600)})
        log = log_of(table, propensity=0.5, cluster="site", features="g")
        return lb.evaluate(log, {"1": lb.Always(1)}, by="g", estimator="snips", quiet=True).by_p_value

    p_values = np.array([p for p in map(p_value, range(150)) if p is not None])
    assert len(p_values) >= 147  # The test of carry-over withholds one in 200 by chance.
    assert np.mean(p_values < 0.05) <= 0.08
    assert np.mean(p_values < 0.5) > 0.3  # Or the shared clusters would have blunted it.


def test_groups_made_by_the_action_get_no_intervals():
    table = visits()
    table["clicked"] = np.random.default_rng(0).random(len(table)) < np.where(table.action == "b", 0.7, 0.3)
    result = lb.evaluate(log_of(table, features="x"), {"b": lb.Always("b")}, by="clicked", **QUICK)
    assert ("groups_follow_action" in codes(result), result.by_p_value) == (True, None)
    assert [gain.low for gain in result.policies[0].gains_by.values()] == [None, None]


@pytest.mark.parametrize("command", [["effects", "--method", "s"], ["evaluate", "--always", "b"]])
def test_the_file_of_scores_gives_the_estimate_back(command, cli, saved, tmp_path, either_way):
    table = visits(1200)
    table.loc[5, "action"] = None
    result = cli(*command, saved(table), *LOG_OPTIONS, "--scores", tmp_path / "scores.csv", "--json").json
    scores = pd.read_csv(tmp_path / "scores.csv")
    value = result["action_values"]["b"] if command[0] == "effects" else result["policies"][0]["value"]
    assert scores["score:b"].mean() == approx(value["value"])
    assert scores.row.tolist() == [row for row in range(1, 1201) if row != 6]
    assert scores.weight.to_numpy() == approx(1 / table.p.drop(5).to_numpy())


def test_a_place_for_scores_is_checked_before_any_work(cli, saved, tmp_path):
    path = saved(visits(200))
    assert "--scores would replace" in cli("diagnose", path, "--scores", path).refusal
    assert "must end in .csv or .parquet" in cli("diagnose", path, "--scores", tmp_path / "scores.txt").refusal
