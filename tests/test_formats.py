"""Workbooks, JSON Lines, Vowpal Wabbit's logs and Open Bandit Pipeline's arrays."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from logged_bandits.io.dsjson import dsjson_events
from logged_bandits.io.events import events_table
from logged_bandits.io.vw_text import vw_events
from tests.tables import always, codes, log_of, message
from tests.test_reading import assert_same, shop


def test_a_workbook_with_a_title_and_a_total(tmp_path):
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path) as book:
        shop().to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"], book.sheets["Data"]["B404"] = "Campaign results", "Total"
        book.book.create_sheet("Empty")
    assert_same(log_of(path), log_of(shop()))
    with pd.ExcelWriter(path, mode="a") as book:
        shop()[:5].to_excel(book, sheet_name="Notes")
    with pytest.raises(lb.InputError, match=r"'Data', 'Notes'\. Choose one with --sheet"):
        log_of(path)
    assert len(log_of(path, sheet="data")) == 400
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(lb.InputError, match="cannot be read as a workbook"):
        log_of(path)


def test_json_lines_with_numbers_that_are_sometimes_text(saved):
    text = shop().to_json(orient="records", lines=True, date_format="iso").replace('"z":3', '"z":"3"', 2)
    assert_same(log_of(saved("\ufeff" + text + "\n", "log.jsonl")), log_of(shop()))
    with pytest.raises(lb.InputError, match="line 401 is not JSON"):
        log_of(saved(text + '{"x": ', "log.jsonl"))


def vw(saved, text, format="vw"):
    return lb.read_log(saved(text, "log.vw"), format=format)


def test_cb_lines(saved):
    log = vw(
        saved, "1:2:0.4 tag|user:2 age:0.5 pro | cost\n1 3:0.5:0.2 'id |user age:3 user=Tom\n| unlabelled\n2:0:1 | \n"
    )
    assert (log.actions, log.sign, sum(log.census.dropped.values())) == (("1", "2", "3"), -1, 1)
    assert (log.sample.outcome.tolist(), log.propensity.tolist()) == ([2, 0.5, 0], [0.4, 0.2, 1])
    assert log.table.cells.select(["user^age", "user^pro", "user^user=Tom", "|cost"]).to_pylist()[:2] == [
        {"user^age": 1, "user^pro": 2, "user^user=Tom": 0, "|cost": 1},
        {"user^age": 3, "user^pro": 0, "user^user=Tom": 1, "|cost": 0},
    ]
    assert log.sample.available[1].tolist() == [True, False, True]


def test_adf_blocks_take_the_labelled_lines_position(saved):
    log = vw(saved, "shared | s\r\n| a\r\n| b\n7:1:0.5 | c\n\n\n0:0:0.25 | b\n| a\n")
    assert (log.sample.action.tolist(), log.sample.available[:, 2].tolist()) == ([2, 0], [True, False])
    assert "actions_are_positions" in codes(log)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1:1:50 | a", "line 1: the probability 50.0"),
        ("1:1:0.5 | a\n2:1 | a", "line 2: the label '2:1'"),
        ("0:1:0.5 | a", "count from 1"),
        ("1:nan:0.5 | a", "cost nan"),
        ("1:1:0.5 2:0:0.5 | a", "one outcome an event"),
        ("shared | s\n0:1:0.5 | a\n0:1:0.5 | b", "one label at most"),
        ("ccb shared | s\nccb action | a", "'ccb' example"),
        ("a,b\n1,2", "not Vowpal Wabbit text"),
        ("1 2:1:0.5 | a\n2 2:0:0.5 | b", "--eval"),
        ("1:1:0.5|f a", "reads it as a tag"),
        ("1:1:0.5\t|f a", "followed by a tab"),
        ("1:1:0.5 | at:12:30 b", "'at:12:30' is not a finite number"),
        ("1:1:0.5 |:2 a", "not a namespace"),
    ],
)
def test_what_vw_would_swallow_is_refused(text, cause, saved):
    with pytest.raises(lb.InputError, match=cause):
        vw(saved, text)


def event(**more):
    label = {"_label_cost": 0, "_label_probability": 0.2, "_labelIndex": 2, "_label_Action": 3}
    context = {"user": {"age": 3, "town": "Ayr", "_hidden": 1, "_text": "hi"}, "_multi": [{}, {}, {}]}
    return json.dumps({**label, "a": [3, 1, 2], "p": [0.2, 0.7, 0.1], "c": context, "o": [{"v": 5}], **more}) + "\n"


def test_dsjson_weights_skips_and_probabilities(saved):
    text = event(_label_cost=-1) + event(pdrop=0.9, c={}) + event(pdrop=1) + event(_skipLearn=True) + "checkpoint\n\r\n"
    log = vw(saved, text, "dsjson")
    assert always(log, 3, estimator="snips").value.value == approx(-1 / 11)
    assert log.all_propensities[0].tolist() == [0.7, 0.1, 0.2]
    assert sorted(log.features) == ["user^age", "user^hi", "user^town=Ayr"]
    assert "affects 3 rows" in message(log, "rows_dropped")
    with pytest.raises(lb.InputError, match="'_outcomes': slates"):
        vw(saved, event(_outcomes=[]), "dsjson")


def test_unnamed_features_and_tags(saved):
    log = vw(saved, "1:1:0.5 id:7|f :1 a :2 |f :3\n2:0:0.5 'at:12:30 |f :5\n")
    assert log.table.cells.select(["f^[0]", "f^[1]", "tag"]).to_pydict() == {
        "f^[0]": [4, 5],
        "f^[1]": [2, 0],
        "tag": ["id:7", "at:12:30"],
    }
    assert (log.sample.available.all(), "tag" in log.features) == (True, False)


def test_dsjson_as_services_write_it(saved):
    def about(number):
        return {"EventId": f"e{number}", "Timestamp": f"2024-01-0{number}T10:00:00.2460000Z"}

    context = {"bought": [{"price": 2}, {"price": 3}], "_multi": [{}, {}, {}]}
    text = event(**about(1), c=context) + '{"RewardValue": 1, "EventId": "e1"}\n'
    text += event(**about(2), a=[2, 0, 1], _label_Action=2) + event(**about(3), a=[307, 15, 22])
    log = lb.read_log(saved(text, "log.json"), format="dsjson", time="Timestamp")
    assert (log.sample.action.tolist(), log.sample.available.all(), len(log.actions)) == ([2, 2, 2], True, 3)
    assert log.table.cells["bought^price"].to_pylist() == [5, 0, 0]
    assert (log.table.cells["EventId"].to_pylist(), np.diff(log.time).tolist()) == (["e1", "e2", "e3"], [1, 1])
    assert ("'EventId'" in message(log, "not_a_feature"), "1 row" in message(log, "rows_dropped")) == (True, True)
    with pytest.raises(lb.InputError, match="'_label_Cost', which Vowpal Wabbit ignores"):
        vw(saved, event().replace("_label_cost", "_label_Cost"), "dsjson")


@pytest.mark.parametrize("format", ["vw", "dsjson"])
def test_random_events_are_read_as_vowpal_wabbit_reads_them(format):
    pytest.importorskip("vowpalwabbit", reason="it is installed on x86 Linux only")
    from benchmarks.vw_parser import agrees_with_vw, random_dsjson, random_vw_line

    rng = np.random.default_rng(0)
    lines = [(random_vw_line if format == "vw" else random_dsjson)(rng) for _ in range(300)]
    verdicts = {line: agrees_with_vw(line, format) for line in lines}
    assert [line for line, agrees in verdicts.items() if agrees is False] == []
    assert list(verdicts.values()).count(True) > 150


def test_the_model_says_whether_unlabelled_lines_are_events(cli, saved, tmp_path):
    blocks = "".join(f"{'0:1:0.5 ' * (i % 2)}| a:{i % 3}\n{'0:0:0.5 ' * (1 - i % 2)}| b\n\n" for i in range(200))
    lines = "".join(f"{1 + i % 2}:{i % 2}:0.5 | a\n" for i in range(200))
    for log, new, events in ((lines, "| a\n| b\n\n| a\n", 3), (blocks, "| a\n| b\n", 1)):
        cli("learn", saved(log, "log.vw"), "--format", "vw", "--effort", "quick", "--out", tmp_path)
        options = ("--format", "vw", "--out", tmp_path / "out.csv", "--json")
        assert cli("predict", tmp_path, saved(new, "new.vw"), *options).json["rows"] == events


def test_a_policy_learned_from_vw_text_reads_absent_features_as_zero(cli, saved, tmp_path):
    lines = [f"{1 + i % 2}:{int(i % 2 != i // 2 % 2)}:0.5 | {'wet' * (i // 2 % 2)} w{i % 7}\n" for i in range(400)]
    result = cli(
        "learn", saved("".join(lines), "log.vw"), "--format", "vw", "--effort", "quick", "--out", tmp_path, "--json"
    ).json
    assert (result["verdict"], result["value"]["value"]) == ("better", approx(0, abs=0.02))
    cli("predict", tmp_path, saved("| wet new\n| w3\n", "new.vw"), "--format", "vw", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").recommended_action.tolist() == [2, 1]
    assert "Leave out --action" in cli("diagnose", tmp_path / "log.vw", "--format", "vw", "--action", "a").refusal


@given(
    st.lists(
        st.lists(st.sampled_from([*"|: 12a'", "shared", "0.5", "1:1:0.5 ", "-", "inf", "²"]), max_size=8).map("".join),
        max_size=5,
    )
)
def test_any_vw_text_is_read_or_refused(lines):
    try:
        table = events_table(list(vw_events(lines, "log")), "log", [])
    except lb.InputError:
        return
    assert all(chance is None or 0 < chance <= 1 for chance in table.cells["probability"].to_pylist())


JSON = st.recursive(
    st.none() | st.integers(-2, 4) | st.floats() | st.text("a_", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["_multi", "_text", "k"]), inner),
    max_leaves=6,
)


@given(
    st.dictionaries(
        st.sampled_from(["a", "p", "c", "pdrop", "_label_cost", "_labelIndex", "_label_probability"]), JSON, max_size=2
    )
)
def test_any_dsjson_event_is_read_or_refused(changes):
    try:
        table = events_table(list(dsjson_events([event(**changes), event()], "log", [])), "log", [])
    except lb.InputError:
        return
    assert np.isfinite(table.cells["cost"].to_numpy()).all()


@pytest.mark.parametrize("positions", [1, 3])
def test_open_bandit_pipelines_formulas(positions):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    action, position, reward = (
        rng.integers(4, size=2000),
        rng.integers(positions, size=2000),
        rng.integers(2, size=2000),
    )
    feedback = {"n_rounds": 7, "n_actions": 4, "context": rng.normal(size=(2000, 2)), "action_context": np.eye(4)}
    feedback |= {
        "action": action,
        "reward": reward,
        "pscore": rng.uniform(0.2, 0.3, 2000),
        "position": position if positions > 1 else None,
    }
    policy, model = rng.dirichlet(np.ones(4), (2000, positions)).swapaxes(1, 2), rng.random((2000, 4, positions))
    weight = policy[rows, action, position] / feedback["pscore"]
    direct = np.sum(policy * model, axis=1)[rows, position]
    expected = [
        np.mean(weight * reward),
        weight @ reward / weight.sum(),
        np.mean(direct + weight * (reward - model[rows, action, position])),
    ]
    result = lb.evaluate(
        lb.read_log(feedback), {"p": policy}, estimator=["ips", "snips", "dr"], outcome_predictions=model
    )
    assert [one.value for one in result.policies[0].estimators.values()] == approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "rows", "actions"),
    [
        ("rcv1_raw_cb_small.vw", 1000, 2),
        ("cb_load.dat", 113, 7),
        ("cb_test.ldf", 2, 3),
        ("cb_adf_sm.data", 4, 4),
        ("dsjson_cb.json", 23, 4),
        ("decisionservice.json", 3, 12),
        ("no_shared_features.json", 1, 3),
    ],
)
def test_vowpal_wabbits_own_samples(name, rows, actions, cli, real_data, tmp_path):
    options = [
        "--format",
        "dsjson" if name.endswith("json") else "vw",
        "--always",
        "1",
        "--always",
        "2",
        "--estimator",
        "snips",
    ]
    result = cli("evaluate", real_data / "vw" / name, *options, "--json", "--out", tmp_path).json
    assert (result["rows"], len(result["actions"])) == (rows, actions)
    if name.startswith("rcv1"):
        assert [policy["value"]["value"] for policy in result["policies"]] == approx([0.444, 0.510], abs=5e-4)
    if name == "dsjson_cb.json":
        assert result["current_practice"]["value"] == approx(-12 / 23)


@pytest.mark.parametrize(
    ("path", "roles", "rows", "actions"),
    [
        ("nhefs/NHEFS.csv", {"action": "qsmk", "outcome": "wt82_71"}, 1566, 2),
        ("actg175/ACTG175.txt.gz", {"action": "arms", "outcome": "cd420", "propensity": 0.25}, 2139, 4),
        ("warfarin/warfarin.csv.gz", {"action": "Gender", "outcome": "Therapeutic Dose of Warfarin"}, 5524, 2),
        (
            "open_bandit/bts/men/men.csv.gz",
            {"action": "item_id", "outcome": "click", "propensity": "propensity_score"},
            10_000,
            34,
        ),
    ],
)
def test_raw_public_files_need_no_preparation(path, roles, rows, actions, real_data):
    log = lb.read_log(real_data / path, **roles)
    assert (len(log), len(log.actions)) == (rows, actions)
    assert "id_column" in codes(log)


def test_the_columns_that_give_away_death_in_intensive_care_are_named(real_data):
    log = lb.read_log(real_data / "rhc" / "rhc.csv.gz", action="swang1", outcome="dth30")
    named = {notice.column for notice in log.warnings}
    assert named >= {"t3d30", "death", "dthdte", "ptid", "...1"}
    assert not named & {"age", "aps1", "surv2md1", "cat1"}
