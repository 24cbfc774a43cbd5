"""Ratios of risks and of hazards, median times, E-values, and other outcomes under censoring."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.cohorts import beside_cox
from logged_bandits.survival.figures import e_value

pytestmark = pytest.mark.usefixtures("shared_fits")

ROLES = {"action": "action", "outcome": "time", "event": "died", "horizon": 1.5}


def halved_hazard(rows=3000):
    """The hazards are 0.8 under A and 0.4 under B."""
    rng = np.random.default_rng(0)
    action = np.arange(rows) % 2
    time, end = rng.exponential(1.25 * (1 + action)), rng.exponential(4, rows)
    return pd.DataFrame(
        {"action": np.take(["A", "B"], action), "time": np.minimum(time, end), "died": 1 * (time < end)}
    )


def effects(table, options=(), **more):
    return lb.estimate_effects(
        lb.read_log(table, **ROLES | dict(options)), method="s", effort="quick", refit=False, **more
    )


@pytest.mark.parametrize("options", [{}, {"measure": "time"}, {"minimize": True}])
def test_the_figures_are_those_of_the_event_whatever_the_measure(options):
    table = halved_hazard()
    result = effects(table, options)
    risks, hazards, median = result.risk_ratios["B"], result.hazard_ratios["B"], result.median_times["A"]
    assert risks.low < np.expm1(-0.6) / np.expm1(-1.2) < risks.high < 1
    assert hazards.low < 0.5 < hazards.high
    events = table.query("died == 1 and time <= 1.5").action.value_counts()
    assert hazards.std_error / hazards.value == approx(np.sqrt(np.sum(1 / events)), rel=0.1)
    assert median.low < np.log(2) / 0.8 < median.high < 1
    assert result.median_times["B"].value is None
    assert (result.e_values, result.e_values_of_limits) == ({"B": e_value(risks.value)}, {"B": e_value(risks.high)})
    assert all(words in " ".join(str(result).split()) for words in ("not reached", "E-value", "averages over time"))


@pytest.mark.parametrize("recorded", [lambda time: time**4, lambda time: np.ceil(2 * time) / 2])
def test_medians_and_hazards_are_right_where_the_events_bunch(recorded):
    table = halved_hazard().assign(time=lambda rows: recorded(rows.time))
    result = effects(table, {"horizon": 3 if table.time.max() < 100 else 100})
    for label, rate in (("A", 0.8), ("B", 0.4)):
        assert result.median_times[label].low <= recorded(np.log(2) / rate) <= result.median_times[label].high
    assert result.hazard_ratios["B"].low < 0.5 < result.hazard_ratios["B"].high


def test_an_arm_without_events_has_no_hazard_ratio():
    result = effects(halved_hazard().assign(died=lambda rows: rows.died * (rows.action == "A")), {"randomised": True})
    assert result.hazard_ratios["B"] == lb.Estimate(None, None, None, None)
    assert f"to {result.risk_ratios['B'].high:.5f})" in str(result)


def test_the_e_value_is_that_of_the_paper():
    assert (e_value(3.9), e_value(1 / 3.9), e_value(1)) == (approx(7.26, abs=0.005), approx(e_value(3.9)), 1)


def test_another_outcome_is_corrected_for_the_cases_that_were_lost_before_it():
    """A scan at the horizon is positive in 40% of those who live to it. The lost are logged as negative."""
    table = halved_hazard().assign(scan=lambda rows: 1 * ((rows.time > 1.5) & (rows.index % 5 < 2)))
    found = effects(table, also="scan").other_effects["scan"].action_values["B"]
    assert table.query("action == 'B'").scan.mean() < 0.17
    assert found.value == approx(0.4 * np.exp(-0.6), abs=0.02)


@pytest.mark.parametrize("drives", ["the event", "leaving"])
def test_a_harm_loses_its_interval_if_it_drives_leaving_and_not_if_it_drives_the_event(drives):
    rng = np.random.default_rng(0)
    harm = rng.random(4000) < 0.3
    time, end = (rng.exponential(2 / (1 + 5 * harm * (drives == one))) for one in ("the event", "leaving"))
    table = pd.DataFrame({"action": ["A", "B"] * 2000, "time": np.minimum(time, end), "died": 1 * (time < end)})
    found = effects(table.assign(harm=1 * harm), also="harm").other_effects["harm"].action_values["B"]
    assert (found.value, found.low is None) == (approx(0.3, abs=0.03), drives == "leaving")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ACTG175", "GBSG"])
def test_hazard_ratios_are_within_a_standard_error_of_a_weighted_cox_model_s(name, real_data):
    assert max(row[-1] for row in beside_cox(real_data, name, "quick")) < 1
