"""Dates in ISO 8601, as days since 1970, in an ONNX graph."""

import numpy as np

from logged_bandits.exporting.graph import Tensor
from logged_bandits.exporting.spellings import missing_pattern
from logged_bandits.tables.dates import MILLISECONDS_A_DAY

_FOURTH = "0[48]|[2468][048]|[13579][26]"
_DAY = (
    r"[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    rf"|([0-9]{{2}}({_FOURTH})|({_FOURTH})00)-02-29"
)
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_ISO = rf"({_DAY})([T ]{_CLOCK}(:[0-5][0-9](\.[0-9]+)?)?(Z|[-+]{_CLOCK})?)?"
_DAYS_BEFORE_1970 = 719_468  # From 1 March of the year 0.


def days_of(text: Tensor) -> tuple[Tensor, Tensor]:
    """(n, 1) each: the days, which are NaN for a gap; and whether the text is neither such a date nor a gap."""
    is_date = text.matches(_ISO)
    year, rest = _parted(is_date.where(text, "1970-01-01"), "-")
    month, rest = _parted(rest, "-")
    has_space = rest.matches(".* .*")
    rest, after_t = _parted(rest, "T", "0:0")
    day, after_space = _parted(rest, " ", "0:0")
    time = _parted(has_space.where(after_space, after_t).then("StringConcat", "Z0"), "Z")[0]
    time, ahead = _parted(time, "+", "0:0")
    time, behind = _parted(time, "-", "0:0")
    seconds = _seconds(time) - _seconds(ahead) + _seconds(behind)

    # Years that start in March end with the leap day.
    is_early = (month.to_double() <= 2).to_double()
    years, months = year.to_double() - is_early, month.to_double() - 3 + 12 * is_early
    leap_days = _floor(years / 4) - _floor(years / 100) + _floor(years / 400)
    days = 365 * years + leap_days + _floor((153 * months + 2) / 5) + day.to_double() - (1 + _DAYS_BEFORE_1970)
    milliseconds = days * MILLISECONDS_A_DAY + _floor(1000 * seconds + 1e-4)
    return is_date.where(milliseconds / MILLISECONDS_A_DAY, np.nan), ~(is_date | text.matches(missing_pattern()))


def _parted(text: Tensor, mark: str, otherwise: str | None = None) -> tuple[Tensor, Tensor]:
    """What comes before the first mark, and what comes after it or else `otherwise`."""
    if otherwise is not None:
        text = text.matches(f".*[{mark}].*").where(text, text.then("StringConcat", mark + otherwise))
    parts = text.graph.several("StringSplit", 2, text, delimiter=mark, maxsplit=1)[0]
    before, after = (parts.then("Gather", np.array(place), axis=2) for place in (0, 1))
    return before, after


def _seconds(clock: Tensor) -> Tensor:
    hours, rest = _parted(clock, ":")
    minutes, seconds = _parted(rest, ":", "0")
    return 3600 * hours.to_double() + 60 * minutes.to_double() + seconds.to_double()


def _floor(values: Tensor) -> Tensor:
    return values.then("Floor")
