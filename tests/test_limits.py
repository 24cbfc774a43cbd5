"""What a policy may read and spend, and when it leaves a case alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog

import logged_bandits as lb
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.rule import Rule
from tests.tables import ROLES, log_of, noisy_t, table_t
from tests.test_estimators import gain_of, intervals, kidney_evidence

pytestmark = pytest.mark.usefixtures("shared_fits")


def limited(rewards, costs, budget, capacities):
    prices = Limits(budget, np.array(capacities, float)).prices(rewards, costs, np.ones(len(rewards)), seed=0)
    rule = Rule(None, np.zeros(rewards.shape[1], bool), prices=prices)
    return prices, rule.distribution(rewards, np.ones(rewards.shape, bool), costs, rewards)


def test_kidney_budgets_by_hand():
    evidence, costs = kidney_evidence(), np.tile([1.0, 0], (700, 1))
    found = {budget: limited(evidence.predicted, costs, budget, [1, 1]) for budget in (0, 0.3, 0.6, 0.9, 1.2)}
    values = np.array([intervals(evidence, policy, "dr").value(0).value for _, policy in found.values()])
    assert [found[budget][0].per_cost for budget in (0.3, 0.6, 1.2)] == approx([0.064368, 0.042538, 0], abs=1e-6)
    assert values[1:3] == approx([0.798185, 0.815531], abs=1e-6)
    assert found[0.3][1][evidence.sample.x[:, 0] == 0, 0] == approx(0.3 / 0.51, abs=1e-5)
    assert (np.diff(values) > 0).all()
    assert (np.diff(values, 2) < 0).all()


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 10**6), st.booleans())
def test_prices_solve_the_linear_programme(seed, ties):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(4, 3))[rng.integers(4, size=60)] if ties else rng.normal(size=(60, 3))
    costs, budget, capacities = np.tile([0, 1.0, 3], (60, 1)), rng.uniform(0.2, 1.5), [1, *rng.uniform(0.1, 0.5, 2)]
    policy = limited(rewards, costs, budget, capacities)[1]
    uses = np.vstack([costs.ravel(), np.tile(np.eye(3), 60)]) / 60
    best = linprog(-rewards.ravel() / 60, uses, [budget, *capacities], np.repeat(np.eye(60), 3, axis=1), np.ones(60))
    assert np.sum(policy * rewards) / 60 == approx(-best.fun, abs=0.01)
    assert (uses @ policy.ravel() <= np.array([budget, *capacities]) + 0.007).all()


def test_a_budget_mixes_identical_rows_and_holds_in_predict(cli, saved, tmp_path):
    options = ["--propensity", "p", "--ignore", "z", "--cost", "B=2", "--budget", "0.4", "--out", tmp_path, "--json"]
    result = cli("learn", saved(table_t()), *ROLES, *options).json
    assert (result["mixes_actions"], result["value"]["value"]) == (True, approx(0.7, abs=0.07))
    assert result["spending"]["per_case"]["value"] == approx(0.4, abs=0.1)
    assert result["spending"]["current_practice"]["value"] == approx(1)
    assert [point["value"]["value"] for point in result["budget_curve"]][::3] == approx([0.5, 0.75, 1], abs=0.09)
    new = saved(pd.DataFrame({"x": [0, 1] * 2000}), "new.csv")
    for name in ("one.csv", "two.csv"):
        cli("predict", tmp_path / "model.zip", new, "--out", tmp_path / name)
    written = pd.read_csv(tmp_path / "one.csv")
    assert (written.recommended_action == "B").groupby(written.x).mean().tolist() == approx([0, 0.4], abs=0.03)
    assert written["probability:B"][:2].tolist() == approx([0, 0.4], abs=1e-3)
    assert (tmp_path / "one.csv").read_bytes() == (tmp_path / "two.csv").read_bytes()


def graded(seed, rows=3000):
    """B helps by x, which is uniform on [0, 1]."""
    rng = np.random.default_rng(seed)
    x, action = rng.random(rows), rng.choice(["A", "B"], rows)
    return pd.DataFrame(
        {
            "x": x,
            "price": rng.choice([1, 8], rows),
            "action": action,
            "p": 0.5,
            "y": rng.normal(x * (action == "B"), 0.2),
        }
    )


def test_a_capacity_goes_to_those_who_gain_most_and_holds_on_new_rows():
    result, new = lb.learn_policy(log_of(graded(0)), capacity={"B": 0.2}, effort="quick"), graded(1, 20_000)
    treated = result.policy.predict(new) == "B"
    assert (treated.mean(), result.mixes_actions) == (approx(0.2, abs=0.02), False)
    assert new.x[treated].min() > 0.7
    assert result.gain_over_best_action.value == approx(0.08, abs=0.03)


@pytest.mark.parametrize("method", ["auto", "tree"])
def test_costs_count_against_the_outcome_only_when_it_has_a_worth(method):
    log, new = log_of(graded(0)), graded(1)
    free = lb.learn_policy(log, method=method, cost={"B": "price"}, effort="quick")
    assert (free.net_gain, free.action_shares["B"] > 0.85) == (None, True)
    net = lb.learn_policy(log, method=method, cost={"B": "price"}, outcome_worth=10, effort="quick")
    assert np.mean((net.policy.predict(new) == "B") == (10 * new.x > new.price)) > 0.94
    extra = net.spending.per_case.value - net.spending.current_practice.value
    assert net.net_gain.value == approx(10 * net.gain.value - extra)
    assert net.net_gain.low < (4.05 + 0.2) / 2 - 0.25 < net.net_gain.high
    assert net.net_gain.high - net.net_gain.low < 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", "1"], "need costs"),
        (["--cost", "A=2", "--cost", "B=3", "--budget", "1"], "--budget 1 cannot be met"),
        (["--capacity", "A=0.3", "--capacity", "B=30%"], "room for only 60%"),
        (["--capacity", "A=30"], "from 0 to 1"),
        (["--capacity", "Q=0.3"], "not an action"),
        (["--cost", "B"], "LABEL=X"),
        (["--cost", "B=prize"], "no column 'prize'"),
        (["--cost", "B=1", "--budget", "0.1", "--capacity", "A=0.5"], "together"),
        (["--capacity", "A=0.3", "--method", "linear"], "--method linear cannot honour --capacity"),
        (["--decide-on", "p"], "not among the features"),
    ],
)
def test_impossible_limits_are_refused_by_name(options, cause, cli, saved):
    assert cause in cli("learn", saved(table_t()), *ROLES, "--propensity", "p", "--effort", "quick", *options).refusal


@pytest.mark.parametrize("method", ["auto", *LEARNERS])
def test_a_policy_reads_only_what_it_may_while_the_rest_adjusts(method):
    rng = np.random.default_rng(0)
    x, ill = rng.integers(2, size=(2, 1200))
    action = 1 * (rng.random(1200) < 0.2 + 0.6 * ill)
    table = pd.DataFrame({"x": x, "ill": ill, "action": action, "y": rng.normal((x == action) - 3 * ill, 0.3)})
    refit = method in ("auto", "outcome", "linear")  # A forward test would fit each network nine times.
    result = lb.learn_policy(log_of(table, propensity=None), method=method, decide_on="x", effort="quick", refit=refit)
    # Unadjusted, action 1 looks worse by 1.8, and would never be chosen.
    assert result.policy.predict({"x": [0, 1]}).tolist() == [0, 1]
    assert (result.features, result.decide_on, result.gain.value) == (["x", "ill"], ["x"], approx(0.5, abs=0.1))


def thin(seed):
    """B helps where x < 1, changes nothing up to 2, and beyond that is never given."""
    rng = np.random.default_rng(seed)
    x = rng.integers(30, size=4000) / 10
    action = np.where((x < 2) & (rng.random(4000) < 0.5), "B", "A")
    return pd.DataFrame({"x": x, "action": action, "y": rng.normal((x < 1) * (action == "B"), 0.3)})


@pytest.mark.parametrize("method", ["auto", "linear", "tree"])
def test_a_cautious_policy_defers_where_the_log_is_thin(method, tmp_path):
    result = lb.learn_policy(log_of(thin(0), propensity=None), method=method, cautious=True, effort="quick")
    result.save(tmp_path)
    policy = lb.load(tmp_path)
    assert policy.predict({"x": [0.5, 2.5]}).tolist() == ["B", "current practice"]
    assert (result.verdict, result.unsupported_share) == ("better", 0)
    assert 0.3 < result.deferred_share < 0.7
    assert sum(result.action_shares.values()) + result.deferred_share == approx(1)
    assert "to current practice" in str(result)
    fresh = lb.evaluate(
        log_of(thin(1), propensity=None), {"p": policy}, estimator=["dr", "snips"], effort="quick"
    ).policies[0]
    assert [one.value for one in fresh.estimators.values()] == approx([1 / 3] * 2, abs=0.03)


def test_always_deferring_gains_exactly_nothing():
    gain = gain_of(kidney_evidence(), np.zeros((700, 2)))
    assert (gain.value, gain.std_error) == approx((0, 0), abs=1e-9)
    flat = lb.learn_policy(log_of(noisy_t().assign(y=lambda t: t.z), features="x,z"), cautious=True, effort="quick")
    assert flat.verdict == "not_shown"


@pytest.mark.slow
def test_every_feasible_budget_is_met_when_all_cases_tie():
    rewards, costs = np.tile([0, 0.01], (20, 1)), np.tile([1.0, 2], (20, 1))
    for budget in np.arange(1.1, 2, 0.05):
        for capacities in ([0.9, 1], [0.95, 0.95]):
            assert limited(rewards, costs, budget, capacities)[1][0, 1] == approx(
                min(budget - 1, capacities[1]), abs=2e-3
            )


def test_caution_compares_with_what_is_available_and_drops_an_action_that_was_given_up():
    rng = np.random.default_rng(0)
    open_to_c = rng.random(600) < 0.3
    action = np.where(open_to_c, rng.integers(3, size=600), rng.integers(2, size=600))
    table = pd.DataFrame({"action": action, "ok_2": open_to_c, "y": rng.normal(np.array([0, 2, 10])[action], 0.3)})
    options = {"cautious": True, "effort": "quick"}
    assert lb.learn_policy(log_of(table, propensity=None, available_prefix="ok_"), **options).deferred_share == 0
    action = 1 * ((rng.random(600) < 0.5) & (np.arange(600) < 420))
    ended = pd.DataFrame({"t": np.arange(600), "action": action, "y": rng.normal(action, 0.3)})
    result = lb.learn_policy(log_of(ended, propensity=None, time="t"), **options)
    assert (result.deferred_share, result.verdict) == (1, "not_shown")
