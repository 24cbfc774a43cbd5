"""Other outcomes, limits on them, and contraindications."""

import numpy as np
import pandas as pd
import pytest
import scipy
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.policies.limits import Limits, Load
from tests.tables import codes, flat, log_of, message, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

FAST = {"effort": "quick", "outcome_model": LinearRegression()}


def drug(rows=4000, seed=0):
    """B adds 1 to y for all. It adds 1 + x to the harm, so the best within a limit treats those with the lowest x."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1, 1, (2, rows))
    chance = np.where(z > 0, 0.7, 0.4)
    treated = rng.random(rows) < chance
    table = pd.DataFrame(
        {"x": x, "z": z, "action": np.where(treated, "B", "A"), "p": np.where(treated, chance, 1 - chance)}
    )
    return table.assign(y=rng.normal(z + treated, 0.5), harm=rng.normal(z + treated * (1 + x), 0.3)).round(4)


def test_another_outcome_is_reported_as_it_would_be_alone_and_is_no_feature():
    policies = {"low": lambda cases: np.where(cases.x < 0, "B", "A")}
    both = lb.evaluate(log_of(drug()), policies, also="harm", against="A", **FAST)
    (alone,) = lb.evaluate(log_of(drug(), outcome="harm", ignore="y"), policies, against="A", **FAST).policies
    other = both.policies[0].other_outcomes["harm"]
    assert (other.value, other.change, other.limit_shown) == (alone.value, alone.gain, None)
    assert other.change.value == approx(0.25, abs=0.03)
    assert (both.features, both.policies[0].verdict, codes(both)) == (["x", "z"], "better", [])
    effects = lb.estimate_effects(log_of(drug()), also="harm", method="s", **FAST)
    assert effects.other_effects["harm"].average_effects["B"].value == approx(1, abs=0.05)
    with pytest.raises(lb.InputError, match="not known before the action"):
        lb.evaluate(log_of(drug()), {"peeks": lambda cases: cases["harm"]}, also="harm")


def test_a_change_keeps_its_sign_under_minimize_and_gaps_in_it_are_adjusted_for():
    table = drug()
    table["harm"] = table.harm.mask((table.x > 0) & (table.index % 3 > 0))
    result = lb.evaluate(log_of(table, minimize=True), {"B": lb.Always("B")}, also="harm", against="A", **FAST)
    assert result.policies[0].other_outcomes["harm"].change.value == approx(1, abs=0.06)
    assert f"{table.harm.isna().sum():,} rows" in message(result, "other_outcome_missing")
    never = lb.evaluate(
        log_of(table.assign(harm=drug().harm.mask(table.x > 0))), {"B": lb.Always("B")}, also="harm", **FAST
    )
    assert never.policies[0].other_outcomes["harm"].value.low is None


@pytest.mark.parametrize("limit", [{"at_most": {"harm": 0.25}}, {"at_least": {"safety": -0.25}}])
def test_the_policy_is_the_best_within_the_limit(limit, tmp_path):
    table = drug().assign(safety=lambda table: -table.harm)
    result = lb.learn_policy(log_of(table, features="x,z"), **limit, effort="quick", refit=False)
    result.save(tmp_path)
    new = drug(20_000, seed=1)
    treated = lb.load(tmp_path).probabilities(new)[:, 1]
    assert (np.mean(treated * (1 + new.x)), treated.mean()) == approx((0.25, 0.5), rel=0.1)
    assert result.policy.decide({"x": -0.9, "z": 0}).action == "B"
    assert result.gain_over_best_action.value == approx(0.25, abs=0.06)  # Without targeting, a quarter get it.
    assert "Note that current practice breaks the limits" in " ".join(str(result).split())
    assert "Do not use it" not in str(result)
    with pytest.raises(lb.InputError, match="limit on another outcome"):
        result.policy.decide({"x": 0, "z": 0}, explore=0.1)


def test_a_limit_is_shown_only_if_its_whole_interval_is_within_it():
    loose, tight = (lb.learn_policy(log_of(drug()), at_most={"harm": most}, **FAST) for most in (1.2, 0.5))
    assert (loose.other_outcomes["harm"].limit_shown, loose.action_shares["B"]) == (True, 1)
    assert (tight.other_outcomes["harm"].limit_shown, tight.other_outcomes["harm"].value.high > 0.5) == (False, True)
    assert "is not shown to hold" in " ".join(str(tight).split())


def test_a_streamed_file_keeps_the_limit_as_the_table_does(saved):
    options = {"at_most": {"harm": 0.25}, "sample_rows": 2000, **FAST}
    with streaming():
        streamed = lb.learn_policy(log_of(saved(drug())), **options)
    held = lb.learn_policy(log_of(drug()), **options)
    assert flat(streamed.to_dict()["other_outcomes"]) == approx(flat(held.to_dict()["other_outcomes"]))
    assert held.other_outcomes["harm"].value.value == approx(0.25, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_prices_of_loads_reach_the_linear_programmes_best(seed):
    rng = np.random.default_rng(seed)
    rewards, costs, *amounts = rng.random((4, 200, 3))
    loads = [Load(one, 0.45) for one in amounts]
    solved = Limits(0.48, np.ones(3)).solve(rewards, costs, np.ones(200), 0, loads)
    prices = np.r_[solved.prices.per_cost, solved.load_prices]
    dual = (rewards - np.tensordot(prices, [costs, *amounts], 1)).max(axis=1).mean() + prices @ [0.48, 0.45, 0.45]
    uses = np.reshape([costs, *amounts], (3, -1)) / 200
    best = scipy.optimize.linprog(
        -rewards.ravel() / 200, uses, [0.48, 0.45, 0.45], np.kron(np.eye(200), np.ones(3)), np.ones(200)
    )
    assert (dual, solved.loads_met.all()) == (approx(-best.fun, abs=1e-4), True)


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"at_most": {"harm": -0.5}}, "cannot be met: the nearest that a learned policy comes is about"),
        ({"at_most": {"harm": -50}}, "outside the values"),
        ({"at_most": {"harm": "little"}}, "is not a limit"),
        ({"at_most": {"harm": 0.2}, "at_least": {"harm": 0.4}}, "Loosen one"),
        ({"at_most": {"harms": 1}}, "--at-most"),
        ({"at_most": {"y": 1}}, "has another role"),
        ({"at_most": {"harm": 1}, "method": "linear"}, "cannot honour --at-most"),
        ({"at_least": {"harm": 0}, "cautious": True}, "cannot honour --at-least"),
        ({"at_most": {"under_a": 1}}, "practically never recorded"),
        ({"also": "ticked"}, "If an empty cell means no"),
        ({"also": "grade"}, "neither a number nor yes or no"),
        ({"also": "harm", "by": "harm"}, "known beforehand"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, cure):
    table = drug(1000)
    table = table.assign(
        grade="mild", under_a=table.harm.where(table.action == "A"), ticked=np.where(table.x > 0, "yes", "")
    )
    with pytest.raises(lb.InputError, match=cure):
        lb.learn_policy(log_of(table, features="x,z"), **options, **FAST)


def off_label():
    """B is the best for all, but is not allowed where x > 0.5. Six such rows got it."""
    table = drug().drop(columns=["harm", "p"])
    barred = table.x > 0.5
    kept = ~barred | (table.action == "A") | ((barred & (table.action == "B")).cumsum() <= 6)
    return table.assign(ok_B=np.where(barred, "no", "yes"), stock_B=(table.z > -0.8) | (table.action == "B"))[kept]


@pytest.mark.parametrize("method", ["auto", "linear", "tree"])
def test_no_policy_breaks_a_contraindication_though_the_log_does(method):
    table = off_label()
    log = log_of(table, propensity=None, allowed_prefix="ok_", available_prefix="stock_", features="z")
    result = lb.learn_policy(log, method=method, holdout=0.3, **FAST)
    open_to = (table.ok_B == "yes") & table.stock_B
    expected = np.where(open_to, "B", "A")
    assert (result.policy.predict(table) == expected).all()
    assert (result.verdict, result.unsupported_share) == ("better", 0)
    assert message(result, "log_breaks_allowed").startswith("6 of ")
    assert ("ok_B" in result.adjusted_for, "no_overlap" in codes(result)) == (True, False)
    served = result.policy.predict(table.assign(id=table.index), explore=0.5, unit="id").action
    assert set(served[~open_to]) == {"A"}
    assert result.policy.decide({"z": 0, "ok_B": "No", "stock_B": 1}).action == "A"
    if method == "tree":
        assert "ok_ column does not allow it" in result.rules


def test_a_trees_sql_keeps_to_contraindications(database):
    table = off_label()
    log = log_of(table, propensity=None, allowed_prefix="ok_", available_prefix="stock_", features="z")
    result = lb.learn_policy(log, method="tree", holdout=0.3, **FAST)
    assert database.decide(result.sql, table) == np.where((table.ok_B == "yes") & table.stock_B, "B", "A").tolist()


def test_a_given_policy_that_breaks_one_is_named_and_a_misspelt_column_is_refused():
    log = log_of(off_label(), propensity=None, allowed_prefix="ok_", features="z")
    assert "policy_breaks_allowed" in codes(lb.evaluate(log, {"B": lb.Always("B")}, **FAST))
    with pytest.raises(lb.InputError, match="cannot honour --allowed-prefix"):
        lb.learn_policy(log, cautious=True)
    with pytest.raises(lb.InputError, match="'ok_C' starts with --allowed-prefix"):
        log_of(off_label().assign(ok_C=1), propensity=None, allowed_prefix="ok_")
    with pytest.raises(lb.InputError, match="leave this case no action"):
        log_of(off_label().assign(ok_A=0), propensity=None, allowed_prefix="ok_")
