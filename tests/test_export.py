"""An exported policy decides as `predict` does."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

import logged_bandits as lb
from logged_bandits.base.stored import STORED_TYPES
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.exporting.features import Inputs
from logged_bandits.exporting.graph import DOUBLE, IR_VERSION, OPSETS, Graph
from logged_bandits.exporting.predictors import Scorer
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.options.declared import DIALECTS
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.tree_sql import policy_as_sql
from logged_bandits.predictors.combined import Blend
from logged_bandits.tables.table import Table

pytestmark = [pytest.mark.usefixtures("shared_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]

ROOT = Path(__file__).parents[1]
TOWNS = ["Zürich", "St. John's", "Straße 1", "7", "Na", "a\\b"]
ACTIONS = np.array(["none", "it's 10% off", "café"])
QUICK = {"effort": "quick", "quiet": True}


def shop(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    x, town, days = rng.normal(size=rows), rng.integers(len(TOWNS), size=rows), rng.uniform(0, 900, rows)
    member, ok = rng.random(rows) < 0.4, rng.random(rows) < 0.8
    action = rng.integers(np.where(ok, 3, 2))
    effects = np.c_[0 * x, 2 * (x > 0) * (days > 400) - 0.7, 2 * np.isin(town, [0, 2, 4]) + member - 1.5]
    return pd.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.1, np.nan, x),
            'the "spend"': rng.lognormal(0, 1.5, rows),
            "town": np.where(rng.random(rows) < 0.05, None, np.array(TOWNS)[town]),
            "member": member,
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta((days * 86400).round(), "s"),
            "price": rng.uniform(0.5, 1.5, rows).round(2),
            "ok_café": np.where(ok, "yes", "no"),
            "action": ACTIONS[action],
            "y": x + effects[np.arange(rows), action] + rng.normal(0, 0.5, rows),
        }
    )


def log_of(table=None, **options):
    roles = {"action": "action", "outcome": "y", "available_prefix": "ok_", "randomised": True}
    return lb.read_log(shop() if table is None else table, **roles | options)


def messy(rows=600, seed=1):
    """New cases, with gaps, wild numbers, new levels, and the old ones in other spellings."""
    rng, cases = np.random.default_rng(seed), shop(rows, seed).drop(columns=["action", "y"])
    respelt = ["ZÜRICH ", "zu\u0308rich", "st.\u00a0 john's", "STRASSE  1", "\uff17", "7.00", "NA", "na", " ", "Bern"]
    for column, values in {"x": [np.inf, 1e12, -40], 'the "spend"': [np.nan, -np.inf, 0], "town": respelt}.items():
        cases[column] = cases[column].mask(rng.random(rows) < 0.3, pd.Series(rng.choice(values, rows)))
    cases["ok_café"] = cases["ok_café"].map(lambda one: rng.choice({"yes": ["Y", "1.0"], "no": ["False", "0"]}[one]))
    return cases.assign(joined=cases.joined.mask(rng.random(rows) < 0.1))


def feeds(session, cases):
    def column(one):
        values = cases[one.name]
        if one.type == "tensor(double)":
            return values.to_numpy(float)
        return np.array(["" if pd.isna(value) else str(value) for value in values], object)

    return {one.name: column(one)[:, None] for one in session.get_inputs()}


def served(policy, cases, folder, **options):
    lb.export(policy, folder / "policy.onnx", **options)
    onnx.checker.check_model(folder / "policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return session.run(None, feeds(session, cases))


def run(build, encoder, cases):
    """The values of one tensor, which `build` makes from the encoded features."""
    inputs = Inputs(graph := Graph.beside(encoder.names))
    output = onnx.helper.make_tensor_value_info(build(inputs.encoded(encoder)).name, DOUBLE, None)
    given = [onnx.helper.make_tensor_value_info(name, kind, ["n", 1]) for name, kind in inputs.kinds.items()]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "part", given, [output], graph.constants),
        opset_imports=[onnx.helper.make_opsetid(*one) for one in OPSETS.items()],
        ir_version=IR_VERSION,
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, feeds(session, cases))[0]


def check_twin(policy, cases, folder):
    """Scores are compared too, since a small error in them would seldom change a decision."""
    x = policy.encoder.transform(Table.of(cases))[0]
    scores = run(lambda tensor: Scorer(tensor, x.shape[1]).of(policy.rule.scorer), policy.encoder, cases)
    np.testing.assert_allclose(scores, policy.rule.scorer.predict(x), rtol=1e-7, atol=1e-9)
    found = policy.recommender.recommend(Table.of(cases))
    is_clear = np.diff(np.sort(found.rewards.values.clip(min=-1e300))[:, -2:])[:, 0] > 1e-6
    assert is_clear.mean() > 0.9
    assert (served(policy, cases, folder)[0] == found.named(found.ranked[:, 0]).to_numpy(False))[is_clear].all()


def tiered(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("method", tiered(LEARNERS, ("outcome", "linear", "tree")))
def test_every_learners_policy_decides_alike(method, tmp_path):
    policy = LEARNERS[method](effort="quick").fit(log_of()).policy_
    assert len(set(policy.predict(messy()))) == 3
    for seed in (1, 2):
        check_twin(policy, messy(seed=seed), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("method", EFFECT_LEARNERS)
def test_every_effect_model_decides_alike(method, tmp_path):
    check_twin(EFFECT_LEARNERS[method](effort="quick").fit(log_of()).model_, messy(), tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"cost": {"café": "price", "it's 10% off": 0.5}, "budget": 0.2, "capacity": {"café": 0.1}},
        {"cautious": True},
        {"cautious": True, "method": "tree"},
        {"decide_on": []},
        pytest.param({"effort": "normal"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_prices_and_caution_are_exported(options, tmp_path):
    policy = lb.learn_policy(log_of(), **{"method": "outcome", "refit": False, **QUICK, **options}).policy
    if policy.features:
        check_twin(policy, messy(), tmp_path)
    assert (served(policy, messy(20), tmp_path)[0] == policy.predict(messy(20))).all()


def test_the_saved_models_of_every_release_are_exported_or_refused_by_name(tmp_path):
    for path in ROOT.glob("tests/formats/*/*.zip"):
        policy = lb.load(path)
        if isinstance(policy.rule, Rule):
            cases = lb.read_table(path.parent / "cases.csv")
            (actions, *_), allowed = (
                served(policy, cases, tmp_path),
                policy.recommender.recommend(Table.of(cases)).probabilities,
            )
            chances = np.c_[allowed, ~allowed.any(axis=1)]
            places = pd.Index([*policy.actions, policy.deferral]).get_indexer(actions)
            assert (places >= 0).all(), path
            assert chances[np.arange(len(cases)), places].all(), path
        else:
            with pytest.raises(lb.InputError, match=r"This is a (model of a catalogue|model of doses|regime)"):
                lb.export(path, tmp_path / "policy.onnx")


def test_every_stored_predictor_has_a_twin():
    ours = {kind for kind in STORED_TYPES.values() if kind.__module__.startswith("logged_bandits.predictors")}
    twins = {Blend, *vars(Scorer)["scores"].dispatcher.registry}  # A blend is fused first.
    assert {kind for kind in ours if hasattr(kind, "predict")} <= twins


_LABELS = st.text(" \t\u00a0aAsSßẞiIİ\u0131\u017f.,01\uff11ﬁfeé\u0301kg\u212aΣσς㎏-|(\\NA/", max_size=6)


@given(st.lists(_LABELS, min_size=1, max_size=6), st.data())
def test_labels_are_read_alike_in_any_spelling(labels, data):
    encoder = Encoder((Feature.fit(Table.of({"c": labels * 2}), "c", "category"),))
    forms = [str.upper, str.casefold, str.title, " {}\n".format, "{}.0".format]
    cases = pd.DataFrame({"c": [*labels, *(form(one) for one in labels for form in forms), data.draw(_LABELS)]})
    if encoder.columns:
        np.testing.assert_array_equal(run(lambda x: x, encoder, cases), encoder.transform(Table.of(cases))[0])


@given(st.datetimes(pd.Timestamp("1700-01-01"), pd.Timestamp("2200-01-01")))
def test_dates_are_read_alike(moment):
    encoder = log_of(shop(60), features="joined").encoder
    times = [moment.isoformat(mark, spec) for mark in "T " for spec in ("minutes", "seconds", "milliseconds")]
    zoned = [time + zone for time in times for zone in ("", "Z", "+05:30", "-11:00")]
    cases = pd.DataFrame({"joined": [moment.date().isoformat(), "", *zoned]})
    np.testing.assert_array_equal(run(lambda x: x, encoder, cases), encoder.transform(Table.of(cases))[0])


@pytest.fixture(scope="module")
def tree():
    policy = lb.TreePolicy(depth=3, time_limit=2, effort="quick").fit(log_of()).policy_
    assert all(name in policy_as_sql(policy) for name in ('"x"', "town", "joined"))
    return policy


def test_a_case_that_cannot_be_read_gets_no_action(tree, tmp_path):
    cases = shop(4).assign(joined=["2024-02-29", "2023-02-29", "03/04/2024", ""], ok_café=["1", "1", "1", "perhaps"])
    assert (served(tree, cases, tmp_path)[0] == "").tolist() == [False, True, True, True]


def test_a_policy_that_mixes_actions_keeps_to_its_limit(tmp_path):
    policy = lb.learn_policy(log_of(features="member"), capacity={"café": 0.1}, refit=False, **QUICK).policy
    cases = shop(20_000, seed=3)
    actions, probabilities = served(policy, cases, tmp_path)
    np.testing.assert_allclose(probabilities[:20], policy.probabilities(cases[:20]), atol=1e-5)
    limited = probabilities[:, policy.actions.index("café")]
    assert np.any(np.abs(limited - 0.5) < 0.4)
    assert limited.mean() == pytest.approx(0.1, abs=0.01)
    assert np.mean(actions == "café") == pytest.approx(limited.mean(), abs=0.012)  # Six standard errors.


def test_an_export_can_close_actions(tree, tmp_path):
    cases = messy().assign(**{f"may {one}": np.arange(600) % 3 != place for place, one in enumerate(ACTIONS)})
    cases = cases[cases["ok_café"].isin(["Y", "1.0"])]
    for options in ({"bar": "CAFÉ"}, {"allowed_prefix": "may "}):
        expected = tree.predict(cases, **options)
        assert (expected != tree.predict(cases)).any()
        assert (served(tree, cases, tmp_path, **options)[0] == expected).all()
        lb.export(tree, tmp_path / "tree.sql", dialect="duckdb", **options)
        assert (duckdb.from_df(cases).project((tmp_path / "tree.sql").read_text()).df().iloc[:, 0] == expected).all()


def test_the_words_of_a_text_are_exported(tmp_path):
    table, rng = shop(), np.random.default_rng(0)
    words = [" ".join(rng.choice(["Straße", "sale", "x2", "na", "the", "on", "für", "big"], 3)) for _ in table.index]
    table = table.assign(note=[f"{one} no. {row}" for row, one in enumerate(words)])
    table["y"] += 9 * (table.action == "none") * (table.note.str.contains("sale") - 0.5)
    policy = lb.TreePolicy(depth=1, effort="quick").fit(log_of(table, features="note,x")).policy_
    cases = shop(8).assign(note=["SALE!", "wholesale", "a\nsale,x", "STRASSE-FU\u0308R", "NA", "na", None, "x2_sale"])
    np.testing.assert_array_equal(run(lambda x: x, policy.encoder, cases), policy.encoder.transform(Table.of(cases))[0])
    assert (served(policy, cases, tmp_path)[0] == "none").tolist() == [1, 0, 1, 0, 0, 0, 0, 1]
    with pytest.raises(lb.InputError, match="reads the words of 'note'"):
        lb.export(policy, tmp_path / "tree.sql", dialect="duckdb")


def test_node_serves_the_file(tree, tmp_path):
    if not (modules := os.environ.get("LOGGED_BANDITS_NODE_MODULES")):
        pytest.skip("no onnxruntime-node; .ci/run installs it, or set LOGGED_BANDITS_NODE_MODULES to its folder")
    cases = messy(50).replace([np.inf, -np.inf], np.nan)
    lb.export(tree, tmp_path / "policy.onnx")
    (tmp_path / "cases.json").write_text(cases.to_json(orient="records", date_format="iso", double_precision=15))
    script = (ROOT / "docs/how-to/export.md").read_text().split("```js\n")[1].split("```")[0]
    (tmp_path / "serve.js").write_text(script)
    node = subprocess.run(
        ["node", "serve.js"], cwd=tmp_path, env=os.environ | {"NODE_PATH": modules}, capture_output=True
    )
    assert json.loads(node.stdout or "null") == tree.predict(cases).tolist(), node.stderr


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_trees_sql_decides_alike(dialect, tree, tmp_path):
    """SQLite and DuckDB run their own. That of a warehouse is parsed as such, and run as DuckDB's."""
    cases = messy()
    cases = cases[~cases.town.isin(["\uff17", "STRASSE  1"])]  # Spellings that only DuckDB and PostgreSQL match.
    lb.export(tree, tmp_path / "tree.sql", dialect=dialect)
    query = f"SELECT {(tmp_path / 'tree.sql').read_text()} FROM cases"
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            cases.to_sql("cases", connection)
            found = connection.execute(query).fetchall()
    else:
        if dialect not in ("duckdb", "postgres"):
            query = re.sub(r"CONVERT\((`.*?`) USING utf8mb4\) COLLATE utf8mb4_bin", r"CAST(\1 AS CHAR)", query)
            query = re.sub(r"X'0([01])'", r"CHAR(\1)", query)
            query = query.replace("Nullable(DateTime64(3))", "TIMESTAMP")  # sqlglot cannot translate these.
            (query,) = sqlglot.transpile(query, dialect, "duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
        with duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            connection.register("cases", cases)
            found = connection.execute(query).fetchall()
    assert [label for (label,) in found] == tree.predict(cases).tolist()


def stump(values, chosen, **options):
    """A tree that gives `b` to the cases with the chosen value."""
    rng = np.random.default_rng(0)
    x, is_b = np.array(values, object)[rng.integers(len(values), size=400)], rng.random(400) < 0.5
    table = pd.DataFrame({"x": x, "action": np.where(is_b, "b", "a"), "y": 1.0 * (is_b == (x == chosen))})
    log = lb.read_log(table, action="action", outcome="y", features="x", propensity=0.5, **options)
    return lb.TreePolicy(depth=1, effort="quick").fit(log).policy_


@pytest.mark.parametrize(
    ("values", "chosen", "alike", "unlike"),
    [
        ([1, 2, 20], 2, ["2.00", "2.0E0", "2.000000000000000000"], ["20", "20.00", "2.01"]),
        ([0.5, 1.5, 15], 1.5, ["1.50", "1.5E0"], ["15.0", "1.05"]),
        ([1, 20000002, 3], 20000002, ["2.0000002E7"], ["2.0000002"]),
        (["1.1", "1.10", "2b"], "1.1", ["1.1"], ["1.10"]),
        (["20", "2E1", "3b"], "20", ["20"], ["2E1"]),
        (["İzmir", "Ankara", "Bursa"], "İzmir", ["İZMIR"], ["Izmir"]),
    ],
)
def test_a_category_is_known_however_a_warehouse_prints_it(values, chosen, alike, unlike, tmp_path):
    lb.export(stump(values, chosen, categorical="x"), tmp_path / "tree.sql", dialect="sqlite")
    query = f"SELECT {(tmp_path / 'tree.sql').read_text()} FROM (SELECT ? AS x)"
    with closing(sqlite3.connect(":memory:")) as connection:
        found = [connection.execute(query, [cell]).fetchone()[0] for cell in (*alike, *unlike)]
    assert found == ["b"] * len(alike) + ["a"] * len(unlike)


def test_a_word_among_numbers_is_a_gap_in_sql_too(tmp_path):
    policy = stump([*map(str, range(20)), "unknown"], "0")
    lb.export(policy, tmp_path / "tree.sql", dialect="sqlite")
    query, cells = f"SELECT {(tmp_path / 'tree.sql').read_text()} FROM (SELECT ? AS x)", ["unknown", "0", "-.5", "17"]
    with closing(sqlite3.connect(":memory:")) as connection:
        found = [connection.execute(query, [cell]).fetchone()[0] for cell in cells]
    assert found == policy.predict({"x": cells}).tolist() == ["a", "b", "b", "a"]


def test_a_label_is_no_variable_of_spark(tmp_path):
    lb.export(stump(["${a}", "b", "c"], "${a}"), tmp_path / "tree.sql", dialect="spark")
    assert r"'\u0024{a}'" in (tmp_path / "tree.sql").read_text()


def test_what_cannot_be_exported_is_refused_by_name(tree, cli, tmp_path, monkeypatch):
    lb.learn_policy(log_of(), method="linear", refit=False, **QUICK).save(tmp_path)

    def refusal(name, *options):
        return cli("export", tmp_path, "--out", tmp_path / name, *options).refusal

    assert "Only a tree" in refusal("a.sql", "--dialect", "BigQuery")
    assert "needs --dialect" in refusal("a.sql")
    assert "'oracle' is not known" in refusal("a.sql", "--dialect", "oracle")
    assert "no effect" in refusal("a.onnx", "--dialect", "duckdb")
    assert "must end in .onnx or .sql" in refusal("model.zip")
    assert "x: double, a number" in cli("export", tmp_path, "--out", tmp_path / "a.onnx").out
    in_units = shop().assign(x=lambda table: table.x.map("{:.2f} kg".format, na_action="ignore"))
    policy = lb.TreePolicy(effort="quick").fit(log_of(in_units, features="x")).policy_
    with pytest.raises(lb.InputError, match="'x' held numbers with a unit"):
        lb.export(policy, tmp_path / "a.sql", dialect="snowflake")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "logged-bandits[export]" in refusal("b.onnx")
    assert not list(tmp_path.glob("*.sql"))
