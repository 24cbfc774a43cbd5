"""The other ways in which a category's levels are written, once a table has passed through another format."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.tables.dates import MILLISECONDS_A_DAY, Century, looks_like_date, read_days
from logged_bandits.tables.labels import NO, YES, key_of, written
from logged_bandits.tables.numbers import read_numbers

_TRUTH_WORDS = {True: ("1", "true", "yes"), False: ("0", "false", "no")}


def places_of_levels(levels: Sequence[str], codes: Sequence[str] = ()) -> dict[str, int]:
    """For the key of each way to write a level, the level's position. A level's own spelling comes before any other."""
    keys = list(map(key_of, levels))
    others = [*enumerate(codes), *_as_truth_values(keys), *_as_released(keys), *_as_durations(keys)]
    if levels and not codes:
        others += [*_as_numbers(levels), *_as_dates(levels)]
    return {key_of(text): place for place, text in (*others[::-1], *enumerate(keys))}


def holds_codes(keys: set[str], levels: Sequence[str], codes: Sequence[str], column: str) -> bool:
    """Value labels may be numbers too, such as "0" for the code 1. Are these values then codes, and not labels?"""
    of_levels, of_codes = ({key_of(text): place for place, text in enumerate(texts)} for texts in (levels, codes))
    doubtful = sorted(key for key in keys & of_levels.keys() & of_codes.keys() if of_levels[key] != of_codes[key])
    if not doubtful:
        return False
    only_codes, only_labels = keys & of_codes.keys() - of_levels.keys(), keys & of_levels.keys() - of_codes.keys()
    if bool(only_codes) == bool(only_labels):
        raise InputError(
            f"Column {column!r}: in the log, {doubtful[0]!r} was both a value label and the code of another. "
            "Give the cases in a file with value labels."
        )
    return bool(only_codes)


def _as_truth_values(keys: list[str]) -> Iterator[tuple[int, str]]:
    if set(keys) <= YES | NO and len({key in YES for key in keys}) == len(keys):
        yield from ((place, word) for place, key in enumerate(keys) for word in _TRUTH_WORDS[key in YES])


def _as_released(keys: list[str]) -> Iterator[tuple[int, str]]:
    """The first release wrote bytes as Python does, and a time of day with all its zeros."""
    for place, key in enumerate(keys):
        if found := re.fullmatch(r"b'(.*)'|(\d\d:\d\d:\d\d)\.0+", key):
            yield place, found[1] or found[2] or ""


def _as_numbers(levels: Sequence[str]) -> Iterator[tuple[int, str]]:
    """`0.50` or `5 mg`, in a column of floats. A code such as 007 is no number."""
    numbers = read_numbers(pa.chunked_array([levels], pa.string()), None)
    are_codes = any(re.match(r"0\d|\d{16}", level) for level in levels)
    if are_codes or numbers.ambiguous or not _are_distinct(numbers.values):
        return
    for place, value in enumerate(numbers.values.tolist()):
        yield place, written(value)
        if abs(value) < 1e6 and not value.is_integer():  # In single precision, and from it.
            single = np.float32(value)
            yield place, str(single if float(single) == value else float(single))


def _as_dates(levels: Sequence[str]) -> Iterator[tuple[int, str]]:
    if not all(map(looks_like_date, levels)):
        return
    column = pa.chunked_array([levels], pa.string())
    for century in (Century(1999), Century(2099)):  # A year of two digits may stand for either.
        try:
            days = read_days(column, name="", century=century).values
        except InputError:  # They could be read in two ways.
            return
        for place, day in enumerate(days if _are_distinct(days) else ()):
            moment = np.datetime64(round(day * MILLISECONDS_A_DAY), "ms").astype("datetime64[s]")
            text = str(moment).replace("T", " ")
            yield from ((place, text), (place, text.removesuffix(" 00:00:00")))


def _as_durations(keys: list[str]) -> Iterator[tuple[int, str]]:
    """Levels such as `10:30:00` or `1 day, 6:00:00` are a count of seconds, in a file that types them as durations."""
    for place, key in enumerate(keys):
        if found := re.fullmatch(r"(?:(\d+) days?, )?(\d\d?):(\d\d):(\d\d)(?:\.0+)?", key):
            days, hours, minutes, seconds = map(int, found.groups(0))
            yield place, str(((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def _are_distinct(values: np.ndarray) -> bool:
    return len(set(values[np.isfinite(values)])) == len(values)
