"""Parquet files, a batch at a time. A small file may hold much text, so batches are cut by their bytes too."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from logged_bandits.io.files import cached_while_unchanged
from logged_bandits.io.lines import BATCH_BYTES
from logged_bandits.tables.arrow_types import may_be_long
from logged_bandits.tables.table import Table, check_distinct

_SMALL_GROUP_BYTES = 64_000_000
_OLD_TIMESTAMPS = "us"  # In nanoseconds, Spark's 9999-12-31 would wrap around.


@cached_while_unchanged(files=4)
def footer_of(path: Path) -> pyarrow.parquet.FileMetaData:
    """Parsed once for all of a file's partitions."""
    return pyarrow.parquet.read_metadata(path)


def read_parquet(path: Path) -> Table:
    with _opened(path) as file:
        return Table(file.read().replace_schema_metadata())


def parquet_schema(path: Path) -> pa.Schema:
    with _opened(path) as file:
        schema = file.schema_arrow.remove_metadata()
    check_distinct(schema.names)
    return schema


def unpacked_text_size(path: Path, most: int) -> int:
    """The bytes of the columns that have no fixed width, or some number above `most`."""
    columns = [field.name for field in parquet_schema(path) if may_be_long(field.type)]
    groups = list(range(footer_of(path).num_row_groups))
    size = 0
    for batch in parquet_batches(path, groups, columns, 2**16) if columns and groups else ():
        if (size := size + batch.cells.nbytes) > most:
            break
    return size


def parquet_batches(path: Path, groups: list[int], columns: list[str], rows: int) -> Iterator[Table]:
    footer, schema = footer_of(path), parquet_schema(path)
    chunks = _chunks(footer, groups, {name for name in columns if may_be_long(schema.field(name).type)})
    row_bytes = sum(
        max(chunk.total_uncompressed_size / max(count, 1) for chunk, count in one) for one in chunks.values()
    )
    rows = max(min(rows, int(BATCH_BYTES / max(row_bytes, 1))), 1)
    # A dictionary stores a repeated text once. A column that may hide much text so is unpacked a part at a time.
    coded = [name for name in columns if name in chunks and all(_has_dictionary(chunk) for chunk, _ in chunks[name])]
    packed = _with_long_entries(path, groups, coded, BATCH_BYTES / rows) if coded else []
    # With a buffer, a row group of any size is read a page at a time. Without, a small one is read faster.
    buffer = 2**18 if max(footer.row_group(group).total_byte_size for group in groups) > _SMALL_GROUP_BYTES else 0
    with _opened(path, buffer_size=buffer, pre_buffer=False, read_dictionary=packed) as file:
        for batch in file.iter_batches(rows, groups, columns, use_threads=False):
            cells = pa.Table.from_batches([batch]).replace_schema_metadata()
            if not packed:
                yield Table(cells)
                continue
            sizes = sum(_entry_sizes(batch[name]).take(batch[name].indices).fill_null(0).to_numpy() for name in packed)
            starts = np.flatnonzero(np.diff(np.cumsum(sizes) // BATCH_BYTES, prepend=-1))
            for start, end in itertools.pairwise([*starts, len(cells)]):
                yield Table(cells[start:end].cast(pa.schema(map(schema.field, cells.column_names))))


def _chunks(footer: Any, groups: list[int], columns: set[str]) -> dict[str, list[tuple[Any, int]]]:
    """For each stored part of these columns, its chunk in each row group, with that group's rows."""
    paths = [footer.schema.column(place).path for place in range(footer.num_columns)] if columns else []
    row_groups = [footer.row_group(group) for group in groups]
    return {
        path: [(group.column(place), group.num_rows) for group in row_groups]
        for place, path in enumerate(paths)
        if path in columns or path.partition(".")[0] in columns
    }


def _has_dictionary(chunk: Any) -> bool:
    """Arrow cannot read the delta encodings as a dictionary."""
    encodings = " ".join(chunk.encodings)
    return chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in encodings and "DELTA" not in encodings


def _with_long_entries(path: Path, groups: list[int], columns: list[str], most_row_bytes: float) -> list[str]:
    """Those whose dictionaries could make a row larger than that. A group's first row comes with its dictionary."""
    found: set[str] = set()
    with _opened(path, buffer_size=2**16, pre_buffer=False, read_dictionary=columns) as file:
        for group in groups:
            for batch in itertools.islice(file.iter_batches(1, [group], columns, use_threads=False), 1):
                coded = (name for name in columns if pa.types.is_dictionary(batch[name].type))
                longest = {name: pc.max(_entry_sizes(batch[name])).as_py() or 0 for name in coded}
                found |= {name for name, size in longest.items() if size * len(columns) > most_row_bytes}
    return sorted(found)


def _entry_sizes(array: pa.DictionaryArray) -> pa.Array:
    return pc.binary_length(array.dictionary.cast(pa.large_binary()))


def _opened(path: Path, **options: object) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(
        path, metadata=footer_of(path), coerce_int96_timestamp_unit=_OLD_TIMESTAMPS, **options
    )
