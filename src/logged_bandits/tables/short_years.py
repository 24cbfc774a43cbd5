"""Dates with years of two digits: in which century they lie, and whether the year might come first."""

import re
from collections.abc import Collection
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.tables.dates import WRITE_IN_FULL, Century, with_year_last

_SHORT_DATE = (
    r"(?i)^\s*(?:[a-z]+,? )?(?P<date>(?:\d\d?[-/]\d\d?[-/]|\d\d?[- ]?[a-z]+\.?[- ,]*|[a-z]+\.? \d\d?,? )\d\d)(?:\D|$)"
)
_YEARS_AHEAD, _YEARS_BACK = 10, 75  # From this year, to the latest date of a column.
_CLEAR_BREAK = 10  # Years without a date.


class ShortYears(NamedTuple):
    """What the dates of a column that have years of two digits show."""

    years: frozenset[int]
    may_come_first: str | None  # One of the dates, if all of them could be year-month-day too.

    @classmethod
    def of(cls, dates: Collection[str]) -> Self | None:
        matches = [match for text in sorted(dates) if (match := with_year_last(text))]
        years = frozenset(int(match["year"]) for match in matches)
        return cls(years, _may_start_with_year([one for one in matches if one[2] in ("-", "/")])) if years else None

    def check_order(self, column: str) -> None:
        if self.may_come_first:
            raise InputError(
                f"Column {column!r}: dates such as {self.may_come_first!r} could have the year first or last. "
                f"{WRITE_IN_FULL}"
            )

    def century(self, column: str) -> Century:
        """Choose the century in which the years span under 90, so that ten or more unused years mark where they start.

        So births from 28 to 05 start in 1928, and expiries from 24 to 30 end in 2030. If no reading has such a gap,
        or two have different ones, or the run could as well lie some decades ahead, it is refused.
        """
        self.check_order(column)
        now = this_year()
        runs: dict[int, list[int]] = {}
        for last_year in range(now, now + _YEARS_AHEAD + 1):
            run = sorted(map(Century(last_year).year, self.years))
            if run[-1] - run[0] < 100 - _CLEAR_BREAK:
                runs[run[0] % 100] = run
        if len(runs) == 1 and (run := runs.popitem()[1])[-1] >= now - _YEARS_BACK:
            return Century.around((run[0] + run[-1]) // 2)
        year = min(map(Century(now).year, self.years))
        raise InputError(
            f"Column {column!r}: its years of two digits could be in {year} or {year + 100}. {WRITE_IN_FULL}"
        )


def this_year() -> int:
    return date.today().year


def short_dates(column: pa.ChunkedArray) -> list[str]:
    """The distinct dates that may have years of two digits, without their times."""
    return pc.struct_field(pc.extract_regex(column, _SHORT_DATE), 0).unique().drop_null().to_pylist()


def _may_start_with_year(matches: list[re.Match[str]]) -> str | None:
    """With hyphens, both orders are usual. With slashes the year comes last, unless the numbers speak against it."""
    if not matches or not all(len(one[1]) == 2 and int(one[3]) <= 12 and 0 < int(one["year"]) <= 31 for one in matches):
        return None
    firsts, lasts = ([int(one[part]) for one in matches] for part in (1, "year"))
    looks_so = not 0 < min(firsts) <= max(firsts) <= 31 or np.ptp(lasts) > max(np.ptp(firsts), _CLEAR_BREAK)
    return next((one[0] for one in matches if (looks_so or one[2] == "-") and one[1] != one["year"]), None)
