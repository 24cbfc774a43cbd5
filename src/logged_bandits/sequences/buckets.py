"""A large table, dealt into temporary files that each hold whole units. Its rows may come in any order."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice, combined
from logged_bandits.base.hashing import scramble
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.building import NO_ROWS
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.progress import stage
from logged_bandits.sequences.order import read_units
from logged_bandits.tables.table import Table

_MOST_BUCKETS = 200  # Each is an open file while the rows are dealt.


@dataclass(frozen=True, eq=False)
class Buckets:
    head: Table  # No rows. It says how the cells are read.
    paths: list[Path]
    rows: int
    longest: int  # The most rows of one unit.

    def tables(self) -> Iterator[Table]:
        for path in self.paths:
            with pa.OSFile(str(path)) as file:
                cells = pa.ipc.open_stream(file).read_all()
            source_rows = cells.columns[-1].to_numpy()
            yield replace(self.head, cells=cells.remove_column(cells.num_columns - 1), source_rows=source_rows)


@contextmanager
def dealt(table: LargeTable, unit: str) -> Iterator[Buckets]:
    """Messages then number the rows through all the table's files."""
    rows = sum(distributed_map(partial(_count, unit), list(table.partitions), label="Counting the rows"))
    if not rows:
        raise InputError(NO_ROWS)
    # A row's history is a few times as wide as the row.
    count = min(-(-rows // batch_rows(2 * len(table.head.names))), _MOST_BUCKETS)
    with tempfile.TemporaryDirectory(prefix="logged-bandits-") as folder:
        paths = [Path(folder, f"{one}.arrow") for one in range(count)]
        notices = _deal(table, unit, paths)
        head = replace(table.head.decoded().take(slice(0)), notices=(), part_of=None)
        buckets = Buckets(head, [path for path in paths if path.exists()], rows, 0)
        longest = max(np.unique(read_groups(one, unit), return_counts=True)[1].max() for one in buckets.tables())
        yield replace(buckets, longest=int(longest), head=replace(head, notices=tuple(notices)))


def _count(unit: str, partition: Partition) -> int:
    return sum(map(len, partition.batches([unit], batch_rows(1))))


def _deal(table: LargeTable, unit: str, paths: list[Path]) -> list[Notice]:
    notices: list[Notice] = []
    start = 0
    with ExitStack() as files, stage("Gathering each unit's rows"):
        writers: dict[int, Any] = {}
        for batch in table.batches():
            bucket = (scramble(read_units(batch, unit)) % np.uint64(len(paths))).astype(int)
            cells = batch.cells.append_column("", pa.array(np.arange(start, start := start + len(batch))))
            notices += batch.notices
            for one in np.unique(bucket).tolist():
                if one not in writers:
                    writers[one] = files.enter_context(pa.ipc.new_stream(str(paths[one]), cells.schema))
                writers[one].write_table(cells.take(np.flatnonzero(bucket == one)))
    return combined(notices)
