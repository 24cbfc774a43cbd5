"""Per-case intervals, where a small subgroup's effect is unlike the others'."""

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from benchmarks.effects import harmed_subgroup


@pytest.mark.slow
def test_a_harmed_subgroup_is_covered_as_the_rest_are():
    harmed, rest, width = np.mean([harmed_subgroup("Above two thresholds", 3000, seed) for seed in range(3)], axis=0)
    assert harmed > 0.85
    assert rest > 0.95
    assert width < 1.2  # The two effects are 1.5 apart.


def effects_and_widths(x, action, outcome):
    table = pd.DataFrame(x).add_prefix("x").assign(action=action, outcome=outcome)
    model = lb.estimate_effects(lb.read_log(table, action="action", outcome="outcome"), effort="quick").model
    low, high = model.effect_interval(table)
    return model.effect(table), high - low


def test_where_a_rule_chose_the_actions_no_subgroup_is_made_of_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    action = 1 * (x[:, 0] > 0)
    effects, widths = effects_and_widths(x, action, rng.normal(x[:, 0] + action))
    assert np.sqrt(np.mean((effects - 1) ** 2)) < 1.5
    assert widths.mean() < 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_few_events_make_no_subgroup(seed):
    rng = np.random.default_rng(seed)
    _, widths = effects_and_widths(rng.normal(size=(1500, 3)), rng.integers(2, size=1500), rng.random(1500) < 0.05)
    assert np.median(widths) < 0.2


def test_a_single_site_whose_effect_differs_is_covered():
    rng = np.random.default_rng(0)
    site, x, action = np.arange(1800) // 60, rng.normal(size=1800), rng.integers(2, size=1800)
    effect = np.where(site == 29, 4, 1)
    table = pd.DataFrame({"x": x, "size": site / 30, "site": site, "a": action, "y": rng.normal(x + action * effect)})
    log = lb.read_log(table, action="a", outcome="y", cluster="site")
    low, high = lb.estimate_effects(log, effort="quick", quiet=True).model.effect_interval(table[site == 29])
    assert np.mean((low < 4) & (high > 4)) > 0.9
