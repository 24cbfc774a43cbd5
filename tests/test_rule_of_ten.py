"""The parts of disclosure control, each alone."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logged_bandits.base.disclosure import are_reportable, blurred, cut_between, shared_by_many
from logged_bandits.predictors.lightgbm_text import check_model_text, without_values
from logged_bandits.regression.anchors import summary_points


def test_a_level_needs_ten_rows_of_three_units_and_a_group_may_be_one_large_site():
    code = np.repeat([0, 1, 2, 3, -1], [9, 10, 12, 100, 5])
    unit = np.r_[np.arange(9), np.arange(10) % 3, np.arange(12) % 2, [0] * 105]
    assert shared_by_many(code, unit, 4).tolist() == [False, True, False, False]
    assert are_reportable(code, unit, 4).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(0, 1, 0.5), (64, 65, 64.5), (0.4812, 0.5133, 0.5), (-3, 1e9, 5e8), (1, np.nextafter(1, 2), 1)],
)
def test_a_cut_is_a_round_number_between_two_values(low, high, cut):
    assert cut_between(low, high) == cut


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True))
def test_a_cut_parts_any_two_numbers(pair):
    low, high = sorted(pair)
    assert low <= cut_between(low, high) < high


def test_a_blurred_quantile_stays_among_its_ten_neighbours_unless_many_share_it():
    values = np.sort(np.r_[np.random.default_rng(0).lognormal(size=150), [0] * 50])
    places = np.array([10, 60, 120, 199])
    found = blurred(values[places], values, np.arange(200))
    assert (found[0], np.isin(found[1:], values).any()) == (0, False)
    assert np.all(np.abs(np.searchsorted(values, found[1:]) - places[1:]) <= [5, 5, 10])


def test_rounding_the_cuts_of_boosted_trees_moves_no_training_row():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=600), rng.integers(3, size=600), rng.integers(4, size=600)])
    x[::7, 0] = np.nan
    y = np.nan_to_num(x[:, 0], nan=3) + (x[:, 1] == 1) + (x[:, 2] == 2)
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, y, categorical_feature=[2]), 20)
    text = without_values(booster.model_to_string(), x)
    check_model_text(text)
    assert lightgbm.Booster(model_str=text).predict(x).tolist() == booster.predict(x).tolist()
    assert (repr(float(np.nanmax(x[:, 0]))) in booster.model_to_string(), "[-" in text) == (True, False)


@pytest.mark.parametrize("units", [3, 40, 400])
def test_an_anchor_is_the_mean_of_ten_or_more_rows_of_as_many_units_as_there_are(units):
    """Each unit has a column of its own, in which an anchor shows that unit's share of it."""
    unit = np.random.default_rng(0).permutation(400) % units
    shares = summary_points(1e6 * np.eye(units)[unit], unit, np.eye(units), 20) / 1e6
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert shares.max() == pytest.approx(np.ceil(10 / units) / 10)
