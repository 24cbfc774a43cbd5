"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `$12`, `70 kg`, `NA`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal[".", ","]

_LONGEST_NUMBER = 400  # Characters. Longer text is not searched.
_MISSING = frozenset(
    {"", ".", "-", "--", "?", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_NUMBER = re.compile(
    r"([+-]?) ?([$€£¥]?) ?([+-]?)([\d.,](?:[\d.,' ]*\d)?\.?)(e[+-]?\d+)? ?([$€£¥%]|[^\W\d_][^\d]{0,7})?"
)
_ACCOUNTING_NEGATIVE = re.compile(r"\(([^-]*\d[^-]*)\)|([^-]*\d)-")  # (12.50) or 12.50-
# Thousands come in threes; Indian lakhs and crores in twos.
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?|,\d+"),
}


@dataclass(frozen=True, eq=False)
class Numbers:
    values: np.ndarray  # (n,), NaN where missing or unreadable.
    unreadable: np.ndarray  # (n,) bool: something is written there, but no finite number.
    unit: str = ""  # What stood beside the numbers.
    ambiguous: str | None = None  # A value such as 1,234, if nothing shows which of its two meanings it has.
    mark: DecimalMark | None = None  # The decimal mark that was used, if one was known.


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-").replace("\u2019", "'")
    accounting = _ACCOUNTING_NEGATIVE.fullmatch(text)
    return f"-{accounting[1] or accounting[2]}" if accounting else text


class Form(NamedTuple):
    """How one number is written."""

    marks: tuple[DecimalMark, ...]  # The decimal marks with which it can be read.
    unit: str | None  # None for zero, which needs none.


Forms = dict[Form, int]  # The number of cells in each form.
PLAIN = Form((".", ","), "")


def _parsed(text: str) -> tuple[re.Match[str], Form] | None:
    match = _NUMBER.fullmatch(_tidy(text)) if len(text) <= _LONGEST_NUMBER else None
    if not match or not (marks := tuple(mark for mark, digits in _DIGITS.items() if digits.fullmatch(match[4]))):
        return None
    return match, Form(marks, match[2] + (match[6] or "") if match[4].strip("0.,") else None)


def is_number(text: str) -> bool:
    return _parsed(text) is not None


def is_missing_number(text: str) -> bool:
    return len(text) <= _LONGEST_NUMBER and _tidy(text) in _MISSING


def forms_of(cells: Iterable[tuple[str, int]]) -> Forms:
    """From texts with their counts. Those that are no numbers are left out."""
    return _counted_forms((_parsed(text), count) for text, count in cells)


def _counted_forms(cells: Iterable[tuple[tuple[re.Match[str], Form] | None, int]]) -> Forms:
    forms: Forms = {}
    for parsed, count in cells:
        if parsed:
            forms[parsed[1]] = forms.get(parsed[1], 0) + count
    return forms


def mark_shown(forms: Forms) -> DecimalMark | None:
    """The decimal mark of most of the numbers that can be read with only one."""
    points, commas = (sum(count for form, count in forms.items() if form.marks == (mark,)) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def commonest_unit(forms: Forms, mark: DecimalMark | None) -> str | None:
    cells: Counter[str] = Counter()
    for form, count in forms.items():
        if form.unit is not None and (mark or ".") in form.marks:
            cells[form.unit] += count
    return max(sorted(cells), key=cells.__getitem__, default=None)


def plain_numbers(column: pa.ChunkedArray) -> Numbers | None:
    """The fast way to read a text column, if all of it is numbers as programs write them."""

    def cast(cells: pa.ChunkedArray) -> Numbers:
        return finite_numbers(pc.if_else(pc.is_in(cells, value_set=pa.array(["", "NA"])), None, cells))

    try:
        cast(column[:100])  # Arrow goes on to the end after a failure, and words are slow to fail.
        return cast(column)
    except pa.ArrowInvalid:
        return None


def read_numbers(column: pa.ChunkedArray, usual_mark: DecimalMark | None, unit: str | None = None) -> Numbers:
    """Read a text column. `usual_mark` is the rest of the table's, for a column that does not show its own.

    If the `unit` is given, it and the mark were settled for a longer column, of which this is a batch.
    """
    if usual_mark != "," and not unit and (numbers := plain_numbers(column)):
        return numbers
    distinct = pc.drop_null(pc.unique(column))
    texts = distinct.to_pylist()
    rows = pc.index_in(column, value_set=distinct).fill_null(len(texts)).to_numpy()
    cells = [_parsed(text) for text in texts]
    forms = _counted_forms(zip(cells, np.bincount(rows, minlength=len(texts)).tolist(), strict=False))
    mark = usual_mark if usual_mark and unit is not None else mark_shown(forms) or usual_mark
    # "5 kg" and "5 lb", or "5" and "5k", are not the same number: only the commonest unit is read.
    unit = commonest_unit(forms, mark) or "" if unit is None else unit
    values, unreadable = np.full(len(texts) + 1, np.nan), np.zeros(len(texts) + 1, bool)
    ambiguous = None
    for index, (text, parsed) in enumerate(zip(texts, cells, strict=True)):
        if parsed and (mark or ".") in parsed[1].marks and parsed[1].unit in (unit, None):
            match = parsed[0]
            digits = re.sub(r"[^\d,]" if mark == "," else r"[^\d.]", "", match[4]).replace(",", ".")
            values[index] = float(digits + (match[5] or "")) * (-1 if "-" in match[1] + match[3] else 1)
            if mark is None and "," in text:
                ambiguous = text
        else:
            unreadable[index] = not is_missing_number(text)
    unreadable |= np.isinf(values)
    values[unreadable] = np.nan
    return Numbers(values[rows], unreadable[rows], unit, ambiguous, mark)


def finite_numbers(column: pa.ChunkedArray) -> Numbers:
    if pa.types.is_integer(column.type):
        chunks = (chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks)  # Joined and converted in one pass.
        return Numbers(np.concatenate([np.zeros(0), *chunks], dtype=float), np.zeros(len(column), bool))
    if pa.types.is_decimal(column.type):  # Arrow's own cast can miss the nearest float, which the same text gives.
        column = column.cast(pa.string())
    values = (column if column.type == pa.float64() else pc.cast(column, pa.float64(), safe=False)).to_numpy()
    infinite = np.isinf(values)
    return Numbers(np.where(infinite, np.nan, values) if infinite.any() else values, infinite)
