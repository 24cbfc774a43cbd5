"""A user's table: the cells as written, and the ways to read a column."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.tables.dates import looks_like_date, orders_shown, read_days
from logged_bandits.tables.labels import MISSING_LABELS, Labels, key_of
from logged_bandits.tables.numbers import DecimalMark, Numbers, decimal_mark_shown, finite_numbers, read_numbers

Kind = Literal["number", "date", "category"]

_CODE = r"^0\d+$|^\d{16,}$"
_SPREADSHEET_DAYS_TO_1970 = 25_569


class Style(NamedTuple):
    """How a text column is written. It is settled once for a streamed table, so that all batches are read alike."""

    kind: Kind
    mark: DecimalMark | None = None
    unit: str | None = ""  # None if only zeros were seen, which need none.
    day_first: bool | None = None
    codes: bool = False  # Numbers such as 007, which a user's rule gets as text.


@dataclass(frozen=True, eq=False)
class Table:
    cells: pa.Table
    origin: Literal["file", "pandas", "polars", "arrow", "array"] = "file"  # A user's rule receives the same form.
    default_mark: DecimalMark | None = None  # What the file's format suggests, if its numbers show nothing.
    notices: tuple[Notice, ...] = ()
    source_rows: np.ndarray | range | None = None  # Each row's position in the source, once rows have been dropped.
    # Numeric columns by source row, not yet among the cells. If there are any, an absent column is all zero.
    sparse: Mapping[str, Mapping[int, float]] | None = None
    part_of: str | None = None  # The file, if this is one of its batches.
    styles: Mapping[str, Style] | None = None  # Of the text columns, if this is part of a streamed table.

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")

    @classmethod
    def of(cls, source: Any) -> "Table":
        """Wrap a pandas, Polars or Arrow table, a dict of columns, or a 2-D array (columns x0, x1, ...)."""
        library = type(source).__module__.partition(".")[0]
        if isinstance(source, Table):
            return source
        if isinstance(source, Mapping) or (library == "pandas" and source.ndim == 2):
            return cls(_from_columns([(str(name), values) for name, values in source.items()], len(source)), "pandas")
        if library == "polars" and hasattr(source, "collect_schema"):
            return cls((source.collect() if hasattr(source, "collect") else source).to_arrow(), "polars")
        if isinstance(source, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
            return cls(pa.table(source), "arrow")
        array = np.asarray(source, dtype=object if isinstance(source, list | tuple) else None)
        if array.ndim != 2:
            raise InputError(
                f"Expected a pandas, Polars or Arrow table, or a 2-D array, not this {type(source).__name__}. "
                "To read a file, use read_table(path)."
            )
        return cls(_from_columns([(f"x{j}", column) for j, column in enumerate(array.T)], len(array)), "array")

    def __len__(self) -> int:
        return self.cells.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    def __getstate__(self) -> dict[str, Any]:
        # A slice of an Arrow table would be sent to a worker with all the rows of its parent.
        return vars(self) | {"cells": self.cells.take(np.arange(len(self)))}

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these positions. Messages still give their numbers in the source."""
        places = range(len(self)) if self.source_rows is None else self.source_rows
        if isinstance(rows, slice):
            cells, source_rows = self.cells[rows], places[rows]
        else:
            cells, source_rows = (
                self.cells.take(rows),
                places.start + rows if isinstance(places, range) else places[rows],
            )
        return replace(self, cells=cells, source_rows=source_rows, default_mark=self.decimal_mark)

    def with_columns(self, names: Iterable[str]) -> Self:
        """A sparse table with these columns written out."""
        if self.sparse is None:
            return self
        rows = range(len(self)) if self.source_rows is None else list(map(int, self.source_rows))
        present = set(self.names)
        wanted = {name: self.sparse.get(name, {}) for name in names if name not in present}
        added = [pa.array([values.get(row, 0.0) for row in rows], pa.float64()) for values in wanted.values()]
        return replace(self, cells=pa.table([*self.cells.columns, *added], names=[*self.names, *wanted]))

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
        value = self.cells[name][int(row)].as_py()
        where = f" of {self.part_of}" if self.part_of else ""
        return f"Column {name!r}, row {number}{where}: {'an empty cell' if value in (None, '') else repr(value)}"

    def column(self, name: str) -> pa.ChunkedArray:
        column = self.cells[name]
        if pa.types.is_dictionary(column.type):
            column = pc.cast(column, column.type.value_type)
        if pa.types.is_string_view(column.type) or pa.types.is_null(column.type) or pa.types.is_time(column.type):
            return pc.cast(column, pa.large_string())
        return pc.cast(column, pa.int64()) if pa.types.is_duration(column.type) else column

    def is_nested(self, name: str) -> bool:
        return bool(pa.types.is_nested(self.cells[name].type))

    def comparable(self, name: str, kind: Kind) -> np.ndarray:
        """The column as numbers that are equal where its values are, NaN where missing."""
        if kind == "category":
            codes = self.labels(name).codes
            return np.where(codes < 0, np.nan, codes)
        return (self.days(name) if kind == "date" else self.numbers(name)).values

    def is_categorical(self, name: str) -> bool:
        """Whether the column's type declares numbers to be categories. Text may be so typed only to save space."""
        kind = self.cells[name].type
        return pa.types.is_dictionary(kind) and (
            pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)
        )

    def labels(self, name: str) -> Labels:
        if self.is_nested(name):
            raise InputError(f"Column {name!r} holds lists or records. Give it one plain value per row.")
        return Labels.of(self.column(name))

    def numbers(self, name: str) -> Numbers:
        column = self.column(name)
        if is_text(column):
            style = self.style(name)
            numbers = read_numbers(column, *((style.mark, style.unit) if style else (self.decimal_mark,)))
            if style and numbers.mark == "," != style.mark:
                raise InputError(
                    f"Column {name!r} shows a decimal comma only far down, so earlier rows may be misread. "
                    "Save the numbers with a decimal point and without thousands separators."
                )
            if numbers.ambiguous and numbers.unreadable.mean() < 0.5:
                raise InputError(
                    f"Column {name!r}: the comma in {numbers.ambiguous!r} could mark decimals or thousands. "
                    "Save the numbers with a decimal point and without thousands separators."
                )
            return numbers
        if pa.types.is_temporal(column.type) or self.is_nested(name) or pa.types.is_binary(column.type):
            return Numbers(np.full(len(self), np.nan), column.is_valid().to_numpy())
        return finite_numbers(column)

    def days(self, name: str) -> Numbers:
        style = self.style(name)
        if (style.kind if style else self.kind(name)) == "number":
            serial = self.numbers(name)  # A spreadsheet's count of days, if it falls in 1927 to 2119.
            wrong = np.abs(serial.values - 45_000) > 35_000
            return Numbers(
                np.where(wrong, np.nan, serial.values - _SPREADSHEET_DAYS_TO_1970), serial.unreadable | wrong
            )
        column = self.column(name)
        column = column if pa.types.is_temporal(column.type) else pc.cast(column, pa.string())
        return read_days(column, name=name, day_first=style.day_first if style else None)

    def style(self, name: str) -> Style | None:
        return self.styles.get(name) if self.styles else None

    def styles_shown(self) -> dict[str, Style]:
        """Of the text columns that hold something."""
        found = {}
        for name in self.names:
            if is_text(column := self.column(name)) and pc.any(pc.not_equal(column, "")).as_py():
                kind, codes = self.kind(name), bool(pc.any(pc.match_substring_regex(column, _CODE)).as_py())
                if kind == "number":
                    numbers = read_numbers(column, self.decimal_mark)
                    unit = numbers.unit if np.nan_to_num(numbers.values).any() else None
                    found[name] = Style(kind, numbers.mark or self.decimal_mark, unit, codes=codes)
                else:
                    orders = self.date_orders(name) if kind == "date" else None
                    day_first = orders.pop() if orders and len(orders) == 1 else None
                    found[name] = Style(kind, self.decimal_mark, day_first=day_first)
        return found

    def date_orders(self, name: str) -> set[bool] | None:
        return orders_shown(pc.drop_null(pc.unique(self.column(name))).to_pylist())

    def kind(self, name: str) -> Kind:
        """How a column is best read. A few stray words do not turn many distinct numbers into categories."""
        column = self.column(name)
        if pa.types.is_temporal(column.type):
            return "date"
        if not is_text(column):
            return "category" if pa.types.is_boolean(column.type) or pa.types.is_binary(column.type) else "number"
        some = column.take(np.linspace(0, len(column) - 1, min(len(column), 2000)).astype(int))
        written = [text for text in some.to_pylist() if text and text.strip() not in MISSING_LABELS]
        if written and sum(map(looks_like_date, written)) >= 0.9 * len(written):
            return "date"
        if read_numbers(some, self.decimal_mark).unreadable.sum() > 0.5 * len(written):
            return "category"
        numbers = read_numbers(column, self.decimal_mark)
        read = numbers.values[~np.isnan(numbers.values)]
        strays = numbers.unreadable.sum()
        return "number" if strays == 0 or (strays <= 0.1 * len(read) and len(np.unique(read)) > 12) else "category"

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark that most columns show in their first rows."""
        if self.styles is not None:
            return self.default_mark
        top = self.cells.slice(0, 200)
        marks = Counter(
            decimal_mark_shown(pc.drop_null(column).to_pylist()) for column in top.columns if is_text(column)
        )
        if marks["."] == marks[","]:
            return self.default_mark
        return "." if marks["."] > marks[","] else ","


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def to_column(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        # Numbers and words in one column: as text, it is read by the same rules as a file.
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _from_columns(columns: list[tuple[str, Any]], rows: int) -> pa.Table:
    if not columns:
        return pa.table({"": pa.nulls(rows)}).select([])
    arrays = [to_column(values) for _, values in columns]
    if len({len(array) for array in arrays}) > 1:
        raise InputError("The columns differ in length. Give each one value per row.")
    return pa.Table.from_arrays(arrays, names=[name for name, _ in columns])
