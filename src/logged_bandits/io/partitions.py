"""Large tables, as partitions that a thread or a worker reads on its own, a batch at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from logged_bandits.io.delimited import delimited_batches
from logged_bandits.io.files import check_marks, find_files, kind_of, matching_columns, reading
from logged_bandits.io.json_lines import json_lines_batches, json_lines_keys
from logged_bandits.tables.numbers import DecimalMark
from logged_bandits.tables.table import Style, Table

MOST_ROWS_IN_MEMORY, MOST_CELLS_IN_MEMORY = 400_000, 40_000_000
MOST_TEXT_BYTES_IN_MEMORY = 32_000_000
SLICE_ROWS = 131_072  # In a partition of a table in memory.
_GZIP_RATIO = 5
_HEAD_ROWS = 2000
_SMALL_GROUP_BYTES = 64_000_000
_PARTITION_ROWS, _MOST_PARTITIONS_OF_FILE = 250_000, 200
_BATCH_ROWS, _BATCH_CELLS = 262_144, 4_000_000

Reader = Callable[[list[str], int], Iterator[Table]]  # From the columns wanted and the rows in a batch.


class Partition(Protocol):
    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        """Tables of about `rows` rows, with at least these columns."""


@dataclass(frozen=True, eq=False)
class LargeTable:
    head: Table  # The first rows, with every column.
    partitions: Sequence[Partition]

    def batches(self) -> Iterator[Table]:
        for partition in self.partitions:
            yield from partition.batches(self.head.names, batch_rows(len(self.head.names)))

    @classmethod
    def of(cls, table: Table) -> "LargeTable":
        """Of a table in memory."""
        table = replace(table, default_mark=table.decimal_mark, styles=table.styles_shown())
        parts = [
            _Slice(table.take(slice(start, start + SLICE_ROWS))) for start in range(0, len(table) or 1, SLICE_ROWS)
        ]
        return cls(table.take(slice(_HEAD_ROWS)), parts)


def batch_rows(width: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(width, 1), 1024, _BATCH_ROWS))


def open_if_large(source: str, encoding: str) -> LargeTable | None:
    """None if the files are small enough to read at once, or are workbooks."""
    paths = find_files(source)
    if any(kind_of(path) == "workbook" for path in paths) or sum(map(_share_of_memory, paths)) <= 1:
        return None
    head, readers = None, []
    layouts: list[Table] = []
    for path in paths:
        top, parts = _open(path, encoding)
        if head is not None:
            check_marks(head, top, path)
        elif len(top) or path == paths[-1]:
            head, at = top, len(layouts)
        layouts.append(Table(top.cells.schema.empty_table()))
        readers.append(parts)
    assert head is not None
    schema, spellings = matching_columns(layouts, paths)
    head = replace(
        head, cells=head.cells.select(list(spellings[at].values())).rename_columns(schema.names).cast(schema)
    )
    styles = head.styles_shown()
    partitions = [
        _FilePart(path.absolute(), str(path), read, first_row, own, schema, head.decimal_mark, styles)
        for path, own, parts in zip(paths, spellings, readers, strict=True)
        for first_row, read in parts
    ]
    styles.update(_dates_settled(head, styles, partitions))  # The partitions share this dict.
    return LargeTable(replace(head, default_mark=head.decimal_mark, styles=styles), partitions)


def _dates_settled(head: Table, styles: dict[str, Style], partitions: Sequence[Partition]) -> dict[str, Style]:
    """Read on until a date shows whether the day or the month is first, as a sorted log's first rows may not."""
    open_names = [name for name, style in styles.items() if style.kind == "date" and head.date_orders(name) == set()]
    settled = {}
    for name in open_names:
        batches = (batch for part in partitions for batch in part.batches([name], batch_rows(len(head.names))))
        if orders := next(filter(None, (batch.date_orders(name) for batch in batches)), None):
            settled[name] = styles[name]._replace(day_first=orders.pop())
    return settled


@dataclass(frozen=True, eq=False)
class _Slice:
    table: Table

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        return (self.table.take(slice(start, start + rows)) for start in range(0, max(len(self.table), 1), rows))


@dataclass(frozen=True, eq=False)
class _FilePart:
    path: Path
    name: str  # As the user wrote it.
    read: Reader
    first_row: int
    spellings: dict[str, str]
    schema: pa.Schema
    mark: DecimalMark | None
    styles: dict[str, Style]

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        own, start = [self.spellings[name] for name in columns], self.first_row
        schema = pa.schema([self.schema.field(name) for name in columns])
        with reading(self.path):
            for batch in self.read(own, rows):
                cells, places = batch.cells, range(start, start + len(batch))
                if cells.schema != schema or own != schema.names:
                    cells = cells.select(own).rename_columns(columns).cast(schema)
                yield replace(
                    batch,
                    cells=cells,
                    source_rows=places,
                    default_mark=self.mark,
                    part_of=self.name,
                    styles=self.styles,
                )
                start += len(batch)


def _share_of_memory(path: Path) -> float:
    with reading(path):
        if kind_of(path) != "parquet":
            return (
                path.stat().st_size * (_GZIP_RATIO if path.suffix.lower() == ".gz" else 1) / MOST_TEXT_BYTES_IN_MEMORY
            )
        footer = pyarrow.parquet.read_metadata(path)
    return footer.num_rows * max(1 / MOST_ROWS_IN_MEMORY, footer.num_columns / MOST_CELLS_IN_MEMORY)


def _open(path: Path, encoding: str) -> tuple[Table, list[tuple[int, Reader]]]:
    """A file's first rows, and for each of its partitions the first row and the reader. Text is not split."""
    parts: list[tuple[int, Reader]]
    with reading(path):
        if kind_of(path) == "parquet":
            with pyarrow.parquet.ParquetFile(path) as file:
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
                head = Table(file.schema_arrow.remove_metadata().empty_table())
            parts = [(start, partial(_parquet_batches, path.absolute(), groups)) for start, groups in _runs(sizes)]
        elif kind_of(path) == "json lines":
            keys = json_lines_keys(path, encoding)
            head = Table(pa.schema(dict.fromkeys(keys, pa.string())).empty_table())
            parts = [(0, partial(json_lines_batches, path.absolute(), encoding))]
        else:
            head, parts = Table(pa.table({})), [(0, partial(delimited_batches, path.absolute(), encoding))]
        for _, read in parts[:1]:
            head = next(read(head.names, _HEAD_ROWS), head)
    return replace(head.take(np.arange(min(len(head), _HEAD_ROWS))), source_rows=None), parts


def _runs(sizes: list[int]) -> Iterable[tuple[int, list[int]]]:
    """Consecutive row groups that make a partition, with their first row."""
    starts, span = np.cumsum([0, *sizes]).tolist(), max(_PARTITION_ROWS, sum(sizes) // _MOST_PARTITIONS_OF_FILE)
    runs = (list(run) for _, run in itertools.groupby(range(len(sizes)), lambda group: starts[group] // span))
    return [(starts[run[0]], run) for run in runs]


def _parquet_batches(path: Path, groups: list[int], columns: list[str], rows: int) -> Iterator[Table]:
    footer = _footer(path, path.stat().st_mtime_ns, path.stat().st_size)
    # With a buffer, a row group of any size is read a page at a time. Without, a small one is read faster.
    buffer = 2**18 if max(footer.row_group(group).total_byte_size for group in groups) > _SMALL_GROUP_BYTES else 0
    with pyarrow.parquet.ParquetFile(path, metadata=footer, buffer_size=buffer, pre_buffer=False) as file:
        for batch in file.iter_batches(rows, groups, columns, use_threads=False):
            yield Table(pa.Table.from_batches([batch]).replace_schema_metadata())


@lru_cache(maxsize=4)
def _footer(path: Path, _modified: int, _size: int) -> pyarrow.parquet.FileMetaData:
    """Parsed once for all of a file's partitions."""
    return pyarrow.parquet.read_metadata(path)
