"""Logs that invite a confident wrong answer, or a needless silence."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logged_bandits as lb
from benchmarks.designs import downsampled_clicks, kang_schafer, skewed_costs
from logged_bandits.diagnostics.feature_strengths import yardstick
from tests.tables import ROLES, always, codes, log_of, message

QUICK = {"effort": "quick", "quiet": True}


def trial(rows, seed=0, share=0.5):
    """No action matters."""
    rng = np.random.default_rng(seed)
    treated = rng.random(rows) < share
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "u", "v"])
    chance = np.where(treated, share, 1 - share)
    return table.assign(action=np.where(treated, "B", "A"), p=chance, y=rng.normal(size=rows))


def from_design(draw, seed, effect=0.0, **more):
    return (
        draw(np.random.default_rng(seed), effect, **more).drop(columns="true_effect").rename(columns={"outcome": "y"})
    )


@pytest.mark.parametrize(("copies", "logs"), [(2, 2), *(pytest.param(n, 5, marks=pytest.mark.slow) for n in (2, 5))])
def test_copies_of_a_row_show_no_gain_and_are_named(copies, logs):
    tables = [trial(500, seed) for seed in range(logs)]
    results = [lb.learn_policy(log_of(pd.concat([table] * copies)), **QUICK) for table in tables]
    assert sum(result.verdict == "better" for result in results) <= logs // 4
    assert f"{500 * (copies - 1):,} rows" in message(results[0], "copied_rows")
    once, again = (always(log_of(pd.concat([tables[0]] * times)), "B").gain for times in (1, copies))
    assert again.std_error == approx(once.std_error, rel=0.1)


def test_copies_are_found_among_discrete_features_and_across_batches():
    table = trial(400)
    discrete = table.assign(x=(50 + 10 * table.x).round(), u=table.u > 0).drop(columns="v")
    assert codes(log_of(discrete)) == []
    assert codes(log_of(pd.concat([discrete] * 10))) == ["copied_rows"]
    assert codes(log_of(pd.concat([table.assign(batch=name) for name in "abc"]))) == ["copied_rows"]
    assert "copies of a row" in always(log_of(pd.concat([discrete.drop(columns="x")] * 3)), "B").no_verdict_reason


@pytest.fixture(scope="module")
def hillstrom(real_data):
    (path,) = real_data.glob("**/hillstrom*.*")
    return lb.read_log(path, action="segment", outcome="spend", randomised=True, propensity="1/3")


@pytest.mark.slow
def test_hillstrom_loses_its_later_columns_and_keeps_its_chance_repeats(hillstrom):
    assert {"visit", "conversion"}.isdisjoint(hillstrom.features)
    assert "copied_rows" not in codes(hillstrom)
    policies = {label: lb.Always(label) for label in ("Mens E-Mail", "No E-Mail")}
    mens, none = (one.value.value for one in lb.evaluate(hillstrom, policies, **QUICK).policies)
    assert mens - none == approx(0.77, abs=0.05)


def mediated():
    """B adds 1, all of it through `later`."""
    table = trial(3000)
    later = np.random.default_rng(1).normal(table.action == "B")
    return table.assign(later=later, y=table.y + later)


@pytest.mark.slow
def test_a_later_number_in_a_trial_is_left_out_and_waits_for_the_user():
    for propensity in ("p", None):
        table = mediated() if propensity else mediated().drop(columns="p")
        unsure, told = (
            always(log_of(table, propensity=propensity, randomised=True, ignore=ignore), "B")
            for ignore in ((), "later")
        )
        assert (unsure.verdict, told.verdict) == (None, "better")
        assert unsure.gain.value == told.gain.value == approx(0.5, abs=0.08)


@pytest.mark.slow
def test_where_the_propensities_may_be_what_is_wrong_there_is_no_verdict():
    named = log_of(mediated(), features="x,u,later", randomised=True)
    alone = log_of(mediated().drop(columns=["x", "u", "v"]))
    for log in (named, alone, log_of(mediated())):
        assert "either it came after the action" in always(log, "B").no_verdict_reason


def test_a_cost_from_after_the_action_is_refused():
    table = (
        trial(1000).drop(columns="p").assign(price=lambda t: np.exp(t.u), bill=lambda t: t.price * (t.action == "B"))
    )
    log = log_of(table, propensity=None, features="x")
    with pytest.raises(lb.InputError, match="A cost must be known beforehand"):
        lb.learn_policy(log, cost={"B": "bill"}, outcome_worth=2, **QUICK)
    assert lb.learn_policy(log, cost={"B": "price"}, outcome_worth=2, **QUICK).action_shares["A"] > 0.9


def test_columns_that_describe_the_action_are_called_so():
    rng = np.random.default_rng(0)
    item = rng.integers(30, size=6000)
    table = pd.DataFrame(
        {"x": rng.random(6000), "action": np.char.add("i", item.astype(str)), "p": 1 / 30, "y": rng.random(6000)}
    )
    result = lb.diagnose(log_of(table.assign(price=rng.random(30)[item], kind=item % 4)), **QUICK)
    assert (result.features, codes(result)) == (["x"], ["action_leak"])
    assert message(result, "action_leak").startswith("Left out 'price'")
    assert message(result, "action_leak").endswith("The same holds for 'kind'.")
    assert "describes the action taken" in message(result, "action_leak")


def test_row_order_changes_no_feature():
    table = trial(1000).assign(balance=np.random.default_rng(0).choice(10**6, 1000, replace=False))
    assert log_of(table.sort_values("balance")).features == log_of(table).features == ["x", "u", "v", "balance"]


@pytest.mark.slow
def test_skewed_costs_seldom_show_a_false_gain_and_a_real_one_is_found():
    def found(effect):
        logs = (log_of(from_design(skewed_costs, seed, effect), ignore="x*") for seed in range(200))
        return [always(log, "B", estimator="snips") for log in logs]

    null = found(0.0)
    assert np.mean([one.verdict == "better" for one in null]) <= 0.05  # A normal interval gives 0.145.
    assert np.mean([one.value.low < -0.05 * np.exp(1.125) < one.value.high for one in null]) >= 0.91
    assert np.mean([one.verdict == "better" for one in found(0.3)]) >= 0.73  # 80% of what a known variance gives.


def barred(seed):
    """An oblique score bars B for 4% of the cases, whom it would harm so much that B for all gains nothing."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20_000, 4))
    out = x.sum(axis=1) > 3.5
    action = np.where(out, rng.choice(["A", "C"], 20_000), rng.choice(["A", "B", "C"], 20_000))
    table = pd.DataFrame(x).add_prefix("x").assign(action=action, p=np.where(out, 1 / 2, 1 / 3))
    return table.assign(y=rng.normal(0.1 * (action == "B")))


def test_a_little_missing_support_gets_the_worst_case():
    found = [always(log_of(barred(seed), ignore="x*"), "B", estimator="ips") for seed in range(40)]
    assert sum(one.verdict == "better" for one in found) <= 4


def test_no_weight_is_missing_where_every_propensity_is_known():
    table = trial(2000)
    short = table.drop(table.index[table.action == "B"][:130])
    found = always(log_of(short), "B", estimator="snips")
    assert found.mean_weight < 0.945
    assert found.value.high - found.value.low == approx(3.92 * found.value.std_error, rel=0.03)


def blocks():
    """`p` holds the chance of B, which a block that is no feature sets."""
    rng = np.random.default_rng(0)
    block = rng.integers(2, size=3000)
    chance = 0.2 + 0.6 * block
    return pd.DataFrame(
        {"action": np.where(rng.random(3000) < chance, "B", "A"), "p": chance, "y": rng.normal(2 * block)}
    )


@pytest.mark.parametrize("command", [("learn",), ("evaluate", "--always", "B"), ("effects", "--method", "s")])
def test_contradicted_propensities_get_no_verdict(command, cli, saved, tmp_path):
    arguments = (command[0], saved(blocks()), *ROLES, *command[1:], "--propensity", "p", "--effort", "quick")
    run = cli(*arguments, "--out", tmp_path / "out")
    assert run.out.startswith("Verdict        No verdict: the recorded propensities disagree")
    assert "--propensity-of" in run.err
    assert "No verdict: the recorded" in (tmp_path / "out/report.html").read_text()
    content = cli(*arguments, "--json").json
    if command[0] == "effects":
        assert content["average_effects"]["B"]["low"] is content["effects_on_treated"]["B"]["high"] is None
    else:
        assert content.get("policies", [content])[0]["verdict"] is None
    assert "No verdict" not in cli(*arguments, "--propensity-of", "b").out


def test_the_probability_of_one_action_gives_the_right_answer():
    gain = always(log_of(blocks(), propensity_of="B"), "B").gain
    assert gain.low < 0 < gain.high < 0.15
    with pytest.raises(lb.InputError, match="needs two actions"):
        log_of(barred(0), propensity_of="B")


@pytest.mark.parametrize("options", [{}, {"estimator": "ips", "sample_rows": 200}])
def test_an_absurd_propensity_gets_no_verdict(options):
    assert always(log_of(trial(1000).assign(y=lambda t: t.y + 3), propensity=1e-12), "B", **options).verdict is None


@pytest.mark.slow
def test_where_both_models_are_wrong_the_interval_allows_for_it():
    logs = [log_of(from_design(kang_schafer, seed), propensity=None) for seed in range(6)]
    results = [lb.evaluate(log, {"B": lb.Always("B")}, quiet=True) for log in logs]
    assert sum(result.policies[0].verdict == "better" for result in results) <= 2
    assert max(result.policies[0].gain.high for result in results) < 5  # An effect of 20 is a gain of 10.
    assert "models_disagree" in codes(results[0])


@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(), LogisticRegression()), make_pipeline(KNeighborsRegressor(200))]
)
def test_sampling_weights_reach_a_users_model(model):
    log = log_of(from_design(downsampled_clicks, 0), weight="weight")
    assert always(log, "B", outcome_model=model, estimator="dm").value.value == approx(0.005, abs=0.002)  # Or 0.14.


def test_down_sampled_clicks_get_the_plain_interval():
    log = log_of(from_design(downsampled_clicks, 0, rows=200_000), weight="weight")
    result = lb.evaluate(log, {"B": lb.Always("B")}, **QUICK)
    gain = result.policies[0].gain
    assert gain.high - gain.low == approx(3.92 * gain.std_error, rel=0.03)
    assert "sparse_evidence" not in codes(result)


def test_a_trial_has_neither_cap_nor_floor():
    table = trial(60_000, share=0.008)[["x", "action", "y"]]
    result = lb.evaluate(
        log_of(table, propensity=None, randomised=True), {"B": lb.Always("B")}, sample_rows=15_000, **QUICK
    )
    found = result.policies[0]
    assert (found.unsupported_share, codes(result)) == (0, [])
    assert found.gain.std_error == approx(480**-0.5, rel=0.15)


def test_a_partly_explored_log_is_told_the_cure():
    table = trial(3000)
    table.loc[600:, ["action", "p"]] = np.array(["A", 1.0], object)
    result = lb.evaluate(log_of(table), {"B": lb.Always("B")}, **QUICK)
    assert "keep only those" in message(result, "partly_explored")


def test_counts_give_the_expanded_tables_answer(cli, saved):
    cells = [(risk, action, outcome) for risk in ("low", "high") for action in "AB" for outcome in (0, 1)]
    table = pd.DataFrame(cells, columns=["risk", "action", "y"]).assign(
        n=[900, 6100, 300, 2700, 1500, 1500, 2800, 4200]
    )
    expanded = table.loc[table.index.repeat(table.n)].drop(columns="n")
    counted, plain = (
        cli("learn", *source, *ROLES, "--effort", "quick", "--json").json
        for source in ((saved(table, "cells.csv"), "--count", "n"), (saved(expanded),))
    )
    assert counted == plain
    assert (counted["rows"], counted["verdict"]) == (20_000, "better")
    assert "is not a count" in cli("learn", saved(table.assign(n=0.5)), *ROLES, "--count", "n").refusal


@pytest.mark.slow
def test_noise_is_no_yardstick():
    rng = np.random.default_rng(0)
    log = lb.Log.from_arrays(rng.normal(size=(6000, 3)), rng.integers(300, size=6000), rng.random(6000), 1 / 300)
    assert [one.gamma for one in yardstick(log)] == [1, 1, 1]


@pytest.fixture(scope="module")
def patients():
    table = trial(3000).assign(creatinine=lambda t: np.exp(t.u / 3), age=lambda t: (60 + 10 * t.x).round())
    table["y"] += (table.action == "B") * np.sign(table.age - 45.5)
    return table.drop(columns=["x", "u"])


def test_predict_names_a_column_in_another_unit(patients, cli, saved, tmp_path):
    lb.learn_policy(log_of(patients), **QUICK).save(tmp_path / "out")

    def warned(cases):
        run = cli("predict", tmp_path / "out", saved(cases), "--out", tmp_path / "new.csv", "--json")
        return [warning["message"][:19] for warning in run.json["warnings"]]

    assert warned(patients) == warned(patients[patients.age > 60]) == warned(patients[:1]) == []
    for rows, factor in ((3000, 88), (1, 88), (50, 1 / 88)):
        assert warned(patients[:rows].assign(creatinine=lambda t, by=factor: t.creatinine * by)) == [
            "Column 'creatinine'"
        ]


def test_a_timestamp_is_pointed_out_when_learning_and_a_week_later(patients):
    table = patients.assign(logged=pd.date_range("2026-01-01", periods=3000, freq="3min"))
    result = lb.learn_policy(log_of(table), **QUICK)
    assert "--time 'logged'" in message(result, "date_as_feature")
    with pytest.warns(UserWarning, match="'logged' is unlike the log"):
        result.policy.predict(table.assign(logged=table.logged + pd.Timedelta(days=7)))


@pytest.mark.parametrize("method", ["outcome", "tree"])
def test_a_gap_that_the_log_never_had_is_a_typical_value(patients, method):
    result = lb.learn_policy(log_of(patients), method=method, **QUICK)
    cases = patients[:50].assign(age=np.nan)
    with pytest.warns(UserWarning, match="median"):
        assert (
            result.policy.predict(cases).tolist() == result.policy.predict(cases.assign(age=60)).tolist() == ["B"] * 50
        )


def test_a_gap_that_the_log_never_had_is_a_typical_value_in_sql(patients, database):
    result = lb.learn_policy(log_of(patients), method="tree", **QUICK)
    assert database.decide(result.sql, patients[:50].assign(age=np.nan)) == ["B"] * 50
