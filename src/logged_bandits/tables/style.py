"""How a text column is written, from counts of its cells. Those merge, so a stream gets the style of the whole."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.dates import looks_like_date, orders_shown
from logged_bandits.tables.labels import MISSING_LABELS
from logged_bandits.tables.numbers import (
    PLAIN,
    DecimalMark,
    Forms,
    commonest_unit,
    forms_of,
    is_missing_number,
    is_number,
    mark_shown,
    plain_numbers,
)
from logged_bandits.tables.short_years import ShortYears, short_dates

Kind = Literal["number", "date", "category"]

LONG_TEXT_BYTES, MOST_BYTES_OF_LONG_TEXT = 200, 50_000_000  # Of the mean cell, and of the column.
_FEW_NUMBERS = 12
_CELLS_FOR_SHARES = 2000


class Style(NamedTuple):
    kind: Kind
    mark: DecimalMark | None = None
    unit: str | None = ""  # None if only zeros were seen, which need none.
    day_first: bool | None = None
    codes: bool = False  # Numbers such as 007, which a user's rule gets as text.
    short_years: ShortYears | None = None
    long_text: bool = False  # Free text that is too large to hold in memory, and of no use as a category.


class CellCounts(NamedTuple):
    """Of a column, or of a batch of it. Where it is mostly words or dates, they are estimated from some cells."""

    written: float  # The cells that are not missing.
    dates: float
    words: float  # Neither numbers nor missing. Dates count too.
    forms: Forms
    some_numbers: dict[str, None]  # Enough to tell whether there are over _FEW_NUMBERS.
    day_first: dict[bool, None]
    codes: int
    short_dates: dict[str, None]
    size: int = 0  # In bytes.

    @classmethod
    def of(cls, column: pa.ChunkedArray, usual_mark: DecimalMark | None) -> Self:
        return cls._of_cells(column, usual_mark)._replace(size=pc.sum(pc.binary_length(column)).as_py() or 0)

    @classmethod
    def _of_cells(cls, column: pa.ChunkedArray, usual_mark: DecimalMark | None) -> Self:
        if usual_mark != "," and (numbers := plain_numbers(column)):
            return cls._of_plain_numbers(column, numbers.values, int(numbers.unreadable.sum()))
        some = _spaced(column)
        texts = [(text, count) for text, count in _counted(some) if text.strip() not in MISSING_LABELS]
        scale = len(column) / max(len(some), 1)
        written, dates, numbers_among, blanks = (
            sum(count for text, count in texts if test(text))
            for test in (bool, looks_like_date, is_number, is_missing_number)
        )
        words = written - numbers_among - blanks
        if words > written / 2:
            orders = orders_shown(column) if dates else set()
            forms = {PLAIN: round(numbers_among * scale)}
            short = dict.fromkeys(short_dates(column) if dates else ())
            return cls(written * scale, dates * scale, words * scale, forms, {}, dict.fromkeys(orders), 0, short)
        cells = _counted(column)
        filled = [(text, count) for text, count in cells if not is_missing_number(text)]
        forms = forms_of(filled)
        return cls(
            written=sum(count for text, count in cells if text.strip() not in MISSING_LABELS),
            dates=sum(count for text, count in filled if looks_like_date(text)),
            words=sum(count for _, count in filled) - sum(forms.values()),
            forms=forms,
            some_numbers=_first_few(text.strip() for text, _ in filled if is_number(text)),
            day_first=dict.fromkeys(orders_shown(column)),
            codes=_codes(column),
            short_dates=dict.fromkeys(short_dates(column)),
        )

    @classmethod
    def _of_plain_numbers(cls, column: pa.ChunkedArray, values: np.ndarray, infinite: int) -> Self:
        read = values[~np.isnan(values)]
        nonzero = int(np.count_nonzero(read))
        some = _spaced(column).drop_null()
        with_point = some.filter(pc.match_substring_regex(some, r"\.(\d\d?|\d{4,})$|^-?(0|\d{4,})\."))
        points = min(round(len(with_point) * len(column) / max(len(some), 1)), nonzero)
        forms = {
            PLAIN._replace(marks=(".",)): points,
            PLAIN: nonzero - points,
            PLAIN._replace(unit=None): len(read) - nonzero,
        }
        distinct = _first_few(f"{value:.15g}" for value in pc.unique(pa.array(read))[: _FEW_NUMBERS + 1].to_pylist())
        forms = {form: count for form, count in forms.items() if count}
        return cls(len(read) + infinite, 0, infinite, forms, distinct, {}, _codes(column), {})

    def style(self, usual_mark: DecimalMark | None) -> Style:
        """A few stray words do not turn many distinct numbers into categories."""
        if self.size > max(MOST_BYTES_OF_LONG_TEXT, LONG_TEXT_BYTES * self.written):
            return Style("category", usual_mark, long_text=True)
        if self.written and self.dates >= 0.9 * self.written:
            day_first = next(iter(self.day_first)) if len(self.day_first) == 1 else None
            return Style("date", usual_mark, day_first=day_first, short_years=ShortYears.of(self.short_dates))
        mark = mark_shown(self.forms) or usual_mark
        unit = commonest_unit(self.forms, mark)
        read = sum(n for form, n in self.forms.items() if (mark or ".") in form.marks and form.unit in (unit, None))
        strays = self.words + sum(self.forms.values()) - read
        are_numbers = strays == 0 or (strays <= 0.1 * read and len(self.some_numbers) > _FEW_NUMBERS)
        return Style("number" if are_numbers else "category", mark, unit, codes=self.codes > 0)


def _counted(column: pa.ChunkedArray) -> list[tuple[str, int]]:
    counted = pc.value_counts(pc.drop_null(column))
    return list(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True))


def _spaced(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if len(column) <= _CELLS_FOR_SHARES:
        return column
    return column.take(np.linspace(0, len(column) - 1, _CELLS_FOR_SHARES).astype(int))


def _first_few(values: Iterable[str]) -> dict[str, None]:
    return {value: None for value, _ in zip(values, range(_FEW_NUMBERS + 1), strict=False)}


def _codes(column: pa.ChunkedArray) -> int:
    suspects = column.filter(pc.or_(pc.starts_with(column, "0"), pc.greater(pc.binary_length(column), 15)))
    whole = suspects.filter(pc.ascii_is_decimal(suspects))
    return int(pc.sum(pc.greater(pc.binary_length(whole), 1)).as_py() or 0)
