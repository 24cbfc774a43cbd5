"""Late entry, start and stop rows, and a treatment that could come late."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.cohort_designs import COHORTS, ENTRY, FOLLOW_UP, GRACE, WAITS, in_spells
from benchmarks.cohorts import HAZARD_RATIO, cohort_truths
from logged_bandits.workflows import cohorts
from tests.tables import always, codes, message, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

SPELLS = ENTRY | {"unit": "id"}


def cohort(name, hazard_ratio=1.0, cases=1500):
    return COHORTS[name].table(0, hazard_ratio, cases).reset_index(drop=True)


def effects(table, options, **more):
    return lb.estimate_effects(lb.read_log(table, **options), method="s", effort="quick", refit=False, **more)


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.std_error


def page_of(result, folder):
    result.save(folder)
    return " ".join((folder / "report.html").read_text().split())


def test_a_treatment_is_not_credited_with_the_wait(tmp_path):
    table = cohort("Late treatment", cases=4000)
    ever = effects(table.drop(columns="operated"), FOLLOW_UP)
    assert ever.average_effects["B"].value == approx(0.19, abs=0.04)
    assert "--treated-at" in message(ever, "immortal_time")

    result = effects(table, WAITS)
    assert (result.no_verdict_reason, result.average_effects["B"].std_error < 0.02) == (None, True)
    assert is_near(result.average_effects["B"], 0)
    assert is_near(always(lb.read_log(table, **WAITS), "B").gain, 0)
    undecided = table.operated.isna() & (table.time < GRACE)
    assert result.follow_up.cohort.starts == {
        "in_time": table.operated.count(),
        "later": 0,
        "undecided": undecided.sum(),
        "tied": 0,
    }
    treated, untreated = (result.follow_up.curves[label].at_risk for label in "BA")
    assert (treated[0], untreated[0], treated[-1] + untreated[-1]) == (4000, 4000, np.sum(table.time >= 365))
    page = page_of(result, tmp_path)
    assert all(
        words in page for words in ("emulated a target trial", "Started within the grace period", "Hazard ratio")
    )


def test_late_entry_is_not_credited_with_the_wait(tmp_path):
    table = cohort("Late entry", cases=4000)
    assert effects(table.drop(columns="entry"), FOLLOW_UP).average_effects["B"].low > 0
    result = effects(table, ENTRY)
    assert is_near(result.average_effects["B"], 0)
    x = np.random.default_rng(0).normal(size=100_000)
    curve, own = result.follow_up.curves["B"], table[table.action == "B"]
    for time, free, at_risk in list(zip(result.follow_up.times, curve.free, curve.at_risk, strict=True))[2::3]:
        assert is_near(free, np.exp(-time / 600 * np.exp(0.4 * x)).mean())
        assert at_risk == np.sum((own.entry < time) & (time <= own.time))
    assert all(words in page_of(result, tmp_path) for words in ("delayed entry", "Entered late"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Late entry, confounded", "Late treatment, confounded"])
def test_real_effects_are_found_under_confounding_and_dropout(name):
    result, truth = effects(cohort(name, HAZARD_RATIO, 8000), COHORTS[name].options), cohort_truths(name)
    assert all(is_near(result.action_values[label], truth[label]) for label in "AB")
    assert is_near(result.current_practice, truth["practice"])
    assert is_near(result.risk_ratios["B"], truth["risk ratio"])
    assert is_near(result.hazard_ratios["B"], truth["hazard ratio"])
    assert result.hazard_ratios["B"].high < 1


def test_with_no_wait_the_answer_is_that_of_a_plain_follow_up():
    table = cohort("Late entry", cases=600).drop(columns="entry")
    plain = always(lb.read_log(table, **FOLLOW_UP), "B")
    assert always(lb.read_log(table.assign(entry=0), **ENTRY), "B") == plain
    at_once = table.assign(operated=np.where(table.action == "B", 0, np.nan))
    assert always(lb.read_log(at_once, **WAITS), "B").gain.value == approx(plain.gain.value, abs=0.002)


def test_in_whole_years_risk_begins_after_the_year_of_entry():
    rng = np.random.default_rng(0)
    action = np.arange(6000) % 2
    table = pd.DataFrame(
        {"action": action, "time": rng.geometric(0.2, 6000), "entry": rng.integers(5, size=6000) * action}
    )
    result = effects(table.query("time >= entry").assign(died=1), ENTRY | {"horizon": 6})
    assert all(is_near(one, 0.8**6) for one in result.action_values.values())
    assert message(result, "never_at_risk").startswith(f"{np.sum(table.time == table.entry)} cases")


def prevalent_cohort(hazard, latest_entry):
    """B does nothing. Half the cases are frail, and a fifth are followed from time 0."""
    rng = np.random.default_rng(0)
    x, action = rng.integers(2, size=(2, 9000))
    time = rng.exponential(1 / np.where(x, hazard, 0.05))
    entry = rng.uniform(0, latest_entry, 9000) * (rng.random(9000) < 0.8)
    return pd.DataFrame({"x": x, "action": action, "time": time, "entry": entry, "died": 1}).query("time > entry")


def test_cases_that_enter_after_the_horizon_do_not_tilt_the_population():
    table = prevalent_cohort(0.5, 15)
    result = effects(table, ENTRY | {"horizon": 2})
    assert is_near(result.current_practice, (np.exp(-1) + np.exp(-0.1)) / 2)
    assert message(result, "never_at_risk").startswith(f"{np.sum(table.entry >= 2):,} cases")


def test_frail_cases_that_never_last_until_the_later_entries_leave_no_verdict():
    table = prevalent_cohort(3, 3)
    result = effects(table, ENTRY | {"horizon": 3})
    assert "frailest" in result.no_verdict_reason
    assert "entered before 1." in message(result, "gone_before_entry")
    result = effects(table.query("entry < 1"), ENTRY | {"horizon": 3})
    assert (result.no_verdict_reason, is_near(result.current_practice, np.exp(-0.15) / 2)) == (None, True)


@pytest.mark.parametrize("name", ["Late entry", "Late treatment"])
def test_small_sites_that_sway_the_action_leave_no_verdict(name):
    table, rng = cohort(name), np.random.default_rng(0)
    site = 2 * rng.integers(20, size=len(table)) + ((table.action == "B") ^ (rng.random(len(table)) < 0.25))
    result = always(lb.read_log(table.assign(site=site), **COHORTS[name].options, cluster="site"), "B")
    assert "groups of 'site' influence the action" in result.no_verdict_reason


def test_an_action_that_changes_only_after_the_horizon_leaves_the_spells_cases():
    spells = in_spells(cohort("Late entry", cases=300))
    later = spells.assign(action=spells.action.where(spells.entry < 400, "A"), entry=spells.entry.astype("float32"))
    assert isinstance(lb.read_log(later, **SPELLS), lb.Log)


def coarse_waits(rounding, harm=0.0):
    """With the risk `harm`, the treatment kills at once. It does nothing else."""
    rng = np.random.default_rng(0)
    time, wait = rng.exponential([[5], [3]], (2, 8000))
    time = np.where((wait < time) & (rng.random(8000) < harm), wait + 1e-9, time)
    table = pd.DataFrame({"time": rounding(time), "operated": np.where(wait < time, rounding(wait), np.nan), "died": 1})
    return effects(table, WAITS | {"action": None, "grace": 3, "horizon": 8})


@pytest.mark.parametrize("rounding", [np.floor, np.ceil])
def test_coarse_times_do_not_bring_immortal_time_back(rounding):
    result = coarse_waits(rounding)
    assert is_near(result.hazard_ratios["treated"], 1)
    assert f"Another {result.follow_up.cohort.starts['tied']} started at the same recorded time" in " ".join(
        str(result).split()
    )


def test_deaths_on_the_day_of_a_treatment_count_against_it():
    result = coarse_waits(np.ceil, harm=0.3)
    assert result.follow_up.cohort.starts["tied"] == 0
    assert result.action_values["treated"].value == approx(0.7 * np.exp(-8 / 5), abs=0.02)


def test_cases_without_an_outcome_are_dropped_from_the_waits_only_if_asked():
    table = cohort("Late treatment", cases=600)
    gappy = table.assign(died=table.died.where(table.index % 3 > 0))
    with pytest.raises(lb.InputError, match=r"row 1.*censored at its last contact"):
        lb.read_log(gappy, **WAITS)
    found = always(lb.read_log(gappy, **WAITS, missing_outcomes="drop"), "B").gain
    expected = always(lb.read_log(gappy.dropna(subset="died"), **WAITS), "B").gain
    assert found.value == approx(expected.value, abs=expected.std_error / 2)


@pytest.mark.parametrize("features", [None, "x,flag"])
def test_a_flag_of_the_treatment_among_the_features_gives_no_verdict(features):
    table = cohort("Late treatment").rename(columns={"action": "flag"})
    result = always(lb.read_log(table, **WAITS | {"action": None}, features=features), "untreated")
    assert result.verdict is None
    assert "'flag' reveals whether 'operated' is empty" in result.no_verdict_reason


def test_another_outcome_must_be_the_same_on_all_of_a_case_s_spells():
    spells = in_spells(cohort("Late entry", cases=400)).assign(harm=lambda rows: 1 * (rows.entry >= 200))
    with pytest.raises(lb.InputError, match="'harm' differs between one case's spells"):
        effects(spells, SPELLS, also="harm")
    assert "harm" in effects(spells.assign(harm=spells.id % 2), SPELLS, also="harm").other_effects


@pytest.mark.parametrize(("course", "is_refused"), [(7, True), (400, False)])
def test_spells_go_on_a_grid_only_where_it_keeps_events_with_their_action(course, is_refused):
    """A course of B starts at any time, and trebles the hazard if it lasts. A short one does as much harm in all."""
    rng = np.random.default_rng(0)
    start, untreated = rng.uniform(0, 365, 3000), rng.exponential(1500, 3000)
    treated = start + rng.exponential(course * 1.25, 3000)
    time = np.minimum(np.where(treated < start + course, np.minimum(untreated, treated), untreated), 400)
    ends = np.array([0 * start, start, start + course, start + 999])
    spells = pd.concat(
        pd.DataFrame({"id": range(3000), "action": label, "entry": ends[at], "time": np.minimum(ends[at + 1], time)})
        .assign(died=1 * ((time <= ends[at + 1]) & (time < 400)))
        .query("time > entry")
        for at, label in enumerate("ABA")
    )
    if is_refused:
        with pytest.raises(lb.InputError, match="put down to the wrong action"):
            lb.read_log(spells, **SPELLS)
    else:
        assert "A change counts from the next such time" in message(lb.read_log(spells, **SPELLS), "spells_as_sequence")


def test_an_action_under_which_nobody_was_at_risk_at_first_cannot_be_judged():
    table = cohort("Late entry").query("action == 'A' or entry > 60")
    result = effects(table, ENTRY)
    assert (result.action_values["B"].value, result.hazard_ratios["B"].value) == (None, None)
    assert "count time from a later start" in message(result, "not_followed")


def test_spells_of_one_action_are_cases_in_any_order_and_from_any_file(saved):
    table = cohort("Late entry", cases=600)
    spells = in_spells(table).assign(x=lambda rows: rows.x + rows.groupby("id").cumcount())
    expected = always(lb.read_log(table, **ENTRY), "B")
    with streaming():
        log = lb.read_log(saved(spells.sample(frac=1, random_state=0), "log.parquet"), **SPELLS)
    found = always(log, "B")
    assert (len(log), log.features) == (len(table), lb.read_log(table, **ENTRY).features)
    assert found.gain.value == approx(expected.gain.value, abs=expected.gain.std_error / 3)


def test_spells_whose_action_changes_are_the_sequence_of_their_starts():
    table = cohort("Spells whose action changes", cases=400)
    found, expected = (
        lb.estimate_effects(lb.read_log(table, **FOLLOW_UP, unit="id", **{role: "entry"}), effort="quick")
        for role in ("entry", "step")
    )
    assert (found.average_effects, codes(found)) == (expected.average_effects, ["spells_as_sequence", *codes(expected)])
    risks = [1 - found.action_values[label].value for label in "BA"]
    assert found.risk_ratios["B"].value == approx(risks[0] / risks[1])
    assert f"{risks[0] / risks[1]:.2f}" in str(found)


def test_a_long_spell_is_cut_wherever_another_starts():
    table = cohort("Spells whose action changes", cases=400)
    table["x"] = table.groupby("id").x.transform("first")
    table = table.sort_values(["id", "entry"], ignore_index=True)
    run = (table.id.diff().ne(0) | table.action.ne(table.action.shift())).cumsum()
    joined = table.groupby(run).agg(
        dict.fromkeys(["id", "x", "action", "entry"], "first") | {"time": "last", "died": "last"}
    )
    assert len(joined) < 0.8 * len(table)
    found, expected = (always(lb.read_log(one, **SPELLS), "B").value for one in (joined, table))
    assert astuple(found) == approx(astuple(expected))


def test_what_a_sequence_refuses_is_explained_for_spells(cli, saved, tmp_path):
    roles = [word for role, name in SPELLS.items() for word in (f"--{role}", name)]
    path = saved(cohort("Spells whose action changes", cases=200))
    for option in (("--scores", tmp_path / "scores.csv"), ("--by", "x")):
        refusal = cli("effects", path, *roles, *option).refusal
        assert "changes between spells" in refusal
        assert option[0] in refusal


@pytest.mark.parametrize("name", ["Late entry", "Late treatment"])
def test_a_learned_policy_is_served_without_the_cohort_s_columns_and_knows_its_own_rows(name, tmp_path):
    table = cohort(name, 0.3, 1000)
    log = lb.read_log(table, **COHORTS[name].options)
    result = lb.learn_policy(log, effort="quick", holdout=0.5)
    result.save(tmp_path)
    policy = lb.load(tmp_path)
    assert (result.verdict, np.mean(policy.predict(table[["x", "idle"]]) == "B") > 0.9) == ("better", True)
    assert "training_overlap" in codes(lb.evaluate(log, {"learned": policy}, effort="quick", seed=1))
    assert lb.diagnose(log, effort="quick").no_verdict_reason is None


def test_the_action_may_be_left_out_beside_the_time_of_treatment(saved):
    table = cohort("Late treatment", cases=600)
    named = always(lb.read_log(table, **WAITS), "B").gain
    as_sas_writes = saved(table.drop(columns="action").to_csv(index=False, na_rep="."))
    unnamed = always(lb.read_log(as_sas_writes, **WAITS | {"action": None}), "treated").gain
    assert unnamed.value == approx(named.value, abs=named.std_error / 2)


def changed(table, row, **cells):
    table = table.reset_index(drop=True)
    table.loc[row, list(cells)] = list(cells.values())
    return table


def two_spells():
    first = pd.DataFrame({"id": range(100), "action": ["A", "B"] * 50, "entry": 0.0, "time": 100.0, "died": 0})
    return pd.concat([first, first.assign(entry=100.0, time=first.id * 5 + 150.0, died=first.id % 3 // 2)])


def waits():
    table = two_spells()[100:].drop(columns=["id", "entry"])
    return table.assign(operated=np.where(table.action == "B", 50, np.nan))


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (changed(two_spells()[100:], 6, entry=900), ENTRY, "Row 7.*after the row's exit.*add the entry"),
        (changed(two_spells()[100:], 6, entry=np.nan), ENTRY, "Row 7.*Write 0"),
        (changed(two_spells(), 106, entry=90), SPELLS, "Row 107.*before the end.*Start each where"),
        (changed(two_spells(), 106, entry=110), SPELLS, "Row 107.*Add a spell"),
        (changed(two_spells(), 6, died=1), SPELLS, "Row 7.*has later spells"),
        (changed(two_spells(), 6, entry=5, action="B"), SPELLS, "Row 7.*late entry.*action changes"),
        (changed(two_spells(), 106, action=None), SPELLS, "Row 107.*on every spell"),
        (waits().assign(operated=0), WAITS | {"action": None}, "Every case has a time in 'operated'"),
        (changed(two_spells(), 6, died=2), SPELLS | {"success": 1}, "Row 7.*competes.*--censored"),
        (two_spells(), ENTRY, "spells.*--unit"),
        (changed(waits(), 5, operated=900), WAITS, "Row 6.*after the end of follow-up.*correct it"),
        (changed(waits(), 5, operated=-1), WAITS, "Row 6.*before time 0"),
        (changed(waits(), 5, operated=np.nan), WAITS, "Row 6.*is the treatment"),
        (changed(waits(), 6, operated=0), WAITS, "Row 7.*Empty it for the untreated"),
        (waits(), WAITS | {"grace": 10}, "0 cases start within --grace 10"),
        (waits(), WAITS | {"grace": 400}, "from 0 to the horizon"),
    ],
)
def test_times_that_cannot_be_are_refused_with_the_row_and_the_cure(table, options, words):
    with pytest.raises(lb.InputError, match=f"(?i){words}"):
        lb.read_log(table, **options)


def test_a_cohort_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(cohorts, "MOST_COHORT_ROWS", 99)
    with pytest.raises(lb.InputError, match="--treated-at takes up to 99 rows"):
        lb.read_log(waits(), **WAITS)


@pytest.mark.slow
def test_haart_has_the_sign_of_the_weighted_analysis(real_data):
    roles = {"unit": "unit", "entry": "start", "outcome": "stop", "event": "death", "action": "haart", "horizon": 1000}
    log = lb.read_log(real_data / "sequences/haart.parquet", **roles, features="female,age,sqrt_cd4")
    result = lb.estimate_effects(log, effort="quick")
    assert min(result.average_effects["1"].value, result.lasting_effects["1"].value) > 0
