"""Output is never stale, an input or more open than before; a model is checked before use; failures are messages."""

import json
import os
import re
import stat
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import logged_bandits as lb
from logged_bandits.base.merging import sorted_union
from logged_bandits.effects.gp import Posterior
from tests.tables import ROLES, log_of, noisy_t, streaming, table_t, visits

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/formats/1"
QUICK = (*ROLES, "--propensity", "p", "--effort", "quick")


def test_a_new_model_takes_the_old_ones_sql_away_and_an_evaluation_keeps_both(cli, saved, tmp_path):
    log, out = saved(table_t()), tmp_path / "out"
    cli("learn", log, *QUICK, "--method", "tree", "--out", out)
    assert "from an earlier run" in cli("evaluate", log, *QUICK, "--policy", out / "model.zip", "--out", out).err
    assert (out / "rules.sql").exists()
    cli("learn", log, *QUICK, "--out", out)
    assert sorted(path.name for path in out.iterdir()) == ["model.zip", "report.html", "result.json"]


def test_no_input_is_replaced(cli, saved, tmp_path):
    cases = (FIXTURES / "cases.csv").read_bytes()
    first, _ = saved(cases, "in1.csv"), saved(cases, "in2.csv")
    (tmp_path / "link.csv").symlink_to(first)
    for out in (first, tmp_path / "link.csv"):
        assert "is an input" in cli("predict", FIXTURES / "tree.zip", tmp_path / "in*.csv", "--out", out).refusal
    assert first.read_bytes() == cases
    log = saved(table_t().to_json(orient="records", lines=True), "result.json")
    assert "is an input" in cli("diagnose", log, *QUICK, "--out", tmp_path).refusal


def test_a_link_is_written_through(cli, saved, tmp_path):
    (tmp_path / "latest.csv").symlink_to(real := saved("earlier", "real.csv"))
    cli("predict", FIXTURES / "tree.zip", FIXTURES / "cases.csv", "--out", tmp_path / "latest.csv")
    assert "recommended_action" in real.read_text()


@pytest.mark.skipif(os.name != "posix", reason="it has no such permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_permissions(mode, cli, saved):
    (out := saved("earlier", "out.csv")).chmod(mode)
    cli("predict", FIXTURES / "tree.zip", FIXTURES / "cases.csv", "--out", out)
    assert ("recommended_action" in out.read_text(), stat.S_IMODE(out.stat().st_mode)) == (True, mode)


def test_a_place_that_cannot_be_made_is_refused_before_the_log_is_read(cli, tmp_path):
    (tmp_path / "broken").symlink_to(tmp_path / "absent")
    for out in (tmp_path / ("x" * 300) / "out", tmp_path / "broken/out"):
        assert "--out" in cli("learn", tmp_path / "no log.csv", *ROLES, "--out", out).refusal


def with_member(model, name, change, folder):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(folder / "changed.zip", "w") as new:
        name = next(member for member in old.namelist() if member.startswith(name))
        text = change(old.read(name).decode())
        assert text != old.read(name).decode()
        for member in old.namelist():
            new.writestr(member, text if member == name else old.read(member))
    return folder / "changed.zip"


def substituting(pattern, new):
    return lambda text: re.sub(pattern, new, text, count=1)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[:-20],
        substituting(r"split_feature=\d", "split_feature=9"),
        substituting(r"left_child=1", "left_child=0"),
        substituting(r"num_leaves=\d", "num_leaves=9"),
        substituting(r"decision_type=2", "decision_type=1"),
        substituting(r"tree_sizes=\d", "tree_sizes=9"),
    ],
)
def test_damaged_boosted_trees_never_reach_lightgbm(change, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(lb.InputError, match=r"is damaged.*boosted trees"):
        lb.load(with_member(FIXTURES / "cautious.zip", "texts", change, tmp_path))


@pytest.mark.parametrize(
    ("pattern", "new"),
    [
        (r'"left": \d', '"left": 99'),
        (r'"left": \d', '"left": -1'),
        (r'"left": \d', '"left": 0.5'),
        (r'"threshold": [^,]+', '"threshold": NaN'),
        (r'"missing_goes_left": \w+', '"missing_goes_left": "no"'),
        (r'"sign": -?1', '"sign": 0'),
    ],
)
def test_an_impossible_tree_is_refused(pattern, new, tmp_path):
    with pytest.raises(lb.InputError, match="is damaged"):
        lb.load(with_member(FIXTURES / "tree.zip", "model.json", substituting(pattern, new), tmp_path))


def test_any_change_to_a_model_of_today_is_noticed(tmp_path):
    lb.learn_policy(log_of(table_t()), method="tree", effort="quick").save(tmp_path)
    respaced = with_member(tmp_path / "model.zip", "model.json", lambda text: json.dumps(json.loads(text)), tmp_path)
    assert lb.load(respaced).features == ["x", "z"]
    change = substituting(r'"threshold": [^,]+', '"threshold": 7.5')
    with pytest.raises(lb.InputError, match="changed after it was saved"):
        lb.load(with_member(tmp_path / "model.zip", "model.json", change, tmp_path))


@pytest.mark.slow
def test_a_reader_that_leaves_early_causes_no_traceback(saved):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "logged_bandits", "evaluate", saved(table_t()), *QUICK, "--always", "A"]
    done = subprocess.run([*command, "--estimator", "ips"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.parametrize("change", [lambda table: table.assign(y=-table.y), lambda table: table[["y"]]])
def test_a_file_that_is_rewritten_between_passes_is_refused(name, change, saved):
    with streaming():
        log = log_of(saved(visits(), name))
        assert len(log) == 3000
        saved(change(visits()), name)
        with pytest.raises(lb.InputError, match="changed while"):
            lb.evaluate(log, {"b": lb.Always("b")}, effort="quick")


@pytest.mark.slow
@pytest.mark.parametrize(("column", "limit", "beyond"), [("p", 1e-30, 1e-200), ("y", 1e30, 1e200), ("w", 1e12, 1e20)])
def test_extreme_numbers_are_answered_up_to_a_limit_and_refused_beyond(column, limit, beyond, cli, saved):
    def run(command, value):
        table = noisy_t().assign(w=1.0)
        table.loc[[3, 6], column] = value
        return cli(*command, saved(table), *QUICK, "--weight", "w", "--json")

    assert "row 4" in run(["learn"], beyond).refusal
    for command in (["learn"], ["effects"], ["diagnose"], ["evaluate", "--always", "A"]):
        assert run(command, limit).json["rows"] == 400


def test_one_case_as_a_dict_gets_a_message():
    with pytest.raises(lb.InputError, match=r"put each value in a list, as in \{'x': \['north'\]\}"):
        lb.load(FIXTURES / "tree.zip").predict({"x": "north"})


@pytest.mark.slow
def test_a_tree_is_found_where_nothing_can_be_cached():
    script = """
import numba.core.caching, numpy as np, logged_bandits as lb
numba.core.caching.CacheImpl._locator_classes = []
x = np.arange(8.0)[:, None]
print(lb.best_tree(x, np.eye(2)[[0, 0, 1, 1, 0, 0, 1, 1]]).total)
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) == 8


def test_without_jax_and_numba_only_their_methods_are_refused(saved):
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("jax", "optax", "numba"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import logged_bandits as lb
from logged_bandits import *
log = lb.read_log({str(saved(noisy_t()))!r}, action="action", outcome="y", propensity="p")
lb.NetworkPolicy.fewest_rows_in_auto = 0
lb.NetworkPolicy.rivals_our_model = True
print([one.note for one in lb.learn_policy(log, refit=False).candidates if one.method == "network"])
for ask, method in ((lb.learn_policy, "poem"), (lb.learn_policy, "tree"), (lb.estimate_effects, "cfr")):
    try:
        ask(log, method=method, effort="quick")
    except lb.InputError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.findall(r"needs (a library|\w+)", printed) == ["a library", "jax", "numba", "jax"]


def test_an_intel_mac_is_not_asked_for_jax():
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64", "python_version": "3.12"}
    found = {one.name: one.specifier for one in wanted if not one.marker or one.marker.evaluate(mac)}
    assert (found.keys() & {"jax", "optax"}, "0.63" in found["numba"]) == (set(), False)


@pytest.mark.slow
def test_an_effect_model_is_small_and_its_intervals_are_no_narrower_for_it(tmp_path, monkeypatch):
    table = visits(900)
    log = log_of(table, features="x,site,w")
    result = lb.estimate_effects(log, effort="quick")
    result.save(tmp_path)
    assert (tmp_path / "model.zip").stat().st_size < 1_000_000
    small = lb.CausalGP(effort="quick").fit(log).model_.effect_interval(table)
    monkeypatch.setattr(Posterior, "compressed", lambda _, explained: explained)
    whole = lb.CausalGP(effort="quick").fit(log).model_.effect_interval(table)
    ratio = (small[1] - small[0]) / (whole[1] - whole[0])
    assert (ratio.min() > 0.999, ratio.mean() < 1.005, ratio.max() < 1.1) == (True, True, True)


def test_clusters_merge_as_by_a_union_and_keep_their_ids_in_any_spelling():
    rng = np.random.default_rng(0)
    first, second = (np.unique(rng.integers(-500, 500, size)) for size in (300, 700))
    assert sorted_union(first, second).tolist() == np.union1d(first, second).tolist()
    table = visits()
    plain = log_of(table, cluster="person")
    assert len(set(plain.unit)) == table.person.nunique()
    table.loc[0, "person"] = f" {table.person[0].upper()}"  # So that all are read by the slower rules.
    assert log_of(table, cluster="person").unit.tolist() == plain.unit.tolist()
