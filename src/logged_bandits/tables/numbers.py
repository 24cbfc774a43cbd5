"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `$12`, `70 kg`, `NA`."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal[".", ","]

_MISSING = frozenset(
    {"", ".", "-", "--", "?", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_NUMBER = re.compile(
    r"([+-]?) ?([$€£¥]?) ?([+-]?)([\d.,](?:[\d.,' ]*\d)?\.?)(e[+-]?\d+)? ?([$€£¥%]|[^\W\d_][^\d]{0,7})?"
)
_ACCOUNTING_NEGATIVE = re.compile(r"\(([^-]*\d[^-]*)\)|([^-]*\d)-")  # (12.50) or 12.50-
# Thousands come in threes; Indian lakhs and crores in twos.
_DIGITS = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?|,\d+"),
}


@dataclass(frozen=True, eq=False)
class Numbers:
    values: np.ndarray  # (n,), NaN where missing or unreadable.
    unreadable: np.ndarray  # (n,) bool: something is written there, but no finite number.
    unit: str = ""  # What stood beside the numbers.
    ambiguous: str | None = None  # A value such as 1,234, if nothing shows which of its two meanings it has.
    mark: DecimalMark | None = None  # The one that they were read by, if any was known.


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-").replace("\u2019", "'")
    accounting = _ACCOUNTING_NEGATIVE.fullmatch(text)
    return f"-{accounting[1] or accounting[2]}" if accounting else text


def decimal_mark_shown(texts: Iterable[str]) -> DecimalMark | None:
    """The decimal mark, if some of these numbers can be read with only one and they do not disagree much."""
    votes = {".": 0, ",": 0}
    for text in texts:
        if match := _NUMBER.fullmatch(_tidy(text)):
            fits = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(match[4])]
            if len(fits) == 1:
                votes[fits[0]] += 1
    if votes["."] == votes[","]:
        return None
    return "." if votes["."] > votes[","] else ","


def read_numbers(column: pa.ChunkedArray, usual_mark: DecimalMark | None, unit: str | None = None) -> Numbers:
    """Read a text column. `usual_mark` is the rest of the table's, for a column that does not show its own.

    If the `unit` is given, it and the mark were settled for a longer column, of which this is a batch.
    """
    if usual_mark != "," and not unit:
        try:
            blank = pc.is_in(column, value_set=pa.array(["", "NA"]))
            return finite_numbers(pc.if_else(blank, None, column))
        except pa.ArrowInvalid:
            pass  # Not all plain numbers: read each distinct value by the slower rules below.
    distinct = pc.drop_null(pc.unique(column))
    texts = distinct.to_pylist()
    mark = usual_mark if usual_mark and unit is not None else decimal_mark_shown(texts) or usual_mark
    values, unreadable = np.full(len(texts) + 1, np.nan), np.zeros(len(texts) + 1, bool)
    units: dict[str, list[int]] = {}
    ambiguous = None
    for index, text in enumerate(map(_tidy, texts)):
        match = _NUMBER.fullmatch(text)
        if match and _DIGITS[mark or "."].fullmatch(match[4]):
            digits = re.sub(r"[^\d,]" if mark == "," else r"[^\d.]", "", match[4]).replace(",", ".")
            values[index] = float(digits + (match[5] or "")) * (-1 if "-" in match[1] + match[3] else 1)
            units.setdefault(match[2] + (match[6] or ""), []).append(index)
            if mark is None and "," in text:
                ambiguous = texts[index]
        else:
            unreadable[index] = text not in _MISSING
    # "5 kg" and "5 lb", or "5" and "5k", are not the same number: only the commonest unit is read.
    unit = max(units, key=lambda name: len(units[name]), default="") if unit is None else unit
    for other, indices in units.items():
        if other != unit:
            unreadable[indices] = values[indices] != 0
    unreadable |= np.isinf(values)
    values[unreadable] = np.nan
    rows = pc.index_in(column, value_set=distinct).fill_null(len(texts)).to_numpy()
    return Numbers(values[rows], unreadable[rows], unit, ambiguous, mark)


def finite_numbers(column: pa.ChunkedArray) -> Numbers:
    if pa.types.is_integer(column.type):
        return Numbers(column.to_numpy().astype(float, copy=False), np.zeros(len(column), bool))
    values = (column if column.type == pa.float64() else pc.cast(column, pa.float64(), safe=False)).to_numpy()
    infinite = np.isinf(values)
    return Numbers(np.where(infinite, np.nan, values) if infinite.any() else values, infinite)
