"""The summary says what the figures show."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.base.errors import Notice, one_for_each_cause
from logged_bandits.effects.kernel_fitting import _minimise, negative_log_likelihood, starting_point
from logged_bandits.nuisance.support import describe
from logged_bandits.report.text import summary
from logged_bandits.report.words import number, p_value, with_interval
from logged_bandits.screening.groups import candidates
from logged_bandits.workflows.result import in_words
from tests.tables import ROLES, codes, log_of, table_t

LINK = re.compile(r'href="[^"]*"')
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
    assert said(summary(in_words(not_net))).startswith(
        "Verdict No improvement on current practice is shown, net of costs."
    )


@pytest.mark.parametrize(
    ("limit", "words"),
    [({"cost": {"B": 1}, "budget": 0.1}, "over the budget of 0.1."), ({"capacity": {"B": 0.1}}, "capacity of 10.0%.")],
)
def test_a_limit_that_current_practice_breaks_is_named(limit, words):
    text = said(lb.learn_policy(log_of(trial(lambda x: 1)), **limit, **QUICK)).partition(" Policy ")[0]
    assert "did worse than current practice. Note that current practice breaks the limits" in text
    assert text.endswith(words)


@pytest.mark.parametrize(("minimize", "harmed"), [(False, "low"), (True, "high")])
def test_groups_that_differ_are_in_the_headline(minimize, harmed):
    table = trial(lambda x: 0.25 * np.sign(x))
    table["marker"] = np.where(table.pop("x") > 0, "high", "low")
    result = lb.estimate_effects(log_of(table, minimize=minimize), by="marker", method="s", **QUICK)
    content = result.to_dict()
    content["calibration"]["heterogeneity_shown"] = False
    text = said(summary(in_words(content)))
    assert f"differs between the groups of marker (p < 0.001). action = B does harm where marker is {harmed}." in text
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
    assert "so personalising is shown to be worse" in said(summary(in_words(content)))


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


def yes_or_no(rows=2000, **columns):
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=rows)
    died = rng.binomial(1, 0.3 - 0.15 * treated)
    return pd.DataFrame({"age": rng.integers(20, 80, rows), "drug": treated, "died": died, **columns})


@pytest.mark.parametrize(("minimize", "name"), [(True, "risk"), (False, "rate")])
def test_a_headline_names_the_columns_and_gives_a_difference_in_points(minimize, name):
    log = lb.read_log(yes_or_no(), action="drug", outcome="died", minimize=minimize)
    result = lb.estimate_effects(log, method="s", **QUICK)
    effect = result.average_effects["1"]
    assert said(result).startswith(
        f"Finding On average, compared with drug = 0, drug = 1 lowers the {name} of died by {-100 * effect.value:.1f} "
        f"percentage points (95% CI {-100 * effect.high:.1f} to {-100 * effect.low:.1f})."
    )
    assert "for one fewer case with died" in said(result)
    assert ("number needed to harm" in said(result)) == (not minimize)


@pytest.mark.parametrize("randomised", [False, True])
def test_a_trial_does_not_repeat_its_average_effect_for_other_populations(randomised):
    log = lb.read_log(yes_or_no(), action="drug", outcome="died", randomised=randomised)
    result = lb.estimate_effects(log, method="s", **QUICK)
    assert ["On the treated" in text for text in (str(result), result._repr_html_())] == [not randomised] * 2
    assert result.effects_on_treated["1"].value == approx(result.average_effects["1"].value, abs=0.01)


def test_what_needs_no_action_is_a_note_in_the_summary(cli, saved):
    table = yes_or_no(patient_id=np.arange(2000), country="NZ").astype({"died": float})
    table.loc[:20, "died"] = np.nan
    arguments = "diagnose", saved(table), "--action", "drug", "--outcome", "died", "--effort", "quick", "--quiet"
    levels = {one["code"]: one["level"] for one in cli(*arguments, "--json").json["warnings"]}
    assert levels == dict.fromkeys(["rows_dropped", "constant_column", "id_column"], "note")
    run = cli(*arguments)
    assert run.err == ""
    assert all(words in said(run.out) for words in ("No check raised", "Note Left out 'patient_id'", "Missing Rows"))


def test_a_printed_result_shows_its_warnings():
    table = yes_or_no().astype({"drug": float})
    table.loc[:20, "drug"] = np.nan
    result = lb.diagnose(lb.read_log(table, action="drug", outcome="died"), effort="quick")
    assert str(result).splitlines()[-1].startswith("warning: Dropped 21 of 2,000 rows")


def test_notices_are_merged_only_where_they_say_the_same():
    def about(name, text="is odd."):
        return Notice("odd", f"Policy {name!r} {text}", subject=f"Policy {name!r}")

    merged = one_for_each_cause([about("a"), about("b", "is very odd."), about("c"), about("a")])
    assert [one.message for one in merged] == [
        "Policy 'a' is odd. The same holds for policy 'c'.",
        "Policy 'b' is very odd.",
    ]


def test_the_rare_levels_of_many_columns_make_one_note():
    rng = np.random.default_rng(1)
    towns = {name: [f"t{one}" for one in rng.geometric(0.2, 2000)] for name in ("born", "lives", "works")}
    result = lb.diagnose(lb.read_log(yes_or_no(**towns), action="drug", outcome="died"), effort="quick")
    ((code, level, text),) = (one.values() for one in result.to_dict()["warnings"])
    assert (code, level) == ("unknown_level", "note")
    assert all(repr(name) in text for name in towns)


def test_cases_that_lie_everywhere_are_not_given_a_region():
    rng = np.random.default_rng(0)
    x = rng.random((4000, 1))
    assert describe(x, rng.random(4000) < np.where(x[:, 0] > 0.7, 0.99, 0.6)) == []
    assert len(describe(x, rng.random(4000) < np.where(x[:, 0] > 0.7, 0.99, 0.1))) == 1


def test_chance_alone_makes_no_group_in_a_trial():
    def adjusts(seed, randomised):
        rng = np.random.default_rng(seed)
        table = yes_or_no(600).assign(age=[f"{one} years old" for one in rng.integers(20, 80, 600)])
        log = lb.read_log(table, action="drug", outcome="died", randomised=randomised)
        return any(one.agreement.z > one.needed for one in candidates(log))

    false_alarms = [seed for seed in range(1, 100) if adjusts(seed, randomised=False)]
    assert false_alarms  # An observational log errs on the side of adjusting.
    assert not any(adjusts(seed, randomised=True) for seed in false_alarms)


def test_survival_curves_have_round_marks_with_their_own_numbers_at_risk():
    time = np.random.default_rng(0).exponential(2000, 2000).round()
    log = lb.read_log(yes_or_no(days=time), action="drug", outcome="days", event="died", horizon=1826)
    result = lb.diagnose(log, effort="quick")
    assert result.follow_up.marks == [0, 500, 1000, 1500]
    assert sum(one.at_risk_at_marks[2] for one in result.follow_up.curves.values()) == np.sum(time >= 1000)
    assert ">1,500<" in result._repr_html_()
    assert "365.2" not in LINK.sub("", result._repr_html_())


def test_a_comparison_with_an_earlier_model_counts_its_test_rows_once():
    table = trial(np.sign, 3000)
    old = lb.OutcomePolicy(effort="quick").fit(log_of(table[:1000])).policy_
    result = lb.learn_policy(log_of(table), against=old, **QUICK)
    assert f"Out of sample, on {result.holdout_rows:,} rows" in said(result)
    assert "leaves out the 1,000 rows" in said(result)
    assert "2,000" not in said(result)


@pytest.mark.parametrize(("explore", "is_next_log"), [(0, False), (0.1, True)])
def test_predict_calls_its_file_the_next_log_only_if_it_explored(explore, is_next_log, cli, saved, tmp_path):
    table = trial(lambda x: 1)
    lb.learn_policy(log_of(table), cost={"B": 1}, budget=0.3, effort="quick", holdout=0.3).save(tmp_path)
    cases = saved(table[["x"]].assign(user=table.index))
    run = cli("predict", tmp_path, cases, "--unit", "user", "--explore", str(explore), "--out", tmp_path / "sent.csv")
    assert ("the next log" in run.out, "Nothing was explored" in run.out) == (is_next_log, not is_next_log)
    served = pd.read_csv(tmp_path / "sent.csv").assign(y=table.y)
    log = lb.read_log(served, action="chosen_action", outcome="y", cluster="user")
    assert codes(log) == ([] if is_next_log else ["determines_action"])


def test_a_step_of_the_kernel_s_search_may_overflow_in_silence():
    rng = np.random.default_rng(0)
    rows = lb.Log.from_arrays(rng.normal(size=(60, 3)), np.arange(60) % 2, rng.normal(size=60)).sample
    start = starting_point(rows)
    far = start._replace(log_relevance=start.log_relevance + 45)
    criterion = partial(negative_log_likelihood, rows=rows)
    with pytest.warns(RuntimeWarning):
        criterion(far.kernel())
    assert np.isfinite(_minimise(criterion, start, 5, resumed=far).flat()).all()  # Here a warning is an error.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("hillstrom/hillstrom.csv.gz", "--action segment --outcome visit --ignore conversion,spend"),
        ("actg175/ACTG175.txt.gz", "--action arms --outcome cd420 --ignore cd820,cd496,r,offtrt,cens,days,treat"),
        ("nhefs/NHEFS.csv", "--action qsmk --outcome wt82_71 --features sex,race,age,education,smoke*s,active,wt71"),
    ],
)
def test_clean_public_logs_draw_no_warning(file, options, cli, real_data):
    run = cli("diagnose", real_data / file, *options.split(), "--effort", "quick", "--quiet")
    assert (run.status, run.err) == (0, "")


def test_a_left_out_column_is_a_warning_unless_it_is_named_like_an_id():
    table = yes_or_no(severity_rank=np.random.default_rng(1).permutation(2000), patient_id=np.arange(2000))
    levels = {one.column: one.level for one in lb.read_log(table, action="drug", outcome="died").warnings}
    assert levels == {"severity_rank": "warning", "patient_id": "note"}


def test_a_trial_whose_allocation_differs_between_strata_shows_the_effect_on_the_treated():
    rng = np.random.default_rng(0)
    stratum = rng.choice([-1, 1], 2000)
    treated = rng.random(2000) < 0.5 + 0.35 * stratum
    table = pd.DataFrame({"x": stratum, "action": treated, "y": rng.normal(2 * stratum * treated)})
    log = log_of(table.assign(p=0.5 + 0.35 * stratum), randomised=True, propensity_of="True")
    assert "On the treated" in str(lb.estimate_effects(log, method="s", **QUICK))


def test_a_merged_notice_gives_each_column_s_own_count():
    notices = [Notice.counting("odd", f"{name!r} is odd.", name, rows) for name, rows in (("a", 3), ("b", 1400))]
    (merged,) = one_for_each_cause(notices)
    assert merged.message == "'a' is odd. This affects 3 rows. The same holds for 'b' (1,400 rows)."


@pytest.mark.parametrize(("dates", "expected"), [(["day"], {"drift"}), (["day", "seen"], {"drift", "date_as_feature"})])
def test_drift_replaces_only_the_warning_about_its_own_date(dates, expected):
    table = trial(lambda x: 1)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2000) // 5, "D")
    table = table.assign(y=table.y + np.arange(2000) / 1000, day=days, seen=np.random.default_rng(1).permutation(days))
    result = lb.learn_policy(log_of(table, features=["x", *dates]), holdout=0.3, **QUICK)
    assert set(codes(result)) & {"drift", "date_as_feature"} == expected


def test_where_current_practice_breaks_the_limits_the_headline_says_if_targeting_helps():
    result = lb.learn_policy(log_of(trial(lambda x: 2 + x, 4000)), capacity={"B": 0.2}, **QUICK)
    assert (result.verdict, result.gain_over_best_action.low > 0) == ("not_shown", True)
    assert said(result).startswith("Verdict Within the limits, targeting is shown to help. The policy does worse than")
    assert "Drivers The choices depend mostly on x." in said(result)


def test_the_headline_of_sequences_names_the_largest_effects_and_counts_the_others():
    rng = np.random.default_rng(0)
    action = rng.integers(6, size=6000)
    table = pd.DataFrame({"unit": np.arange(6000) // 2, "step": np.arange(6000) % 2, "action": action})
    table["y"] = rng.normal(np.array([0, 1, 1, 1, 3, -4])[action])
    log = lb.read_log(table, action="action", outcome="y", unit="unit", step="step", propensity=1 / 6)
    headline = str(lb.estimate_effects(log, effort="quick")).partition("\n\n")[0]
    assert re.search("action = 5 lowers .* action = 4 raises .* shows 2 smaller effects too", said(headline))


def test_a_floor_on_the_logged_dose_is_refused():
    rng = np.random.default_rng(0)
    dose = rng.gamma(3, 4, 1000)
    log = lb.read_log(pd.DataFrame({"dose": dose, "y": rng.normal(dose)}), action="dose", outcome="y", dose=True)
    with pytest.raises(lb.InputError, match="A floor, a cap"):
        lb.evaluate(log, {"less": np.maximum(dose - 8, dose.min())}, effort="quick")


def test_a_leaf_s_condition_has_no_needless_test():
    table = trial(lambda x: np.select([x < -0.5, x < 0.5], [3, -3], 3))
    result = lb.learn_policy(log_of(table), method="tree", **QUICK)
    conditions = [leaf.condition for leaf in result.leaves]
    assert sorted(one.count("x ") for one in conditions) == [1, 1, 2]
    assert sum(len(table.query(one)) for one in conditions) == len(table)
