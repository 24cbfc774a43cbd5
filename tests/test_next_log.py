"""Served weeks make a log, which compares models on new rows alone; and `plan` sizes it."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from tests.shops import FLAGS, shop
from tests.tables import codes, message

pytestmark = [pytest.mark.usefixtures("shared_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]

QUICK = {"effort": "quick", "quiet": True}
LINEAR = {"outcome_model": LinearRegression(), **QUICK}
SERVED = ("--action", "chosen_action", "--outcome", "y", "--effort", "quick", "--json")


def users(seed, rows=1200, levels=None):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2)).round(5) if levels is None else rng.integers(levels, size=(rows, 2)) - 1
    return pd.DataFrame({"user": seed * 10**6 + np.arange(rows), "x0": x[:, 0], "x1": x[:, 1]})


def with_outcomes(table, seed, effect=1.5):
    scores = table.x1 + effect * table.x0 * (table.chosen_action == "b")
    return table.assign(y=np.random.default_rng(seed + 100).binomial(1, expit(scores)))


def trial(table, seed, effect=1.5):
    action = np.random.default_rng(seed + 200).choice(["a", "b"], len(table))
    return with_outcomes(table.assign(chosen_action=action, chosen_probability=0.5), seed, effect)


def served(policy, table, seed, explore=0.2):
    action, probability = policy.predict(table, explore=explore, unit="user")
    return with_outcomes(table.assign(chosen_action=action, chosen_probability=probability), seed)


def read(*tables, **options):
    return lb.read_log(pd.concat(tables), action="chosen_action", outcome="y", features="x0,x1", **options)


def test_weeks_served_by_different_models_make_one_log(cli, saved, tmp_path, either_way):
    first = saved(trial(users(0), 0), "week0.csv")
    for week, method in ((1, "outcome"), (2, "linear")):
        assert cli("learn", first, *SERVED, "--method", method, "--no-refit", "--out", tmp_path / method).status == 0
        out = tmp_path / f"week{week}.csv"
        cases = saved(users(week), "cases.csv")
        assert cli("predict", tmp_path / method, cases, "--explore", 0.2, "--unit", "user", "--out", out).status == 0
        with_outcomes(pd.read_csv(out), week).to_csv(out, index=False)
    found = cli("evaluate", tmp_path / "week*.csv", *SERVED, "--always", "b", "--against", tmp_path / "outcome").json
    assert (found["rows"], found["features"], found["propensities"]) == (3600, ["x0", "x1"], "recorded")
    assert (found["baseline"]["left_out_rows"], found["baseline"]["new_rows"]) == (840, 2760)
    assert (found["policies"][0]["verdict"], found["policies"][0]["unsupported_share"]) == ("worse", 0)
    assert cli("diagnose", tmp_path / "week*.csv", *SERVED, "--features", "*").json["features"] == ["x0", "x1"]


def test_a_served_catalogue_is_a_log_with_the_same_items(cli, saved, tmp_path):
    world, later = shop(1500), shop(1500, seed=1)
    items = saved(world.items, "items.csv")
    log = saved(world.table, "log.parquet")
    assert cli("learn", log, *FLAGS, "--items", items, "--no-refit", "--out", tmp_path / "model").status == 0
    cases = saved(later.table[["x0", "x1", "offered"]].assign(user=range(1500)), "cases.parquet")
    out = tmp_path / "served.parquet"
    done = cli("predict", tmp_path / "model", cases, "--explore", 0.3, "--unit", "user", "--out", out, "--json").json
    assert done["explored_share"] == approx(0.3, abs=0.04)
    table = pd.read_parquet(out)
    shown = world.items.item.to_numpy()[later.offered] == table.chosen_action.to_numpy()[:, None]
    saved(table.assign(y=np.random.default_rng(0).normal(later.truth[shown])), "served.parquet")
    options = "--items", items, "--candidates", "offered", "--policy", tmp_path / "model"
    found = cli("evaluate", out, *SERVED, *options).json
    assert (found["features"], found["catalogue"]["features"]) == (["x0", "x1"], ["v0", "v1"])
    value = found["policies"][0]["value"]
    assert value["low"] < later.value(table.recommended_action) < value["high"] < value["low"] + 0.3
    planned = cli("plan", out, *SERVED, *options, "--explore", 0.3).json
    cost = later.value(table.recommended_action) - later.value(table.chosen_action)
    assert planned["exploration_cost"]["value"] == approx(cost, abs=0.12)
    assert min(planned["rows_needed"].values()) > 0


def test_the_probability_is_used_only_for_the_action_that_it_is_of():
    table = trial(users(0), 0)
    assert lb.diagnose(read(table, ignore="chosen_probability"), **LINEAR).propensities == "estimated"
    table = table.assign(done=table.chosen_action.mask(table.index == 6, "c"))
    with pytest.raises(lb.InputError, match="row 7: 'c' is not the row's 'chosen_action'"):
        lb.read_log(table, action="done", outcome="y", propensity="chosen_probability")
    own = table.drop(columns="chosen_probability").rename(columns={"x0": "expected_outcome"})
    assert "expected_outcome" in lb.read_log(own, action="chosen_action", outcome="y", ignore="done").features


def test_a_seldom_explored_action_is_no_gap():
    rng = np.random.default_rng(0)
    table = users(0, 900)
    best = np.digitize(table.x0, [-0.4, 0.4])
    action = (best + rng.choice(3, 900, p=[0.97, 0.015, 0.015])) % 3
    table = table.assign(chosen_action=action, chosen_probability=np.where(action == best, 0.97, 0.015), y=table.x1)
    table = table.assign(y=rng.normal(table.y))
    found = lb.evaluate(read(table), {label: lb.Always(label) for label in range(3)}, **LINEAR)
    assert [one.unsupported_share for one in found.policies] == [0, 0, 0]


@pytest.mark.parametrize("kind", ["new users", "returning users", "few levels"])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by time"])
def test_last_weeks_model_is_compared_on_this_weeks_rows_alone(kind, order):
    levels = 3 if kind == "few levels" else None
    options = {"time": "day"} if order == "by time" else {}
    old = trial(users(0, levels=levels), 0).assign(day=np.arange(1200) % 7)
    policy = lb.OutcomePolicy(effort="quick").fit(read(old, **options)).policy_
    new = served(policy, users(0 if kind == "returning users" else 1, 1000, levels), 1, 0.6).assign(day=7)
    tables = {"oldest first": [old, new], "newest first": [new, old]}.get(order)
    log = read(*tables or [pd.concat([old, new]).sample(frac=1, random_state=0)], **options)
    found = lb.evaluate(log, {"a": lb.Always("a")}, against=policy, **LINEAR)
    assert (found.baseline.left_out_rows, found.baseline.new_rows, found.policies[0].verdict) == (1200, 1000, "worse")
    assert "the other 1,000" in message(found, "baseline_rows_left_out")


def test_old_rows_with_a_later_time_are_not_new():
    old = trial(users(0), 0).assign(day=np.arange(1200) % 7)
    policy = lb.OutcomePolicy(effort="quick").fit(read(old, time="day")).policy_
    found = lb.evaluate(read(old.assign(day=old.day + 7), time="day"), {"a": lb.Always("a")}, against=policy, **LINEAR)
    assert found.policies[0].verdict is None


def test_copies_among_the_later_rows_are_still_left_out():
    old = trial(users(0), 0)
    policy = lb.OutcomePolicy(effort="quick").fit(read(old)).policy_
    later = pd.concat([served(policy, users(1), 1), old[:300]]).sample(frac=1, random_state=0)
    found = lb.evaluate(read(old, later), {"a": lb.Always("a")}, against=policy, **LINEAR)
    assert found.baseline.left_out_rows == 1500


@pytest.mark.slow
def test_rates_of_ten_and_twelve_percent_need_7677_rows(cli, saved, tmp_path):
    table = pd.DataFrame({"action": ["A"] * 5000 + ["B"] * 5000, "y": [1] * 500 + [0] * 4500 + [1] * 600 + [0] * 4400})
    log = saved(table), "--action", "action", "--outcome", "y", "--propensity", 0.5, "--effort", "quick"
    for more in ([], ["--detect", 0.02]):
        found = cli("plan", *log, "--always", "B", "--against", "A", "--json", *more).json
        assert found["rows_needed"]["ab_test"] == approx(7677, rel=0.005)
        # 7.849 (0.1056 / 0.9 + 0.09 / 0.1) / 0.02^2, and a little for the skew of a rate.
        assert 19_962 * 0.99 < found["rows_needed"]["exploring"] < 19_962 * 1.12
        assert found["exploration_cost"]["value"] == approx(0.002, rel=0.02)
    flipped = cli("plan", *log, "--always", "A", "--against", "B", "--minimize", "--out", tmp_path / "out")
    assert "7,67" in flipped.out
    assert "7,67" in (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/result.json").read_text())["gain"]["value"] == approx(0.02, abs=1e-3)
    worse = cli("plan", *log, "--always", "A", "--json").json
    assert (worse["rows_needed"], "no gain" in worse["no_verdict_reason"]) == (
        {"ab_test": None, "exploring": None},
        True,
    )
    assert "does what the baseline does" in cli("plan", *log, "--always", "A", "--against", "A", "--detect", 0.1).out
    for options, named in (
        (["--detect", 2], "more than a rate"),
        (["--detect", -0.1], "--detect -0.1"),
        (["--detect", 1e-200], "too small"),
        (["--explore", 1], "--explore 1"),
        (["--always", "A"], "one policy"),
    ):
        assert named in cli("plan", *log, "--always", "B", *options).refusal


@pytest.mark.slow
@pytest.mark.parametrize("visits", [1, 5])
def test_logs_of_the_planned_size_show_the_gain_four_times_in_five(visits):
    rng = np.random.default_rng(0)

    def outcomes(x, b):
        level = np.repeat(rng.normal(size=len(x)), visits)[: len(x)] * (visits > 1)
        return rng.normal(level + 0.4 * b * x, 1 + 0.5 * b)

    def cases(rows):
        return np.repeat(rng.choice([-1.0, 1.0], rows), visits)[:rows], np.arange(rows) // visits

    x, user = cases(20_000)
    b = rng.random(20_000) < 0.5
    table = pd.DataFrame({"x": x, "user": user, "action": 1 * b, "y": outcomes(x, b), "rule": 1 * (x > 0)})
    log = lb.read_log(table, action="action", outcome="y", propensity=0.5, cluster="user")
    needed = lb.plan(log, lb.PolicyColumn("rule"), against=0, explore=0.2, detect=0.2, **LINEAR).rows_needed

    def shows(rows, share, exploring):
        x, user = cases(rows)
        follows = rng.random(rows)[user] >= share
        y = outcomes(x, follows == (x > 0) if exploring else follows & (x > 0))
        terms = np.where(follows, y / (1 - share), -y / share)
        if exploring:
            terms = (x > 0) * (0.4 + np.where(follows, (y - 0.4) / (1 - share), -y / share))
        sums = np.bincount(user, terms)
        return sums.mean() > 1.96 * sums.std() / len(sums) ** 0.5

    # Over 1,500 runs the standard error is 0.01. A size that is off by a fifth gives 0.71 or 0.87.
    assert np.mean([shows(needed.ab_test, 0.5, False) for _ in range(1500)]) == approx(0.8, abs=0.05)
    assert np.mean([shows(needed.exploring, 0.2, True) for _ in range(1500)]) == approx(0.8, abs=0.05)


def test_a_plan_allows_for_an_effect_that_differs_between_clusters():
    """A user's ten rows explore together, and share an effect with variance 1. So their sum varies by 10 + 100 / 4."""
    rng = np.random.default_rng(0)
    user, b = np.arange(20_000) // 10, rng.random(20_000) < 0.5
    table = pd.DataFrame({"user": user, "action": 1 * b, "y": rng.normal(rng.normal(size=2000)[user] * (b - 0.5))})
    log = lb.read_log(table, action="action", outcome="y", propensity=0.5, cluster="user")
    needed = lb.plan(log, lb.Always(1), against=0, explore=0.2, detect=0.1, **LINEAR).rows_needed
    assert needed.exploring == approx(2.8**2 * 3.5 * (1 / 0.2 + 1 / 0.8) / 0.1**2, rel=0.15)


@pytest.mark.slow
def test_a_plan_never_takes_a_gain_from_the_rows_that_taught_the_policy():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 8))).add_prefix("x").assign(action=rng.integers(2, size=600))
    table = table.assign(y=rng.normal(size=600))
    log = lb.read_log(table, action="action", outcome="y", propensity=0.5)
    tree = lb.TreePolicy(depth=2, min_leaf=10, effort="quick").fit(log).policy_
    flattered = lb.evaluate(log, {"tree": tree}, **QUICK).policies[0].gain
    found = lb.plan(log, tree, **QUICK)
    assert (found.gain_source, "training_overlap" in codes(found)) == ("relearned", False)
    assert found.gain.low < 0 < flattered.low
    assert found.gain.value < flattered.value / 2


def test_a_plan_uses_new_rows_and_says_when_it_cannot():
    log = read(trial(users(0, 2000), 0))
    learned = lb.learn_policy(log, refit=False, **QUICK)
    found = lb.plan(log, learned, **QUICK)
    assert (found.gain_source, found.gain.value) == ("new rows", approx(learned.gain.value, abs=0.01))
    assert found.rows_needed_at_limit.ab_test > found.rows_needed.ab_test
    limited = lb.learn_policy(log, capacity={"b": 0.3}, **QUICK).policy
    assert "overstate its gain" in lb.plan(log, limited, **QUICK).no_verdict_reason
    found = lb.plan(log, limited, detect=0.05, **QUICK)
    assert (found.rows_needed.ab_test, found.no_exploring_reason) == (approx(3100, rel=0.05), None)
    found = lb.plan(log, lb.learn_policy(log, cautious=True, **QUICK).policy, detect=0.05, **QUICK)
    assert found.rows_needed.exploring is None
    assert "cautious" in found.no_exploring_reason


@pytest.fixture(scope="module")
def noise_and_tree():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(300, 3))).add_prefix("x").assign(action=rng.integers(2, size=300))
    table = table.assign(y=rng.normal(size=300))
    log = lb.read_log(table, action="action", outcome="y", propensity=0.5)
    return table, lb.TreePolicy(depth=1, effort="quick").fit(log).policy_


def test_training_rows_are_known_behind_revised_outcomes_and_a_models_method(noise_and_tree):
    table, tree = noise_and_tree
    log = lb.read_log(table.assign(y=(100 * table.y).round()), action="action", outcome="y", propensity=0.5)
    found = lb.evaluate(log, {"model": tree, "method": tree.predict}, **LINEAR)
    assert [one.verdict for one in found.policies] == [None, None]
    log = lb.read_log(
        table.assign(recommended_action=tree.predict(table)), action="action", outcome="y", propensity=0.5
    )
    assert "column_of_a_model" in codes(lb.plan(log, lb.PolicyColumn("recommended_action"), **LINEAR))


@pytest.mark.parametrize("aim", [{"outcome": "profit"}, {"outcome": "y", "minimize": True}])
def test_a_model_is_not_relearned_for_another_aim(aim, noise_and_tree):
    table, tree = noise_and_tree
    log = lb.read_log(table.assign(profit=-table.y), action="action", propensity=0.5, features="x*", **aim)
    found = lb.plan(log, tree, **LINEAR)
    assert (found.gain_source, found.gain.value, found.rows_needed.ab_test) == (None, None, None)
    assert ("opposite_aim" in codes(found)) == ("minimize" in aim)


def test_what_sampling_by_outcome_left_behind_is_not_new():
    old, new = trial(users(0), 0).assign(week=0), trial(users(1), 1).assign(week=1)
    sample = old[(old.y == 1) | (old.index % 4 == 0)].assign(w=lambda rows: 4 - 3 * rows.y)
    policy = lb.OutcomePolicy(effort="quick").fit(read(sample, weight="w", time="week")).policy_
    timed, plain = (
        lb.evaluate(read(old, new, **options), {"a": lb.Always("a")}, against=policy, **LINEAR)
        for options in ({"time": "week"}, {})
    )
    assert (timed.baseline.new_rows, timed.current_practice.value) == (1200, approx(new.y.mean()))
    assert plain.policies[0].verdict is None


def test_the_printed_command_reads_the_served_file_as_its_log_was_read(cli, saved, tmp_path, either_way):
    def renamed(table):
        return table.rename(columns={"x1": "+x1"}).assign(**{"can +1 month": 1})

    table = renamed(trial(users(0, 600), 0)).replace({"chosen_action": {"a": "-10% off", "b": "+1 month"}})
    table["y"] = np.where(table.y, "lost", "kept")
    roles = "--success", "lost", "--minimize", "--available-prefix", "can"
    assert cli("learn", saved(table), *SERVED, *roles, "--no-refit", "--out", tmp_path).status == 0
    out = tmp_path / "served.csv"
    options = "--explore", 0.3, "--unit", "user", "--out", out, "--json"
    done = cli("predict", tmp_path, saved(renamed(users(1, 600)), "cases.csv"), *options).json
    assert "'-10% off" in out.read_text()
    pd.read_csv(out).assign(y=table.y).to_csv(out, index=False)
    found = cli("diagnose", out, *done["log_options"], "--effort", "quick", "--json").json
    assert (set(found["actions"]), found["features"]) == ({"-10% off", "+1 month"}, ["x0", "+x1"])
    assert (found["minimize"], found["success"], found["clusters"]) == (True, "lost", 600)
    assert done["log_options"][-2:] == ["--available-prefix", "can"]


@pytest.mark.parametrize("effect", [np.positive, np.square, np.abs])
def test_a_draw_that_a_units_rows_share_is_not_taken_for_carry_over(effect):
    """The other rows' actions then say which action this one got, and its effect varies with the user's feature."""
    rng = np.random.default_rng(0)
    user = np.arange(16_000) // 4
    x = rng.normal(size=4000)[user] + rng.normal(0, 0.5, len(user))
    explores = (rng.random(4000) < 0.2)[user]
    action = 1 * ((x > 0.7) != explores)
    table = pd.DataFrame({"user": user, "x": x, "action": action, "p": np.where(explores, 0.2, 0.8)})
    table["y"] = rng.normal(effect(x) * action, 0.5)
    log = lb.read_log(table, action="action", outcome="y", propensity="p", cluster="user")
    assert "action_carries_over" not in codes(lb.evaluate(log, {"B": lb.Always(1)}, **LINEAR))
