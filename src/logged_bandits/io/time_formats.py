"""The dates and durations of Stata, SPSS and SAS, which are numbers that a column's display format gives a meaning.

pyreadstat converts only some of these formats, and drops the days of a duration.
"""

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.tables.dates import MILLISECONDS_A_DAY

Program = Literal["stata", "spss", "sas"]

_ORIGINS = {"stata": "1960-01-01", "sas": "1960-01-01", "spss": "1582-10-14"}
_MONTHS_OF_STEP = {"month": 1, "quarter": 3, "half": 6}
_MILLISECONDS_OF_STEP = {"millisecond": 1, "second": 1000, "day": MILLISECONDS_A_DAY}
_WEEKS_A_YEAR = 52  # In Stata, whose last week of a year has 8 or 9 days.
_MOST_MILLISECONDS, _MOST_PERIODS = 1e15, 1e6  # Beyond any date, and short of an overflow.


class TimeFormat(NamedTuple):
    # A clock shows the time of day alone, of a duration or of a moment.
    kind: Literal["date", "moment", "duration", "clock"]
    step: str  # What the numbers count.


_SAS_LANGUAGE = "(EUR|AFR|CAT|CRO|CSY|DAN|DES|DEU|ENG|ESP|FIN|FRA|FRS|HUN|ITA|MAC|NLD|NOR|POL|PTG|RUS|SLO|SVE)"
_WIDTH = r"\d*\.?\d*"
_FORMATS: dict[Program, dict[str, TimeFormat]] = {
    # Years (%ty), business days (%tb) and generic times (%tg) are plain numbers.
    "stata": {
        r"%-?t[cC]([Hh]{2}|MM|mm|SS|ss|s+|[aApP]\.?[mM]\.?|[:._ ])+": TimeFormat("clock", "millisecond"),
        r"%-?t[cC].*": TimeFormat("moment", "millisecond"),
        r"%-?t?d.*": TimeFormat("date", "day"),
        r"%-?tw.*": TimeFormat("date", "week"),
        r"%-?tm.*": TimeFormat("date", "month"),
        r"%-?tq.*": TimeFormat("date", "quarter"),
        r"%-?th.*": TimeFormat("date", "half"),
    },
    # WKDAY and MONTH name plain numbers.
    "spss": {
        rf"([AEJS]?DATE|QYR|MOYR|WKYR){_WIDTH}": TimeFormat("date", "second"),
        rf"(DATETIME|YMDHMS){_WIDTH}": TimeFormat("moment", "second"),
        rf"[DM]?TIME{_WIDTH}": TimeFormat("duration", "second"),
    },
    "sas": {
        (
            r"(DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|YYQZ|NENGO|MINGUO|H(EB)?DATE"
            r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|WEEKDA(TE|TX|Y)|WORDDAT[EX]|(YY)?WEEK[UVW]|NLDATE[A-Z]*"
            rf"|(B|E|IS)8601DA|{_SAS_LANGUAGE}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)){_WIDTH}"
        ): TimeFormat("date", "day"),
        (
            r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM[A-Z]*"
            rf"|(B|E|IS)8601(D[NTXZ]|LX)|{_SAS_LANGUAGE}DFDT){_WIDTH}"
        ): TimeFormat("moment", "second"),
        rf"(TIME|HHMM|HOUR|MMSS|NLTIME|NLTIMAP|(B|E|IS)8601(T[MXZ]|LZ)){_WIDTH}": TimeFormat("duration", "second"),
        rf"(TOD|TIMEAMPM){_WIDTH}": TimeFormat("clock", "second"),
    },
}


def typed_times(counts: np.ndarray, shown_as: str, program: Program, column: str) -> pa.Array | None:
    """None if the format is not one of time."""
    name = shown_as if program == "stata" else shown_as.upper()
    form = next((form for pattern, form in _FORMATS[program].items() if re.fullmatch(pattern, name)), None)
    if form is None:
        return None
    gaps = np.isnan(counts)
    origin = np.datetime64(_ORIGINS[program], "ms")
    moments = _moments(np.where(gaps, 0, counts), form.step, origin)
    since = moments - origin
    if form.kind == "duration" or (form.kind == "clock" and np.all(abs(since) < np.timedelta64(365, "D"))):
        in_seconds = since.astype("timedelta64[s]")
        return pa.array(in_seconds if np.array_equal(in_seconds, since) else since, mask=gaps)
    if (wrong := (moments < np.datetime64("0001")) | (moments >= np.datetime64("10000"))).any():
        raise InputError(
            f"Column {column!r}, row {wrong.argmax() + 1}: in its format {shown_as}, {counts[wrong.argmax()]:.15g} is "
            "not a date from year 1 to 9999. Correct the value or the format, or declare the value missing."
        )
    return pa.array(moments.astype("datetime64[D]" if form.kind == "date" else "datetime64[us]"), mask=gaps)


def _moments(counts: np.ndarray, step: str, origin: np.datetime64) -> np.ndarray:
    """A period is its first day."""
    if step in _MILLISECONDS_OF_STEP:
        size = _MILLISECONDS_OF_STEP[step]
        return origin + np.round(counts.clip(-_MOST_MILLISECONDS / size, _MOST_MILLISECONDS / size) * size).astype(int)
    periods = np.floor(counts.clip(-_MOST_PERIODS, _MOST_PERIODS)).astype(int)
    if step == "week":
        years, weeks = np.divmod(periods, _WEEKS_A_YEAR)
        return (origin.astype("datetime64[Y]") + years).astype(origin.dtype) + weeks.astype("timedelta64[W]")
    return (origin.astype("datetime64[M]") + periods * _MONTHS_OF_STEP[step]).astype(origin.dtype)
