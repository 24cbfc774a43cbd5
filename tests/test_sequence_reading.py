"""A long table as users have it gives the clean one's answer, or a message with the unit and the cure."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from tests.sequence_logs import FLAGS, LINEAR, QUICK, is_near, read, regime, tiring
from tests.tables import codes, message

SEND = lb.Always("send")


def final(table):
    return table.assign(y=table.groupby("unit").y.transform("sum"))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(step=table.step.map({1: 0, 2: 3, 3: 12})),
        lambda table: table.assign(step=table.step.map({1: "31/01/2024", 2: "29/02/2024", 3: "31/03/2024"})),
        lambda table: table.assign(action=table.action.where(table.step > 1, table.action.str.upper())),
        lambda table: table.assign(step=table.step.map({1: "Visit 8", 2: "visit 9", 3: "visit 10"})),
        lambda table: table.assign(step=table.step.map({1: "2023Q4", 2: "2024Q1", 3: "2024Q2"})),
        lambda table: table.assign(step=table.step.map({1: "2023-12", 2: "2024-01", 3: "2024-02"})),
        lambda table: table.assign(step=table.step.map({1: "Dec 2023", 2: "January 2024", 3: "sept 2024"})),
        lambda table: table.assign(step=table.step.map({1: "day -7", 2: "day -1", 3: "day 3"})),
        lambda table: table.assign(step=table.step.map({1: 2023.4, 2: 2024.1, 3: 2024.2})),
        lambda table: table.assign(step=table.step.map({1: "12/2023", 2: "1/2024", 3: "02/2024"})),
        lambda table: table.assign(step=table.step.map({1: "Q4 2023", 2: "Q1 2024", 3: "Q2 2024"})),
    ],
    ids=[
        "shuffled",
        "uneven steps",
        "dates",
        "letter case",
        "labels",
        "quarters",
        "months",
        "Dec 2023",
        "negative",
        "2023.4",
        "12/2023",
        "Q4 2023",
    ],
)
def test_the_same_log_written_otherwise_gives_the_same_answer(change):
    table = tiring(200)
    assert regime(read(change(table)), SEND).gain.value == approx(regime(read(table), SEND).gain.value)


def test_a_final_outcome_may_be_on_every_row_or_on_the_last_and_is_no_history():
    table = final(tiring())
    on_all, on_last = (regime(read(one), SEND) for one in (table, table.assign(y=table.y.where(table.step == 3))))
    assert on_all.value.value == approx(on_last.value.value)
    assert is_near(on_all.value, 2.0, 0.35)


def test_the_measure_the_discount_and_the_most_steps_set_what_is_summed():
    table = tiring(200)
    y = table.y.to_numpy().reshape(-1, 3)
    for options, weights in [
        ({}, [1, 1, 1]),
        ({"measure": "final"}, [0, 0, 1]),
        ({"discount": 0.5}, [1, 0.5, 0.25]),
        ({"max_steps": 2}, [1, 1, 0]),
    ]:
        assert lb.diagnose(read(table, **options), **QUICK).current_practice.value == approx(np.mean(y @ weights))


def without(table, unit, step):
    return table[(table.unit != unit) | (table.step != step)]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda t: pd.concat([t, t[20:21]]), {}, "Unit '7' has more than one row at 'step' 3"),
        (lambda t: t.assign(unit=t.unit.map(lambda id: {1: "aB", 2: "Ab"}.get(id, str(id)))), {}, "letter case"),
        (lambda t: without(t, 7, 2), {}, "Unit '7' skips a step before 'step' 3. Add the row"),
        (lambda t: without(t, 7, 3), {}, "Unit '7' ends at 'step' 2.*--finished all"),
        (lambda t: without(t, 7, 3).assign(done="maybe"), {"finished": "done"}, "Unit '7'.*does not say"),
        (lambda t: t.assign(y=t.y.mask(t.index == 19)), {}, "Unit '7' has no 'y' at 'step' 2.*--measure final"),
        (lambda t: t.assign(action=t.action.mask(t.index == 20)), {}, "Unit '7' has an outcome at 'step' 3, but no"),
        (lambda t: t.assign(y=t.y.abs().groupby(t.unit).cumsum()), {}, "never falls.*--measure"),
        (final, {"measure": "total"}, "the same 'y' on all its rows"),
        (lambda t: final(t).assign(y=lambda f: f.y - (f.index == 19)), {}, "Unit '7' has values of 'y' that differ"),
        (lambda t: final(t).assign(y=lambda f: f.y - (f.index == 19)), {"measure": "final"}, "Unit '7' has values"),
        (lambda t: final(t).assign(y=lambda f: f.y.mask(f.step == 3, f.y.round(1))), {}, "but for rounding"),
        (lambda t: final(t).assign(y=lambda f: f.y.mask(f.step == 3, f.y.round(1))), {"measure": "final"}, "rounding"),
        (final, {"discount": 0.9}, "--discount needs an outcome at each step"),
        (lambda t: t.assign(y=t.y.where(t.step == 3)), {"max_steps": 2}, "only beyond --max-steps"),
        (lambda t: t.assign(y=t.y * (t.step == 3)), {"max_steps": 2, "measure": "final"}, "only beyond --max-steps"),
        (lambda t: t.assign(unit=t.unit.mask(t.index == 5)), {}, "row 6: an empty cell does not name a unit"),
        (lambda t: t[:15], {}, "has 5 units"),
        (lambda t: t, {"outcome_range": (0, 1)}, "range of a whole unit's outcome"),
        (lambda t: t, {"measure": "time"}, "choose 'total' or 'final'"),
        (lambda t: t, {"discount": 2}, "is not a factor"),
        (lambda t: t, {"max_steps": 0}, "cannot be used"),
        (lambda t: t, {"step": "unit"}, "both --step and --unit"),
    ],
)
def test_a_log_that_can_be_read_in_two_ways_is_refused(change, options, words):
    with pytest.raises(lb.InputError, match=words):
        read(change(tiring(100)), **options)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["2024.2", "2024.9", "2024.10"], "a date or a number"),
        ([2024.9, 2024.10, 2024.11], "a date or a number"),
        (["11.2023", "12.2023", "01.2024"], "a date or a number"),
        ([15012024, 1022024, 15022024], "a date or a number"),
        (["T-2", "T-1", "T0"], "count up or down"),
        (["3 weeks ago", "2 weeks ago", "1 weeks ago"], "count up or down"),
        (["Nov", "Dec", "Jan"], "no known place"),
        (["day 7", "week 2", "month 1"], "no known place"),
    ],
)
def test_steps_whose_order_is_in_doubt_are_refused(steps, words):
    table = tiring(30)
    with pytest.raises(lb.InputError, match=words):
        read(table.assign(step=np.array(steps)[table.step - 1]))


def test_a_running_total_that_may_fall_is_not_summed_again():
    table = tiring(2000)
    balance = table.assign(y=(table.x * 3 + table.y).groupby(table.unit).cumsum())
    with pytest.raises(lb.InputError, match=r"builds on the row before.*--measure"):
        read(balance)
    assert read(table.assign(y=table.y + 5 * table.groupby("unit").x.transform("first")), ignore="x").features == []


def test_finished_units_earn_no_more_and_lost_ones_are_stood_in_for():
    table = tiring(2000).assign(y=lambda rows: rows.y + 5)
    table = table[(table.step < 3) | (table.unit % 2 == 0)].assign(done=lambda rows: rows.unit % 4 == 1)
    for finished, third_steps in (("all", 0.5), ("none", 1), ("done", 0.75)):
        log = read(table, finished=finished, features="x")
        if finished == "done":  # The lost are then like those that went on, and not like those that finished.
            assert lb.diagnose(log, **QUICK).sequence.lost_units == 500
        assert is_near(lb.diagnose(log, **LINEAR).current_practice, 10.75 + 5.25 * third_steps, 0.1)


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: t.groupby("unit").y.transform("sum"),
        lambda t: t.groupby("unit").y.transform("mean"),
        lambda t: t.groupby("unit").y.cumsum(),
        lambda t: t.groupby("unit").y.diff(),
        lambda t: (t.action == "send").groupby(t.unit).cumsum(),
        lambda t: (t.action == "send").groupby(t.unit).transform("sum"),
        lambda t: t.groupby("unit").y.cumsum() / t.step,
        lambda t: t.groupby("unit").y.transform(lambda y: y.ewm(alpha=0.3).mean()),
        lambda t: t[::-1].groupby("unit").y.cumsum(),
        lambda t: t.groupby("unit").y.shift(-1),
        lambda t: (t.groupby("unit").y.cumsum() + t.unit % 17).round(1),
        lambda t: np.exp(t.groupby("unit").y.cumsum()),
        lambda t: t.groupby("unit").y.cummax(),
        lambda t: t.groupby("unit").y.transform("max"),
        lambda t: t.groupby("unit").y.transform("last"),
    ],
    ids=[
        "total",
        "mean",
        "running total",
        "change",
        "running count",
        "count",
        "running mean",
        "fading",
        "to go",
        "next",
        "rounded",
        "another scale",
        "best so far",
        "best",
        "last",
    ],
)
def test_a_feature_that_knows_the_future_is_left_out(leak):
    table = tiring(200)
    assert read(table.assign(made=leak(table))).features == ["x"]


def test_a_total_of_earlier_rows_is_a_feature_and_a_named_leak_voids_the_verdict():
    table = tiring(200)
    so_far = table.groupby("unit").y.cumsum()
    assert read(table.assign(made=so_far - table.y)).features == ["x", "made"]
    assert "reveals" in regime(read(table.assign(made=so_far), features="x,made"), SEND).no_verdict_reason


def test_a_column_that_may_be_a_confounder_or_may_be_later_needs_the_users_word():
    table = tiring(300)
    booked = table.assign(made=2 + table.unit % 2)[lambda rows: rows.step <= rows.made]
    seats = table.assign(made=np.arange(len(table)) % 7, y=lambda rows: 100 * rows.made + rows.y)
    for rows in (booked, seats, table.assign(made=table.groupby("unit").x.shift(-1))):
        assert "or it is a confounder" in regime(read(rows, finished="all"), SEND).no_verdict_reason
        for word in ({"features": "x,made"}, {"ignore": "made"}):
            assert regime(read(rows, finished="all", **word), SEND).verdict is not None
    assert regime(read(table.assign(x_before=table.groupby("unit").x.shift())), SEND).verdict == "better"


def test_a_text_outcome_counts_its_success():
    table = tiring(200)
    labelled = read(table.assign(y=np.where(table.y > 0, "ok", "failed")), success="ok")
    assert regime(labelled, SEND) == regime(read(table.assign(y=1 * (table.y > 0))), SEND)


def test_a_flag_of_leaving_needs_the_users_word():
    table = tiring(400)
    table = table.assign(gone=(table.unit % 3 == 0) & (table.step == 2))[(table.unit % 3 > 0) | (table.step < 3)]
    assert "never has another row" in regime(read(table, finished="all"), SEND).no_verdict_reason
    assert regime(read(table, finished="all", ignore="gone"), SEND).verdict is not None


@pytest.mark.parametrize(
    "leak",
    [
        lambda t, rows, noise: noise.where(t.step < rows),
        lambda t, rows, noise: 30 * (rows + noise.groupby(t.unit).transform("first")),
        lambda t, rows, noise: np.where(rows < 4, "churn", "completed"),
    ],
    ids=["days to the next row", "tenure", "reason for leaving"],
)
def test_a_feature_that_tells_when_a_unit_leaves_voids_the_verdict(leak):
    rng, table = np.random.default_rng(0), tiring(600, steps=4)
    table = table[table.step <= rng.integers(1, 5, 601)[table.unit]]
    made = leak(table, table.groupby("unit").step.transform("max"), pd.Series(rng.random(len(table)), table.index))
    assert "'made'" in regime(read(table.assign(made=made), finished="all"), SEND).no_verdict_reason


def test_a_feature_by_which_a_protocol_sets_the_action_is_never_dropped_unasked():
    rng, table = np.random.default_rng(0), tiring(1500)
    fit = rng.integers(2, size=len(table))
    table = table.assign(fit=fit, y=2 * fit + rng.normal(size=len(fit)))
    at_one_step = np.where(table.step == 2, fit, rng.random(len(fit)) < 0.25 + 0.5 * fit)
    assert regime(read(table.assign(action=1 * at_one_step)), lb.Always(1)).verdict == "unsupported"
    worsened = table.fit.groupby(table.unit).cummax()
    on_worsening = table.assign(fit=worsened, action=worsened.groupby(table.unit).diff().fillna(worsened))
    assert "or it is a confounder" in regime(read(on_worsening), lb.Always(1)).no_verdict_reason


@pytest.mark.parametrize("persistence", [0, 0.7, 0.97, 1])
def test_a_feature_that_nearly_foretells_the_outcome_is_kept(persistence):
    rng, table = np.random.default_rng(1), tiring(1000, steps=6)
    x = persistence * table.groupby("unit").x.transform("first") + np.sqrt(1 - persistence**2) * table.x
    log = read(table.assign(x=x, y=rng.normal(x, 0.2)))
    assert (log.features, regime(log, SEND).no_verdict_reason) == (["x"], None)


def test_visits_at_their_own_times_count_in_order():
    table = tiring()
    days = pd.Series(np.random.default_rng(0).integers(20, 90, len(table))).groupby(table.unit).cumsum()
    result = lb.evaluate(read(table.assign(step=days)), {"it": SEND}, **LINEAR)
    assert ("steps_irregular" in codes(result), result.steps) == (True, 3)
    assert is_near(result.policies[0].value, 2.0, 0.2)


def test_recorded_propensities_that_the_history_contradicts_give_no_verdict():
    table = tiring()
    repeats = (table.step > 1) & (np.random.default_rng(1).random(len(table)) < 0.5)
    sticky = table.assign(action=table.action.mask(repeats, table.action.shift()))
    assert "disagree" in regime(read(sticky, propensity=0.5), SEND).no_verdict_reason
    assert regime(read(table, propensity=0.5), SEND).verdict == "better"


def test_with_one_step_the_answer_is_that_of_single_decisions():
    table = tiring(steps=1)
    plain = lb.read_log(table, action="action", outcome="y", features="x")
    assert regime(read(table), lb.Sequence(["send"])) == regime(plain, SEND)
    ours, theirs = (lb.estimate_effects(log, **LINEAR) for log in (read(table), plain))
    assert ours.lasting_effects == ours.immediate_effects == theirs.average_effects
    assert (ours.units, ours.steps) == (600, 1)


def test_carry_over_in_a_plain_log_names_the_command_that_answers(cli, saved):
    path = saved(tiring())
    plain = lb.evaluate(lb.read_log(path, action="action", outcome="y", propensity=0.5), {"it": SEND}, **LINEAR)
    (command,) = re.findall(r"logged-bandits (effects LOG .*) \(or learn\)", message(plain, "action_carries_over"))
    assert cli(*command.replace("LOG", str(path)).split(), "--effort", "quick", "--json").json["steps"] == 3


def test_scores_are_refused_by_name(cli, saved, tmp_path):
    refusal = cli("diagnose", saved(tiring(50)), *FLAGS, "--scores", tmp_path / "scores.csv").refusal
    assert "--scores does not combine with --step" in refusal
