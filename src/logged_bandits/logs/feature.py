"""One column as numbers. It keeps what it needs for a value to mean, in any later table, what it meant in the log."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.disclosure import FEWEST_CASES, blurred
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.tables.dates import Century
from logged_bandits.tables.labels import Labels, key_of
from logged_bandits.tables.levels import holds_codes, places_of_levels
from logged_bandits.tables.numbers import Numbers
from logged_bandits.tables.odd_values import amounts_behind
from logged_bandits.tables.style import Kind
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import in_unit_of_log

MOST_LEVELS = 100
FEW_RARE_ROWS = 0.1  # A share of the rows.
FEW_LEVELS = 12  # Up to this many, each level has its indicator however rare it is.
MISSING = -1
_OTHER = -2
_FEWEST_ROWS_OF_LEVEL = 5
_MOST_ROWS_FOR_QUANTILES = 50_000
# For years of two digits, in models that store no century: the first release's, and later ones.
_FIRST_CENTURY, _SECOND_CENTURY = Century(2075), Century(2029, doubtful=range(30, 40))


@stored("feature")
@dataclass(frozen=True)
class Feature:
    """A number or date becomes one encoded column; a category, one indicator per level."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # Those with an indicator.
    unmarked: tuple[str, ...] = ()  # The commoner of exactly two levels, which needs none.
    marks_missing: bool = False  # Whether the log had gaps in it. A category then has an indicator for them.
    # Models of the first release lack the rest.
    quantiles: tuple[float, ...] = ()  # Of a number or date in the log: at 1%, 50% and 99%.
    unit: str | None = None  # What stood beside the log's numbers; "" for nothing, as for any date.
    decimal_comma: bool = False
    day_first: bool | None = None  # None if the log's dates did not show it.
    codes: tuple[str, ...] = ()  # Behind each of `known`, in a file with value labels.
    last_year: int | None = None  # Of the hundred in which a date's year of two digits lies.
    short_years: bool = False  # Whether the log's dates had such years, which then came last.
    reads_formats: bool = False  # Older models did not read Stata's, SPSS's and SAS's numbers by their formats.

    @classmethod
    def fit(cls, table: Table, name: str, kind: Kind, unit: np.ndarray | None = None) -> "Feature":
        """`unit` has each row's unit ID, where several rows may belong to one case."""
        if kind != "category":
            numbers = table.days(name) if kind == "date" else table.numbers(name)
            return cls(
                name,
                kind,
                marks_missing=bool(np.isnan(numbers.values).any()),
                quantiles=_quantiles(numbers.values, np.arange(len(table)) if unit is None else unit),
                unit=numbers.unit,
                decimal_comma=numbers.mark == ",",
                day_first=table.style_shown(name).day_first,
                last_year=_century_of(table, name, numbers.values).last_year if kind == "date" else None,
                short_years=table.style_shown(name).short_years is not None,
                reads_formats=True,
            )
        labels = table.labels(name)
        counts = labels.counts
        gaps = bool((labels.codes < 0).any())
        by_count = np.argsort(-counts, kind="stable")
        if len(counts) > FEW_LEVELS:
            by_count = by_count[counts[by_count] >= _FEWEST_ROWS_OF_LEVEL][:MOST_LEVELS]
        levels = tuple(labels.names[code] for code in by_count)
        unmarked: tuple[str, ...] = ()
        if len(counts) == 2 and not gaps:
            levels, unmarked = levels[1:], levels[:1]
        code_of = table.label_codes.get(name)
        codes = tuple(code_of[level] for level in (*levels, *unmarked)) if code_of else ()
        return cls(name, kind, levels, unmarked, gaps, codes=codes, reads_formats=True)

    def without_levels(self, rare: Collection[str]) -> Self:
        """Without the indicators or the names of these levels."""
        levels, unmarked = (tuple(one for one in some if one not in rare) for some in (self.levels, self.unmarked))
        codes = tuple(code for level, code in zip(self.known, self.codes, strict=False) if level not in rare)
        return replace(self, levels=levels, unmarked=unmarked, codes=codes)

    def check(self) -> None:
        ensure(len(self.quantiles) in (0, 3) and len(self.codes) in (0, len(self.known)), f"the feature {self.name!r}")
        ensure(not self.known if self.kind != "category" else not self.quantiles, f"the feature {self.name!r}")

    @property
    def known(self) -> tuple[str, ...]:
        return (*self.levels, *self.unmarked)

    @property
    def width(self) -> int:
        return len(self.levels) + self.marks_missing if self.kind == "category" else 1

    @property
    def typical(self) -> float | None:
        """What an empty cell is read as, if the log had none to learn from."""
        return self.quantiles[1] if self.quantiles and not self.marks_missing else None

    @property
    def century(self) -> Century:
        if self.last_year is not None:
            return Century(self.last_year)
        return _FIRST_CENTURY if self.unit is None else _SECOND_CENTURY

    @cached_property
    def places(self) -> dict[str, int]:
        """For the key of each way to write a level, the level's position in `known`."""
        return places_of_levels(self.known, self.codes)

    def encode(self, table: Table, column: str, *, out: np.ndarray) -> list[Notice]:
        """Write the feature's encoded columns into `out`, which is (n, width) and starts as zeros."""
        values, notices = self.read(table, column)
        gaps = np.sum(values == MISSING if self.kind == "category" else np.isnan(values))
        if gaps and not self.marks_missing and all(one.code != "unreadable_cells" for one in notices):
            message = (
                f"Column {self.name!r} has empty cells, but had none in the rows that were learned from. "
                f"{'' if self.typical is None else 'They are read as its median there. '}Those decisions are less "
                "reliable, so fill in the cells if you can."
            )
            notices.append(Notice.counting("unexpected_missing", message, self.name, gaps))
        if self.kind == "category":
            marked = [*range(len(self.levels)), MISSING] if self.marks_missing else range(len(self.levels))
            out[:] = values[:, None] == np.array(marked)
        else:
            filled = gaps and self.typical is not None
            out[:, 0] = np.where(np.isnan(values), self.typical or 0.0, values) if filled else values
        return notices

    def read(self, table: Table, column: str) -> tuple[np.ndarray, list[Notice]]:
        """One number per row: the value, or a level's position; and what was assumed, or could not be read."""
        if self.kind == "category":
            return self._read_levels(table, column)
        table = table.as_written(column) if self.kind == "date" else self._with_numbers_of_log(table, column)
        table, notices = self._with_spelling_of_log(table, column)
        numbers = self._read_days(table, column) if self.kind == "date" else table.numbers(column)
        if (strays := np.flatnonzero(numbers.unreadable)).size:
            cause = f"{table.place(column, strays[0])} is not a {self.kind}"
            style = table.style(column)
            mostly_strays = strays.size > np.count_nonzero(~np.isnan(numbers.values))
            if mostly_strays and not (style and style.kind == self.kind):  # One batch of a column may be all strays.
                cure = f"Fill it with {self.kind}s, as in the log."
                if self.kind == "date" and table.kind(column) == "number":
                    cure = "Programs count days from different years, so give the column a date format."
                raise InputError(f"{cause}, nor are most of its values. {cure}")
            message = f"{cause}. Such cells count as missing; correct them to use them."
            withheld = table.quote(column, strays[0]), ""
            notices.append(Notice.counting("unreadable_cells", message, column, strays.size, withheld=withheld))
        if self.kind == "date" or self.unit in (None, numbers.unit):
            return numbers.values, notices
        log_size = max(map(abs, self.quantiles), default=0.0)
        values, converted = in_unit_of_log(numbers, column, self.unit or "", log_size, is_batch=table.is_batch)
        return values, notices + converted

    def _read_days(self, table: Table, column: str) -> Numbers:
        # Older models do not record whether the log had two-digit years; the first release's lack the order too.
        may_be_as_logged = self.last_year is None and (self.unit is None or self.day_first is not None)
        if (short := table.style_shown(column).short_years) and not (self.short_years or may_be_as_logged):
            short.check_order(column)
        return table.days(column, century=self.century, as_first_release=self.unit is None)

    def _with_numbers_of_log(self, table: Table, column: str) -> Table:
        """Value labels may state other numbers than their codes. Only a unit tells which the log held."""
        if self.unit:
            return table
        if not self.reads_formats:
            return table.as_stored(column)
        if amounts_behind(table.label_codes.get(column, {})):
            labelled, coded = table.numbers(column).values, table.as_stored(column).numbers(column).values
            if (differ := np.abs(labelled - coded) > 0).any():
                raise InputError(
                    f"{table.place(column, int(differ.argmax()))} is the value label of the code "
                    f"{coded[differ.argmax()]:g}, and the log could have held either. Save the numbers that it held, "
                    "without labels."
                )
        return table

    def _read_levels(self, table: Table, column: str) -> tuple[np.ndarray, list[Notice]]:
        labels = (table if self.reads_formats else table.as_times_of_day(column)).labels(column)
        places = self._places_in(labels, table.label_codes.get(column), column)
        found = labels.recode(list(places), unknown=_OTHER, missing=MISSING)
        codes = np.array([*places.values(), _OTHER, MISSING])[found]
        if not (unseen := codes == _OTHER).any():
            return codes, []
        names = [labels.names[code] for code in np.unique(labels.codes[unseen])]
        how = f"as {self.unmarked[0]!r}, the commoner level" if self.unmarked else "as none of the known levels"
        which = f"{quoted(names)} {'is' if len(names) == 1 else 'are'}"
        message = f"Column {column!r}: {which} too rare in the log to model, or absent from it, and so treated {how}."
        withheld = f": {which}", ": some values are"
        return codes, [Notice.counting("unknown_level", message, column, unseen.sum(), withheld=withheld)]

    def _places_in(self, labels: Labels, code_of: Mapping[str, str] | None, column: str) -> dict[str, int]:
        """The log may have held value labels and the new cases their codes, or the reverse."""
        if code_of is None:
            are_codes = self.codes and holds_codes(set(map(key_of, labels.names)), self.known, self.codes, column)
            return places_of_levels(self.codes) if are_codes else self.places
        label_of = {key_of(code): label for label, code in code_of.items()}
        if self.codes or not set(map(key_of, self.known)) <= label_of.keys():
            return self.places
        return places_of_levels([label_of[key_of(level)] for level in self.known])

    def _with_spelling_of_log(self, table: Table, column: str) -> tuple[Table, list[Notice]]:
        """A few new cases may not show their decimal mark, or whether the day comes first."""
        if not (self.decimal_comma or self.day_first is not None) or not table.is_text(column):
            return table, []
        style = table.style_shown(column)
        if self.decimal_comma and style.mark == "." and _has_only_doubtful_commas(table.column(column)):
            raise InputError(
                f"Column {column!r} had a decimal comma in the log, but in this table a comma seems to separate "
                "thousands. Save the numbers with a decimal point and without thousands separators."
            )
        if self.decimal_comma and style.mark is None:
            style, doubtful, how = style._replace(mark=","), r"\d[.,]\d{3}", "a decimal comma"
        elif self.day_first is not None and style.kind == "date" and style.day_first is None:
            style, doubtful = style._replace(day_first=self.day_first), r"^\s*\d\d?[-/]\d\d?[-/]"
            how = f"the {'day' if self.day_first else 'month'} first"
        else:
            return table, []
        rows = pc.sum(pc.match_substring_regex(table.column(column), doubtful)).as_py()
        message = f"Column {column!r} could be read in two ways. It is read with {how}, as in the log."
        notices = [Notice.counting("read_as_in_log", message, column, rows)] if rows else []
        return table.with_style(column, style), notices


def _quantiles(values: np.ndarray, unit: np.ndarray) -> tuple[float, ...]:
    """Empty for a column that only a few cases filled in, whose values they would disclose."""
    seen = np.flatnonzero(~np.isnan(values))
    if not len(seen) or len(seen) < min(FEWEST_CASES, len(values)):
        return ()
    some = seen[some_rows(len(seen), _MOST_ROWS_FOR_QUANTILES)]
    quantiles = np.quantile(values[some], [0.01, 0.5, 0.99], method="nearest")
    return tuple(blurred(quantiles, values[some], unit[some]).tolist())


def _has_only_doubtful_commas(cells: pa.ChunkedArray) -> bool:
    """Such as 1,234, and no 1.5 or 1,234,567 that shows what they mean."""
    has_comma = pc.any(pc.match_substring_regex(cells, r"\d,\d")).as_py()
    shows_meaning = pc.any(pc.match_substring_regex(cells, r"\.\d|,.*,")).as_py()
    return bool(has_comma and not shows_meaning)


def _century_of(table: Table, name: str, days: np.ndarray) -> Century:
    if short := table.style_shown(name).short_years:
        return short.century(name)
    distinct = np.unique(days[~np.isnan(days)])  # So an open end of 9999 counts only once.
    middle = distinct[(len(distinct) - 1) // 2] if len(distinct) else 0
    return Century.around(1970 + int(middle // 365.25))


def of_own_log(notice: Notice, harmless_rows: float) -> Notice:
    """Most logs have a few rows with a rare level. In new cases, an unknown level may be misspelt, so it warns."""
    return replace(notice, level="note") if notice.code == "unknown_level" and notice.rows <= harmless_rows else notice
