"""One case at a time gives what a table does, and exploring writes the probabilities that it drew by."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import expit

import logged_bandits as lb
from logged_bandits.policies.exploration import Exploration, Rewards, drawn
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.fused import fused
from tests.shops import QUICK, shop
from tests.tables import streaming

pytestmark = [pytest.mark.usefixtures("shared_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]

FORMATS = Path(__file__).parent / "formats"
ACTIONS = np.array(["a", "b", "c"])


def patients(rows, seed):
    """`c` is open only to some."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"user": seed * 10**6 + np.arange(rows), "x": rng.normal(size=rows).round(4)})
    return table.assign(
        z=pd.Series(rng.normal(size=rows).round(4)).mask(rng.random(rows) < 0.1),
        site=rng.choice(["north", "south", "east"], rows),
        born=(pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(999, size=rows), "D")).strftime("%Y-%m-%d"),
        can_c=1 * (rng.random(rows) < 0.8),
        price=rng.integers(1, 4, rows),
    )


def means_of(table):
    return expit(np.column_stack([0 * table.x, 2 * table.x, np.abs(table.z.fillna(0)) - (table.site == "east")]))


def learned(**options):
    table, rng = patients(1500, 0), np.random.default_rng(0)
    action = rng.integers(2 + table.can_c)
    table = table.assign(action=ACTIONS[action], y=rng.binomial(1, means_of(table)[np.arange(1500), action]))
    log = lb.read_log(table, action="action", outcome="y", available_prefix="can_", features="x,z,site,born")
    return lb.learn_policy(log, holdout=0.2, **QUICK, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    learned().save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(scope="module")
def shop_model(tmp_path_factory):
    lb.learn_policy(shop().log(), holdout=0.2, **QUICK).save(folder := tmp_path_factory.mktemp("shop"))
    return folder


@pytest.fixture(scope="module")
def budgeted():
    """`b` helps all alike and costs 1, so 30% get it by lot."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(2, size=1000), "action": rng.choice(["a", "b"], 1000)})
    log = lb.read_log(table.assign(y=rng.normal(1.0 * (table.action == "b"))), action="action", outcome="y")
    return lb.learn_policy(log, cost={"b": 1}, budget=0.3, holdout=0.2, **QUICK).policy


def assert_decides_as_predict(policy, table, share):
    table = table.assign(unit=np.arange(len(table)))
    together = policy.predict(table, explore=share, unit="unit")
    alone = [policy.decide(case, share, case["unit"]) for case in table.to_dict("records")]
    assert [one.action for one in alone] == together.action.tolist()
    assert [one.probability for one in alone] == approx(together.probability, rel=1e-6)


@pytest.mark.parametrize(("actions", "classes"), [(3, 1), (40, 1), (1, 3)])
def test_our_scorer_of_trees_is_lightgbms(actions, classes):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(3000, 4)).round(1), rng.integers(actions, size=3000)
    x[::5, 0] = np.nan
    y = np.isnan(x[:, 0]) + np.sin(action) * x[:, 1] + (x[:, 2] == 0) + rng.normal(size=3000)
    settings = {"verbose": -1, "num_threads": 1, "num_leaves": 31, "min_data_per_group": 5}
    if classes > 1:
        data = lightgbm.Dataset(x, np.digitize(y, [0, 1]))
        booster = lightgbm.train(settings | {"objective": "multiclass", "num_class": 3}, data, 10)
    else:
        booster = lightgbm.train(settings, lightgbm.Dataset(np.c_[x, action], y, categorical_feature=[4]), 20)
    x[::7, 1:3] = np.nan  # Gaps that the training rows never had.
    codes = rng.permutation(max(actions, classes))
    if classes > 1:
        theirs = booster.predict(x, raw_score=True)[:, codes]
    else:
        theirs = np.column_stack([booster.predict(np.c_[x, np.full(3000, code)]) for code in codes])
    assert Trees(booster.model_to_string(), codes, classes == 1).predict(x) == approx(theirs, abs=1e-12)


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/*.zip")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_saved_model_decides_a_case_as_it_does_a_table(path):
    policy, cases = lb.load(path), lb.read_table(path.parent / "cases.csv")[:25]
    if path.parent.name == "1-sequences":
        rows = cases.to_dict("records")
        histories = [rows[at + 1 - row["step"] : at] for at, row in enumerate(rows)]
        decided = [policy.decide(row, history=history) for row, history in zip(rows, histories, strict=True)]
        assert decided == [(one, 1) for one in policy.predict(cases)]
        return
    if policy.recommender.rule.mixes_actions or not policy.recommender.why_not_explore:
        first_slot = cases.drop(columns=getattr(policy.rule, "slot", None) or [])
        assert_decides_as_predict(policy, first_slot, 0 if policy.recommender.why_not_explore else 0.4)
    if not policy.recommender.rule.mixes_actions:
        assert [policy.decide(case) for case in cases.to_dict("records")] == [(one, 1) for one in policy.predict(cases)]


def test_a_saved_model_explores_as_it_did():
    folder = FORMATS / "1-exploring"
    then = pd.read_csv(folder / "explored.csv")
    now = lb.load(folder / "linear.zip").predict(lb.read_table(folder / "cases.csv"), explore=0.4, unit="user")
    assert now.action.tolist() == then.chosen_action.tolist()
    assert now.probability == approx(then.chosen_probability.to_numpy())


def test_a_fused_blend_is_the_blend(model):
    policy = lb.load(model)
    x = policy.encoder.transform(policy.encoder.table_of(patients(100, 1)))[0]
    x[:5] *= 50
    fast = fused(policy.rule.scorer)
    assert fast.predict(x) == approx(policy.rule.scorer.predict(x), abs=1e-9)
    assert np.vstack([fast.predict(row[None]) for row in x]) == approx(policy.rule.scorer.predict(x), abs=1e-9)


@pytest.mark.parametrize("share", [0, 0.3])
def test_decide_is_predict_for_the_same_unit(share, model, shop_model):
    assert_decides_as_predict(lb.load(model), patients(200, 1), share)
    assert_decides_as_predict(lb.load(model), patients(50, 1).astype(str), share)
    assert_decides_as_predict(learned(cost={"b": "price"}, outcome_worth=9).policy, patients(100, 1), share)
    for world in (shop(100, seed=1), shop(30, candidates=50, seed=1)):
        assert_decides_as_predict(lb.load(shop_model), world.table, share)
    for written in (" ".join, "|".join, ", ".join, str, lambda ids: [one.upper() for one in ids[::-1]]):
        table = shop(15, seed=2).table
        assert_decides_as_predict(lb.load(shop_model), table.assign(offered=table.offered.map(written)), share)


@pytest.mark.parametrize("kind", [np.float32, np.int32, Decimal, lambda n: b"u%d" % n, lambda n: UUID(int=n)])
def test_any_kind_of_unit_has_one_draw(kind, model):
    policy, table = lb.load(model), patients(15, 1)
    units = [kind(2**24 + 2 * number) for number in range(15)]
    alone = [policy.decide(case, 0.6, unit).action for case, unit in zip(table.to_dict("records"), units, strict=True)]
    assert alone == policy.predict(table.assign(user=units), explore=0.6, unit="user").action.tolist()


def test_a_case_may_be_written_as_a_file_may(model):
    policy = lb.load(model)
    case = {"x": 0.5, "z": None, "site": "north", "born": date(1981, 3, 4), "can_c": 1}
    other = {"X ": "0.5", "z": "NA", "site": " North", "born": "4 March 1981", "can_c": "yes", "more": [{}]}
    assert [policy.decide(other, 0.5, f" {unit}.0") for unit in range(20)] == [
        policy.decide(case, 0.5, unit) for unit in range(20)
    ]
    with pytest.warns(UserWarning, match="'west' is too rare in the log to model, or absent"):
        policy.decide(case | {"site": "west"})
    with pytest.warns(UserWarning, match="'x' is unlike the log"):
        policy.decide(case | {"x": 500})


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        ({"x": ...}, {}, "lacks 'x'"),
        ({"can_c": ...}, {}, "lacks 'can_c'"),
        ({"x": "tall"}, {}, "'x'.*'tall'"),
        ({"can_c": "maybe"}, {}, "'can_c'.*'maybe'"),
        ({}, {"explore": 1}, "explore 1 "),
        ({}, {"explore": -0.1}, "explore -0.1 "),
        ({}, {"explore": np.nan}, "explore nan "),
        ({}, {"explore": "0.1"}, "explore '0.1' "),
        ({}, {"unit": np.nan}, "unit is missing"),
        ({}, {"unit": ""}, "unit is missing"),
        ({}, {"unit": pd.NaT}, "does not name a unit"),
        ({}, {"unit": [1]}, "'unit' holds lists"),
    ],
)
def test_a_bad_case_is_named(change, options, named, model):
    case = patients(1, 1).iloc[0].to_dict() | change
    with pytest.raises(lb.InputError, match=named):
        lb.load(model).decide({name: value for name, value in case.items() if value is not ...}, **options)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--explore", 0.1], "needs --unit"),
        (["--explore", 10, "--unit", "user"], "--explore 10.0 is not a share"),
        (["--explore", 0.1, "--unit", "person"], "no column 'person' (for --unit)"),
        (["--explore", 0.1, "--unit", "z"], "an empty cell does not name a unit"),
    ],
)
def test_bad_options_are_named(options, named, model, cli, saved, tmp_path):
    assert named in cli("predict", model, saved(patients(50, 1)), "--out", tmp_path / "o.csv", *options).refusal
    assert not (tmp_path / "o.csv").exists()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.4, 0.9])
def test_the_share_the_floor_and_availability_hold(share, model, cli, saved, tmp_path):
    out = tmp_path / "o.parquet"
    done = cli("predict", model, saved(patients(6000, 1)), "--out", out, "--explore", share, "--unit", "user", "--json")
    table = pd.read_parquet(out)
    chances = table.filter(like="probability:").to_numpy()
    best, chosen = (ACTIONS.searchsorted(table[name].to_numpy(str)) for name in ("recommended_action", "chosen_action"))
    available = np.column_stack([np.ones((6000, 2), bool), table.can_c.astype(int) == 1])
    assert table.chosen_probability.tolist() == chances[np.arange(6000), chosen].tolist()
    assert 1 - chances[np.arange(6000), best].mean() == approx(share, rel=0.1)
    assert done.json["explored_share"] == np.mean(best != chosen)
    assert not chances[~available].any()
    assert chances[available & (np.arange(3) != best[:, None])].min() >= share / 6 - 1e-12
    # Among the rows where an action was unlikely too, it is chosen as often as written.
    for rows in (chances < np.median(chances[available]), chances >= 0):
        expected, seen = (np.sum(one * rows, axis=0) for one in (chances, np.eye(3)[chosen]))
        assert np.all(np.abs(seen - expected) <= 4 * np.sqrt(expected))


def test_exploring_loses_less_than_doing_so_evenly(model):
    policy, table = lb.load(model), patients(20_000, 1).assign(can_c=1)
    means, rows = means_of(table), np.arange(20_000)
    best, chosen = policy.predict(table), policy.predict(table, explore=0.15, unit="user").action
    value, explored = (means[rows, ACTIONS.searchsorted(one.astype(str))] for one in (best, chosen))
    assert np.mean(value - explored) < 0.8 * 0.15 * np.mean(value - (means.sum(axis=1) - value) / 2)


@given(st.floats(1e-4, 0.999), st.integers(2, 30), st.sampled_from([0, 1, 9]), st.floats(-20, 20), st.floats(0, 0.9))
def test_any_share_is_met_on_the_models_own_log(share, k, decimals, log_scale, closed):
    rng = np.random.default_rng(k)
    values = rng.normal(size=(300, k)).round(decimals) * 10**log_scale
    values[:, 2:][rng.random((300, k - 2)) < closed] = -np.inf
    rewards = Rewards.of(values)
    chances = Exploration.of(np.zeros(2, np.uint64), [(rewards, np.ones(300))]).probabilities(rewards, share)
    assert 1 - chances[np.arange(300), rewards.best].mean() == approx(share, rel=0.01)
    assert np.array_equal(chances > 0, np.isfinite(values))
    for draw in (0, 1 - 2**-53):
        assert np.isfinite(values[np.arange(300), drawn(chances, np.full(300, draw))]).all()


def test_a_unit_keeps_its_action_in_any_batch_and_another_model_draws_anew(model, cli, saved, tmp_path):
    table, policy = patients(2000, 1), lb.load(model)
    chosen = policy.predict(table, explore=0.3, unit="user").action
    with streaming():
        options = "--explore", 0.3, "--unit", "USER", "--out", tmp_path / "o.csv"
        assert cli("predict", model, saved(table[::-1]), *options).status == 0
    assert pd.read_csv(tmp_path / "o.csv").chosen_action[::-1].tolist() == chosen.tolist()
    assert learned().policy.predict(table, explore=0.3, unit="user").action.tolist() == chosen.tolist()
    explored = chosen != policy.predict(table)
    for other, seed in ((policy, 1), (learned(seed=1).policy, 0)):
        again = other.predict(table, explore=0.3, unit="user", seed=seed).action != other.predict(table)
        assert again[explored].mean() < 0.45  # With the same draws, it is near 1.


@pytest.mark.parametrize("kind", ["labels", "items"])
@pytest.mark.parametrize("with_units", [False, True])
def test_identical_cases_are_chosen_as_often_as_written(kind, with_units, model, shop_model):
    policy = lb.load(model if kind == "labels" else shop_model)
    case = (patients(1, 3).assign(can_c=1) if kind == "labels" else shop(1).table).iloc[0].to_dict()
    counts = pd.DataFrame(policy.decide(case, 0.5, unit if with_units else None) for unit in range(1500)).value_counts()
    chances = counts.index.get_level_values("probability").to_numpy()
    assert chances.sum() == approx(1)
    assert np.all(np.abs(counts - 1500 * chances) < 5.5 * np.sqrt(1500 * chances))  # Fresh draws have no seed.


def test_a_budget_holds_when_cases_come_singly(budgeted):
    assert budgeted.rule.mixes_actions
    for with_units in (False, True):
        served = [budgeted.decide({"x": unit % 2}, unit=unit if with_units else None) for unit in range(3000)]
        assert np.mean([one.action == "b" for one in served]) == approx(0.3, abs=0.05)
    assert_decides_as_predict(budgeted, pd.DataFrame({"x": [0, 1] * 30}), 0)
    mixed = int(budgeted.probabilities({"x": [0, 1]}).max(axis=1).argmin())
    with pytest.warns(UserWarning, match="one row always gets the same draw"):
        budgeted.predict({"x": [mixed]})


def test_what_exploring_could_break_is_refused():
    with pytest.raises(lb.InputError, match="cautious"):
        learned(cautious=True).policy.predict(patients(5, 1), explore=0.1, unit="user")
    released = lb.load(Path(__file__).parent / "formats/1-limits/capacity.zip")
    with pytest.raises(lb.InputError, match="only in a newly learned model"):
        released.decide({}, 0.1)


def test_threads_agree_and_a_served_policy_still_pickles(model):
    policy, cases = lb.load(model), patients(400, 1).to_dict("records")
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda case: policy.decide(case, 0.3, case["user"]), cases))
    copy = pickle.loads(pickle.dumps(policy))
    assert together == [copy.decide(case, 0.3, case["user"]) for case in cases]


def test_serving_needs_only_the_libraries_that_the_guide_names(model, shop_model):
    case = {"x": 0.5, "z": None, "site": "west", "born": "1981-03-04", "can_c": 1}
    absent = ["jax", "numba", "sklearn", "lightgbm", "jinja2", "rich", "optax", "python_calamine"]
    program = f"""
import sys
class Absent:
    def find_spec(self, name, *more):
        if name in {absent}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
import logged_bandits as lb
print(lb.load({str(model)!r}).decide({case}, 0.1, "u").action)
print(lb.load({str(shop_model)!r}).decide(dict(x0=0, x1=1, offered=["i1"]), 0.1).action)
lb.load({str(model)!r}).predict({ {name: [value] for name, value in case.items()} })
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert printed.returncode == 0, printed.stderr
    assert printed.stdout.split() == [lb.load(model).decide(case, 0.1, "u").action, "i1"]
