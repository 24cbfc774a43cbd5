"""Groups give contrasts, which are applied to all rows. Answers from one log agree with each other."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import logged_bandits as lb
from benchmarks.structure import drawn_log
from benchmarks.structure_designs import lopsided_pairs, visits_without_id
from logged_bandits.nuisance.carrying import Carrying
from tests.tables import codes

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}
LINEAR = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression(), **QUICK}
RULE = {"rule": lb.PolicyColumn("rule")}


def read(table, **options):
    return lb.read_log(table, action="action", outcome="outcome", **options)


def small_groups(seed, actions=3, size=3, groups=700):
    """With each row's true mean under every action."""
    rng = np.random.default_rng(seed)
    hidden = np.repeat(rng.normal(size=groups), size)
    x = rng.normal(size=groups * size)
    tilt = np.linspace(-1, 1, actions)
    action = np.argmax(np.outer(hidden + 0.7, tilt) + rng.gumbel(size=(len(x), actions)), axis=1)
    means = (hidden + x)[:, None] + np.outer(0.5 + 0.4 * x, tilt)
    outcome = rng.normal(means[np.arange(len(x)), action])
    return pd.DataFrame({"site": np.arange(len(x)) // size, "x": x, "action": action, "outcome": outcome}), means


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Most users got one action", "The same, with effects that vary"])
def test_a_rule_that_loses_is_worse_though_it_gains_in_the_mixed_groups(name):
    drawn = [drawn_log(name, seed) for seed in range(10)]
    results = [lb.evaluate(log, RULE, **LINEAR) for log, _ in drawn]
    gains = pd.DataFrame(result.to_dict()["policies"][0]["gain"] for result in results)
    errors = gains.value - [one.gain for _, one in drawn]
    assert errors.mean() == approx(0, abs=3.5 * gains.std_error.mean() / 10**0.5)
    assert 0.5 < errors.std() / gains.std_error.mean() < 1.6  # Of ten errors, 998 times in 1,000.
    assert sum(result.policies[0].verdict == "worse" for result in results) >= 9
    assert results[0].compared_share == approx(0.22, abs=0.04)
    assert "same effect in the groups that never got it" in " ".join(str(results[0]).split())


def test_the_weights_correct_a_model_that_knows_no_effect():
    log, drawn = drawn_log("The same, with effects that vary", 0)
    gain = lb.evaluate(log, RULE, outcome_predictions=np.zeros((len(log), 2)), **QUICK).policies[0].gain
    assert gain.low < drawn.gain < gain.high
    assert gain.value == approx(drawn.gain, abs=2 * gain.std_error)
    assert gain.value < -3 * gain.std_error


@pytest.mark.slow
def test_learning_and_effects_describe_all_the_rows():
    log, drawn = drawn_log("Most users got one action", 1)
    share = np.mean(drawn.table.action == "A")
    learned = lb.learn_policy(log, method="outcome", **QUICK)
    assert learned.gain.value == approx(share, abs=0.05)  # Of the mixed groups alone, it is 0.5.
    found = lb.estimate_effects(log, method="s", **QUICK)
    assert found.action_values["B"].value == approx(drawn.table.outcome.mean() + share, abs=0.04)
    for effect in (found.average_effects["B"], found.effects_on_treated["B"], found.effects_on_untreated["B"]):
        assert effect.low < 1 < effect.high < effect.low + 0.4
    scores = found.scores()
    assert (scores["score:B"] - scores["score:A"]).mean() == approx(found.average_effects["B"].value)


def test_a_handful_of_mixed_groups_carries_nothing():
    table = lopsided_pairs(np.random.default_rng(0), users=600).table.drop(columns="rule")
    third = table.index[:12:2]
    table.loc[third, ["action", "outcome"]] = np.array(["C", 9.0], object)
    found = lb.evaluate(read(table, cluster="user"), {"C": lb.Always("C")}, **QUICK).policies[0]
    assert (found.verdict, found.unsupported_share) == ("unsupported", approx(1, abs=0.02))


@pytest.mark.parametrize("seed", range(5))
def test_the_weights_are_those_of_a_sum_over_pairs_of_actions(seed):
    rng = np.random.default_rng(seed)
    n, k = 400, 4
    action = rng.integers(k, size=n)
    given = (rng.random((n, k)) < 0.5) | (action[:, None] == np.arange(k))
    propensity, odds, target = rng.uniform(0.2, 0.8, n), rng.lognormal(size=(n, k)), rng.dirichlet(np.ones(k), n)
    rows = Carrying(action, propensity, given, ~given, odds, np.zeros((k, k)), np.arange(k)).calibrated(np.ones(n))
    slow = target[np.arange(n), action] / propensity + np.sum(target * ~given, axis=1)
    carried = target * given
    for a in range(k):
        for b in set(range(k)) - {a}:
            both = given[:, a] & given[:, b]
            ratio = both * odds[:, b] * np.sum(~given[:, a] & (action == b)) / odds[both, b].sum()
            slow += target[:, a] * ratio * (1.0 * (action == a) - (action == b)) / propensity
            carried[:, a] += target[:, a] * ratio
            carried[:, b] -= target[:, a] * ratio
    fast = target[np.arange(n), action] / propensity * rows.raised + np.sum(target * rows.coefficients, axis=1)
    np.testing.assert_allclose(fast, slow)
    np.testing.assert_allclose(rows.as_compared(target), carried)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_answers_agree_with_each_other_and_with_what_is_possible(seed):
    actions = 2 + seed % 3
    table, means = small_groups(seed, actions, size=2 + seed % 2)
    log = read(table, cluster="site")
    rng = np.random.default_rng(seed)
    policies = {
        "best": means.argmax(axis=1),
        "mixed": np.tile(rng.dirichlet(np.ones(actions)), (len(table), 1)),
        **{str(action): lb.Always(action) for action in range(actions)},
    }
    result = lb.evaluate(log, policies, **QUICK)
    found = {one.name: one for one in result.policies}
    assert result.adjusted_groups == ["site"]
    for name, baseline in (("best", "mixed"), ("mixed", "0"), ("1", "best")):
        paired = lb.evaluate(log, {name: policies[name]}, against=policies[baseline], **QUICK).policies[0]
        assert paired.gain.value == approx(found[name].gain.value - found[baseline].gain.value)
    for one in found.values():
        assert one.value.value == approx(result.current_practice.value + one.gain.value)
        assert one.gain.low < means.max(axis=1).mean() - means[np.arange(len(table)), table.action].mean()
    effects = lb.estimate_effects(log, method="s", **QUICK)
    assert [one.value for one in effects.action_values.values()] == approx(
        [found[label].value.value for label in log.actions]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_deleting_an_id_that_confounds_nothing_reverses_no_verdict(seed):
    rng = np.random.default_rng(seed)
    table = lopsided_pairs(rng).table  # Its users sway the action, and not the outcome.
    table = table.assign(user=rng.permutation(table.user)) if seed % 2 else table
    logs = [read(table, ignore="rule", **options) for options in ({"cluster": "user"}, {})]
    logs.append(read(table.drop(columns="user"), ignore="rule"))
    assert [lb.evaluate(log, RULE, **QUICK).policies[0].verdict for log in logs] == ["worse"] * 3


@pytest.mark.parametrize(
    "name", ["Visits without an ID", "The same, with a feature that changes", "The same, as counts"]
)
def test_a_patient_without_an_id_is_one_unit_and_a_weight_is_no_group(name):
    log, drawn = drawn_log(name, 0)
    result = lb.evaluate(log, {"B": lb.Always("B")}, **QUICK)
    assert (result.adjusted_groups, result.compared_share) == ([], 1)
    assert "repeated_units" in codes(result)
    once = drawn.table.drop_duplicates(["weight", "age"]).drop(columns="visits", errors="ignore")
    alone = lb.evaluate(read(once), {"B": lb.Always("B")}, **QUICK).policies[0].gain
    gain = result.policies[0].gain
    assert gain.low < 0 < gain.high
    assert gain.std_error == approx(alone.std_error, rel=0.25)  # As separate rows, it is a third less.


def test_people_without_an_id_stay_one_unit_when_streamed():
    table = pd.concat([visits_without_id(np.random.default_rng(seed)).table for seed in range(3)])
    held, streamed = (
        lb.evaluate(read(table), {"B": lb.Always("B")}, sample_rows=rows, **QUICK).policies[0].gain
        for rows in (None, len(table) - 100)
    )
    assert streamed.std_error == approx(held.std_error, rel=0.15)


def test_earnings_with_many_zeros_are_no_group():
    for seed in range(3):
        result = lb.diagnose(drawn_log("Earnings with many zeros", seed)[0], **QUICK)
        assert (result.adjusted_groups, result.repeats, result.no_verdict_reason) == ([], None, None)


def gain_of(table, policy, **options):
    result = lb.evaluate(read(table, cluster="user", **options), {"it": policy}, effort="quick", quiet=True)
    return result.to_dict()["policies"][0]["gain"], result.to_dict()["adjusted_groups"]


@pytest.mark.parametrize(("pull", "adjusted"), [(1.0, ["user"]), (0.0, [])])
def test_sites_that_nearly_always_give_one_action_are_adjusted_for_if_the_exceptions_disagree(pull, adjusted):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(40), 100)
    hidden = rng.normal(size=40)[site]
    treated = rng.random(4000) < np.where(hidden > 0, 0.98, 0.02)
    columns = {"x": rng.normal(size=4000), "action": np.where(treated, "B", "A"), "outcome": rng.normal(pull * hidden)}
    gain, groups = gain_of(pd.DataFrame({"user": site, **columns}), lb.Always("B"))
    assert groups == adjusted
    assert gain["low"] < 0 < gain["high"]


def test_the_interval_of_a_carried_risk_holds_if_groups_share_an_odds_ratio():
    rng = np.random.default_rng(0)
    hidden = np.repeat(rng.normal(size=8000), 2)
    treated = rng.random(16_000) < expit(1.5 + 1.2 * hidden)
    untreated_risk, risk = expit(hidden - 3), expit(hidden - 3 + 0.8 * treated)
    columns = {"action": np.where(treated, "B", "A"), "outcome": rng.random(16_000) < risk}
    table = pd.DataFrame({"user": np.arange(16_000) // 2, "x": rng.normal(size=16_000), **columns})
    gain, _ = gain_of(table, lb.Always("A"))
    assert gain["low"] < np.mean(untreated_risk - risk) < gain["value"] - 2 * gain["std_error"]
    assert gain["high"] < 0


@pytest.mark.slow
def test_a_small_groups_level_of_doses_is_adjusted_for():
    rng = np.random.default_rng(0)
    hidden = np.repeat(rng.normal(size=3000), 3)
    columns = {"x": rng.normal(size=9000), "action": rng.normal(50 + 10 * hidden, 5), "outcome": rng.normal(hidden)}
    gain, _ = gain_of(pd.DataFrame({"user": np.arange(9000) // 3, **columns}), lb.Shift(3), dose=True)
    assert gain["value"] == approx(0, abs=0.035)


def test_a_pairs_level_leaves_the_weights_to_correct_a_model_that_misses_how_effects_vary():
    """With a row's full share in its pair's level, the gain is a third too low."""
    rng = np.random.default_rng(0)
    user = np.arange(12_000) // 2
    hidden, x = rng.normal(size=6000)[user], rng.normal(size=len(user))
    treated = rng.random(len(user)) < expit(1.5 * hidden)
    outcome = rng.normal(2 * hidden + np.sign(x) * treated, 0.3)
    table = pd.DataFrame({"user": user, "x": x, "action": 1 * treated, "outcome": outcome, "rule": 1 * (x > 0)})
    log = read(table, cluster="user", ignore="rule")
    gain = lb.evaluate(log, RULE, **LINEAR | {"outcome_model": DummyRegressor()}).policies[0].gain
    assert gain.low < np.mean((table.rule - treated) * np.sign(x)) < gain.high
