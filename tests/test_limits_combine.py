"""Limits beside trees and exploring; exploring a list; and barring an action at serving time."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from benchmarks.limited_trees import share_of_best
from tests.shops import shop

pytestmark = [pytest.mark.usefixtures("shared_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]

ACTIONS = np.array(["none", "mail", "call"])
QUICK = {"effort": "quick", "quiet": True}
BUDGET = {"cost": {"mail": 0.2, "call": "price"}, "budget": 0.2}
CHEAP_MAIL = BUDGET | {"cost": {"mail": 0.05, "call": "price"}}


def customers(rows=3000, seed=0, shift=0.0):
    """A call adds 2 + x, and a mail 0.4. A call harms half of those with z > 0, and nobody else."""
    rng = np.random.default_rng(seed)
    x, z, action = rng.normal(shift, size=rows), rng.normal(size=rows), rng.integers(3, size=rows)
    table = pd.DataFrame({"user": np.arange(rows), "x": x, "z": z, "old": x > 0, "price": rng.uniform(0.5, 1.5, rows)})
    y = np.c_[0 * x, 0.4 + 0 * x, 2 + x][np.arange(rows), action] + rng.normal(0, 0.5, rows)
    return table.assign(action=ACTIONS[action], y=y, harm=rng.binomial(1, 0.5 * (z > 0) * (action == 2)))


def learned(features="x,z", **options):
    log = lb.read_log(customers(), action="action", outcome="y", propensity=1 / 3, features=features)
    return lb.learn_policy(log, **QUICK | options)


def spending(cases, actions):
    return np.mean(0.2 * (actions == "mail") + cases.price * (actions == "call"))


@pytest.mark.parametrize(("depth", "levels", "limits"), [(1, 30, 1), (2, 12, 1), (2, 7, 2), (3, 4, 1)])
def test_a_tree_within_limits_is_as_good_as_brute_force(depth, levels, limits):
    shares = [share_of_best(seed, depth, levels, limits) for seed in range(4)]
    assert shares == pytest.approx([1] * 4, abs=0.05 if depth == 3 else 1e-9)


@pytest.fixture(scope="module")
def tree():
    return learned(method="tree", **BUDGET)


def test_a_tree_spends_its_budget_on_those_who_gain_most(tree):
    cases = customers(50_000, seed=1)
    actions = tree.policy.predict(cases)
    assert spending(cases, actions) == pytest.approx(0.2, abs=0.02)
    # At best, the fifth with the highest x is called, which gains 0.2 (2 + 1.4).
    assert np.mean((actions == "call") * (2 + cases.x) + 0.4 * (actions == "mail")) > 0.62
    assert tree.sql
    assert tree.stability.agreement > 0.8
    assert not tree.mixes_actions


def test_a_trees_budget_is_held_on_other_cases(tree):
    cases = customers(5000, seed=1, shift=1)
    with pytest.warns(UserWarning, match="prices were raised"):
        assert spending(cases, tree.policy.predict(cases)) == pytest.approx(0.2, abs=0.02)


def test_a_tree_keeps_to_a_limit_on_harm():
    result, cases = learned(method="tree", at_most={"harm": 0.05}), customers(50_000, seed=1)
    called = result.policy.predict(cases) == "call"
    assert np.mean(0.5 * called * (cases.z > 0)) == pytest.approx(0.05, abs=0.025)  # Three of the log's errors.
    assert called[cases.z < -0.2].mean() > 0.9
    with pytest.raises(lb.InputError, match="never to a limit on another outcome"):
        result.policy.predict(cases, explore=0.1, unit="user")


def test_limits_that_no_tree_can_meet_are_refused():
    with pytest.raises(lb.InputError, match=r"No tree was found that meets --capacity call=0\.4 and"):
        learned("old", method="tree", capacity={"none": 0.3, "mail": 0.4, "call": 0.4})


@pytest.mark.parametrize(
    "options",
    [
        BUDGET,
        {"capacity": {"call": 0.15}},
        BUDGET | {"method": "tree"},
        {"features": "old", "capacity": {"call": 0.15}},
    ],
    ids=["budget", "capacity", "tree", "mixed"],
)
def test_exploring_keeps_to_the_limit_with_true_probabilities(options, cli, saved, tmp_path):
    result, cases = learned(refit=False, **options), customers(40_000, seed=1)
    result.save(tmp_path)
    usual = result.policy.predict(cases, explore=0, unit="user").action
    for share in (0.07, 0.2):
        out = tmp_path / "sent.parquet"
        run = cli("predict", tmp_path, saved(cases, "a.parquet"), "--explore", share, "--unit", "user", "--out", out)
        sent = pd.read_parquet(out)
        assert "exploring would break" not in run.err
        used = [
            spending(cases, one) / 0.2 if "budget" in options else np.mean(one == "call") / 0.15
            for one in (usual, sent.chosen_action)
        ]
        assert used[1] < max(used[0], 1) + 0.03
        assert np.mean(sent.chosen_action != sent.recommended_action) == pytest.approx(share, rel=0.12)
        assert (sent.recommended_action == usual).all()
        for action in ACTIONS:
            chance, got = sent[f"probability:{action}"], sent.chosen_action == action
            assert chance.min() > 1e-4
            assert (sent.chosen_probability == chance)[got].all()
            for _, rows in (got - chance).groupby(pd.qcut(chance.rank(method="first"), 4)):
                assert abs(rows.sum()) < 4.5 * np.sqrt(np.sum(chance[rows.index] * (1 - chance[rows.index])))
        if "prices were raised" not in run.err:
            decided = [result.policy.decide(case, share, case["user"]) for case in cases[:200].to_dict("records")]
            assert [one.action for one in decided] == sent.chosen_action[:200].tolist()
            assert [one.probability for one in decided] == pytest.approx(sent.chosen_probability[:200], abs=1e-5)


def test_exploring_holds_the_limit_on_other_cases_too():
    policy, cases = learned(**BUDGET).policy, customers(30_000, seed=1, shift=1)
    assert spending(cases, policy.predict(cases, explore=0.1, unit="user").action) == pytest.approx(0.2, rel=0.05)


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_a_tree_at_raised_prices_explores_the_share_that_was_asked_for(share, tree):
    cases = customers(8000, seed=2, shift=1.0)
    with pytest.warns(UserWarning, match="prices were raised"):
        found = tree.policy.predict(cases, explore=share, unit="user", explain=1)
    assert np.mean(found.chosen_action != found.recommended_action) == pytest.approx(share, rel=0.25)
    assert spending(cases, found.chosen_action) < 0.2 * 1.1


@pytest.mark.parametrize(
    "options", [CHEAP_MAIL, CHEAP_MAIL | {"method": "tree"}, {"capacity": {"call": 0.15}}], ids=str
)
def test_a_bar_keeps_to_the_limit_one_case_at_a_time(options, tmp_path):
    policy, cases = learned(**options).policy, customers(400, seed=1)
    usual, barred = (
        np.array([policy.decide(case, bar=bar).action for case in cases.to_dict("records")]) for bar in (None, "mail")
    )
    assert np.mean(usual == "mail") > 0.05
    assert (barred == np.where(usual == "mail", "none", usual)).all()
    assert (policy.predict(cases, bar="mail") == barred).all()
    with pytest.raises(lb.InputError, match="would not keep to the policy's limits"):
        lb.export(policy, tmp_path / "policy.onnx", bar="mail")


def test_a_bar_that_can_break_a_limit_says_so():
    harmless = learned(at_most={"harm": 0.02}).policy
    for policy, bar in ((harmless, "mail"), (learned(**BUDGET).policy, ["none", "mail"])):
        with pytest.warns(UserWarning, match="can break the policy's limits"):
            assert policy.decide({"x": -1, "z": 2, "price": 1}, bar=bar).action not in bar


def test_the_file_that_was_served_with_bars_is_the_next_log(cli, saved, tmp_path):
    learned(method="outcome").save(tmp_path)
    cases = customers(600, seed=1).assign(ok_call=1, ok_mail=lambda table: table.z > -1).drop(columns="action")
    options = ("--allowed-prefix", "ok_", "--bar", "call", "--explore", "0.3", "--unit", "user", "--json")
    served = cli("predict", tmp_path, saved(cases), *options, "--out", tmp_path / "out.csv").json
    found = cli("diagnose", tmp_path / "out.csv", *served["log_options"], "--json").json
    assert sorted(found["actions"]) == ["mail", "none"]
    assert (
        "does not name an action" in cli("diagnose", tmp_path / "out.csv", *served["log_options"][:-1], "ok_*").refusal
    )
    assert "looks_like_uptake" not in [one["code"] for one in found["warnings"]]


def test_a_column_of_costs_drives_a_policy_and_its_baseline():
    table = customers().assign(y=lambda table: 1.0 * (table.action == "call") + 0.1 * table.z)
    log = lb.read_log(table, action="action", outcome="y", propensity=1 / 3, features="x,z")
    result = lb.learn_policy(log, cost={"call": "price"}, budget=0.3, **QUICK)
    assert result.drivers["price"] > 0.8
    assert "without targeting (other than by each case's cost)" in " ".join(str(result).split())


def test_reasons_never_replace_a_feature(cli, saved, tmp_path):
    table = customers().rename(columns={"x": "Reason_1"})
    lb.learn_policy(lb.read_log(table, action="action", outcome="y", features="Reason_1"), **QUICK).save(tmp_path)
    assert (
        "'Reason_1', which the model reads"
        in cli("predict", tmp_path, saved(table), "--explain", "1", "--out", tmp_path / "a.csv").refusal
    )


def test_a_tight_limit_explores_less_and_says_so():
    policy, cases = learned(capacity={"call": 0.02, "mail": 0}).policy, customers(30_000, seed=1)
    with pytest.warns(UserWarning, match=r"room to explore about [12]\.\d% of cases, not 20\.0%"):
        chosen = policy.predict(cases, explore=0.2, unit="user").action
    assert Counter(chosen).keys() == {"none", "call"}
    assert np.mean(chosen[policy.predict(cases) == "call"] == "call") > 0.4
    assert np.mean(chosen == "call") < 0.025


def test_a_barred_action_gives_way_to_the_next_best(cli, saved, tmp_path):
    result, cases = learned(method="outcome"), customers(300, seed=1).assign(ok_call=lambda table: table.z > 0)
    policy, file = result.policy, saved(cases)
    result.save(tmp_path)
    run = cli("predict", tmp_path, file, "--allowed-prefix", "ok_", "--out", tmp_path / "out.csv", "--json")
    out = pd.read_csv(tmp_path / "out.csv")
    expected = out.filter(like="expected:").rename(columns=lambda name: name.removeprefix("expected:"))
    assert (out.recommended_action == expected.assign(call=expected.call.where(cases.ok_call)).idxmax(axis=1)).all()
    assert "barred" in [one["code"] for one in run.json["warnings"]]
    assert (policy.predict(cases, bar="Call") == expected.drop(columns="call").idxmax(axis=1)).all()
    chosen = policy.predict(cases, explore=0.5, unit="user", available_prefix="ok_", bar=["none"])
    assert set(zip(cases.ok_call, chosen.action, strict=True)) == {(True, "call"), (True, "mail"), (False, "mail")}
    for case, action, probability in zip(cases.to_dict("records"), *chosen, strict=True):
        decision = policy.decide(case, 0.5, case["user"], available_prefix="ok_", bar="none")
        assert decision == (action, pytest.approx(probability))
    for options, message in [
        ({"bar": "cal"}, "'cal', which is not an action"),
        ({"bar": ACTIONS}, "every action"),
        ({"allowed_prefix": "ok"}, "'ok_call', which names no action"),
        ({"allowed_prefix": "ok_", "bar": ["none", "mail"]}, "no action. Bar fewer"),
    ]:
        with pytest.raises(lb.InputError, match=message):
            policy.predict(cases, **options)


def test_each_slot_of_an_explored_list_has_its_true_probability():
    world = shop(1500, size=30)
    slots = world.table.assign(slot=np.arange(1500) % 3 + 1)
    result = lb.learn_policy(world._replace(table=slots).log(slot="slot"), refit=False, **QUICK)
    cases = slots.iloc[[0] * 20_000].assign(user=np.arange(20_000))
    items, probabilities = result.policy.predict(cases, top=6, explore=0.3, unit="user")
    assert all(sorted(row[:5]) == sorted(cases.offered.iloc[0]) for row in items.tolist())
    assert pd.isna(items[:, 5]).all()
    assert np.isnan(probabilities[:, 5]).all()
    usual = result.policy.predict(cases[:1], top=5)[0]
    for slot in range(5):
        written = pd.Series(probabilities[:, slot]).groupby(items[:, slot]).agg(["min", "max", "size"])
        assert (len(written), written["size"].idxmax()) == (5, usual[slot])
        np.testing.assert_allclose(written["min"], written["max"], rtol=1e-5)
        assert np.all(np.abs(written["size"] - 20_000 * written["min"]) < 4.5 * np.sqrt(20_000 * written["min"]))
    lists = result.policy.predict(cases[:100], top=3, explore=0.3, unit="user").action
    for slot in range(3):  # A row for each slot, as a log has them.
        rows = cases[:100].assign(slot=slot + 1)
        assert (result.policy.predict(rows, explore=0.3, unit="user").action == lists[:, slot]).all()
        assert [result.policy.decide(one, 0.3, one["user"]).action for one in rows[:20].to_dict("records")] == list(
            lists[:20, slot]
        )
