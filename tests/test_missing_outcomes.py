"""Outcomes that went missing unevenly."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.dummy import DummyRegressor

import logged_bandits as lb
from benchmarks.designs import dropout
from tests.tables import codes

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}


@pytest.fixture(scope="module")
def table():
    """B takes 0.15 away, but loses its sickest cases."""
    return dropout(np.random.default_rng(0), -0.15, rows=8000).filter(regex="^(?!true_)")


def read(table, **options):
    return lb.read_log(table, action="action", outcome="outcome", propensity="p", **options)


def gain(log, policy=None, **options):
    return lb.evaluate(log, {"B": lb.Always("B") if policy is None else policy}, **QUICK, **options).policies[0].gain


def test_dropping_flips_the_sign_and_adjusting_does_not(table):
    assert gain(read(table, missing_outcomes="drop"), estimator="snips").low > 0
    for options in ({}, {"estimator": "snips"}, {"outcome_model": DummyRegressor()}, {"sample_rows": 3000}):
        found = gain(read(table), **options)
        assert found.low < -0.075 < found.high < 0, options


def test_the_losses_the_assumption_and_the_bounds_are_stated(table):
    log = read(table, randomised=True)
    result = lb.estimate_effects(log, method="s", **QUICK)
    lost = table.outcome.isna().groupby(table.action).sum()
    assert (len(log), result.rows, result.dropped_rows) == (8000 - lost.sum(), len(log), lost.sum())
    assert result.missing_outcomes == lost.to_dict()
    assert result.average_effects["B"].value == approx(-0.15, abs=0.05)
    assert result.model.effect(table).mean() == approx(-0.15, abs=0.06)
    assert result.current_practice.value == approx(-0.075, abs=0.04)
    summary = " ".join(str(result).split())
    assert f"{lost.B:,} (33%) with action = B" in summary
    assert "the missing ones were like the observed ones" in summary
    assert re.search(
        r"those outcomes could be anything from -\S+ to \S+, the effect of action = B lies from -", summary
    )


def test_a_learned_policy_is_not_misled(table):
    result = lb.learn_policy(read(table, ignore="x1,x2"), **QUICK)
    assert result.action_shares["A"] > 0.8
    assert result.blocks[0].training_rows + result.holdout_rows == result.rows
    assert len(result.policy.predict(read(table))) == result.rows
    assert "training_overlap" in codes(lb.evaluate(read(table), {"own": result.policy}, **QUICK))


@pytest.mark.parametrize("minimize", [False, True])
def test_the_bounds_are_the_extremes_over_all_fillings(minimize):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"action": np.tile(["A", "B"], 30), "p": 0.5, "outcome": 1.0 * rng.integers(2, size=60)})
    table.loc[:5, "outcome"] = np.nan
    options = {"outcome_predictions": np.full((60, 2), 0.5), **QUICK}
    policy = lb.evaluate(read(table, minimize=minimize), {"B": lb.Always("B")}, **options).policies[0]
    signs = np.where(table.action == "B", 1, -1) * (-1 if minimize else 1)
    gains = [signs @ np.r_[filled, table.outcome[6:]] / 60 for filled in itertools.product([0, 1], repeat=6)]
    bounds = policy.missing_outcome_bounds
    assert (bounds.lower, bounds.upper) == approx((min(gains), max(gains)))
    assert bounds.low < bounds.lower < policy.gain.value < bounds.upper < bounds.high


def test_an_array_needs_an_entry_for_each_case_with_or_without_an_outcome(table):
    log = read(table)
    choices = np.where(table.x0 > 0, "B", "A")
    whole = gain(log, choices)
    assert whole == gain(log, lambda rows: np.where(rows.x0 > 0, "B", "A"))
    seen = table.outcome.notna()
    with pytest.raises(lb.InputError, match=f"has 8,000 rows, counting the {np.sum(~seen):,} without an outcome"):
        gain(log, choices[seen])
    dropped = read(table, missing_outcomes="drop")
    assert gain(dropped, choices[seen]) == gain(dropped, lambda rows: np.where(rows.x0 > 0, "B", "A"))


def test_cases_that_never_have_an_outcome_get_no_verdict(table):
    unseen = table.assign(outcome=table.outcome.where(table.x1 < 1))
    result = lb.estimate_effects(read(unseen), method="s", **QUICK)
    assert "never have an outcome" in result.no_verdict_reason
    assert result.average_effects["B"].low is None


@pytest.mark.parametrize("options", [{}, {"sample_rows": 2000}])
def test_losses_that_depend_on_the_cluster_are_adjusted_for(options):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(100), 40)
    hidden = rng.uniform(-1.5, 1.5, 100)[site]
    treated = rng.random(4000) < 0.5
    lost = treated & (rng.random(4000) > 0.65 + 0.2 * hidden)
    outcome = np.where(lost, np.nan, rng.normal(1.5 * hidden))
    table = pd.DataFrame({"site": site, "action": np.where(treated, "B", "A"), "p": 0.5, "outcome": outcome})
    assert gain(read(table, cluster="site", missing_outcomes="drop"), estimator="snips").low > 0
    assert gain(read(table, cluster="site"), **options).value == approx(0, abs=0.06)


def test_an_action_without_any_outcome_is_named(table):
    with pytest.raises(lb.InputError, match="are all missing"):
        read(table.assign(outcome=table.outcome.where(table.action == "A")))
