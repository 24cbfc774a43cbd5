"""What a thread or a worker does with one partition, in each pass over a streamed log."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.merging import Summary, total
from logged_bandits.io.partitions import Partition, batch_rows
from logged_bandits.logs.building import featureless_log
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.folds import is_sampled
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.threads import lazy_map
from logged_bandits.tables.table import Table

Scores = TypeVar("Scores")


class PlacedPartition(NamedTuple):
    partition: Partition
    start: int
    end: int


class ReadPlan(NamedTuple):
    """What a worker needs to read a partition."""

    census: Census
    columns: list[str]
    batch_rows: int
    array_width: int | None

    def usable(self, part: PlacedPartition) -> Iterator[tuple[UsableRows, np.ndarray]]:
        """Each batch's kept rows, and their positions."""
        start = part.start
        for table in part.partition.batches(self.columns, self.batch_rows):
            rows = UsableRows.of(table, self.census.roles)
            if len(rows.table):
                yield rows, np.arange(start, start := start + len(rows.table))
        if start != part.end:
            raise InputError("The log changed while it was being read. Rerun on files that stay as they are.")


def count_partition(roles: Roles, columns: list[str], partition: Partition) -> Census | None:
    batches = partition.batches(columns, batch_rows(len(columns)))
    return total(lazy_map(lambda table: Census.of(UsableRows.of(table, roles), roles), batches))


def sample_partition(plan: ReadPlan, share: float, seed: int, part: PlacedPartition) -> list[tuple[Table, np.ndarray]]:
    def of_batch(batch: tuple[UsableRows, np.ndarray]) -> tuple[Table, np.ndarray]:
        rows, position = batch
        picked = np.flatnonzero(is_sampled(position, share, seed))
        return rows.table.take(picked).decoded(), position[picked]

    tables, positions = zip(*lazy_map(of_batch, plan.usable(part)), strict=True)
    return [(joined(list(tables)), np.concatenate(positions))]


def sum_partition(
    plan: ReadPlan, encoder: Encoder, summarise: Callable[[Log], Summary], part: PlacedPartition
) -> Summary:
    return total(lazy_map(partial(score_batch, plan, encoder, summarise), plan.usable(part)))


def score_batch(
    plan: ReadPlan, encoder: Encoder, score: Callable[[Log], Scores], batch: tuple[UsableRows, np.ndarray]
) -> Scores:
    rows, position = batch
    return score(featureless_log(rows, plan.census, position, plan.array_width, scope="part").encoded_by(encoder))


def joined(tables: list[Table]) -> Table:
    first = tables[0]
    places = np.concatenate([np.asarray(table.source_rows) for table in tables])
    cells = pa.concat_tables([table.cells for table in tables]).combine_chunks()
    one_file = first.part_of is None or all(table.part_of == first.part_of for table in tables)
    return replace(
        first, cells=cells, source_rows=places, notices=(), part_of=first.part_of if one_file else "its file"
    )


def with_unread_columns(table: Table, head: Table) -> Table:
    """With all the head's columns, in its order. Those that were not read take next to no room."""
    unread = frozenset(head.names) - frozenset(table.names)
    # Only a nested column keeps its type, which says why it is no feature.
    blanks = {name: pa.struct([]) if head.is_nested(name) else pa.null() for name in unread}
    columns = [pa.nulls(len(table), blanks[name]) if name in unread else table.cells[name] for name in head.names]
    return replace(table, cells=pa.table(columns, names=head.names), unread=unread)
