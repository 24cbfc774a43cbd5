"""`evaluate --monitor` and `--adaptive`: intervals for a growing log, and for a logger that was still learning."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.looks import DAILY_ROWS, UNEQUAL_ARMS, ab_test, read, thompson
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.inference.looks import Adaptive, Anytime, Periods
from tests.tables import codes

QUICK = {"effort": "quick", "quiet": True}
BEST = {"best": lb.Always(2)}


def said(result):
    return " ".join(str(result).split())


def width(estimate):
    return estimate.high - estimate.low


def test_the_sequence_has_the_published_margins():
    assert Anytime(1.0).critical(CRITICAL_Z) / np.sqrt(1000) == approx(0.095979, abs=1e-6)
    ratios = [Anytime(share).critical(CRITICAL_Z) / CRITICAL_Z for share in (0.01, 0.1, 1, 10)]
    assert ratios == approx([4.56, 1.95, 1.55, 1.66], abs=0.005)


def test_a_random_walk_seldom_ever_leaves_the_sequence():
    rows = np.arange(20, 3001)
    z = np.random.default_rng(0).normal(size=(2000, 3000)).cumsum(axis=1)[:, 19:] / np.sqrt(rows)
    critical = np.array([Anytime(count / 1000).critical(CRITICAL_Z) for count in rows])
    assert 0.01 < np.mean(np.any(np.abs(z) > critical, axis=1)) < 0.05


def test_monitoring_widens_every_interval_and_moves_no_estimate():
    table = ab_test(0).assign(side=lambda rows: rows.x > 0)
    once, always = (
        lb.evaluate(read(table), {"B": lb.Always(1)}, by="side", monitor=rows, **QUICK) for rows in (None, 7000)
    )
    assert (once.interval, always.interval, always.monitor) == ("fixed", "anytime", 7000)
    for pick in (
        lambda result: result.current_practice,
        lambda result: result.policies[0].value,
        lambda result: result.policies[0].gain,
        lambda result: result.policies[0].gains_by["True"],
    ):
        assert pick(always).value == pick(once).value
        assert width(pick(always)) / width(pick(once)) == approx(1.55, abs=0.02)
    assert always.policies[0].finite_sample_bounds is None
    assert "hold at every look, as long as the planned size stays at 7,000 rows" in said(always)
    assert "The log is analysed once" in said(once)


def test_the_first_few_rows_of_a_huge_plan_give_limits_and_no_verdict():
    result = lb.evaluate(read(ab_test(0)[:60]), {"B": lb.Always(1)}, monitor=10**9, **QUICK)
    assert (result.policies[0].verdict, result.policies[0].gain.low, result.policies[0].gain.high) == (
        "not_shown",
        -1,
        1,
    )


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("--propensity p --monitor 0", "rows that you plan"),
        ("--propensity p --adaptive", "needs --time"),
        ("--time time --ignore p --adaptive", "Give --propensity"),
    ],
)
def test_what_cannot_hold_is_refused(options, cure, cli, saved):
    log = saved(ab_test(0)[:1000])
    assert (
        cure
        in cli("evaluate", log, "--action", "action", "--outcome", "outcome", "--always", 1, *options.split()).refusal
    )


def test_a_weight_rests_on_earlier_rows_alone():
    table = thompson(0, UNEQUAL_ARMS, 2000)
    periods, weight = Periods.of(table.time.to_numpy()), ((table.action == 0) / table.p).to_numpy()
    changed = np.where(table.time >= 100, 7.0, weight)
    before, after = (Adaptive.of(periods, periods.mean_square(one, 1.0)).weights for one in (weight, changed))
    assert before[:101] / before[0] == approx(after[:101] / after[0])
    assert before[101] / before[0] != approx(after[101] / after[0])


def test_adaptive_figures_agree_with_each_other_and_with_the_scores():
    log = read(thompson(1, UNEQUAL_ARMS, 3000))
    result = lb.evaluate(log, BEST, against=0, adaptive=True, **QUICK)
    policy, rows = result.policies[0], result.scores()
    assert (result.interval, "weighted mean over time" in said(result)) == ("adaptive", True)
    assert policy.gain.value == approx(policy.value.value - result.baseline.value.value)
    assert policy.value.value == approx(np.average(rows["score:2"], weights=rows.sampling_weight))
    both = lb.evaluate(log, BEST, against=0, adaptive=True, monitor=3000, **QUICK)
    assert (both.interval, both.policies[0].gain.value) == ("anytime", policy.gain.value)
    assert width(both.policies[0].gain) > 1.5 * width(policy.gain)


def test_a_streamed_log_gets_adaptive_weights_too():
    log = read(thompson(1, UNEQUAL_ARMS, 3000))
    result = lb.evaluate(log, BEST, against=0, adaptive=True, sample_rows=2000, **QUICK)
    gain, rows = result.policies[0].gain, result.scores()
    assert gain.value == approx(np.average(rows["score:2"] - rows["score:0"], weights=rows.sampling_weight))
    assert gain.low < 0.2 < gain.high
    assert rows.sampling_weight[:100].mean() > 2 * rows.sampling_weight[-100:].mean()


@pytest.mark.parametrize("by_day", [False, True])
def test_a_logger_that_read_an_unlogged_context_keeps_every_kind_of_case(by_day):
    """B helps by 2 where it is rare, and not elsewhere. Counting rows by their own chances would give about 0.4."""
    rng = np.random.default_rng(0)
    rare = np.tile(np.arange(1000) < 500, 20) if by_day else rng.random(20_000) < 0.5
    chance = np.where(rare, 0.05, 0.9)
    b = rng.random(20_000) < chance
    columns = {"action": 1 * b, "p": np.where(b, chance, 1 - chance), "outcome": rng.normal(2.0 * rare * b)}
    table = pd.DataFrame({"time": np.arange(20_000) // (1000 if by_day else 1), **columns})
    value = lb.evaluate(read(table), {"B": lb.Always(1)}, adaptive=True, **QUICK).policies[0].value
    assert value.value == approx(1.0, abs=0.15)


@pytest.mark.parametrize(
    ("roles", "effect"),
    [({"cluster": "visit", "ignore": "x"}, 0.05), ({"ignore": "visit"}, 0.05), ({"ignore": "visit,x"}, 0.3)],
)
def test_the_rows_of_a_visit_are_not_taken_for_a_loggers_batch(roles, effect):
    rng = np.random.default_rng(0)
    visit = np.arange(6000) // 2
    x = rng.integers(2, size=3000)[visit]
    b = rng.random(6000) < 0.1 + 0.8 * x
    columns = {"action": 1 * b, "p": np.where(b == x, 0.9, 0.1), "y": rng.normal(b * effect * (2 * x - 1))}
    table = pd.DataFrame({"time": np.arange(6000), "visit": visit, "x": x, **columns})
    log = lb.read_log(table, action="action", outcome="y", propensity="p", time="time", **roles)
    result = lb.evaluate(log, {"B": lb.Always(1)}, against=0, adaptive=True, estimator="snips", **QUICK)
    assert result.scores().weight.to_numpy() == approx(1 / table.p.to_numpy())


@pytest.mark.parametrize("estimator", ["snips", "dr"])
def test_a_trend_that_all_actions_share_is_no_gain(estimator):
    rng = np.random.default_rng(0)
    day = np.arange(40_000) // 2000
    high = day % 2 == 0
    chance = np.where(high, 0.9, 0.2)
    b = rng.random(len(day)) < chance
    columns = {"action": 1 * b, "p": np.where(b, chance, 1 - chance), "outcome": rng.normal(1.0 * high)}
    log = read(pd.DataFrame({"time": day, **columns}))
    gain = (
        lb.evaluate(log, {"B": lb.Always(1)}, against=0, adaptive=True, estimator=estimator, **QUICK).policies[0].gain
    )
    assert abs(gain.value) < 3 * gain.std_error


@pytest.mark.parametrize("seed", range(4))
def test_chances_that_follow_the_week_keep_their_own_weights(seed):
    """The weekend's outcomes are a little higher, which counting rows by their chances would take for B's effect."""
    rng = np.random.default_rng(seed)
    day = np.arange(5600) // 200
    chance = np.where(day % 7 >= 5, 0.95, 0.05)
    b = rng.random(len(day)) < chance
    columns = {"action": 1 * b, "p": np.where(b, chance, 1 - chance), "outcome": rng.normal(0.1 * (day % 7 >= 5))}
    table = pd.DataFrame({"time": day, **columns})
    result = lb.evaluate(read(table), {"B": lb.Always(1)}, against=0, adaptive=True, estimator="snips", **QUICK)
    assert result.scores().weight.to_numpy() == approx(1 / table.p.to_numpy())


def test_a_gain_that_changes_its_sign_over_time_gets_no_verdict():
    table = ab_test(0)
    turned = table.assign(outcome=table.x + table.action * np.where(table.time < 5, 1.0, -0.3) + np.sin(table.index))
    result = lb.evaluate(read(turned), {"B": lb.Always(1)}, against=0, adaptive=True, **QUICK)
    assert (result.policies[0].verdict, "gain_changed" in codes(result)) == (None, True)
    assert "gain_changed" not in codes(lb.evaluate(read(table), {"B": lb.Always(1)}, adaptive=True, **QUICK))


@pytest.mark.slow
def test_daily_looks_at_equal_arms_seldom_give_a_verdict():
    def any_verdict(table, **options):
        logs = (read(table[:end]) for end in range(DAILY_ROWS, len(table) + 1, DAILY_ROWS))
        results = (lb.evaluate(log, {"B": lb.Always(1)}, estimator="snips", **options, **QUICK) for log in logs)
        return any(result.policies[0].verdict in ("better", "worse") for result in results)

    tables = [ab_test(seed).drop(columns="x") for seed in range(40)]
    assert sum(any_verdict(table, monitor=len(table)) for table in tables) <= 3
    assert sum(map(any_verdict, tables)) > 3


@pytest.mark.slow
def test_adaptive_weights_show_the_best_arms_lead_and_cover_it():
    """Over 40 logs, a true 95% falls under 34 once in 300 times, and a true 70% under 20 once in 400."""
    logs = (read(thompson(seed, UNEQUAL_ARMS, 5000)) for seed in range(40))
    gains = [lb.evaluate(log, BEST, against=0, adaptive=True, **QUICK).policies[0].gain for log in logs]
    assert sum(gain.low <= 0.2 <= gain.high for gain in gains) >= 34
    assert sum(gain.low > 0 for gain in gains) >= 20
