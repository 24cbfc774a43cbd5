from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from logged_bandits.predictors.decision_tree import follows, leaves
from logged_bandits.trees.kernels import scan_histogram, sweep
from tests.tables import ROLES, codes, log_of, table_t


def brute_force(x, scores, depth, min_leaf):
    @cache
    def best(rows, depth):
        rows = np.array(rows)
        totals = [scores[rows].sum(axis=0).max()]
        for values in x[rows].T if depth else ():
            for cut in np.unique(np.r_[-np.inf, values[~np.isnan(values)]]):
                for left in (values <= cut, ~(values > cut)):
                    if min_leaf <= left.sum() <= len(rows) - min_leaf:
                        totals.append(best(tuple(rows[left]), depth - 1) + best(tuple(rows[~left]), depth - 1))
        return max(totals)

    return best(tuple(range(len(x))), depth)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(0, 3), st.integers(1, 3), st.sampled_from([3, 50]), st.booleans())
def test_the_total_equals_brute_force(seed, depth, min_leaf, values, gaps):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 13 if depth == 3 else 30)
    x = np.where(gaps & (rng.random((rows, 2)) < 0.2), np.nan, rng.integers(values, size=(rows, 2)))
    scores = rng.integers(-4, 5, (rows, rng.integers(2, 6))).astype(float)
    tree = lb.best_tree(x, scores, depth, min_leaf)
    assert (tree.total, tree.exact) == (brute_force(x, scores, depth, min_leaf), True)
    assert scores[np.arange(rows), tree.predict(x)].sum() == tree.total
    assert all(follows(path, x).sum() >= min(min_leaf, rows) and len(path) <= depth for path, _ in leaves(tree.root))


@given(st.integers(0, 10**6), st.integers(2, 20))
def test_the_sweep_equals_the_histogram(seed, min_leaf):
    rng = np.random.default_rng(seed)
    root = np.unique(np.sort(rng.integers(40, size=80)), return_inverse=True)[1].astype(np.int32)
    child, scores = rng.integers(37, size=80).astype(np.int32), rng.normal(size=(80, 5))
    sums = np.array([scores[root == rank].sum(axis=0) for rank in range(root.max() + 1)])
    found = np.tile([sums.cumsum(axis=0).max(axis=1), sums[::-1].cumsum(axis=0).max(axis=1)[::-1]], (2, 1, 1))
    for kernel, (left, right) in zip((sweep, scan_histogram), found, strict=True):
        kernel(root, child, 37, scores, min_leaf, left, right)
    np.testing.assert_allclose(found[0], found[1])


def test_exclusive_or_needs_depth_two():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    trees = [lb.best_tree(x, np.eye(2)[x[:, 0] ^ x[:, 1]], depth) for depth in range(4)]
    assert [tree.total for tree in trees] == [2, 2, 4, 4]
    assert [len(list(leaves(tree.root))) for tree in trees] == [1, 1, 4, 4]
    assert trees[2].root.threshold == 0.5


def test_invariances_and_honest_flags():
    rng = np.random.default_rng(0)
    x, scores, order = rng.normal(size=(400, 3)), rng.normal(size=(400, 3)), rng.permutation(400)
    exact = lb.best_tree(x, scores)
    assert lb.best_tree(np.exp(x[order]), scores[order], threads=1).total == approx(exact.total)
    assert lb.best_tree(x, scores + 1e3 * x[:, :1]).root == lb.best_tree(x, scores, bins=400).root == exact.root
    binned, hurried = lb.best_tree(x, scores, bins=8), lb.best_tree(x, scores, 3, time_limit=0.01)
    assert (binned.exact, binned.bins, binned.total < exact.total) == (False, 8, True)
    assert (hurried.exact, hurried.gap > 0, hurried.total > exact.total) == (False, True, True)


def test_neighbouring_floats_are_still_parted():
    x = np.array([[1.0], [np.nextafter(1, 2)]])
    assert lb.best_tree(x, np.eye(2)).predict(x).tolist() == [0, 1]


def test_rules_are_in_the_users_words_with_held_out_gains(cli, saved, tmp_path):
    table = table_t().assign(x=lambda t: np.where(t.x, "south", "north"))
    result = cli(
        "learn", saved(table), *ROLES, "--propensity", "p", "--method", "tree", "--out", tmp_path, "--json"
    ).json
    assert [(leaf["condition"], leaf["action"]) for leaf in result["leaves"]] == [
        ("x is north", "A"),
        ("x is south", "B"),
    ]
    assert sum(leaf["share"] * leaf["gain"]["value"] for leaf in result["leaves"]) == approx(result["gain"]["value"])
    assert "If x is south: B" in result["rules"]
    assert (result["refit"], result["settings"]["exact"]) == (False, True)
    assert (tmp_path / "rules.sql").read_text() == result["sql"] + "\n"


@pytest.mark.parametrize("driver", ["number", "gaps", "levels", "date", "flag"])
def test_sql_gives_the_same_decisions(driver, database):
    rng = np.random.default_rng(0)
    columns = {
        'dose "mg"; --': np.where(rng.random(900) < 0.2, np.nan, rng.normal(size=900)),
        "o'clock, town": rng.choice(np.array(["it's", "KÖLN", 'a"b', "x%", None]), 900),
        "select": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**7, size=900), "s"),
        "flag": rng.random(900) < 0.4,
    }
    number, town, day, flag = map(pd.Series, columns.values())
    signals = {
        "number": ~(number > 0.3),
        "gaps": number.isna(),
        "levels": town.isin(["it's", None]) | town.isna(),
        "date": day > "2024-03-01",
        "flag": flag,
    }
    first, ok = signals[driver] ^ (town == "KÖLN"), rng.random(900) < 0.8
    action = np.where(ok & (rng.random(900) < 0.5), "O'Neil'); DROP", "b")
    table = pd.DataFrame(
        {**columns, "action": action, "y": rng.normal((action != "b") == first, 0.2), "ok_O'Neil'); DROP": ok}
    )
    result = lb.learn_policy(log_of(table, propensity=None, available_prefix="ok_"), method="tree", effort="quick")
    assert database.decide(result.sql, table) == result.policy.predict(table).tolist()
    assert np.mean((result.policy.predict(table) != "b") == (first & ok)) > 0.85


@pytest.mark.slow
def test_a_tree_on_noise_looks_good_in_sample_but_is_seldom_called_better():
    gains, claims = [], 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = table_t().assign(y=rng.permutation(table_t().y), **{f"n{j}": rng.normal(size=400) for j in range(10)})
        log = log_of(table, randomised=True)
        result = lb.learn_policy(log, method="tree", effort="quick", seed=seed)
        followed = result.policy.predict(table) == table.action
        gains.append((table.y[followed].mean() - 0.5, result.gain.value))
        claims += result.verdict == "better"
    in_sample, held_out = np.mean(gains, axis=0)
    # A held-out gain has sd 0.046, so the mean of 40 has 0.007. Over 4 claims has probability 0.003.
    assert (in_sample > 0.05, abs(held_out) < 0.025, claims <= 4) == (True, True, True)


def test_an_unfinished_search_says_so():
    rng = np.random.default_rng(0)
    log = lb.Log.from_arrays(rng.normal(size=(600, 4)), rng.integers(2, size=600), rng.normal(size=600), 0.5)
    assert "tree_not_exact" in codes(lb.learn_policy(log, method="tree", depth=3, time_limit=0.01, effort="quick"))
    with pytest.raises(lb.InputError, match="--depth 4"):
        lb.learn_policy(log, method="tree", depth=4, effort="quick")
