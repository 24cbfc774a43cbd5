"""Large tables, as partitions that a thread or a worker reads on its own, a batch at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.io.delimited import delimited_batches
from logged_bandits.io.dialect import find_dialect
from logged_bandits.io.files import kind_of, reading, stamp_of
from logged_bandits.io.joining import FileColumns, check_marks, columns_of_files
from logged_bandits.io.json_lines import json_lines_batches, json_lines_keys
from logged_bandits.io.lines import unpacked_size
from logged_bandits.io.objects import File
from logged_bandits.io.parquet import footer_of, parquet_batches, parquet_schema, unpacked_text_size
from logged_bandits.tables.numbers import DecimalMark
from logged_bandits.tables.style import Style
from logged_bandits.tables.table import Table

MOST_ROWS_IN_MEMORY, MOST_CELLS_IN_MEMORY = 400_000, 40_000_000
MOST_TEXT_BYTES_IN_MEMORY = 32_000_000  # Of text files.
_MOST_BYTES_OF_PARQUET_TEXT = 100_000_000
SLICE_ROWS = 131_072  # In a partition of a table in memory.
_HEAD_ROWS = 2000
_MANY_COLUMNS = 5000
_PARTITION_ROWS, _MOST_PARTITIONS_OF_FILE = 250_000, 200
_BATCH_ROWS, _BATCH_CELLS = 262_144, 4_000_000

Reader = Callable[[list[str], int], Iterator[Table]]  # From the columns wanted and the rows in a batch.


class Partition(Protocol):
    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        """Tables of about `rows` rows or fewer, with at least these columns."""


@dataclass(frozen=True, eq=False)
class LargeTable:
    head: Table  # The first rows, with every column.
    partitions: Sequence[Partition]
    styles: dict[str, Style]  # Those settled so far, which the head and all batches share.
    stamps: dict[File, object] = field(default_factory=dict)  # Of its files, as they were opened.
    partly_filled: frozenset[str] = frozenset()  # Columns that are known to vary, whatever the head shows.

    def batches(self) -> Iterator[Table]:
        with self.unchanged():
            for partition in self.partitions:
                yield from map(Table.decoded, partition.batches(self.head.names, batch_rows(len(self.head.names))))

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a pass. A file that was rewritten explains any failure in it, and spoils any success."""
        self._check_stamps()
        try:
            yield
        except Exception:
            self._check_stamps()
            raise
        self._check_stamps()

    def _check_stamps(self) -> None:
        if changed := next((path for path, stamp in self.stamps.items() if stamp_of(path) != stamp), None):
            raise InputError(f"{changed} changed while it was being read. Rerun on files that stay as they are.")

    @classmethod
    def of(cls, table: Table) -> "LargeTable":
        """Of a table in memory."""
        styles: dict[str, Style] = {}
        table = replace(table, default_mark=table.decimal_mark, styles=styles)
        parts = [
            _Slice(table.take(slice(start, start + SLICE_ROWS))) for start in range(0, len(table) or 1, SLICE_ROWS)
        ]
        return cls(table.take(slice(_HEAD_ROWS)), parts, styles)


def batch_rows(width: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(width, 1), 256, _BATCH_ROWS))


def open_if_large(paths: list[File], encoding: str, *, name: str | None = None) -> LargeTable | None:
    """None if the files are small enough to read at once, or of a kind that must be. `name` is for messages."""
    if any(kind_of(path) in ("workbook", "statistical") for path in paths):
        return None
    stamps: dict[File, object] = {path.absolute(): stamp_of(path) for path in paths}
    if all(share <= 1 for share in itertools.accumulate(_share_of_memory(path, encoding) for path in paths)):
        return None
    head = None
    files = []
    for place, path in enumerate(paths):
        file = _open(path, encoding)
        if head is not None:
            check_marks(head, file.top, path)
        elif len(file.top) or path == paths[-1]:
            head, place_of_head = file.top, place
        files.append(file._replace(top=Table(file.top.cells.schema.empty_table()) if len(paths) > 1 else file.top))
    assert head is not None
    columns = columns_of_files([file.top for file in files], paths)
    mark = head.decimal_mark
    styles: dict[str, Style] = {}
    with reading(paths[place_of_head]):
        head = columns[place_of_head].conformed(head, columns[0].schema.names)
    partitions = [
        _FilePart(path.absolute(), name or str(path), read, first_row, own, mark, styles)
        for path, own, file in zip(paths, columns, files, strict=True)
        for first_row, read in file.parts
    ]
    return LargeTable(
        replace(head, default_mark=mark, styles=styles), partitions, styles, stamps, files[0].partly_filled
    )


@dataclass(frozen=True, eq=False)
class _Slice:
    table: Table

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        return (self.table.take(slice(start, start + rows)) for start in range(0, max(len(self.table), 1), rows))


@dataclass(frozen=True, eq=False)
class _FilePart:
    path: File
    name: str  # As the user wrote it.
    read: Reader
    first_row: int
    columns: FileColumns
    mark: DecimalMark | None
    styles: dict[str, Style]

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        start = self.first_row
        with reading(self.path):
            for batch in self.read(self.columns.held(columns), rows):
                yield replace(
                    self.columns.conformed(batch, columns),
                    source_rows=range(start, start + len(batch)),
                    default_mark=self.mark,
                    part_of=self.name,
                    styles=self.styles,
                )
                start += len(batch)


def _share_of_memory(path: File, encoding: str) -> float:
    with reading(path):
        if kind_of(path) == "parquet":
            footer = footer_of(path)
            share = footer.num_rows * max(1 / MOST_ROWS_IN_MEMORY, footer.num_columns / MOST_CELLS_IN_MEMORY)
            most = _MOST_BYTES_OF_PARQUET_TEXT
            return share if share > 1 else max(share, unpacked_text_size(path, most) / most)
        most = MOST_TEXT_BYTES_IN_MEMORY
        share = unpacked_size(path, most) / most
        if share > 1 and kind_of(path) == "delimited" and len(find_dialect(path, encoding).names) > _MANY_COLUMNS:
            return unpacked_size(path, 4 * most) / (4 * most)  # Each pass costs by the column, however few the rows.
        if share > 1 or kind_of(path) != "json lines":
            return share
        keys = json_lines_keys(path, encoding)
        return max(share, keys.rows * len(keys.schema) / MOST_CELLS_IN_MEMORY)


class _OpenFile(NamedTuple):
    top: Table  # Its first rows.
    parts: list[tuple[int, Reader]]  # The first row and the reader of each partition. Text is not split.
    partly_filled: frozenset[str]


def _open(path: File, encoding: str) -> _OpenFile:
    parts: list[tuple[int, Reader]]
    partly_filled: frozenset[str] = frozenset()
    with reading(path):
        if kind_of(path) == "parquet":
            footer, schema = footer_of(path), parquet_schema(path)
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            parts = [(start, partial(parquet_batches, path.absolute(), groups)) for start, groups in _runs(sizes)]
        elif kind_of(path) == "json lines":
            schema, _, partly_filled = json_lines_keys(path, encoding)
            parts = [(0, partial(json_lines_batches, path.absolute(), encoding, schema))]
        else:
            schema, parts = pa.schema([]), [(0, partial(delimited_batches, path.absolute(), encoding))]
        first = next(parts[0][1](schema.names, min(_HEAD_ROWS, batch_rows(len(schema)))), None) if parts else None
        top = Table(schema.empty_table()) if first is None else first.decoded()
    if len(top) > _HEAD_ROWS:
        top = replace(top.take(np.arange(_HEAD_ROWS)), source_rows=None)
    return _OpenFile(top, parts, partly_filled)


def _runs(sizes: list[int]) -> Iterable[tuple[int, list[int]]]:
    """Consecutive row groups that make a partition, with their first row."""
    starts, span = np.cumsum([0, *sizes]).tolist(), max(_PARTITION_ROWS, sum(sizes) // _MOST_PARTITIONS_OF_FILE)
    runs = (list(run) for _, run in itertools.groupby(range(len(sizes)), lambda group: starts[group] // span))
    return [(starts[run[0]], run) for run in runs]
