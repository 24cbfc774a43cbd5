"""The same people again, and time: where rows are no separate decisions, there is no verdict."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks import structure_designs as designs
from benchmarks.structure import drawn_log
from logged_bandits.nuisance.screens import screened_with_models
from logged_bandits.sources.source import LogSource
from tests.tables import codes, message

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}
PANEL = {"cluster": "user", "time": "week"}
SURVIVAL = {"event": "died", "horizon": 365}


def read(table, **options):
    return lb.read_log(table, **{"action": "action", "outcome": "outcome", **options})


def obstacles(log):
    findings = screened_with_models(LogSource(log, log), 0).log.findings
    return [one.kind for one in findings if one.no_verdict_reason]


def table_of(draw, seed=0, **more):
    return draw(np.random.default_rng(seed), **more).table


def weekly(users=400, weeks=6, seed=0):
    """B adds 0.3, and nothing carries over."""
    rng = np.random.default_rng(seed)
    user, week = np.divmod(np.arange(users * weeks), weeks)
    treated = rng.random(len(user)) < 0.5
    outcome = rng.normal(rng.normal(size=users)[user] + 0.3 * treated)
    columns = {"x": rng.normal(size=len(user)), "action": np.where(treated, "B", "A"), "outcome": outcome}
    return pd.DataFrame({"user": user, "week": week, **columns})


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("One outcome on all of a patient's visits", "outcome_of_unit", "the outcome is one number"),
        ("Carry-over", "action_carries_over", "(carry-over)"),
        ("Fatigue, as a feature", "action_carries_over", "(carry-over)"),
        ("Messages make people leave", "actions_sway_leaving", "attrition"),
        ("A drug follows a painful visit", "outcomes_sway_actions", "feedback"),
        ("Immortal time", "immortal_time", "lacks early events"),
        ("Immortal time, with the day of treatment", "immortal_time", "until 'operated'"),
        ("Outcomes that have not arrived", "outcomes_not_arrived", "not to have arrived"),
    ],
)
def test_the_first_line_says_why_there_is_no_verdict(name, kind, words):
    log, _ = drawn_log(name, 0)
    result = lb.evaluate(log, {"B": lb.Always("B")}, **QUICK)
    assert (result.policies[0].verdict, kind in codes(result)) == (None, True)
    assert str(result).startswith("Verdict        No verdict: ")
    assert words in " ".join(str(result).split("\n\n")[0].split())
    assert [obstacles(drawn_log(name, seed)[0]) for seed in (1, 2)] == [[kind]] * 2


def test_no_question_gets_an_answer_from_a_tiring_campaign():
    log = read(table_of(designs.fatigue, users=400), **PANEL, propensity=0.5)
    assert "'tired'" in message(diagnosis := lb.diagnose(log, **QUICK), "action_carries_over")
    assert lb.learn_policy(log, method="outcome", holdout=0.3, **QUICK).no_verdict_reason == diagnosis.no_verdict_reason
    assert lb.estimate_effects(log, method="s", refit=False, **QUICK).average_effects["B"].low is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "options"),
    [
        (None, {}),
        (None, {"features": "x"}),
        (None, {"cluster": "user", "randomised": True}),
        (lambda t: t.rename(columns={"user": "household", "week": "n"}), {"time": "n"}),
        (lambda t: t.assign(week=pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * t.week, "D")), {"propensity": 0.5}),
        (lambda t: t.assign(week="visit " + (t.week + 5).astype(str)), {"cluster": "user"}),
        (lambda t: t.rename(columns={"week": "n"}).sample(frac=1, random_state=0), {"cluster": "user"}),
        (lambda t: t[t.week < 3].drop(columns="week"), {"cluster": "user", "propensity": 0.5}),
        (lambda t: t.assign(x=np.sin(t.user)).drop(columns="user"), {"time": "week"}),
        (lambda t: t.assign(action=10 * (t.action == "B") + t.index % 7), {**PANEL, "dose": True}),
        (None, {**PANEL, "items": True, "propensity": 0.5}),
    ],
    ids=["bare", "unnamed", "trial", "key", "dates", "text", "counter", "unordered", "features", "dose", "items"],
)
def test_carry_over_is_found_however_the_panel_is_written(written, options):
    table = table_of(designs.carry_over)
    assert obstacles(read(written(table) if written else table, **options)) == ["action_carries_over"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"propensity": 0.5}])
def test_fatigue_that_no_feature_records_and_leaving_are_found(options):
    tiring = table_of(designs.fatigue).drop(columns="tired")
    assert obstacles(read(tiring, **PANEL, **options)) == ["action_carries_over"]
    assert obstacles(read(table_of(designs.unsubscribing), **PANEL, **options)) == ["actions_sway_leaving"]


def test_features_that_only_record_the_past_are_no_carry_over():
    table = weekly(1500)
    earlier = table.assign(sent=table.action == "B").groupby("user")
    table = table.assign(last=earlier.outcome.shift(fill_value=0), offers=earlier.sent.cumsum() - earlier.obj.sent)
    assert [obstacles(read(table, **PANEL, **options)) for options in ({}, {"propensity": 0.5})] == [[], []]


@pytest.mark.slow
def test_clean_panels_keep_their_verdicts():
    # At the benchmark's rate of 2%, three of 30 happen twice in 100 sets of seeds.
    assert sum(bool(obstacles(drawn_log("Clean panels", seed)[0])) for seed in range(200, 230)) <= 2


def test_the_order_of_the_file_raises_no_alarm():
    table = weekly().drop(columns="week").sort_values(["user", "action", "outcome"])
    result = lb.evaluate(read(table, cluster="user"), {"B": lb.Always("B")}, **QUICK)
    assert (result.policies[0].verdict, result.to_dict()["repeats"]) == (
        "better",
        {"column": "user", "is_cluster": True, "order": None},
    )
    assert "Testing that in full needs --time" in " ".join(str(result).split())


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"holdout": 0.5}, {"sample_rows": 2000}])
def test_a_panel_and_a_single_week_are_learned_from(options):
    table = weekly(600)
    for log in (read(table, **PANEL), read(table.assign(week=3).drop(columns="user"), time="week")):
        result = lb.learn_policy(log, method="outcome", **options, **QUICK)
        assert result.gain.low < 0.15 < result.gain.high < 0.4
        assert (result.no_verdict_reason, "clusters_span_cut" in codes(result)) == (None, False)


def test_a_repeated_id_is_the_cluster():
    table = weekly()
    found, declared, ignored = (
        lb.evaluate(read(table, **options), {"B": lb.Always("B")}, **QUICK)
        for options in ({}, {"cluster": "user"}, {"ignore": "user"})
    )
    assert found.policies[0].value == declared.policies[0].value
    assert ignored.current_practice.std_error < 0.7 * found.current_practice.std_error
    guests = read(table.assign(user=table.user.where(table.index >= 1200, -1)))
    assert np.bincount(guests.sample.group).max() == 6


@pytest.mark.slow
def test_a_model_is_compared_with_what_the_newest_week_taught():
    rng = np.random.default_rng(0)
    week = np.repeat([0, 1, 2], 2000)
    x, z = rng.normal(size=(2, len(week)))
    treated = rng.random(len(week)) < 0.5
    effect = np.where(week < 2, 0.5, -0.5) * np.sign(x)
    table = pd.DataFrame({"week": week, "x": x, "z": z, "action": 1 * treated, "outcome": rng.normal(effect * treated)})
    options = {"time": "week", "propensity": 0.5}
    old = lb.learn_policy(read(table[week < 2], **options), method="outcome", holdout=0.2, refit=True, **QUICK).policy
    for split in ({}, {"holdout": 0.3}):
        result = lb.learn_policy(read(table, **options), against=old, method="outcome", **split, **QUICK)
        assert (result.verdict, "behaviour_changed" in codes(result)) == ("better", True)
        assert result.gain.low < 0.5 < result.gain.high
        assert result.holdout_rows == approx(2000 * split.get("holdout", 0.8), rel=0.1)
    steady = table.assign(outcome=rng.normal(0.5 * np.sign(x) * treated))
    old = lb.learn_policy(read(steady[week < 2], **options), method="outcome", holdout=0.2, **QUICK).policy
    result = lb.learn_policy(read(steady, **options), against=old, method="outcome", holdout=0.3, **QUICK)
    assert (result.verdict, "behaviour_changed" in codes(result)) == ("not_shown", False)


def test_a_comparison_that_could_only_give_zero_gets_no_verdict():
    rng = np.random.default_rng(0)
    day = np.arange(3000)
    treated = rng.random(3000) < 0.5
    table = pd.DataFrame(
        {"day": day, "action": 1 * treated, "outcome": rng.normal(np.where(day < 2400, -1, 9) * treated)}
    )
    result = lb.learn_policy(read(table, time="day", propensity=0.5), against=0, **QUICK)
    assert (result.gain.high, result.action_shares["1"]) == (0, 1)
    assert "could only give 0" in result.no_verdict_reason


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (None, {"cluster": "user"}),
        (None, {"features": "x"}),
        (lambda t: t.drop(columns="user"), {}),
        (lambda t: t.drop(columns="start"), {"cluster": "user"}),
        (
            lambda t: t.assign(outcome=t.outcome - t.start).rename(columns={"start": "a"}),
            {"cluster": "user", "horizon": 100},
        ),
    ],
)
def test_spells_are_refused(written, options):
    table = table_of(designs.spells)
    with pytest.raises(lb.InputError, match="start and stop rows"):
        read(written(table) if written else table, **SURVIVAL | options)


def test_patients_of_one_site_are_no_spells_and_an_early_benefit_in_a_trial_is_real():
    table = table_of(designs.waiting_for_treatment).assign(site=lambda t: t.index // 5)
    assert obstacles(read(table, **SURVIVAL, cluster="site", randomised=True)) == []
    inert = table.assign(action=np.random.default_rng(0).permutation(table.action))
    assert obstacles(read(inert, **SURVIVAL, cluster="site")) == []
    halved = inert.assign(outcome=inert.outcome * np.where(inert.action == "B", 4, 1))
    assert obstacles(read(halved, **SURVIVAL, ignore="site")) == []


def test_a_day_of_treatment_or_entry_shows_immortal_time_even_in_a_trial():
    table = table_of(designs.waiting_for_treatment, with_day=True)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.index, "D")
    dated = table.assign(seen=start, operated=start + pd.to_timedelta(table.operated, "D"))
    entry = np.random.default_rng(0).exponential(100, len(table))
    late = table.drop(columns="operated").assign(entry=entry)[entry < table.outcome]
    for one in (table, table.fillna(0), dated, late):
        assert obstacles(read(one, **SURVIVAL, features="x", randomised=True)) == ["immortal_time"]


def test_complete_outcomes_keep_their_verdict_under_a_trend_or_a_change():
    rng = np.random.default_rng(0)
    day = rng.integers(28, size=20_000)
    treated = rng.random(20_000) < 0.5
    for rate in (0.15 + 0 * day, 0.3 * np.exp(-day / 28), np.where(day < 25, 0.15, np.where(treated, 0.04, 0.25))):
        table = pd.DataFrame({"day": day, "action": treated, "outcome": 1 * (rng.random(20_000) < rate)})
        assert "outcomes_not_arrived" not in codes(read(table, time="day"))
    late = table_of(designs.hastened_conversions)
    dated = late.assign(day=pd.Timestamp("2026-03-01") + pd.to_timedelta(late.day, "D"))
    assert (
        obstacles(read(dated))
        == obstacles(read(late.assign(day=late.day // 7), time="day"))
        == ["outcomes_not_arrived"]
    )


def last_action(table):
    return table.action.eq("B").groupby(table.user).shift(fill_value=False)


def test_a_wider_cluster_does_not_hide_the_people_in_it():
    table = table_of(designs.carry_over)
    table = table.assign(store=table.user % 40).rename(columns={"user": "user_id"})
    assert obstacles(read(table, cluster="store", time="week")) == ["action_carries_over"]


def test_people_and_weeks_are_found_under_other_names():
    table = table_of(designs.carry_over).rename(columns={"user": "household", "week": "send_week"})
    assert obstacles(read(table)) == ["action_carries_over"]


@pytest.mark.parametrize("by", ["feature", "action"])
def test_carry_over_that_averages_to_nothing_is_found(by):
    table = weekly(users=1000)
    side = table.x > 0 if by == "feature" else table.action == "B"
    table["outcome"] += np.where(side, 0.6, -0.6) * (last_action(table) - 0.5) * (table.week > 0)
    assert obstacles(read(table, **PANEL)) == ["action_carries_over"]


def test_a_streamed_panel_is_tested_on_whole_units():
    table = weekly(users=5000, weeks=8)
    options = {**QUICK, "sample_rows": 3000}
    assert lb.evaluate(read(table, **PANEL), {"B": lb.Always("B")}, **options).to_dict()["policies"][0]["verdict"]
    table["outcome"] -= 0.4 * last_action(table)
    assert "action_carries_over" in codes(lb.evaluate(read(table, **PANEL), {"B": lb.Always("B")}, **options))


def test_spells_are_known_by_their_one_event():
    table = table_of(designs.spells)[["user", "action", "died"]]
    assert obstacles(read(table, outcome="died", cluster="user")) == ["actions_sway_leaving"]


@pytest.mark.parametrize("written", [lambda sold: 50 * sold - 0.1, lambda sold: 1 - sold])
def test_outcomes_that_have_not_arrived_need_not_read_zero(written):
    table = table_of(designs.hastened_conversions)
    assert obstacles(read(table.assign(outcome=written(table.outcome)))) == ["outcomes_not_arrived"]


def test_a_log_may_end_on_a_weekend():
    rng = np.random.default_rng(0)
    day, treated = rng.integers(0, 28, 20_000), rng.random(20_000) < 0.5
    sold = rng.random(20_000) < np.where(day % 7 >= 5, 0.04, 0.12) * (1 + 0.4 * treated)
    table = pd.DataFrame({"day": day, "action": np.where(treated, "B", "A"), "outcome": sold})
    assert obstacles(read(table, time="day", propensity=0.5)) == []


def test_a_feature_that_one_eye_lacks_is_no_start_of_a_spell():
    rng = np.random.default_rng(0)
    patient, eye = np.divmod(np.arange(600), 2)
    columns = {"outcome": rng.exponential(400, 600), "died": rng.random(600) < 0.7, "action": rng.choice(2, 600)}
    table = pd.DataFrame({"user": patient, "pressure": np.where(eye, rng.normal(size=600), np.nan), **columns})
    assert len(read(table, cluster="user", **SURVIVAL)) == 600
