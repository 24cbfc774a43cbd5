"""`--event` and `--horizon`, from the file to the page."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.censored_designs import CENSORED_DESIGNS
from benchmarks.survival import REFERENCES, real_log
from logged_bandits.tables.table import Table
from tests.tables import always, codes, flat, message, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

DESIGN = replace(CENSORED_DESIGNS["Proportional hazards"], rows=2000)
ROLES = {"action": "action", "outcome": "time", "event": "status", "horizon": 2, "features": "x0,x1"}


def cohort(effect=0.0, rows=2000, name="Proportional hazards"):
    return replace(CENSORED_DESIGNS[name], rows=rows).table(1, effect).filter(regex="^(?!true_)")


def read(table, **options):
    return lb.read_log(table, **ROLES | options)


def effects(log, **options):
    return lb.estimate_effects(log, **{"method": "s", "effort": "quick", "refit": False} | options)


def covers(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.std_error


def test_a_drug_that_does_nothing_is_not_flattered_by_dropout():
    table = cohort()
    plain = effects(read(table, event=None, horizon=None, outcome="status", minimize=True))
    assert (plain.average_effects["B"].value < -0.1, plain.average_effects["B"].high) == (True, None)
    assert "--outcome 'time' --event 'status'" in message(plain, "looks_censored")
    assert "may be censored" in plain.no_verdict_reason
    result = effects(read(table))
    assert result.average_effects["B"].low < 0 < result.average_effects["B"].high
    lost = table.query("status == 0 and time < 2").action.value_counts().to_dict()
    assert (result.censored, "looks_censored" in codes(result)) == (lost, False)
    assert "censored cases would have fared like those still followed" in " ".join(str(result).split())


def test_curves_are_adjusted_and_end_at_the_values(tmp_path):
    table = cohort()
    result = effects(read(table))
    x = np.random.default_rng(0).normal(size=(2, 100_000))
    for label, curve in result.follow_up.curves.items():
        assert curve.free[-1].value == approx(result.action_values[label].value)
        for time, free, at_risk in list(zip(result.follow_up.times, curve.free, curve.at_risk, strict=True))[2::3]:
            assert covers(free, np.exp(-time * np.exp(-1 + 0.8 * x[0] + 0.4 * x[1])).mean())
            assert at_risk == np.sum((table.action == label) & (table.time >= time))
    result.save(tmp_path)
    assert (tmp_path / "report.html").read_text().count('opacity=".14"') == 2


@pytest.mark.parametrize("measure", ["survival", "time"])
def test_without_censoring_the_answer_is_the_plain_outcomes(measure):
    table = cohort(0.5, 600).query("status == 1 or time >= 2")
    plain = table.assign(y=1 * (table.time > 2) if measure == "survival" else table.time.clip(upper=2))
    logs = read(table, measure=measure), read(plain, outcome="y", event=None, horizon=None)
    one, other = (lb.learn_policy(log, effort="quick", holdout=0.3) for log in logs)
    assert (one.gain, one.value, one.censored) == (other.gain, other.value, {"A": 0, "B": 0})
    assert always(logs[0], "B").gain == always(logs[1], "B").gain


def test_the_restricted_mean_comes_with_the_risk():
    design = replace(DESIGN, measure="time")
    policy = always(read(cohort(design.effect), measure="time"), "B")
    assert covers(policy.value, design.truth()["value"])
    assert covers(policy.other_outcomes["risk of the event"].value, 1 - DESIGN.truth()["value"])
    assert policy.other_outcomes["risk of the event"].change.high < 0 < policy.gain.low


def three_drugs(rows=1500):
    """B is the best where x0 > 0, and C elsewhere."""
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(2, rows)), rng.integers(3, size=rows)
    event = rng.exponential(np.where(arm == np.where(x[0] > 0, 1, 2), 8, 1.5))
    lost = rng.exponential(np.where(arm == 0, 2, 6))
    columns = {"action": np.array([*"ABC"])[arm], "time": np.minimum(event, lost), "status": event <= lost}
    return pd.DataFrame({"x0": x[0], "x1": x[1], **columns})


@pytest.mark.parametrize("method", ["auto", "linear", "tree"])
def test_learners_find_who_needs_which_of_three_drugs(method):
    table = three_drugs()
    result = lb.learn_policy(read(table, propensity=1 / 3), method=method, effort="quick", holdout=0.3)
    assert result.verdict == "better"
    assert np.mean(result.policy.predict(table) == np.where(table.x0 > 0, "B", "C")) > 0.85


def test_no_held_out_time_shapes_the_policy_and_its_own_rows_are_known_at_any_horizon():
    table = three_drugs()
    options = {"effort": "quick", "holdout": 0.3}
    result = lb.learn_policy(read(table, propensity=1 / 3), **options)
    held_out = (result.scores().block > 0).to_numpy()
    changed = table.assign(time=table.time.mask(held_out, table.time[::-1].to_numpy()))
    again = lb.learn_policy(read(changed, propensity=1 / 3), **options)
    expected = [one.policy.recommender.recommend(Table.of(table)).details["expected:B"] for one in (result, again)]
    assert np.array_equal(*expected)
    assert 0 <= expected[0].min() < expected[0].max() <= 1
    log = read(table, propensity=1 / 3, horizon=1, measure="time")
    assert "training_overlap" in codes(lb.evaluate(log, {"own": result.policy}, effort="quick"))


def test_the_net_gain_is_corrected_too():
    log = read(three_drugs(), propensity=1 / 3)
    result = lb.learn_policy(log, cost={"A": 0}, outcome_worth=10, effort="quick", holdout=0.3)
    assert result.net_gain.value == approx(10 * result.gain.value)


def test_a_lethal_drug_that_prevents_relapse_gets_no_verdict():
    rng = np.random.default_rng(0)
    treated = rng.random(1500) < 0.5
    times = rng.exponential([np.full(1500, 6), np.full(1500, 2), np.where(treated, 1, 20)])
    status = np.array(["censored", "relapse", "death"])[times.argmin(axis=0)]
    table = pd.DataFrame({"action": np.where(treated, "B", "A"), "time": times.min(axis=0), "status": status})
    log = read(table, features=None, success="Relapse")
    policy = always(log, "B")
    assert (policy.gain.low > 0, policy.verdict) == (True, None)
    assert covers(policy.other_outcomes["competing events"].value, (1 - np.exp(-3)) / 1.5)
    assert covers(policy.value, 1 - (1 - np.exp(-3)) / 3)
    assert always(log, "A").verdict is None
    assert lb.learn_policy(log, effort="quick", holdout=0.3).no_verdict_reason == policy.no_verdict_reason
    result = effects(log)
    assert result.other_effects["competing events"].average_effects["B"].low > 0
    assert "Competing events" in " ".join(str(result).split("\n\n")[0].split())


@pytest.mark.parametrize("role", [{"features": "x0,x5"}, {"time": "x5"}])
def test_cases_that_entered_too_late_lack_support(role):
    """x5 is the day of entry, and nothing in the log shows what happened to the last fifth."""
    table = cohort(name="Late entry")
    table = table.assign(status=table.status * (table.time <= 10 - table.x5), time=table.time.clip(upper=10 - table.x5))
    result = lb.evaluate(read(table, **role), {"B": lb.Always("B")}, effort="quick")
    (policy,) = result.policies
    assert (policy.verdict, policy.unsupported_share) == ("unsupported", approx(0.2, abs=0.02))
    assert "mostly where 'x5' > " in message(result, "not_followed")
    assert result.current_practice.high - result.current_practice.low > 0.15
    assert policy.gain.high - policy.gain.low > 0.3
    early, late = (result.follow_up.curves["B"].free[at] for at in (2, -1))
    assert 2 * (early.high - early.low) < late.high - late.low


def test_an_arm_that_was_followed_only_briefly_cannot_be_judged():
    table = cohort()
    cut = (table.action == "B") & (table.time > 1)
    log = read(table.assign(time=table.time.mask(cut, 1.0), status=table.status * ~cut))
    result = effects(log)
    assert result.unsupported_shares["B"] > 0.9
    assert "under 'B'" in message(result, "not_followed")
    assert (result.average_effects["B"].low >= -1, "overlap_not_shown" in codes(result)) == (True, False)
    assert lb.learn_policy(log, effort="quick", holdout=0.3).action_shares["B"] == 0


def test_a_flag_of_censoring_is_read_with_success_0():
    table = cohort(rows=200).assign(censor=lambda table: (1 - table.status) * (1 + table.index % 2))
    flagged = read(table, event="censor", success=0)
    assert (flagged.sample.history.ending.tolist(), codes(flagged)) == (table.status.tolist(), [])
    with pytest.raises(lb.InputError, match="named like a flag of censoring"):
        read(table.assign(censor=table.status), event="censor")


def test_a_harm_that_censoring_cuts_short_gets_no_interval():
    table = cohort()
    rng = np.random.default_rng(0)
    table = table.assign(
        bleed=rng.exponential(4, len(table)) < table.time.clip(upper=2), rash=rng.random(len(table)) < 0.3
    )
    result = lb.evaluate(read(table), {"B": lb.Always("B")}, also="bleed,rash", effort="quick")
    assert [one.value.high is None for one in result.policies[0].other_outcomes.values()] == [True, False]
    assert message(result, "other_outcome_censored").startswith("'bleed' grows")


def test_a_streamed_file_gives_the_answer_of_the_table(saved):
    table = cohort(0.5, name="Competing events").round(4)
    options = {"effort": "quick", "sample_rows": 1000}
    with streaming():
        streamed = lb.evaluate(read(saved(table), success=1), {"B": lb.Always("B")}, **options)
    held = lb.evaluate(read(table, success=1), {"B": lb.Always("B")}, **options)
    assert flat(streamed.to_dict()) == approx(flat(held.to_dict()))
    assert sum(held.follow_up.competing_events.values()) == np.sum((table.status == 2) & (table.time <= 2))


def test_missing_times_and_statuses_are_adjusted_for():
    table = cohort()
    gone = (table.x0 > 0) & (np.arange(len(table)) % 2 == 0)
    table = table.assign(time=table.time.mask(gone & (table.x1 > 0)), status=table.status.mask(gone & (table.x1 <= 0)))
    result = lb.diagnose(read(table), effort="quick")
    assert sum(result.missing_outcomes.values()) == gone.sum()
    assert result.current_practice.value == approx(
        lb.diagnose(read(cohort()), effort="quick").current_practice.value, abs=0.03
    )


@pytest.mark.parametrize(
    "spelt",
    [
        lambda table: table.assign(status=table.status.map({0: "No", 1: "YES"})),
        lambda table: table.assign(status=table.status.map({0: "Lost to follow-up", 1: "dead"})),
        lambda table: table.assign(status=table.status == 1, time=pd.to_timedelta(table.time, "D")),
    ],
)
def test_spellings_of_a_follow_up_read_alike(spelt):
    table = cohort(rows=200).round(2)
    one, other = (read(each).sample.history for each in (table, spelt(table)))
    assert (one.time, one.ending) == (approx(other.time), approx(other.ending))


@pytest.mark.parametrize(
    ("change", "options", "cure"),
    [
        ({"time": lambda table: table.time - 0.5}, {}, "is negative"),
        ({"time": pd.Timestamp("2020-01-01")}, {}, "the end less the start"),
        ({}, {"horizon": 900}, "beyond all follow-up: the longest"),
        ({}, {"horizon": 1e-9}, "Give a later time"),
        ({}, {"horizon": 0}, "above 0"),
        ({}, {"horizon": None}, "--event needs --horizon"),
        ({}, {"event": None}, "--horizon needs --event"),
        ({"status": 0}, {}, "No row has an event"),
        ({"status": lambda table: table.status + 1}, {}, "If one of them means censored, write it as 0"),
        ({"CNSR": lambda table: 1 - table.status}, {"event": "CNSR"}, "Add --success 0 if 1 means censored"),
        ({"time": lambda table: table.time.where(table.status == 1)}, {}, "to the last contact"),
        (
            {"status": lambda table: table.status.where(table.status == 1)},
            {"missing_outcomes": "drop"},
            "write it as 0",
        ),
        ({}, {"success": "death"}, "is not in column 'status'"),
        ({}, {"features": "x0,status"}, "Leave it out"),
        ({}, {"time": "time"}, "give --event and --horizon"),
        ({}, {"items": True}, "does not combine with a catalogue"),
    ],
)
def test_a_bad_follow_up_is_refused_with_the_cure(change, options, cure):
    with pytest.raises(lb.InputError, match=cure):
        read(cohort(rows=400).assign(**change), **options)


@pytest.mark.parametrize(
    ("names", "roles", "code"),
    [
        ({}, {"outcome": "time"}, "looks_censored"),
        ({"time": "OS_MONTHS", "status": "osStatus"}, {"outcome": "OS_MONTHS"}, "looks_censored"),
        ({"time": "rfstime", "status": "rfs"}, {"outcome": "rfs"}, "looks_censored"),
        ({"time": "tenure", "status": "churned"}, {"outcome": "churned"}, "looks_censored"),
        ({"time": "days_to_stroke", "status": "stroke"}, {"outcome": "days_to_stroke"}, "looks_censored"),
        ({"time": "PFS", "status": "PFS_event"}, {"outcome": "PFS"}, "looks_censored"),
        ({"time": "T", "status": "E"}, {"outcome": "E"}, "looks_censored"),
        ({}, {"outcome": "status", "time": "time"}, "follow_up_as_time"),
        ({"time": "age_years"}, {"outcome": "status"}, None),
        ({"status": "marital_status"}, {"outcome": "time"}, None),
        ({}, {"outcome": "x2"}, None),
    ],
)
def test_a_follow_up_that_is_read_as_something_else_is_pointed_out(names, roles, code):
    log = lb.read_log(cohort(rows=200).rename(columns=names), action="action", features="x0", **roles)
    assert codes(log) == ([code] if code else [])


def test_what_gives_the_follow_up_away_is_no_feature_and_no_time():
    table = cohort(rows=600).assign(weeks=lambda table: 52 * table.time, ended=lambda table: table.status == 1)
    assert read(table, features=None).features == ["x0", "x1", "x2", "x3", "x4"]
    assert always(read(table, time="weeks"), "B").verdict is None
    entry = np.random.default_rng(0).uniform(0, 5, 600)
    assert [codes(read(table.assign(day=day), time="day")) for day in (entry, entry + table.time)] == [
        [],
        ["follow_up_as_time"],
    ]
    as_in_r = read(table.assign(status=table.status + 1), censored=1)
    assert as_in_r.sample.history.ending.tolist() == table.status.tolist()
    with pytest.raises(lb.InputError, match="not known before the action"):
        lb.evaluate(read(table), {"peeks": lambda cases: cases["status"]})


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_real_trials_and_cohorts_agree_with_other_analyses(name, real_data):
    for measure, sign, (figure, error) in zip(("time", "survival"), (1, -1), REFERENCES[name], strict=True):
        log, control = real_log(name, real_data, measure)
        assert sign * always(log, "1", against=control).gain.value == approx(figure, abs=error)


def test_each_cases_effect_starts_from_the_sparse_model():
    table = three_drugs()
    result = lb.estimate_effects(read(table, propensity=1 / 3), effort="quick", refit=False)
    best = np.exp(-2 / 8) - np.exp(-2 / 1.5)
    truth = best * np.column_stack([table.x0 > 0, table.x0 <= 0])
    assert np.sqrt(np.mean((result.model.effect(table) - truth) ** 2)) < 0.6 * truth.std()
    assert max(result.settings["candidates"], key=lambda one: one["weight"])["method"] == "sparse"


@pytest.mark.slow
def test_the_demo_of_a_trial_shows_what_dropout_hides(cli, tmp_path):
    found = cli("demo", "trial", "--json", "--out", tmp_path).json
    assert {one["level"] for one in found["warnings"]} == {"note"}
    intensive = found["demo"]["treatments"][0]
    assert intensive["adjusted"]["low"] < intensive["truth"] < intensive["adjusted"]["high"] < intensive["naive"]
    assert found["value"]["low"] < found["demo"]["true_policy_value"] < found["value"]["high"]
    assert json.loads((tmp_path / "result.json").read_text())["verdict"] == "better"
    served = cli("predict", tmp_path, tmp_path / "trial.csv", "--out", tmp_path / "next.csv", "--unit", "age", "--json")
    assert "--event relapsed --horizon 24 --measure survival --allowed-prefix allowed_" in " ".join(
        served.json["log_options"]
    )
