"""The estimators of doses, with models that are given: right, or wrong on purpose."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from logged_bandits.doses.curve import _CurveSums
from logged_bandits.doses.grid import DoseCounts, DoseGrid, tidy
from logged_bandits.doses.logged import LoggedDoses
from logged_bandits.doses.nuisances import density_at
from logged_bandits.doses.shift import Move, shift_assignment
from logged_bandits.doses.targets import from_mixture
from logged_bandits.doses.windows import Windows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.nuisance.outcome_types import ObservedOutcome
from tests.dose_logs import around, density, dose_log, mean_outcome, tilted

BANDWIDTH = 0.15
MODELS = [(True, True), (False, True), (True, False)]


@pytest.fixture(scope="module")
def table():
    return tilted(60_000, noise=0.3)


def with_window(log):
    return log.with_space(replace(log.space, bandwidth=BANDWIDTH))


@pytest.fixture(scope="module")
def log(table):
    return with_window(dose_log(table, dose_range=(0, 1), features="x"))


def evidence_of(log, *, right_outcomes=True, right_density=True):
    """The wrong outcome model is flat, and the wrong density uniform."""
    sample = log.for_models(log.sample)
    grid = sample.structure.grid
    cells = density(sample.x if right_density else np.full(sample.x.shape, 0.5), grid.amounts) * grid.widths
    return Evidence(
        sample=sample,
        propensity=density_at(cells, sample.structure) * grid.widths[sample.action],
        predicted=mean_outcome(sample.x, grid.amounts) * right_outcomes,
        supported=np.ones(cells.shape, bool),
        outcome_type=ObservedOutcome(range=log.outcome_range, mean=log.census.mean_outcome),
        every_propensity=cells,
    )


def value_of(assignment, evidence):
    return evidence.intervals(gain_tally(evidence, assignment)).value(0)


def window(centre, log):
    return from_mixture(np.array([centre]), np.ones((log.cases, 1)), log).assignment


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.std_error + 0.002


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0.2, -0.3])
def test_a_shift_is_right_if_either_model_is(shift, table, log):
    moved = table.dose + shift
    truth = mean_outcome(table.x, moved.where(moved.between(0, 1), table.dose)).mean()
    for outcomes, weights in [*MODELS, (False, False)]:
        evidence = evidence_of(log, right_outcomes=outcomes, right_density=weights)
        assert is_near(
            value_of(shift_assignment(Move(1.0, shift, keeps_to_range=True), evidence), evidence), truth
        ) == (outcomes or weights)


def test_the_weight_of_a_shift_jumps_where_doses_first_arrive_and_where_they_stay(table, log):
    evidence = evidence_of(log)
    weight = shift_assignment(Move(1.0, 0.2, keeps_to_range=True), evidence).of_logged / evidence.propensity
    ratio = density(table.x, table.dose - 0.2) / density(table.x, table.dose)
    assert weight == approx((table.dose >= 0.2) * ratio + (table.dose > 0.8), abs=1e-4)


def test_a_shift_of_nothing_gains_exactly_nothing(log):
    evidence = evidence_of(log, right_outcomes=False, right_density=False)
    gain = evidence.intervals(
        gain_tally(evidence, shift_assignment(Move(1.0, 0.0, keeps_to_range=True), evidence))
    ).gain()
    assert (gain.value, gain.low, gain.high) == approx((0, 0, 0), abs=1e-6)


@pytest.mark.parametrize("centre", [0.5, 0.95, 0.0])
def test_a_window_is_right_if_either_model_is_also_where_the_range_cuts_it(centre, table, log):
    truth = around(table.x, centre, BANDWIDTH).mean()
    for outcomes, weights in MODELS:
        evidence = evidence_of(log, right_outcomes=outcomes, right_density=weights)
        assert is_near(value_of(window(centre, log), evidence), truth)
    evidence = evidence_of(log)
    assert not is_near(value_of(window(centre, log), evidence), mean_outcome(table.x, centre).mean())


def test_a_window_is_wrong_if_both_models_are(table, log):
    evidence = evidence_of(log, right_outcomes=False, right_density=False)
    assert not is_near(value_of(window(0.95, log), evidence), around(table.x, 0.95, BANDWIDTH).mean())


@pytest.mark.slow
def test_the_curve_is_not_smoothed_unless_its_model_is_wrong(table, log):
    few = log.take(np.arange(log.cases) < 20_000)
    amounts = log.space.grid.amounts
    for outcomes, weights in MODELS:
        evidence = evidence_of(few, right_outcomes=outcomes, right_density=weights)
        values = [evidence.intervals(tally).value(0) for tally in _CurveSums.of(evidence).tallies]
        x = table.x[: few.cases]
        truth = [(mean_outcome(x, one) if outcomes else around(x, one, BANDWIDTH)).mean() for one in amounts]
        assert all(map(is_near, values, truth))


@pytest.mark.slow
def test_the_intervals_of_the_three_estimators_cover():
    covered = []
    for seed in range(400):
        log = with_window(dose_log(tilted(500, seed), dose_range=(0, 1), features="x"))
        evidence = evidence_of(log)
        both, steps = np.array([[0], [1]]), np.arange(0.0005, 1, 0.001)
        shifted = mean_outcome(both, np.where(steps < 0.8, steps + 0.2, steps)) * density(both, steps)
        amounts = log.space.grid.amounts
        certain = np.tile(np.eye(len(amounts))[10], (log.cases, 1))
        checks = [
            (shift_assignment(Move(1.0, 0.2, keeps_to_range=True), evidence), shifted.mean()),
            (window(0.9, log), around(both, 0.9, BANDWIDTH).mean()),
            (window(amounts[10], log)._replace(probabilities=certain), mean_outcome(both, amounts[10]).mean()),
        ]
        covered.append([(one := value_of(policy, evidence)).low <= truth <= one.high for policy, truth in checks])
    assert np.all(np.mean(covered, axis=0) >= 0.93)


def test_two_windows_cancel_where_they_overlap(log):
    evidence = replace(evidence_of(log), supported=np.tile(log.space.grid.amounts < 0.8, (log.cases, 1)))
    gain = evidence.intervals(gain_tally(evidence, window(0.8, log), window(0.8, log))).gain()
    assert (gain.low, gain.high) == approx((0, 0), abs=1e-9)


def drawn_doses(kind, rows, seed):
    rng = np.random.default_rng(seed)
    doses = rng.lognormal(2, 0.8, rows)
    return {
        "skewed": doses,
        "rounded": np.round(doses * 4) / 4,
        "spiked": doses * (rng.random(rows) < 0.6),
        "heaped": np.where(rng.random(rows) < 0.5, np.round(doses, -1), doses),
        "wild": np.r_[doses[1:], 1e9],
        "levels": np.round(doses / 5).clip(max=8) * 2.5 - 5,
        "tiny": doses * 1e-9,
    }[kind]


@pytest.mark.slow
@given(
    st.sampled_from(["skewed", "rounded", "spiked", "heaped", "wild", "levels", "tiny"]),
    st.sampled_from([14, 60, 700, 5000]),
    st.integers(0, 100),
)
def test_any_grid_holds_its_doses_and_weighs_its_windows_alike_in_both_ways(kind, rows, seed):
    doses = tidy(drawn_doses(kind, rows, seed))
    grid = DoseGrid.of(DoseCounts.of(doses[: rows // 2]) + DoseCounts.of(doses[rows // 2 :]))
    grid.check()
    assert (grid.rows.sum(), grid.amounts[0], grid.amounts[-1]) == (rows, doses.min(), doses.max())
    assert np.all(grid.rows @ grid.in_band > 0)
    assert len(set(grid.band_labels)) == grid.band[-1] + 1 > 1
    assert LoggedDoses(grid, doses).of_amounts(grid.amounts[:, None])[:, 0] == approx(doses, rel=0.3)

    windows = Windows(grid, float(np.median(np.diff(grid.amounts)) * 2))
    assert np.all((windows.of_amounts >= 0) & (windows.of_amounts.sum(axis=1, keepdims=True) <= 1 + 1e-9))
    if not grid.has_levels and kind != "wild":
        middle = grid.amounts[grid.continuum[len(grid.continuum) // 2]]
        steps = np.linspace(middle - 2 * windows.bandwidth, middle + 2 * windows.bandwidth, 4000) + middle * 1e-5
        even = LoggedDoses(grid, steps[grid.covers(steps) & (grid.exact_place(steps) < 0)])
        chances = windows.of_logged(np.full(len(even.given), middle), even) / grid.widths[even.place]
        assert chances.sum() * (steps[1] - steps[0]) == approx(windows.probabilities(middle[None]).sum(), abs=0.05)
