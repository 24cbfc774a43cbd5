"""Dates as people write them, read as days since 1970 in UTC."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.tables.labels import MISSING_LABELS
from logged_bandits.tables.numbers import Numbers

_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([ T].*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|(?<!\.)\d\d)([ T].*)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = re.compile(rf"(\d\d?[- ]?{_MONTH}[- ,]*|{_MONTH} \d\d?,? )(\d{{4}}|\d\d)([ T].*)?", re.IGNORECASE)
_SECONDS_A_DAY = 86_400


def looks_like_date(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED))


def read_days(column: pa.ChunkedArray, *, name: str, day_first: bool | None = None) -> Numbers:
    """Read a text, date or timestamp column. `day_first` is what other batches of it showed."""
    if pa.types.is_temporal(column.type):
        stamps = pc.cast(column, pa.timestamp("ms", getattr(column.type, "tz", None)), safe=False)
        days = pc.cast(stamps, pa.int64()).to_numpy() / (1000 * _SECONDS_A_DAY)
        return Numbers(days, np.zeros(len(days), bool))
    import pandas as pd

    distinct = pc.drop_null(pc.unique(column))
    texts = [text.strip() for text in distinct.to_pylist()]
    dated = pd.Series([text if looks_like_date(text) else None for text in texts], dtype=object)
    stamps = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce").dt.as_unit("ms")
    if (rest := stamps.isna() & dated.notna()).any():
        day_first = _day_comes_first(list(dated[rest]), name, day_first)
        others = pd.to_datetime(dated[rest], format="mixed", dayfirst=day_first, utc=True, errors="coerce")
        stamps[rest] = others.dt.as_unit("ms")
    days = ((stamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
    unreadable = np.isnan(days) & np.array([text not in MISSING_LABELS for text in texts], bool)
    rows = pc.index_in(column, value_set=distinct).fill_null(len(texts)).to_numpy()
    return Numbers(np.append(days, np.nan)[rows], np.append(unreadable, False)[rows])


def orders_shown(texts: Iterable[str]) -> set[bool] | None:
    """Whether the day comes first, by each date that shows it. None if no date is written with the year last."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text.strip()))]
    day_first = {True for match in matches if int(match[1]) > 12 or match[2] == "."}
    return day_first | {False for match in matches if int(match[3]) > 12} if matches else None


def _day_comes_first(texts: list[str], name: str, elsewhere: bool | None) -> bool:
    orders = (orders_shown(texts) or set()) | ({elsewhere} if elsewhere is not None else set())
    matches = (match for text in texts if (match := _YEAR_LAST.fullmatch(text)))
    doubtful = next((match[0] for match in matches if int(match[1]) != int(match[3])), None)
    if doubtful and len(orders) != 1:
        raise InputError(
            f"Column {name!r}: dates such as {doubtful!r} could have the day or the month first. "
            "Write them as year-month-day (2024-01-31), or leave the column out with --ignore."
        )
    return True in orders
