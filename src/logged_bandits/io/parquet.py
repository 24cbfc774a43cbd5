"""Parquet files, a batch at a time. A small file may hold much text, so batches are cut by their bytes too."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from logged_bandits.io.files import arrow_source, cached_while_unchanged
from logged_bandits.io.lines import BATCH_BYTES
from logged_bandits.io.objects import File, StoredObject
from logged_bandits.tables.arrow_types import may_be_long
from logged_bandits.tables.table import Table, check_distinct

_SMALL_GROUP_BYTES = 64_000_000
_MOST_BYTES_OF_CODE = 2  # A row. A column of text that is stored in so little has few values.
_OLD_TIMESTAMPS = "us"  # In nanoseconds, Spark's 9999-12-31 would wrap around.


@cached_while_unchanged(files=4)
def footer_of(path: File) -> pyarrow.parquet.FileMetaData:
    """Parsed once for all of a file's partitions."""
    return pyarrow.parquet.read_metadata(arrow_source(path))


def read_parquet(path: File) -> Table:
    with _opened(path) as file:
        return Table(file.read().replace_schema_metadata())


def parquet_schema(path: File) -> pa.Schema:
    with _opened(path) as file:
        schema = file.schema_arrow.remove_metadata()
    check_distinct(schema.names)
    return schema


def unpacked_text_size(path: File, most: int) -> int:
    """The bytes of the columns that have no fixed width, or some number above `most`."""
    columns = [field.name for field in parquet_schema(path) if may_be_long(field.type)]
    groups = list(range(footer_of(path).num_row_groups))
    size = 0
    for batch in parquet_batches(path, groups, columns, 2**16) if columns and groups else ():
        if (size := size + batch.decoded().cells.nbytes) > most:
            break
    return size


def parquet_batches(path: File, groups: list[int], columns: list[str], rows: int) -> Iterator[Table]:
    footer, schema = footer_of(path), parquet_schema(path)
    chunks = _chunks(footer, groups, {name for name in columns if may_be_long(schema.field(name).type)})
    row_bytes = {
        name: max(chunk.total_uncompressed_size / max(count, 1) for chunk, count in one) for name, one in chunks.items()
    }
    rows = max(min(rows, int(BATCH_BYTES / max(sum(row_bytes.values()), 1))), 1)
    # A dictionary stores a repeated text once. Labels are faster to count so, and a column that may hide much text is
    # unpacked a part at a time.
    stored = [name for name in columns if name in chunks and all(_has_dictionary(chunk) for chunk, _ in chunks[name])]
    labels = [name for name in stored if row_bytes[name] <= _MOST_BYTES_OF_CODE]
    others = [name for name in stored if name not in labels]
    coded = labels + (_with_long_entries(path, groups, others, BATCH_BYTES / rows) if others else [])
    # With a buffer, a row group of any size is read a page at a time. Without, a small one is read faster.
    buffer = 2**18 if max(footer.row_group(group).total_byte_size for group in groups) > _SMALL_GROUP_BYTES else 0
    with _opened(path, buffer_size=buffer, pre_buffer=False, read_dictionary=coded) as file:
        for cells in _filled(file.iter_batches(rows, groups, columns, use_threads=False), rows):
            types = {name: schema.field(name).type for name in coded if pa.types.is_dictionary(cells[name].type)}
            for start, end in itertools.pairwise([*_starts_by_bytes(cells, list(types)), len(cells)]):
                yield Table(cells[start:end], coded=types)


def _filled(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Joined up to that many rows, since Arrow ends a batch of dictionaries with each row group."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        if held and sum(map(len, held)) + len(batch) > rows:
            yield pa.Table.from_batches(held).replace_schema_metadata()
            held = []
        held.append(batch)
    if held:
        yield pa.Table.from_batches(held).replace_schema_metadata()


def _starts_by_bytes(cells: pa.Table, coded: list[str]) -> list[int]:
    """The first row of each part that is small enough once its text is unpacked."""
    columns = [cells[name].chunks for name in coded]
    longest = sum(_longest_entry([chunk.dictionary for chunk in chunks]) for chunks in columns)
    if longest * len(cells) <= BATCH_BYTES:
        return [0]
    sizes = sum(
        np.concatenate([pc.binary_length(one.dictionary).take(one.indices).fill_null(0).to_numpy() for one in chunks])
        for chunks in columns
    )
    return np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // BATCH_BYTES, prepend=-1)).tolist()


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


def _with_long_entries(path: File, groups: list[int], columns: list[str], most_row_bytes: float) -> list[str]:
    """Those whose dictionaries could make a row larger than that. A group's first row comes with its dictionary."""
    found: set[str] = set()
    with _opened(path, buffer_size=2**16, pre_buffer=False, read_dictionary=columns) as file:
        for group in groups:
            for batch in itertools.islice(file.iter_batches(1, [group], columns, use_threads=False), 1):
                coded = (name for name in columns if pa.types.is_dictionary(batch[name].type))
                longest = {name: _longest_entry([batch[name].dictionary]) for name in coded}
                found |= {name for name, size in longest.items() if size * len(columns) > most_row_bytes}
    return sorted(found)


def _longest_entry(dictionaries: list[pa.Array]) -> int:
    return pc.max(pc.binary_length(pa.concat_arrays(dictionaries))).as_py() or 0


def _opened(path: File, **options: object) -> pyarrow.parquet.ParquetFile:
    if isinstance(path, StoredObject) and not options.get("buffer_size"):
        options["pre_buffer"] = True  # It joins nearby reads into one request.
    return pyarrow.parquet.ParquetFile(
        arrow_source(path), metadata=footer_of(path), coerce_int96_timestamp_unit=_OLD_TIMESTAMPS, **options
    )
