"""No model, result or page holds a case's values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import logged_bandits as lb
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.options.refusals import refusal
from tests.recovery import (
    SavedModel,
    printed_values,
    recovered_by_subtraction,
    recovered_outcomes,
    recovered_rows,
    recovered_values,
)

MEASURES = ["m1", "m2", "m3", "m4"]
RARE = ["Kuru", "Fabry", "Quoted", "zebrafish"]


def patients(rows=501, seed=0):
    """Each number has its own range and sixteen digits, so that no match is chance. The last row alone got C."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 4))
    table = pd.DataFrame(z * 100 + [2000, 3000, 4000, 5000], columns=MEASURES)
    treated = (rng.random(rows) < expit(z[:, 0])) & (z[:, 3] > -0.8)
    reward = np.sin(2 * z[:, 0]) + z[:, 1] * z[:, 2] + (z[:, 3] > 0) + treated * np.sign(z[:, 1])
    diagnosis = rng.choice(["flu", "asthma", "gout"], rows).astype(object)
    diagnosis[[3, *range(10, 19)]] = ["Kuru", *["Fabry"] * 9]
    return table.assign(
        diagnosis=diagnosis,
        pulse=["Quoted" if row == 5 else str(60 + row % 7) for row in range(rows)],
        drugs=[["aspirin"] * (row % 2) + ["zebrafish"] * (row < 9) for row in range(rows)],
        action=[*np.where(treated, "B", "A")[:-1], "C"],
        y=7000 + 100 * (reward + rng.normal(size=rows) / 4),
    )


def assert_holds_nobody(result, table, folder, secret=(*MEASURES, "y")):
    result.save(folder)
    reports = "\n".join((folder / name).read_text() for name in ("result.json", "report.html"))
    leaks = {
        "levels in the report": [word for word in RARE if word in reports],
        **{f"{name} in the report": printed_values(reports, table[name].to_numpy()) for name in secret},
    }
    if (folder / "model.zip").exists():
        model = SavedModel(folder / "model.zip")
        # No scaler is of the doses, which have so few digits that one might give them by chance.
        numbers, plain = model.numbers(), model.numbers(unscaled=False)
        leaks |= {
            name: recovered_values(plain if name == "action" else numbers, table[name].to_numpy()) for name in secret
        }
        leaks["levels"] = [word for word in RARE if word in model.text]
        leaks["rows"] = recovered_rows(model, table[MEASURES].to_numpy())
        leaks["outcomes in the hashes"] = recovered_outcomes(model, table.y.to_numpy())
        leaks["the last row"] = recovered_by_subtraction(model, table[MEASURES].to_numpy())
    assert {name: found for name, found in leaks.items() if found} == {}


def log_of(table, **options):
    return lb.read_log(table, **{"action": "action", "outcome": "y", **options})


def slow_if_neural(*arguments):
    """The last argument is a method. A network is compiled anew for each shape of log."""
    is_neural = arguments[-1] in ("network", "poem", "norm-poem", "deep-treat", "dacpol", "cfr", "tarnet")
    return pytest.param(*arguments, marks=pytest.mark.slow if is_neural else ())


@pytest.mark.parametrize(
    ("question", "method"),
    [slow_if_neural(lb.learn_policy, name) for name in LEARNERS]
    + [slow_if_neural(lb.estimate_effects, name) for name in EFFECT_LEARNERS],
)
def test_no_method_saves_a_case(question, method, tmp_path):
    table = patients()
    assert_holds_nobody(question(log_of(table), method=method, effort="quick"), table, tmp_path)


@pytest.mark.parametrize(
    "options", [{"cautious": True}, {"by": "m1", "refit": False}, {"by": "diagnosis", "capacity": {"B": 0.2}}]
)
def test_no_option_of_learn_saves_a_case(options, tmp_path):
    table = patients()
    assert_holds_nobody(lb.learn_policy(log_of(table), effort="quick", **options), table, tmp_path)


@pytest.mark.slow
def test_the_other_questions_report_no_case(tmp_path):
    table = patients()
    model = lb.learn_policy(log_of(patients(seed=1)), effort="quick").policy
    table.loc[:500, "ward"] = np.where(table.index == 7, "Kuru", np.where(table.index % 2, "east", "west"))
    log = log_of(table)
    policies = {"model": model, "b": lb.Always("B"), "c": lb.Always("C")}
    assert_holds_nobody(lb.evaluate(log, policies, by="ward", effort="quick"), table, tmp_path / "evaluate")
    assert_holds_nobody(lb.diagnose(log, effort="quick"), table, tmp_path / "diagnose")
    assert_holds_nobody(lb.estimate_effects(log, by="ward", effort="quick"), table, tmp_path / "effects")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "t"])
def test_no_extreme_of_some_of_the_rows_is_saved(method, tmp_path):
    """Spending that is mostly 0 is modelled up to its largest value, and a test may be done for one case of an arm."""
    table = patients()
    is_tested = np.isin(table.index, [*np.flatnonzero(table.action == "A")[:20], np.argmax(table.action == "B")])
    table = table.assign(y=(table.y - 7150).clip(lower=0) * 100, lab=(table.m1 + 4000).where(is_tested))
    estimate = lb.estimate_effects(log_of(table), method=method, effort="quick", refit=False)
    estimate.save(tmp_path)
    model = SavedModel(tmp_path / "model.zip")
    spans = [one["weights"][0] + one["intercepts"][0] for one in model.of_kind("blend") if len(one["weights"]) == 1]
    scalings = [(one["weights"][0], one["intercepts"][0]) for one in model.of_kind("blend") if len(one["weights"]) == 1]
    tops = np.array([centre + scale * span for scale, centre in scalings for span in spans])
    assert not np.isclose(tops[:, None], table.y[table.y > 0].to_numpy(), rtol=1e-12, atol=0).any()
    assert recovered_values(model.numbers(), table.lab.to_numpy()) == []


@pytest.mark.slow
@pytest.mark.parametrize("count", [21, 201])
def test_a_patient_with_many_visits_is_one_case(count, tmp_path):
    people = patients(count).drop(columns=["drugs", "pulse"])[:-1]
    rng = np.random.default_rng(0)
    table = people.loc[people.index.repeat(12)].reset_index(names="patient")
    table = table.assign(y=table.y + 30 * rng.normal(size=len(table)), action=rng.choice(["A", "B"], len(table)))
    table.loc[table.diagnosis == "Fabry", "diagnosis"] = "flu"
    result = lb.estimate_effects(log_of(table, cluster="patient"), effort="quick")
    assert_holds_nobody(result, table, tmp_path)
    # Nor is a point some patient's row, merely rounded.
    for points, centre, scale in SavedModel(tmp_path / "model.zip").points():
        if (own := centre > 1000).sum() == len(MEASURES):
            distances = np.abs(points[:, None, own] - people[MEASURES].to_numpy()) / scale[own]
            assert np.mean(distances.max(axis=2).min(axis=1) <= 0.125) < 0.1


def test_a_forward_test_keeps_no_time_of_a_case(tmp_path):
    table = patients(1201).assign(t=np.random.default_rng(3).uniform(8000, 9000, 1201))
    result = lb.learn_policy(log_of(table, time="t"), effort="quick", refit=False)
    assert_holds_nobody(result, table, tmp_path, (*MEASURES, "y", "t"))


@pytest.mark.parametrize("question", [lb.learn_policy, lb.estimate_effects])
def test_a_log_of_doses_saves_no_case(question, tmp_path):
    """With a spike at 0, a gap among the doses, and a kind of case whose doses stop short."""
    rng = np.random.default_rng(2)
    table = patients(1501)
    dose = rng.uniform(100, 200, len(table)) + 400 * (rng.random(len(table)) < 0.3)
    dose = np.where(table.m1 < 1900, rng.uniform(100, 150, len(table)), dose) * (rng.random(len(table)) < 0.8)
    table = table.assign(action=dose.round(4))
    result = question(log_of(table, dose=True), effort="quick")
    assert_holds_nobody(result, table, tmp_path, (*MEASURES, "y", "action"))


@pytest.mark.parametrize("question", [lb.learn_policy, lb.estimate_effects])
def test_a_censored_log_saves_no_case(question, tmp_path):
    rng = np.random.default_rng(4)
    table = patients(801)[:-1]
    event, end = rng.exponential(500 * np.exp((table.m2 - 3000) / 200)), rng.uniform(0, 2000, len(table))
    table = table.assign(y=np.minimum(event, end), died=1 * (event < end))
    assert_holds_nobody(question(log_of(table, event="died", horizon=400), effort="quick"), table, tmp_path)


@pytest.mark.parametrize(
    "method", [slow_if_neural(name) for name in LEARNERS if not refusal("learn", {"items": True, "method": name})]
)
def test_a_catalogue_saves_no_case(method, tmp_path):
    rng = np.random.default_rng(5)
    table = patients(2001)
    item = np.r_[rng.integers(20, size=2000), 20]
    table = table.assign(action=item, y=table.y + (table.m1 - 2000) * np.sin(item), p=1 / 21)
    items = pd.DataFrame({"action": range(21), "size": rng.normal(size=21)})
    result = lb.learn_policy(log_of(table, items=items, propensity="p"), method=method, effort="quick")
    assert_holds_nobody(result, table, tmp_path)
    # The slopes of an item that one case got would be that case's features.
    (own,) = SavedModel(tmp_path / "model.zip").of_kind("own effects")
    assert (own["values"][:20, 1:].any(), own["values"][20:, 1:].any()) == (True, False)


@pytest.mark.parametrize("method", ["outcome", "linear"])
def test_events_save_no_rare_feature(method, tmp_path):
    rng = np.random.default_rng(6)
    blocks = []
    for event in range(300):
        items, chosen = rng.choice(30, 3, replace=False), rng.integers(3)
        lines = [f"shared |user hour:{event % 24} {'name=Kuru' * (event < 9)}"]
        for place, item in enumerate(items):
            label = f"0:{rng.normal(item % 3):.3f}:0.333 " * int(place == chosen)
            lines.append(f"{label}|item kind={item % 3} size:{item} {'for=Fabry' * (event == 7)}")
        blocks.append("\n".join(lines))
    (tmp_path / "log.vw").write_text("\n\n".join(blocks) + "\n")
    lb.learn_policy(lb.read_log(tmp_path / "log.vw", format="vw"), method=method, effort="quick").save(tmp_path / "out")
    saved = SavedModel(tmp_path / "out" / "model.zip").text + (tmp_path / "out" / "result.json").read_text()
    assert ("kind=" in saved, "Kuru" in saved, "Fabry" in saved) == (True, False, False)


def test_a_rare_actions_outcome_is_not_the_overall_mean_less_the_others():
    table = patients()
    found = lb.diagnose(log_of(table), effort="quick").to_dict()
    means = {action: one["naive"] for action, one in found["diagnostics"]["action_means"].items()}
    rest = sum(means[action] * (table.action == action).sum() for action in "AB")
    assert (means["C"], means["A"]) == (None, pytest.approx(table.y[table.action == "A"].mean(), abs=5))
    assert abs(len(table) * found["current_practice"]["value"] - rest - table.y.iloc[-1]) > 10


def dropping_out(rng):
    """A trial in which the worse half of 80 diagnoses, of nine rows each, often lack an outcome under B."""
    level, treated = rng.choice([-2, 2], 80).repeat(9), rng.random(720) < 0.5
    y = np.where(treated & (level < 0) & (rng.random(720) < 0.6), np.nan, rng.normal(level, 0.5))
    table = pd.DataFrame({"diagnosis": [f"d{row // 9}" for row in range(720)], "action": np.where(treated, "B", "A")})
    return log_of(table.assign(y=y).sample(frac=1, random_state=0), propensity=0.5)


@pytest.mark.slow
def test_the_evidence_adjusts_for_the_levels_that_no_model_stores(tmp_path):
    """Without them the gain is 0.9, and not 0."""
    logs = [dropping_out(np.random.default_rng(seed)) for seed in range(4)]
    gains = [lb.evaluate(log, {"b": lb.Always("B")}, against="A", effort="quick").policies[0].gain for log in logs]
    assert abs(np.mean([gain.value for gain in gains])) < 0.15
    learned = lb.learn_policy(logs[0], effort="quick")
    learned.save(tmp_path)
    assert (learned.verdict != "better", "rare_levels" in [one.code for one in learned.warnings]) == (True, True)
    assert SavedModel(tmp_path / "model.zip").of_kind("feature")[0]["levels"] == []


def test_a_policy_acts_on_a_region_of_a_few_stores():
    rng = np.random.default_rng(0)
    store = np.arange(3000) // 10
    sign, treated = np.where(store % 40 < 20, 1, -1), rng.random(3000) < 0.5
    table = pd.DataFrame(
        {"store": store, "region": [f"r{one % 40}" for one in store], "action": np.where(treated, "B", "A")}
    )
    log = log_of(table.assign(y=rng.normal(sign * treated, 0.5)), cluster="store", propensity=0.5)
    assert np.mean((lb.learn_policy(log, effort="quick").policy.predict(table) == "B") == (sign > 0)) > 0.95


@pytest.mark.slow
def test_a_cautious_policy_finds_its_gaps_among_the_columns_that_it_keeps():
    """The indicators of the rare diagnoses come before the measure that bars B."""
    table = patients(1501).assign(y=lambda rows: rows.y + 300 * (rows.action == "B"))
    policy = lb.learn_policy(log_of(table), cautious=True, effort="quick").policy
    columns = {one.column for gap in policy.rule.guard.gaps if gap.action == 1 for one in gap.conditions}
    assert {policy.encoder.owners[column] for column in columns} == {"m4"}


def test_a_small_group_is_counted_but_not_named_or_valued():
    table = patients()[:-1].assign(ward=lambda rows: np.where(rows.index < 4, "Kuru", rows.index % 2))
    found = lb.estimate_effects(log_of(table), by="ward", effort="quick").to_dict()["effects_by"]
    assert [(one["group"], one["rows"], one["effects"]["B"]["value"] is None) for one in found] == [
        ("0", 248, False),
        ("1", 248, False),
        ("(others)", 4, True),
    ]


def with_rare_levels(share, rows=700):
    """They come first among the encoded columns, so that a model which is given the wrong view fails."""
    table = patients(rows + 1)[:-1].drop(columns=["drugs", "pulse"])
    rare = table.index < share * rows
    return table.assign(
        diagnosis=np.where(
            rare, [f"Fabry {row // 7}" for row in table.index], table.diagnosis.where(table.index > 20, "flu")
        ),
        harm=1 * (table.m2 > 3050),
        t=np.random.default_rng(0).permutation(rows) // 100,
    ).sample(frac=1, random_state=0)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize(
    ("question", "reading", "options"),
    [
        (lb.learn_policy, {}, {"method": "tree", "cautious": True}),
        (lb.learn_policy, {"time": "t"}, {"decide_on": "diagnosis,m2"}),
        (lb.learn_policy, {}, {"cost": {"B": 1}, "budget": 0.3, "at_most": {"harm": 0.5}, "holdout": 0.3}),
        (lb.learn_policy, {"dose": True, "action": "m4"}, {"holdout": 0.3}),
        (lb.learn_policy, {"items": True}, {"holdout": 0.3}),
    ],
    ids=["tree", "decide on", "limits", "doses", "items"],
)
def test_rare_levels_combine_with_the_options(question, reading, options, share, tmp_path):
    table = with_rare_levels(share)
    log = log_of(table, ignore="harm" if "time" in reading else "harm,t", **reading)
    result = question(log, effort="quick", **options)
    assert_holds_nobody(result, table, tmp_path, ("m1", "m2", "m3", "y"))
    assert (len(result.scores()), "rare_levels" in [one.code for one in result.warnings]) == (len(table), share > 0.1)
    with pytest.warns(UserWarning, match="'Fabry 0'.* too rare"):
        assert len(lb.load(tmp_path).predict(table)) == len(table)


@pytest.mark.parametrize("question", [lb.learn_policy, lb.estimate_effects])
def test_a_sample_saves_neither_its_rare_levels_nor_its_own_extremes(question, tmp_path):
    table = with_rare_levels(0.02, rows=1500)
    result = question(log_of(table, ignore="harm,t"), effort="quick", sample_rows=500, by="m1")
    # The region without B has a cut in m4, and among so many rows any cut is some row's value to six digits.
    assert_holds_nobody(result, table, tmp_path, ("m1", "m2", "m3", "y"))
