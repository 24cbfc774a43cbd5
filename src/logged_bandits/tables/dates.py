"""Dates as people write them, read as days since 1970 in UTC."""

import re
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.tables.labels import MISSING_LABELS
from logged_bandits.tables.numbers import Numbers

MILLISECONDS_A_DAY = 86_400_000

_TIME = r"(?P<time>,?[ T].*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?P<year>\d{{4}}|(?<!\.)\d\d){_TIME}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH_NAMED = re.compile(
    rf"{_WEEKDAY}(\d\d?[- ]?{_MONTH}[- ,]*|{_MONTH} \d\d?,? )(?P<year>\d{{4}}|\d\d){_TIME}", re.IGNORECASE
)
# The date parser would read GMT+2 as POSIX does, with the sign reversed.
_NAMED_OFFSET = re.compile(r" ?(?:GMT|UTC) ?([+-])(\d\d?):?(\d\d)?(?: \(.*\))?$", re.IGNORECASE)
_ZONE_AFTER_OFFSET = re.compile(r"(:\d\d(?:\.\d+)? ?[+-]\d\d:?\d\d) [A-Z]{2,5}$")
_LONGEST_DATE = 100
WRITE_IN_FULL = "Write them as year-month-day (2024-01-31), or leave the column out with --ignore."


class Century(NamedTuple):
    """The hundred years in which a year of two digits lies."""

    last_year: int
    doubtful: range = range(0)  # Two-digit years that are refused.

    @classmethod
    def around(cls, year: int) -> Self:
        return cls(min(max(year + 50, 1099), 9999))  # Each of its years has four digits.

    def year(self, two_digits: int) -> int:
        return self.last_year - (self.last_year - two_digits) % 100


def looks_like_date(text: str) -> bool:
    patterns = (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)
    return len(text) <= _LONGEST_DATE and any(pattern.fullmatch(text.strip()) for pattern in patterns)


def read_days(
    column: pa.ChunkedArray,
    *,
    name: str,
    century: Century | None,
    day_first: bool | None = None,
    as_first_release: bool = False,
) -> Numbers:
    """Read a text, date or timestamp column. `day_first` is the order that other rows showed, if any.

    Years of two digits need a `century`. Older models expect what `as_first_release` gives: GMT+2 as -02:00.
    """
    if pa.types.is_temporal(column.type):
        stamps = pc.cast(column, pa.timestamp("ms", getattr(column.type, "tz", None)), safe=False)
        days = pc.cast(stamps, pa.int64()).to_numpy() / MILLISECONDS_A_DAY
        return Numbers(days, np.zeros(len(days), bool))
    distinct = pc.drop_null(pc.unique(column))
    texts = np.array([text.strip() for text in distinct.to_pylist()], object)
    respelt = texts if as_first_release else map(_with_plain_offset, texts)
    dated = np.array([text if looks_like_date(text) else None for text in respelt], object)
    days = _parsed_days(dated, format="ISO8601")
    if (rest := np.isnan(days) & dated.astype(bool)).any():
        day_first = _day_comes_first(list(dated[rest]), name, day_first)
        # The parser would apply `dayfirst` to 2024/01/02 too.
        year_first = np.array([bool(text and _YEAR_FIRST.fullmatch(text)) for text in dated])
        dated[rest] = [_with_full_year(text, century, name) for text in dated[rest]]
        for some, order in ((rest & year_first, False), (rest & ~year_first, day_first)):
            days[some] = _parsed_days(dated[some], format="mixed", dayfirst=order)
    unreadable = np.isnan(days) & np.array([text not in MISSING_LABELS for text in texts], bool)
    rows = pc.index_in(column, value_set=distinct).fill_null(len(texts)).to_numpy()
    return Numbers(np.append(days, np.nan)[rows], np.append(unreadable, False)[rows])


def with_year_last(text: str) -> re.Match[str] | None:
    """It has the group `year`. A date of numbers alone also has its first number, separator and second number."""
    return _YEAR_LAST.fullmatch(text) or _MONTH_NAMED.fullmatch(text)


def orders_shown(column: pa.ChunkedArray) -> set[bool]:
    """Whether the day comes first, by each date that shows it."""
    starts = pc.struct_field(pc.extract_regex(column, r"^\s*(?P<start>\d\d?[-/.]\d\d?[-/.]\d{2,4})"), 0)
    matches = [match for text in starts.unique().drop_null().to_pylist() if (match := _YEAR_LAST.fullmatch(text))]
    day_first = {True for match in matches if int(match[1]) > 12 or match[2] == "."}
    return day_first | {False for match in matches if int(match[3]) > 12}


def _parsed_days(texts: np.ndarray, **how: object) -> np.ndarray:
    import pandas as pd

    # Cut to milliseconds first, or one finer time would put them all in nanoseconds, which end in 2262.
    cut = pd.Series(texts, dtype=object).str.replace(r"(:\d\d[.,]\d{3})\d+", r"\1", regex=True)
    stamps = pd.to_datetime(cut, utc=True, errors="coerce", **how).dt.tz_localize(None).to_numpy("datetime64[ms]")
    return np.where(np.isnat(stamps), np.nan, stamps.view(np.int64) / MILLISECONDS_A_DAY)


def _with_plain_offset(text: str) -> str:
    text = _ZONE_AFTER_OFFSET.sub(r"\1", text)
    return _NAMED_OFFSET.sub(lambda match: f"{match[1]}{int(match[2]):02}:{match[3] or '00'}", text)


def _with_full_year(text: str, century: Century | None, name: str) -> str:
    """The parser would choose the century by today's date."""
    match = with_year_last(text)
    if not match or len(match["year"]) == 4:
        return text
    if century is None or (year := int(match["year"])) in century.doubtful:
        raise InputError(f"Column {name!r}: the century of dates such as {text!r} is in doubt. {WRITE_IN_FULL}")
    return f"{text[: match.start('year')]}{century.year(year)}{text[match.end('year') :]}"


def _day_comes_first(texts: list[str], name: str, elsewhere: bool | None) -> bool:
    orders = orders_shown(pa.chunked_array([texts], pa.string())) | ({elsewhere} if elsewhere is not None else set())
    matches = (match for text in texts if (match := _YEAR_LAST.fullmatch(text)))
    doubtful = next((match[0] for match in matches if int(match[1]) != int(match[3])), None)
    if doubtful and len(orders) != 1:
        raise InputError(
            f"Column {name!r}: dates such as {doubtful!r} could have the day or the month first. {WRITE_IN_FULL}"
        )
    return True in orders
