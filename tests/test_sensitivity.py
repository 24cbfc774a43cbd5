import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog
from scipy.special import expit

import logged_bandits as lb
from logged_bandits.diagnostics.feature_strengths import feature_strengths
from logged_bandits.effects.contrasts import contrast
from logged_bandits.evaluation.sensitivity import HiddenBias
from tests.tables import always, log_of, noisy_t
from tests.test_estimators import OPEN, PERCUTANEOUS, kidney_evidence

pytestmark = pytest.mark.usefixtures("shared_fits")


@pytest.mark.parametrize(
    ("target", "plain", "bounds"),
    [(OPEN, 0.832546, (0.775092, 0.861273)), (PERCUTANEOUS, 0.778875, (0.644893, 0.845866))],
)
def test_kidney_bounds_equal_the_linear_programme(target, plain, bounds):
    evidence = kidney_evidence()
    hidden, sample = HiddenBias(evidence, target), evidence.sample
    assert [hidden.bound(1, side)[0] for side in (-1, 1)] == approx([plain] * 2, abs=1e-6)
    assert [hidden.bound(2, side)[0] for side in (-1, 1)] == approx(bounds, abs=1e-6)
    rows = target[sample.logged] == 1
    odds, strata = 1 / evidence.propensity[rows] - 1, sample.x[rows].T == [[0], [1]]
    box = np.column_stack([1 + odds / 2, 1 + 2 * odds])
    solved = [
        side * linprog(side * sample.outcome[rows], A_eq=strata, b_eq=[357, 343], bounds=box).fun / 700
        for side in (1, -1)
    ]
    assert solved == approx(bounds, abs=1e-6)


def test_kidney_breakdown_and_yardstick():
    evidence = kidney_evidence()
    for first, target in ((0, OPEN - PERCUTANEOUS), (1, PERCUTANEOUS - OPEN)):
        found = HiddenBias(evidence, target).around(
            evidence.intervals(contrast(evidence, first, 1 - first)).difference(), [2], either_sign=True
        )
        assert (found.breakdown_gamma, found.breakdown_gamma_of_limit) == approx((1.341072, 1), abs=1e-6)
    (size,) = feature_strengths(evidence.sample, ["size"], penalty=0)
    assert size.largest == approx(3.2875, abs=1e-5)
    # Half the rows have each ratio, so the 95th percentile is the larger one too.
    assert size.gamma == approx(3.2875, abs=1e-5)


def test_numeric_bounds_match_the_closed_form_for_a_normal_outcome():
    rng = np.random.default_rng(0)
    log = lb.Log.from_arrays(None, rng.integers(2, size=40_000), rng.normal(size=40_000), 0.5)
    at_three = next(one for one in always(log, 1).sensitivity.bounds if one.gamma == 3)
    # (1 - e) (Gamma - 1 / Gamma) times the density at the 75% quantile.
    assert (at_three.upper - at_three.lower) / 2 == approx(0.5 * (3 - 1 / 3) * 0.317777, rel=0.03)


@pytest.mark.parametrize("binary", [False, True])
def test_bounds_at_the_true_strength_hold_the_truth(binary):
    rng, gamma = np.random.default_rng(0), 2.5
    x, hidden = rng.normal(size=8000), rng.integers(2, size=8000)
    # The hidden bit moves the log odds by 0.7 log(gamma) each way, so no case is over gamma from its average.
    action = 1 * (rng.random(8000) < expit(0.5 * x + np.log(gamma) * (hidden - 0.5) * 1.4))
    outcome = 1 * (rng.random(8000) < 0.1 + 0.8 * hidden) if binary else rng.normal(x + 2 * hidden, 0.3)
    log = log_of(pd.DataFrame({"x": x, "action": action, "y": outcome}), propensity=None)
    result = lb.estimate_effects(log, method="s", effort="quick", gamma=gamma)
    bounds = next(one for one in result.sensitivity["1"].bounds if one.gamma == gamma)
    assert result.average_effects["1"].low > 0.15  # The truth is 0.
    assert bounds.low < bounds.lower < 0 < bounds.upper < bounds.high
    assert 1.5 < result.sensitivity["1"].breakdown_gamma_of_limit < result.breakdown_gamma["1"] < gamma
    assert "an unmeasured confounder" in " ".join(str(result).split())


def test_minimizing_mirrors_the_bounds_and_a_trial_has_none():
    table = noisy_t()
    higher, lower = (
        lb.learn_policy(log_of(table.assign(y=sign * table.y), minimize=sign < 0), method="outcome", effort="quick")
        for sign in (1, -1)
    )
    assert lower.breakdown_gamma == approx(higher.breakdown_gamma, rel=0.02)
    assert higher.breakdown_gamma > 2
    trial = lb.learn_policy(log_of(table, randomised=True), effort="quick")
    assert (trial.breakdown_gamma, trial.sensitivity, trial.yardstick) == (None, None, [])
    assert always(log_of(table), "A", estimator="ips").breakdown_gamma is None
    assert higher.sensitivity.breakdown_gamma_of_limit < higher.breakdown_gamma
