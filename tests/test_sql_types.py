"""`rules.sql` on columns of each type, and on dates as people write them."""

import warnings
from datetime import date
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import logged_bandits as lb
from logged_bandits.tables import short_years
from tests.tables import log_of

ROWS = np.arange(600)
LATE = ROWS % 200 >= 100
BEST = np.where(LATE, "b", "a").tolist()
DAYS = pd.date_range("2024-01-01", periods=200)[ROWS % 200]
BIRTHS = pd.date_range("1928-01-15", "2005-06-20", periods=200).normalize()[ROWS % 200]


@pytest.fixture(autouse=True)
def in_2026(monkeypatch):
    monkeypatch.setattr(short_years, "this_year", lambda: 2026)


def tree_on(values, **options):
    return _tree_on(tuple(pa.array(values)), **options)


@cache  # Each database asks for the same trees.
def _tree_on(cells, **options):
    values = pa.array(cells)
    action = np.random.default_rng(0).choice(["a", "b"], len(ROWS))
    table = pa.table({"v": values, "action": action, "y": 1 * (action == BEST)})
    return lb.learn_policy(log_of(table, propensity=0.5, **options), method="tree", depth=1, effort="quick")


def assert_decides_alike(result, values, database):
    table = pa.table({"v": values})
    with warnings.catch_warnings(action="ignore"):
        expected = result.policy.predict(table).tolist()
    assert np.mean(np.array(expected) == BEST) > 0.97
    assert database.decide(result.sql, table) == expected


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y %H:%M", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y %H:%M:%S+02:00"]
)
@pytest.mark.parametrize("days", [DAYS, BIRTHS], ids=["days", "births"])
def test_dates_are_read_as_the_log_wrote_them(form, days, database):
    result = tree_on(list(days.strftime(form)))
    database.set_zone("Asia/Tokyo")
    for values in (list(days.strftime(form)), list(days.strftime("%Y-%m-%d")), days.date, days.tz_localize("UTC")):
        assert_decides_alike(result, values, database)


def test_an_offset_after_gmt_keeps_its_sign(database):
    hours = pd.date_range("2024-01-01", periods=200, freq="10min")[ROWS % 200]
    written = list((hours + pd.Timedelta(hours=5)).strftime("%Y-%m-%d %H:%M:%S GMT+05:00"))
    assert_decides_alike(tree_on(hours), written, database)


@pytest.mark.parametrize("text", ["03/04/2024", "24-01-11", "03-Apr-55"])
def test_a_date_that_the_log_leaves_in_doubt_fails(text, database):
    with pytest.raises(database.Error, match="unlike the dates of the log"):
        database.decide(tree_on(DAYS).sql, pa.table({"v": [text]}))


def decimals(late, early):
    return pa.array([Decimal(late if one else early) for one in LATE], pa.decimal128(38, 9))


@pytest.mark.parametrize(
    "values",
    [
        decimals("1.5", "2.25"),
        decimals("0", "10"),
        [date(2024, 4, 3) if one else date(2024, 3, 4) for one in LATE],
        pd.to_datetime(np.where(LATE, "2024-04-03 10:00", "2024-03-04 10:00")),
        np.where(LATE, 1e15, 2e15),
    ],
    ids=["fractions", "whole decimals", "dates", "moments", "large floats"],
)
def test_typed_levels(values, database):
    assert_decides_alike(tree_on(values, categorical="v"), values, database)


def test_truth_values_stand_for_the_logs_ones_and_zeros(database):
    assert_decides_alike(tree_on(1 * LATE), LATE, database)
