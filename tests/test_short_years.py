"""Dates whose years have two digits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.logs.feature import Feature
from logged_bandits.tables import short_years
from logged_bandits.tables.table import Table
from tests.tables import log_of, table_t


@pytest.fixture(autouse=True)
def set_year(monkeypatch):
    def set_to(year):
        monkeypatch.setattr(short_years, "this_year", lambda: year)

    set_to(2026)
    return set_to


def as_years(days):
    return (np.asarray(days).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970).tolist()


def in_january(years, form="%d/%m/%y"):
    return [pd.Timestamp(year, 1, 13 + year % 18).strftime(form) for year in years]


def years_read(*texts):
    return as_years(Table.of({"v": list(texts)}).days("v").values)


def years_for(feature, *texts):
    return as_years(feature.read(Table.of({"v": list(texts)}), "v")[0])


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y %H:%M", "%d-%b-%y", "%b %d, %y", "%a, %d %b %y"])
@pytest.mark.parametrize(
    "years", [[2030], range(2024, 2031), range(2027, 2034), range(1928, 2006), range(1928, 1966), range(1995, 2027)]
)
def test_the_years_of_a_column_are_one_run(years, form):
    assert years_read(*in_january(years, form)) == list(years)


@pytest.mark.parametrize(
    "years", [range(2025, 2056), range(1928, 2027), [1928, 1990], [2045], range(2028, 2041), [2035, 2050]]
)
def test_a_run_that_could_lie_in_either_century_is_refused(years):
    with pytest.raises(lb.InputError, match=r"'v': its years of two digits could be in 19\d\d or 20\d\d"):
        years_read(*in_january(years))


def test_the_rule_moves_with_the_calendar(set_year):
    set_year(2061)
    assert years_read(*in_january(range(2055, 2066))) == list(range(2055, 2066))


@pytest.mark.parametrize(
    "texts",
    [
        ["22-01-11"],
        ["22-01-11 10:00", "23-12-25 11:00"],
        ["98-01-11", "05-03-04"],
        pd.date_range("2022-01-01", periods=60).strftime("%y/%m/%d"),
    ],
)
def test_a_year_that_may_come_first_is_refused(texts):
    with pytest.raises(lb.InputError, match="could have the year first or last"):
        years_read(*texts)


def test_other_dates_may_show_that_the_year_comes_last():
    assert years_read("22-01-11", "13-05-99") == [2011, 1999]


def logged(dates):
    (feature,) = log_of(table_t().assign(v=np.resize(dates, 400)), features="v").encoder.features
    return feature


def test_a_model_keeps_the_century_of_its_log(set_year):
    births, expiries = logged(in_january(range(1928, 2006))), logged(in_january(range(2024, 2031), "%Y-%m-%d"))
    for year in (2026, 2090):
        set_year(year)
        assert (years_for(births, "15/01/28"), years_for(expiries, "15/01/28", "15/01/45")) == ([1928], [2028, 2045])


def test_only_a_log_of_short_years_tells_that_they_come_last():
    assert years_for(logged(in_january(range(1950, 2012), "%d-%m-%y")), "22-01-11") == [2011]
    with pytest.raises(lb.InputError, match="year first or last"):
        years_for(logged(in_january(range(1950, 2012), "%d-%m-%Y")), "22-01-11")


def test_older_models_keep_their_centuries_in_any_year(monkeypatch):
    monkeypatch.setattr("dateutil.parser.DEFAULTPARSER.info._year", 2090)
    first = Feature("v", "date")
    second = replace(first, unit="")
    assert years_for(first, "31/01/24", "31/01/75", "31/01/76") == [2024, 2075, 1976]
    assert years_for(second, "31/01/29", "31/01/40") == [2029, 1940]
    with pytest.raises(lb.InputError, match="century of dates such as '31/01/35' is in doubt"):
        years_for(second, "31/01/35")


def test_a_frame_of_new_cases_gets_the_models_century(saved):
    frame = lb.read_table(saved("id,v\n1,15/01/28\n2,16/01/29\n"))
    births = logged(in_january(range(1928, 2006)))
    assert as_years(births.read(Table.of(frame[1:].reset_index(drop=True)), "v")[0]) == [1929]
    assert as_years(births.read(Table.of(frame.assign(v=frame.v + pd.Timedelta(days=9))), "v")[0]) == [2028, 2029]


@pytest.mark.usefixtures("either_way")
def test_a_sorted_file_has_one_century_in_all_its_batches(saved):
    years = np.repeat(range(1928, 2006), 40)
    table = table_t().sample(len(years), replace=True, random_state=0).assign(v=in_january(years))
    log = log_of(saved(table), features="v")
    whole = log if isinstance(log, lb.Log) else log.sample(None, seed=0)[0]
    assert sorted(as_years(whole.sample.x[:, 0])) == years.tolist()


def test_a_time_without_a_zone_is_in_utc_wherever_it_stands():
    days = Table.of({"v": ["1970-01-01 09:00+09:00", "1970-01-01 12:00"]}).days("v").values
    assert days.tolist() == [0, 0.5]
