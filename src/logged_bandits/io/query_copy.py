"""A query's result is copied once into Parquet, since the order of its rows may change from one pass to the next."""

import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from logged_bandits.base.errors import InputError
from logged_bandits.io.databases import query_batches
from logged_bandits.io.parquet import read_parquet
from logged_bandits.io.partitions import SLICE_ROWS, LargeTable, Partition, open_if_large
from logged_bandits.tables.arrow_types import common_type
from logged_bandits.tables.table import Table, check_distinct

_NAME = "the query's result"


class _Folder:
    """Private to the user. It is removed once nothing refers to it, or else as the process ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="logged-bandits-"))
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class _CopiedPart:
    part: Partition
    columns: Sequence[str]
    folder: _Folder

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        return self.part.batches(columns, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker cannot see this machine's temporary files, so it is sent the rows."""
        return _SentPart, ([batch.decoded() for batch in self.batches(self.columns, SLICE_ROWS)],)


@dataclass(frozen=True, eq=False)
class _SentPart:
    tables: list[Table]

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        for table in self.tables:
            wanted = replace(table, cells=table.cells.select(list(columns)))
            yield from (wanted.take(slice(start, start + rows)) for start in range(0, len(table), rows))


def open_query(source: str, query: str, *, whole: bool = False) -> Table | LargeTable:
    folder = _Folder()
    large = None
    try:
        with closing(query_batches(source, query)) as batches:  # type: ignore[type-var]
            copy = _copied(batches, folder.path)
        large = None if whole else open_if_large([copy], "utf-8", name=_NAME)
        if large is None:
            return read_parquet(copy)
        parts = [_CopiedPart(part, large.head.names, folder) for part in large.partitions]
        return replace(large, partitions=parts, stamps={})
    finally:
        if large is None:
            folder.remove()


def _copied(batches: Iterable[pa.Table], folder: Path) -> Path:
    """One file, in types that hold every batch."""
    parts: list[Path] = []
    schema = None
    for own, alike in itertools.groupby(batches, lambda batch: batch.schema):
        check_distinct(own.names)
        schema = own if schema is None else pa.schema(map(_common_field, schema, own))
        parts.append(_written(alike, own, folder / f"{len(parts)}.parquet"))
    filled = [part for part in parts if pyarrow.parquet.read_metadata(part).num_rows]
    if len(filled) < 2:
        return (filled or parts)[0]

    def rows() -> Iterator[pa.Table]:
        for part in filled:
            with pyarrow.parquet.ParquetFile(part) as file:
                yield from (pa.Table.from_batches([batch]).cast(schema, safe=False) for batch in file.iter_batches())
            part.unlink()

    return _written(rows(), schema, folder / "whole.parquet")


def _common_field(first: pa.Field, second: pa.Field) -> pa.Field:
    return first.with_type(common_type(first.type, second.type) or pa.large_string())


def _written(batches: Iterable[pa.Table], schema: pa.Schema, path: Path) -> Path:
    try:
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for batch in filter(len, batches):
                writer.write_table(batch, SLICE_ROWS)
    except pa.ArrowException as error:
        raise InputError(f"The query's result cannot be stored ({error}). Cast that column to a plain type.") from None
    except OSError as error:
        raise InputError(f"The query's result cannot be stored ({error}). Set TMPDIR to a larger disk.") from None
    return path
