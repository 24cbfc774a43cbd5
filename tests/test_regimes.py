"""Learning a regime, and serving it."""

import re
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.sequence_designs import BEST, DESIGNS, of_policy
from tests.sequence_logs import FLAGS, LINEAR, QUICK, read, regime, tiring
from tests.tables import codes

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is unlike the log")


@pytest.fixture(scope="module")
def learned():
    return lb.learn_policy(read(tiring(1000), propensity=0.5), **QUICK)


def test_a_regime_weighs_what_an_action_costs_later(learned):
    """Sending pays above x = -0.5 while a step is still to come, and above -1 at the last."""
    cases = tiring(50, seed=1).assign(x=-0.75)
    sends = np.mean(learned.policy.predict(cases).reshape(-1, 3) == "send", axis=0)
    assert sends[:2].mean() < 0.5 < sends[2]
    assert (learned.verdict, learned.follow, learned.test, learned.holdout_units) == ("better", 1, "forward", 800)
    assert learned.gain.low < 2.48 - 1 < learned.gain.high


def test_minimising_the_negated_outcome_learns_the_same(learned):
    table = tiring(1000)
    other = lb.learn_policy(read(table.assign(y=-table.y), propensity=0.5, minimize=True), **QUICK)
    assert np.mean(other.policy.predict(table.assign(y=-table.y)) == learned.policy.predict(table)) > 0.97
    assert other.gain.value == approx(learned.gain.value, abs=0.1)


def test_the_answer_does_not_depend_on_the_threads():
    one, two = (lb.learn_policy(read(tiring(150, 5)), threads=count, **QUICK).to_dict() for count in (1, 2))
    assert one == two


def test_a_tree_prints_a_rule_for_each_step_that_may_read_the_past():
    table = tiring(1000, 2)
    repeats = (table.action == table.action.shift()) & (table.step == 2)
    result = lb.learn_policy(read(table.assign(y=table.y + 9 * repeats)), method="tree", depth=1, **QUICK)
    first, second = result.rules.split("Step 2")
    assert first.startswith("Step 1")
    assert re.search(r"If previous action is (send|wait): \1", second)
    assert (result.test, result.refit) == ("split", False)


def test_decide_and_a_saved_model_give_the_actions_and_draws_of_predict(learned, tmp_path):
    learned.save(tmp_path)
    cases = tiring(30, seed=1)
    found = learned.policy.predict(cases, explore=0.4)
    shuffled = cases.sample(frac=1, random_state=0)
    assert lb.load(tmp_path).predict(shuffled, explore=0.4).action.tolist() == found.action[shuffled.index].tolist()
    rows = cases.to_dict("records")
    for at, row in enumerate(rows):
        decision = learned.policy.decide({"x": row["x"]}, 0.4, row["unit"], history=rows[at + 1 - row["step"] : at])
        assert decision == (found.action[at], approx(found.probability[at]))


def test_a_rows_action_does_not_depend_on_its_own_outcome_or_on_later_rows(learned):
    cases = tiring(100, seed=1)
    whole = learned.policy.predict(cases)
    assert learned.policy.predict(cases.loc[cases.step == 1, ["unit", "step", "x"]]).tolist() == whole[::3].tolist()
    so_far = cases[cases.step < 3].assign(action=cases.action.where(cases.step == 1), y=cases.y.where(cases.step == 1))
    assert learned.policy.predict(so_far).tolist() == whole[cases.step < 3].tolist()


def test_written_probabilities_hold_given_the_history(learned):
    cases = tiring(4000, seed=1)
    found = learned.policy.predict(cases, explore=0.3)
    explored = (found.action != learned.policy.predict(cases)).reshape(-1, 3)
    chance = np.where(explored, found.probability.reshape(-1, 3), 1 - found.probability.reshape(-1, 3))
    for earlier in (explored[:, 0], ~explored[:, 0]):
        assert explored[earlier, 1].mean() == approx(chance[earlier, 1].mean(), abs=0.045)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t[t.step > 1], "not the log's first step"),
        (lambda t: t[t.step != 2], "skips a step"),
        (lambda t: t.assign(action=t.action.mask(t.index == 3)), "Unit '2' has no known action"),
        (lambda t: t.assign(y=t.y.mask(t.index == 3)), "Unit '2' has no 'y'"),
        (lambda t: t.drop(columns="unit"), "no column 'unit'"),
    ],
)
def test_an_incomplete_history_is_refused(change, words, learned):
    with pytest.raises(lb.InputError, match=words):
        learned.policy.predict(change(tiring(5)))


def test_an_outcome_that_the_log_never_had_is_named_when_serving():
    table = tiring(200).assign(y=lambda rows: np.where(rows.y > 0, "ok", "fail"))
    policy = lb.learn_policy(read(table, success="ok"), follow=1, holdout=0.3, **QUICK).policy
    with warnings.catch_warnings(action="error"):
        policy.predict(table[:3].assign(y=["OK", "fail", None]))
    with pytest.warns(UserWarning, match="'y' holds '1'"):
        policy.predict(table[:3].assign(y=["1", "fail", None]))


def test_a_regime_learned_on_quarters_serves_units_that_begin_later():
    table = tiring(200).assign(step=lambda rows: "2024Q" + rows.step.astype(str))
    policy = lb.learn_policy(read(table), follow=1, holdout=0.3, **QUICK).policy
    assert list(policy.predict(table.assign(step=table.step.str.replace("2024", "2025")))) == list(
        policy.predict(table)
    )


def test_a_later_step_is_not_decided_without_its_history(learned):
    with pytest.raises(lb.InputError, match="not the log's first step"):
        learned.policy.decide({"x": 0, "step": 3})


def test_a_regime_is_judged_only_on_new_sequences(learned):
    assert "learned from rows of this log" in regime(read(tiring(1000)), learned.policy).no_verdict_reason
    assert regime(read(tiring(1000, seed=1)), learned.policy).verdict == "better"
    with pytest.raises(lb.InputError, match="That model is a regime"):
        regime(lb.read_log(tiring(50), action="action", outcome="y"), learned.policy)


def test_the_served_file_is_the_next_log(learned, cli, saved, tmp_path):
    learned.save(tmp_path)
    with pytest.warns(UserWarning, match="learned for 3 steps"):
        learned.policy.predict(tiring(5, 4))
    done = cli("predict", tmp_path, saved(tiring(20)), "--explore", 0.2, "--out", tmp_path / "out.csv", "--json").json
    assert done["log_options"] == ["--action", "chosen_action", *FLAGS[2:]]


def in_states(units, seed=0):
    """A walk on 6 states that ends at either side, and earns 1 at the top. In each, one action climbs."""
    rng = np.random.default_rng(seed)
    unit, state, rows = np.arange(units), rng.integers(1, 7, units), []
    while len(unit):
        action = rng.integers(3, size=len(unit))
        after = state + np.where(rng.random(len(unit)) < np.where(action == state % 3, 0.8, 0.35), 1, -1)
        columns = {"unit": unit, "step": len(rows) + 1, "x": np.sin(state), "action": action, "y": 1 * (after == 7)}
        rows.append(pd.DataFrame(columns))
        unit, state = unit[after % 7 > 0], after[after % 7 > 0]
    return pd.concat(rows)


def test_repeating_states_are_solved_as_a_table():
    result = lb.learn_policy(read(in_states(1000), finished="all", propensity=1 / 3), **QUICK)
    states = np.arange(1, 7)
    with pytest.warns(UserWarning, match="was not tested"):
        chosen = result.policy.predict({"unit": states, "step": [1] * 6, "x": np.sin(states)})
    assert (result.method, result.verdict, chosen.tolist()) == ("state-table", "better", (states % 3).tolist())


def test_states_that_hide_a_carry_over_are_not_solved_as_a_table():
    table = tiring(500, 6).assign(x=lambda rows: rows.x.round().clip(-1, 1))
    assert lb.learn_policy(read(table, propensity=0.5), holdout=0.3, **LINEAR).method != "state-table"


def test_a_model_holds_no_units_own_date(tmp_path):
    table = tiring(200)
    table["step"] += 19_000 + np.where(table.unit == 1, 777, 0)
    result = lb.learn_policy(read(table), holdout=0.3, **QUICK)
    result.save(tmp_path)
    with zipfile.ZipFile(tmp_path / "model.zip") as model:
        assert not any(np.float64(19_778).tobytes() in model.read(name) for name in model.namelist())
    assert "steps_staggered" in codes(result)


@pytest.mark.slow
@pytest.mark.parametrize("name", BEST)
def test_most_of_the_attainable_gain_is_won(name):
    design = DESIGNS[name]
    result = lb.learn_policy(lb.read_log(design.table(0), **design.roles), quiet=True)
    best, ours, practice = (design.worth(one, units=10_000) for one in (BEST[name], of_policy(result.policy), None))
    assert (ours - practice) / (best - practice) > 0.93
    assert (result.verdict, result.follow) == ("better", 1)


@pytest.mark.slow
def test_a_tiring_message_is_sent_far_less_and_the_headline_says_what_was_tested():
    design = DESIGNS["Fatigue"]
    result = lb.learn_policy(lb.read_log(design.table(0), **design.roles), quiet=True)
    assert (result.verdict, result.action_shares["1"] < 0.25, result.follow < 0.5) == ("better", True, True)
    assert "tested only in part" in " ".join(str(result).split())


@pytest.mark.slow
def test_the_demo_corrects_the_naive_answer(cli):
    demo = cli("demo", "visits", "--json").json["demo"]
    for one in demo["treatments"]:
        assert one["adjusted"]["low"] < one["truth"] < one["adjusted"]["high"]
        assert abs(one["naive"] - one["truth"]) > 10
    assert demo["true_policy_value"] > max(one["truth"] for one in demo["treatments"])
