import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit

import logged_bandits as lb
from benchmarks.simulations import World
from logged_bandits.datasets.kidney import kidney_stones
from tests.tables import ROLES, codes, log_of, message, table_t


def diagnosed(table, **options):
    return lb.diagnose(log_of(table, **options), effort="quick")


def confounded(seed=0, rows=3000, strength=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    action = 1 * (rng.random(rows) < expit(strength * x))
    return pd.DataFrame(
        {"x": x, "action": action, "p": expit(strength * x * (2 * action - 1)), "y": rng.normal(x + action)}
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_clean_logs_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    trial = World("curved", effect=0).draw(1500, seed)[0].rename(columns={"outcome": "y"})
    trial = trial.assign(action=rng.integers(5, size=1500), day=pd.date_range("2024-01-01", periods=1500, freq="h"))
    assert codes(diagnosed(trial, propensity=0.2 if seed % 2 else None)) == []
    assert codes(diagnosed(confounded(seed))) == []


def test_simpsons_paradox_is_named_by_every_command():
    log = lb.read_log(kidney_stones(), action="treatment", outcome="recovered")
    result = lb.diagnose(log)
    assert codes(result) == ["ranking_reversed"]
    large = np.array([263, 80]) / 350
    usual = np.ptp(large) / np.sqrt(np.mean(large * (1 - large)))
    assert result.diagnostics["balance"]["stone_size"] == approx({"before": usual, "after": 0}, abs=0.02)
    assert result.diagnostics["action_means"]["open surgery"] == approx({"naive": 0.78, "adjusted": 0.833}, abs=0.005)
    for other in (lb.learn_policy(log, effort="quick"), lb.estimate_effects(log, method="s", effort="quick")):
        assert "'percutaneous' has the best unadjusted mean" in message(other, "ranking_reversed")


def test_who_lacks_overlap_is_described_with_what_can_still_be_asked(cli, saved):
    run = cli("diagnose", saved(confounded(strength=4).drop(columns="p")), *ROLES, "--effort", "quick")
    assert "only some questions" in run.out
    assert "given to some cases, mostly where 'x' >" in run.err or "never given where 'x' >" in run.err
    assert "Analyse the other cases alone" in run.err


def test_wrong_propensities_are_caught():
    assert "imbalance" in codes(diagnosed(confounded().assign(p=0.5)))
    of_one_action = confounded().assign(p=lambda table: expit(table.x))
    assert "propensity_mismatch" in codes(diagnosed(of_one_action))
    assert "imply 2.00 times as many rows" in message(diagnosed(table_t(), propensity=0.25), "propensity_mismatch")
    assert "imply 0.56 times as many rows" in message(diagnosed(table_t(), propensity=0.9), "propensity_mismatch")


def test_drift_in_actions_and_in_outcomes():
    rng, trend = np.random.default_rng(0), np.linspace(0, 1, 2000)
    table = pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=2000), "action": rng.integers(2, size=2000), "y": rng.normal(trend)}
    )
    assert "drift in the outcome, so the future may differ from the log as a whole. Add --time 'day'" in message(
        diagnosed(table, propensity=None), "drift"
    )
    shifting = table.assign(action=rng.random(2000) < 0.3 + 0.4 * trend, y=rng.normal(size=2000))
    assert "drift in the mix of actions, so the future" in message(
        diagnosed(shifting, propensity=None, time="day"), "drift"
    )


@pytest.mark.slow
def test_the_detectable_gain_is_detected_four_times_in_five():
    rng = np.random.default_rng(0)

    def trial(gain):
        action = rng.integers(4, size=1000)
        return lb.Log.from_arrays(None, action, rng.normal(gain * 4 / 3 * (action == 0)), 0.25)

    gain = lb.diagnose(trial(0)).diagnostics["detectable_gain"]
    found = [lb.evaluate(trial(gain), {"p": lb.Always(0)}, estimator="snips").policies[0].verdict for _ in range(200)]
    assert found.count("better") / 200 == approx(0.8, abs=0.1)  # 0.028 is one sd, and the gain itself is estimated.
