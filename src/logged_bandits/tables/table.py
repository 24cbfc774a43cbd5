"""A user's table: the cells as written, and the ways to read a column."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.tables.arrow_types import is_text, plain, plain_type, without_infinite_dates
from logged_bandits.tables.columns import (
    FRAME_ODD_VALUES,
    FRAME_ORIGINALS,
    Originals,
    as_array,
    field_names,
    from_columns,
    is_frame_of,
    label_codes_of_frame,
    named_index,
    streamed_table,
    units_of_frame,
    without_wide_integers,
)
from logged_bandits.tables.dates import Century, read_days
from logged_bandits.tables.event_items import EventItems
from logged_bandits.tables.labels import Labels, key_of
from logged_bandits.tables.numbers import DecimalMark, Numbers, finite_numbers, forms_of, mark_shown, read_numbers
from logged_bandits.tables.odd_values import amounts_behind
from logged_bandits.tables.style import CellCounts, Kind, Style

_ROWS_FOR_MARK, _COLUMNS_FOR_MARK = 200, 200


@dataclass(frozen=True, eq=False)
class Table:
    cells: pa.Table
    origin: Literal["file", "pandas", "polars", "arrow", "array"] = "file"  # A user's rule receives the same form.
    default_mark: DecimalMark | None = None  # What the file's format suggests, if its numbers show nothing.
    notices: tuple[Notice, ...] = ()
    source_rows: np.ndarray | range | None = None  # Each row's position in the source, once rows have been dropped.
    # Numeric columns by source row, not yet among the cells. If there are any, an absent column is all zero.
    sparse: Mapping[str, Mapping[int, float]] | None = None
    event_items: EventItems | None = None  # By source row, if the rows are events whose actions have features.
    part_of: str | None = None  # The file, if this is one of its batches.
    styles: Mapping[str, Style] | None = None  # Of the text columns, if this is part of a streamed table.
    unread: frozenset[str] = frozenset()  # Columns of a streamed table that nothing asked for. They hold nulls.
    # Columns of a batch that are still dictionaries, as their file stores them, with the types that they stand for.
    coded: Mapping[str, pa.DataType] = field(default_factory=dict)
    # What the source says of some columns, beside their cells.
    units: Mapping[str, str] = field(default_factory=dict)
    label_codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # The code behind each label.
    # What the source wrote for values that may be no amounts, such as "Refused" for 99. NaN stands for its gaps.
    odd_values: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    originals: Mapping[str, Originals] = field(default_factory=dict)  # Of columns that were given their type.
    asides: Mapping[str, str] = field(default_factory=dict)  # Columns that are features only on request, with why.

    def __post_init__(self) -> None:
        check_distinct(self.names)

    @classmethod
    def of(cls, source: Any) -> "Table":
        """Wrap a frame, any source of Arrow batches, a dict of columns, or a 2-D array (columns x0, x1, ...)."""
        if isinstance(source, Table):
            return source
        if isinstance(source, Mapping):
            return cls(from_columns(source.items(), 0), "pandas")
        if names := field_names(source):
            return cls(from_columns([(name, source[name]) for name in names], 0), "pandas")
        if is_frame_of("pandas", source, "DataFrame"):
            index = named_index(source)
            cells = from_columns([*source.items(), *index.items()], len(source))
            asides = dict.fromkeys(index, "it is the frame's index")
            units, codes = units_of_frame(source), label_codes_of_frame(source)
            odd = source.attrs.get(FRAME_ODD_VALUES, {})
            noted = source.attrs.get(FRAME_ORIGINALS, {})
            originals = {name: one for name, one in noted.items() if isinstance(one, Originals)}
            return cls(
                cells, "pandas", units=units, label_codes=codes, odd_values=odd, originals=originals, asides=asides
            )
        if is_frame_of("polars", source, "DataFrame", "LazyFrame"):
            frame = source.collect() if hasattr(source, "collect") else source
            return cls(without_wide_integers(frame).to_arrow(), "polars")
        if (cells := streamed_table(source)) is not None:
            return cls(cells, "arrow")
        array = as_array(source, object if isinstance(source, list | tuple) else None)
        if array.ndim != 2:
            raise InputError(
                f"Expected a pandas, Polars or Arrow table, or a 2-D array, not this {type(source).__name__}. "
                "To read a file, use read_table(path)."
            )
        return cls(from_columns([(f"x{j}", column) for j, column in enumerate(array.T)], len(array)), "array")

    def __len__(self) -> int:
        return self.cells.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    @property
    def is_batch(self) -> bool:
        return isinstance(self.source_rows, range)

    def __getstate__(self) -> dict[str, Any]:
        # A slice of an Arrow table would be sent to a worker with all the rows of its parent.
        return vars(self) | {"cells": self.cells.take(np.arange(len(self)))}

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these positions. Messages still give their numbers in the source."""
        notices = () if isinstance(rows, slice) and rows.start else self.notices  # Once, among a table's slices.
        places = range(len(self)) if self.source_rows is None else self.source_rows
        if isinstance(rows, slice):
            cells, source_rows = self.cells[rows], places[rows]
        else:
            cells = self.cells.take(rows)
            source_rows = places.start + rows if isinstance(places, range) else places[rows]
        return replace(self, cells=cells, source_rows=source_rows, notices=notices, default_mark=self.decimal_mark)

    def decoded(self) -> Self:
        """For cells that are kept, written or handed on."""
        if not self.coded:
            return self
        types = [self.coded.get(one.name, one.type) for one in self.cells.schema]
        return replace(self, cells=self.cells.cast(pa.schema(zip(self.names, types, strict=True))), coded={})

    def with_columns(self, names: Iterable[str]) -> Self:
        """A sparse table with these columns written out."""
        if self.sparse is None:
            return self
        rows = range(len(self)) if self.source_rows is None else list(map(int, self.source_rows))
        present = set(self.names)
        wanted = {name: self.sparse.get(name, {}) for name in names if name not in present}
        added = [pa.array([values.get(row, 0.0) for row in rows], pa.float64()) for values in wanted.values()]
        return replace(self, cells=pa.table([*self.cells.columns, *added], names=[*self.names, *wanted]))

    def as_written(self, name: str) -> Self:
        """With a column that `read_table` typed as the text that its file held."""
        cells = self._original_cells(name)
        return self.with_cells(name, cells) if cells is not None and is_text(cells) else self

    def as_stored(self, name: str) -> Self:
        """With a column of a Stata, SPSS or SAS file as the numbers behind its value labels or its format."""
        if codes := self.label_codes.get(name):
            cells = self._behind_labels(name, pa.array(codes.values(), pa.string()))
        elif (cells := self._original_cells(name)) is None or is_text(cells):
            return self
        return self.with_cells(name, cells)

    def as_times_of_day(self, name: str) -> Self:
        """With the whole days removed from a Stata, SPSS or SAS duration, as older models read it."""
        cells = self.cells[name]
        if name not in self.originals or not pa.types.is_duration(cells.type):
            return self
        times = cells.to_numpy() % np.timedelta64(1, "D")
        return self.with_cells(name, pa.chunked_array([pa.array(times, from_pandas=True).cast(cells.type)]))

    def _original_cells(self, name: str) -> pa.ChunkedArray | None:
        return self.originals[name].behind(self.cells[name]) if name in self.originals else None

    def _behind_labels(self, name: str, values: pa.Array) -> pa.ChunkedArray:
        column = self.column(name)
        return values.take(pc.index_in(column, value_set=pa.array(list(self.label_codes[name]), column.type)))

    def with_cells_from(self, name: str, source: "Table", rows: np.ndarray) -> Self:
        """With that column as a like table has it in these rows."""
        return replace(self, cells=self.cells.set_column(self.names.index(name), name, source.cells[name].take(rows)))

    def with_cells(self, name: str, cells: pa.ChunkedArray) -> Self:
        """With that column replaced or added. What the source said of the old one is forgotten."""
        if name not in self.names:
            return replace(self, cells=self.cells.append_column(name, cells))
        notes: dict[str, Any] = {
            note: {other: one for other, one in getattr(self, note).items() if other != name}
            for note in ("units", "label_codes", "originals")
        }
        styles = self.styles and {other: style for other, style in self.styles.items() if other != name}
        replaced = self.cells.set_column(self.names.index(name), name, cells)
        return replace(self, cells=replaced, styles=styles, **notes)

    def find(self, name: object) -> str | None:
        """The column with this name, but for letter case and spaces."""
        matches = self._by_key.get(key_of(name), [])
        if len(matches) > 1 and str(name) not in matches:
            raise InputError(f"{str(name)!r} could mean any of the columns {quoted(matches)}. Spell it exactly.")
        return str(name) if str(name) in matches else next(iter(matches), None)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(key_of(name), []).append(name)
        return found

    def require(self, name: object, wanted_by: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(str(name), self.names, n=1)
        cure = f"Did you mean {close[0]!r}?" if close else "Name one of its columns."
        raise InputError(
            f"The table has no column {str(name)!r} (for {wanted_by}). {cure} It has {quoted(self.names, 20)}."
        )

    def split_names(self, given: Iterable[str] | str) -> tuple[str, ...]:
        """Split `a,b` at its commas, except where it is one column's name."""
        names: list[str] = []
        for entry in map(str, [given] if isinstance(given, str) else given):
            names += [entry] if self.find(entry) else [name.strip() for name in entry.split(",") if name.strip()]
        return tuple(names)

    def matching(self, patterns: Iterable[str], wanted_by: str) -> list[str]:
        """The columns that these names and `*` patterns stand for."""
        found: list[str] = []
        for pattern in patterns:
            if "*" not in pattern or self.find(pattern) is not None:
                found.append(self.require(pattern, wanted_by))
                continue
            regex = re.compile(".*".join(map(re.escape, key_of(pattern).split("*"))))
            if not (matches := [name for name in self.names if regex.fullmatch(key_of(name))]):
                raise InputError(f"No column matches {pattern!r} (for {wanted_by}). It has {quoted(self.names, 20)}.")
            found += matches
        return list(dict.fromkeys(found))

    def with_prefix(self, prefix: str) -> dict[str, str]:
        """{label: column} for the columns named `<prefix><label>`."""
        return {
            name[len(prefix) :].strip(): name
            for name in self.names
            if name[: len(prefix)].casefold() == prefix.casefold() and len(name) > len(prefix)
        }

    def place(self, name: str, row: int) -> str:
        """A cell's address and content, for a message. Rows count from 1, below the header."""
        number = (row if self.source_rows is None else self.source_rows[row]) + 1
        where = f" of {self.part_of}" if self.part_of else ""
        return f"Column {name!r}, row {number}{where}{self.quote(name, row)}"

    def quote(self, name: str, row: int) -> str:
        """The end of `place`."""
        (value,) = self.column(name).slice(int(row), 1).to_pylist()
        return f": {'an empty cell' if value in (None, '') else repr(value)[:100]}"

    def column(self, name: str) -> pa.ChunkedArray:
        if name in self.unread:
            raise InputError(f"Column {name!r} was not read, since it is not a feature. Name it in --features.")
        return without_infinite_dates(plain(self.cells[name]))

    def is_nested(self, name: str) -> bool:
        return bool(pa.types.is_nested(plain_type(self.cells[name].type)))

    def is_text(self, name: str) -> bool:
        return is_text(pa.field(name, plain_type(self.cells[name].type)))

    def comparable(self, name: str, kind: Kind) -> np.ndarray:
        """The column as numbers that are equal where its values are, NaN where missing."""
        if kind == "category":
            codes = self.labels(name).codes
            return np.where(codes < 0, np.nan, codes)
        return (self.days(name) if kind == "date" else self.numbers(name)).values

    def is_categorical(self, name: str) -> bool:
        """Whether the column's type declares numbers to be categories. Text may be so typed only to save space."""
        kind = self.cells[name].type
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return pa.types.is_dictionary(kind) and any(test(kind.value_type) for test in tests)

    def plain_column(self, name: str) -> pa.ChunkedArray:
        if self.is_nested(name):
            raise InputError(f"Column {name!r} holds lists or records. Give it one plain value per row.")
        return self.column(name)

    def labels(self, name: str) -> Labels:
        return Labels.of(self.cells[name] if name in self.coded else self.plain_column(name))

    def numbers(self, name: str) -> Numbers:
        column = self.column(name)
        if codes := self.label_codes.get(name):
            stated = amounts_behind(codes) or read_numbers(pa.chunked_array([list(codes.values())], pa.string()), ".")
            places = self._behind_labels(name, pa.array(range(len(codes)))).fill_null(-1).to_numpy()
            values, unreadable = np.append(stated.values, np.nan), np.append(stated.unreadable, False)
            return Numbers(values[places], unreadable[places], stated.unit)
        if pa.types.is_temporal(column.type) or self.is_nested(name):
            return Numbers(np.full(len(self), np.nan), column.is_valid().to_numpy())
        if not is_text(column):
            numbers = finite_numbers(column)
        elif style := self.style(name):
            numbers = read_numbers(column, style.mark, style.unit)
        else:
            numbers = read_numbers(column, self.decimal_mark)
        if numbers.ambiguous and numbers.unreadable.mean() < 0.5:
            raise InputError(
                f"Column {name!r}: the comma in {numbers.ambiguous!r} could mark decimals or thousands. "
                "Save the numbers with a decimal point and without thousands separators."
            )
        typed = self.cells[name].type
        declared = str(typed) if pa.types.is_duration(typed) else self.units.get(name, "")
        return replace(numbers, unit=numbers.unit or declared)

    def days(self, name: str, *, century: Century | None = None, as_first_release: bool = False) -> Numbers:
        """`century` is a model's, for years of two digits. Otherwise the column must show its own."""
        style = self.style_shown(name)
        if style.kind == "number" or self.is_nested(name):  # Programs count days from 1582, 1900, 1960 or 1970.
            numbers = self.numbers(name)
            return Numbers(np.full(len(self), np.nan), numbers.unreadable | ~np.isnan(numbers.values))
        if century is None and style.short_years:
            century = style.short_years.century(name)
        column = self.column(name)
        column = column if pa.types.is_temporal(column.type) else pc.cast(column, pa.string())
        return read_days(
            column, name=name, day_first=style.day_first, century=century, as_first_release=as_first_release
        )

    def style(self, name: str) -> Style | None:
        """The column's style in the whole streamed table, if a pass has found it."""
        return self.styles.get(name) if self.styles else None

    def with_style(self, name: str, style: Style) -> Self:
        return replace(self, default_mark=self.decimal_mark, styles={**(self.styles or {}), name: style})

    def style_shown(self, name: str) -> Style:
        """The column's style in the whole streamed table if that is known, or else in these rows."""
        if name in self.label_codes:
            return Style("category")
        if style := self.style(name):
            return style
        if name not in self._shown:
            column = self.column(name)
            if is_text(column):
                self._shown[name] = CellCounts.of(column, self.decimal_mark).style(self.decimal_mark)
            elif pa.types.is_temporal(column.type):
                self._shown[name] = Style("date")
            else:
                self._shown[name] = Style("category" if pa.types.is_boolean(column.type) else "number")
        return self._shown[name]

    @cached_property
    def _shown(self) -> dict[str, Style]:
        return {}

    def kind(self, name: str) -> Kind:
        return self.style_shown(name).kind

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark that most columns show in their first rows."""
        if self.styles is not None:
            return self.default_mark
        texts = [column for column in self.cells.columns if is_text(column)][:_COLUMNS_FOR_MARK]
        tops = (column[:_ROWS_FOR_MARK].drop_null().to_pylist() for column in texts)
        marks = Counter(mark_shown(forms_of((text, 1) for text in top)) for top in tops)
        if marks["."] == marks[","]:
            return self.default_mark
        return "." if marks["."] > marks[","] else ","


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")
