"""Encoding one case, given as a dict, without building a table.

Only plain values are read here. Any other goes through a table of one cell, so that it means what it does in a file.
"""

import re
import warnings
from collections.abc import Callable, Mapping
from datetime import date
from functools import lru_cache
from math import isfinite
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.logs.role_columns import LARGEST_NUMBER
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.tables.labels import MISSING_LABELS, key_of, written
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import is_converted

Case = Mapping[Any, Any]

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_PLAIN_DATE = re.compile(r"(19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}")
_REMEMBERED_CELLS = 4096
_ABSENT = object()


def value_of(case: Case, name: str) -> Any:
    """Keys are matched as columns are: exactly, or else but for letter case and spaces."""
    if (value := case.get(name, _ABSENT)) is not _ABSENT:
        return value
    keys = [key for key in case if key_of(key) == key_of(name)]
    if len(keys) > 1:
        raise InputError(f"{name!r} could mean any of the keys {quoted(keys)}. Spell it exactly.")
    if not keys:
        raise InputError(f"The case lacks {name!r}, which the model reads. It has {quoted(map(str, case), 20)}.")
    return case[keys[0]]


def one_row(case: Case) -> Table:
    """NumPy's times go in an array, as in a frame: Arrow reads fewer of their units from a list."""

    def column(value: object) -> object:
        if value is np.ma.masked:
            return [None]
        if isinstance(value, np.datetime64 | np.timedelta64):
            return np.array([value]).astype(f"{value.dtype.char}8[us]")
        return [value.item() if isinstance(value, np.ndarray) and not value.ndim else value]

    return Table.of({name: column(value) for name, value in case.items()})


def warn(notices: list[Notice]) -> None:
    for notice in notices:
        warnings.warn(notice.message, stacklevel=4)


def plain_number(value: object, feature: Feature) -> float | None:
    """None unless it can only mean itself."""
    if is_converted(feature.unit):
        return None
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, str):
        return float(value) if not feature.decimal_comma and _PLAIN_NUMBER.fullmatch(value) else None
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64)
    return float(value) if is_whole and -(2**63) < value < 2**63 else None  # type: ignore[arg-type, operator]


def encoded(case: Case, encoder: Encoder) -> np.ndarray:
    """(1, d), as `Encoder.transform` gives it."""
    row: list[float] = []
    for feature in encoder.features:
        value = value_of(case, feature.name)
        cells = _READERS[type(feature), feature.kind](value, feature)
        if cells is None:
            read = _remembered if isinstance(value, str | int | float | date | None) else _through_table
            cells, notices = read(value, feature)
            warn(notices)
        row += cells
    return np.array([row], float)


def _number(value: object, feature: Feature) -> list[float] | None:
    if (number := plain_number(value, feature)) is not None:
        return [number]
    is_missing = value is None or (isinstance(value, float) and value != value)
    return [np.nan] if is_missing and feature.marks_missing else None


def _date(value: object, feature: Feature) -> list[float] | None:
    if type(value) not in (str, date) or not _PLAIN_DATE.fullmatch(text := str(value)):
        return None
    try:
        return [(date.fromisoformat(text) - date(1970, 1, 1)).days]
    except ValueError:
        return None


def _category(value: object, feature: Feature) -> list[float] | None:
    if feature.codes or not isinstance(value, str | int | float | np.integer):
        return None
    text = written(value)
    place = None if text in MISSING_LABELS else feature.places.get(key_of(text))
    if place is None:
        return None
    cells = [0.0] * feature.width
    if place < len(feature.levels):
        cells[place] = 1.0
    return cells


def _list(value: Any, feature: ListFeature) -> list[float] | None:
    if not isinstance(value, list | tuple) and getattr(value, "ndim", 0) != 1:
        return None
    entries = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if feature.size:
        plain = all(type(one) in (int, float) and abs(one) <= LARGEST_NUMBER for one in entries)
        return entries if plain and len(entries) == feature.size else None
    if not all(isinstance(one, str | int) for one in entries):
        return None
    cells = [0.0] * feature.width
    for text in map(written, entries):
        if text not in MISSING_LABELS and (place := feature.token_places.get(key_of(text))) is not None:
            cells[place] += 1
    return cells


def _through_table(value: object, feature: Feature) -> tuple[list[float], list[Notice]]:
    x, notices = Encoder((feature,)).transform(one_row({feature.name: value}))
    return x[0].tolist(), notices


_remembered = lru_cache(_REMEMBERED_CELLS, typed=True)(_through_table)
_READERS: dict[tuple[type, str], Callable[[Any, Any], list[float] | None]] = {
    (Feature, "number"): _number,
    (Feature, "category"): _category,
    (Feature, "date"): _date,
    (ListFeature, "number"): _list,
    (TextFeature, "number"): lambda _value, _feature: None,
}
