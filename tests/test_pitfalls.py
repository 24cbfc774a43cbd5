"""Faults of similar libraries that no other test file covers."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from tests.tables import ROLES, always, log_of, noisy_t, table_t


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels", [("no offer", "10% off"), (3, 1_000_000), (0, 1), (False, True), ("no", "yes"), (2.5, 1.0)]
)
def test_any_two_labels_give_the_same_numbers_and_come_back_as_they_were(labels):
    table = noisy_t().assign(action=lambda t: t.action.map(dict(zip("AB", labels, strict=True))))
    plain, renamed = (lb.learn_policy(log_of(rows), effort="quick") for rows in (noisy_t(), table))
    assert renamed.value.value == approx(plain.value.value, abs=1e-6)
    chosen = renamed.policy.predict({"x": [0, 1], "z": [3, 3]}).tolist()
    assert (chosen, type(chosen[0])) == (list(labels), type(labels[0]))


def test_identical_policy_columns_do_not_affect_each_other():
    table = table_t().assign(**dict.fromkeys("abcd", np.where(table_t().x, "B", "A")))
    together = lb.evaluate(log_of(table), {name: lb.PolicyColumn(name) for name in "abcd"}, effort="quick").policies
    (alone,) = lb.evaluate(log_of(table.drop(columns=[*"bcd"])), {"a": lb.PolicyColumn("a")}, effort="quick").policies
    assert [policy.gain.low for policy in together] == approx([alone.gain.low] * 4)


@pytest.mark.slow
def test_intervals_for_an_effect_are_neither_too_narrow_nor_too_wide():
    covered = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x, action = rng.normal(size=1000), rng.integers(2, size=1000)
        log = lb.Log.from_arrays(x, action, rng.normal(x + action), 0.5, randomised=True)
        gain = always(log, 1, outcome_predictions=np.column_stack([x, x]), seed=seed).gain
        covered += gain.low <= 0.5 <= gain.high
        # A row's term is 1 + noise under action 1, and -noise under action 0, so its variance is 1.25.
        assert gain.high - gain.low == approx(2 * 1.96 * np.sqrt(1.25 / 1000), rel=0.1)
    assert 180 <= covered <= 198


@pytest.mark.slow
def test_two_processes_with_different_threads_agree_exactly(saved, tmp_path):
    command = [sys.executable, "-m", "logged_bandits", "learn", saved(noisy_t()), *ROLES, "--json"]
    one, four = (subprocess.check_output([*command, "--threads", n, "--out", tmp_path / n]) for n in "14")
    assert json.loads(one) == json.loads(four)
    assert (tmp_path / "1" / "model.zip").read_bytes() == (tmp_path / "4" / "model.zip").read_bytes()


@pytest.mark.slow
def test_memory_is_of_the_order_of_rows_times_actions():
    rng = np.random.default_rng(0)
    log = lb.Log.from_arrays(rng.normal(size=(6000, 2)), rng.integers(100, size=6000), rng.random(6000), 0.01)
    tracemalloc.start()
    lb.learn_policy(log, effort="quick", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 6000 * 100 * 8  # One array of rows x actions x actions would be twice this.


def test_a_deep_search_on_many_rows_is_bounded_and_says_so():
    rng = np.random.default_rng(0)
    tree = lb.best_tree(rng.normal(size=(100_001, 20)), rng.normal(size=(100_001, 2)), depth=3, time_limit=0.5)
    assert (tree.exact, tree.bins, tree.gap > 0) == (False, 16, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "action,y\n" + "a" * 4_100_000, "a line of over"),
        (lambda: "action,y\n" + "".join(f"item {i},1\n" for i in range(1001)), "at most 1,000 unrelated actions"),
    ],
)
def test_input_past_a_limit_is_refused(content, cause, saved):
    with pytest.raises(lb.InputError, match=cause):
        log_of(saved(content()), propensity=None)


def test_one_feature_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("logged_bandits.screening.screen.MOST_ENCODED_FEATURES", 50)
    table = table_t().join(pd.DataFrame(np.random.default_rng(0).normal(size=(400, 49))).add_prefix("f"))
    assert len(log_of(table.drop(columns="f0")).features) == 50
    with pytest.raises(lb.InputError, match="the limit is 50"):
        log_of(table)


@pytest.mark.slow
def test_the_real_limit_on_features_is_5000(saved):
    table = pd.DataFrame({"action": ["A", "B"], "y": [1, 0]} | {f"f{j}": [10_000 + j, 20_000 + j] for j in range(5001)})
    with pytest.raises(lb.InputError, match="the limit is 5,000"):
        log_of(saved(table), propensity=None)


def test_a_model_that_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    lb.learn_policy(log_of(table_t()), effort="quick").save(tmp_path)
    monkeypatch.setattr("logged_bandits.storage.model_file.MOST_UNPACKED_BYTES", 100)
    with pytest.raises(lb.InputError, match="unpacks to over"):
        lb.load(tmp_path)
