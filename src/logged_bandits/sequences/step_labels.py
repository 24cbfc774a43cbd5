"""The order of the steps: numbers, dates, or labels such as `visit 2`, `2024Q3` and `Mar 2024`."""

import re
from typing import NamedTuple

import numpy as np

from logged_bandits.base.wording import words_of
from logged_bandits.logs.role_columns import read_time, refuse_rows
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.table import Table

_MONTHS = "january february march april may june july august september october november december"
_COUNTING_DOWN = {"ago", "before", "prior", "pre", "minus", "lag", "left", "remaining"}
_SIGNED = re.compile(r"(?P<before>\D*?)(?P<sign>[-+−]?)(?P<number>\d{1,15})(?P<after>\D*)")
_OCTOBER = re.compile(r"\d{4}[.,]10")
_FIRST_YEAR, _LAST_YEAR = 1950, 2099
_NUMBER_THEM = "Number the steps in their order, or write them as dates such as 2024-09-30."


class _Label(NamedTuple):
    form: str  # Without its numbers.
    place: int
    may_count_down: bool = False
    has_year: bool = False


def read_steps(table: Table, name: str) -> np.ndarray:
    """(n,) numbers that rise with the steps."""
    if not _has_labels(table, name):
        values = read_time(table, name)
        if table.kind(name) != "date":
            has_october = table.is_text(name) and any(map(_OCTOBER.fullmatch, table.labels(name).uses))
            is_unsure = _may_end_in_years(values) | _may_end_in_months(values, has_october=has_october)
            refuse_rows(table, name, is_unsure, f"may be a date or a number, and those differ in order. {_NUMBER_THEM}")
        return values
    labels = table.labels(name)
    found = [_read_label(key_of(label)) for label in labels.names]
    usual = found[np.bincount(labels.codes[labels.codes >= 0]).argmax()]
    is_odd = np.array([*(not one or (usual and one.form != usual.form) for one in found), True], bool)
    refuse_rows(table, name, is_odd[labels.codes], f"has no known place among the steps. {_NUMBER_THEM}")
    read = [one for one in found if one]
    if all(one.may_count_down or not one.place for one in read):
        is_unsure = np.array([one.may_count_down for one in read])[labels.codes]
        refuse_rows(table, name, is_unsure, f"may count up or down. {_NUMBER_THEM}")
    return np.array([one.place for one in read], float)[labels.codes]


def is_calendar(table: Table, name: str) -> bool:
    """Whether the steps are dates or periods of a year, so that later units begin at later ones."""
    if not _has_labels(table, name):
        return table.kind(name) == "date"
    return all(one and one.has_year for one in map(_read_label, map(key_of, table.labels(name).names)))


def _has_labels(table: Table, name: str) -> bool:
    return table.is_text(name) and table.kind(name) == "category" and bool(table.labels(name).names)


def _read_label(label: str) -> _Label | None:
    """A year comes before its month, quarter or week. Without a year, months have no order."""
    dated = re.sub("[a-z]{3,}", _as_month, label)
    match sorted(re.findall(r"\d+", dated), key=len):
        case [period, year] if len(period) <= 2 and len(year) == 4:
            return _Label(re.sub(r"\d+", "0", dated), 100 * int(year) + int(period), has_year=True)
    if not (parts := _SIGNED.fullmatch(label)):
        return None
    before, sign, number, after = parts.groups()
    is_negative = sign not in "+"
    # In `T-3` the dash is a minus, and in `visit-3` it is not.
    may_count_down = (is_negative and before[-1:].isalpha()) or not _COUNTING_DOWN.isdisjoint(words_of(label))
    return _Label(f"{before}0{after}", -int(number) if is_negative else int(number), may_count_down)


def _as_month(word: re.Match[str]) -> str:
    return next((f" {at} " for at, month in enumerate(_MONTHS.split(), 1) if month.startswith(word[0])), word[0])


def _may_end_in_years(values: np.ndarray) -> bool:
    """As do 11.2023 and 31122023, where the order of such dates would be another."""
    steps = np.unique(values)
    for digits in (steps, (steps * 1e4).round(6)):
        period, year = np.divmod(digits, 10_000)
        are_dates = (digits % 1 == 0) & (period >= 1) & (period <= 3112) & _is_year(year)
        if are_dates.all() and (np.any(np.diff(year) < 0) or period.max() > 100):
            return True
    return False


def _may_end_in_months(values: np.ndarray, *, has_october: bool) -> np.ndarray:
    """A mask of numbers such as 2024.9, which as decimals would come after 2024.10 and 2024.11."""
    year, month = np.divmod((values * 100).round(6), 100)
    is_late, is_early = np.isin(month, (11, 12)), np.isin(month, range(20, 100, 10))
    are_dates = _is_year(year) & (is_late | is_early | (month <= 10))
    # Stored as a number, October is 2024.1. It then goes with a 2024.9, and with no 2024.2.
    return (
        is_early & are_dates.all() & (has_october or is_late.any() or (10 in month and 90 in month and 20 not in month))
    )


def _is_year(numbers: np.ndarray) -> np.ndarray:
    return (numbers >= _FIRST_YEAR) & (numbers <= _LAST_YEAR)
