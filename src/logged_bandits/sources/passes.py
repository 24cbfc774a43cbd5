"""The passes over a streamed log: what a thread or a worker does with one partition in each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, combined
from logged_bandits.base.merging import Summary, total
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.building import featureless_log
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.folds import is_sampled
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import Result, lazy_map
from logged_bandits.tables.style import CellCounts
from logged_bandits.tables.table import Table

Batch = tuple[UsableRows, np.ndarray]  # Its kept rows, and their positions among those of the whole log.
DrawnRows = tuple[Table, np.ndarray]  # Likewise, for the rows of a sample.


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

    def usable(self, part: PlacedPartition) -> Iterator[Batch]:
        start = part.start
        for table in part.partition.batches(self.columns, self.batch_rows):
            rows = UsableRows.of(table, self.census.roles)
            if len(rows.table):
                yield rows, np.arange(start, start := start + len(rows.table))
        if start != part.end:
            raise InputError("The log changed while it was being read. Rerun on files that stay as they are.")

    def sampled(self, share: float, seed: int, part: PlacedPartition) -> DrawnRows:
        def of_batch(batch: Batch) -> DrawnRows:
            rows, position = batch
            picked = np.flatnonzero(is_sampled(position, share, seed))
            return rows.table.take(picked).decoded(), position[picked]

        return joined(list(lazy_map(of_batch, self.usable(part))))

    def summed(self, encoder: Encoder, summarise: Callable[[Log], Summary], part: PlacedPartition) -> Summary:
        return total(lazy_map(partial(self.scored, encoder, summarise), self.usable(part)))

    def scored(self, encoder: Encoder, score: Callable[[Log], Result], batch: Batch) -> Result:
        rows, position = batch
        return score(featureless_log(rows, self.census, position, self.array_width, scope="part").encoded_by(encoder))


def settle_styles(table: LargeTable, columns: Iterable[str]) -> None:
    """Find how these text columns are written, before any is read as numbers or dates. Each is surveyed only once."""
    head = table.head
    names = [name for name in dict.fromkeys(columns) if name not in table.styles and head.is_text(name)]
    if not names:
        return
    with table.unchanged():
        counts = total(distributed_map(partial(_survey, names), list(table.partitions), label="Reading the columns"))
    table.styles.update({name: found.style(head.decimal_mark) for name, found in (counts or {}).items()})


def _survey(names: list[str], partition: Partition) -> dict[str, CellCounts] | None:
    def of_batch(batch: Table) -> dict[str, CellCounts]:
        return {name: CellCounts.of(batch.column(name), batch.decimal_mark) for name in names}

    return total(lazy_map(of_batch, partition.batches(names, batch_rows(len(names)))))


def count_partition(roles: Roles, columns: list[str], partition: Partition) -> Census | None:
    batches = partition.batches(columns, batch_rows(len(columns)))
    return total(lazy_map(lambda table: Census.of(UsableRows.of(table, roles), roles), batches))


def joined(parts: Sequence[DrawnRows]) -> DrawnRows:
    tables, positions = zip(*parts, strict=True)
    first = tables[0]
    places = np.concatenate([np.asarray(table.source_rows) for table in tables])
    cells = pa.concat_tables([table.cells for table in tables]).combine_chunks()
    one_file = first.part_of is None or all(table.part_of == first.part_of for table in tables)
    part_of = first.part_of if one_file else "its file"
    return replace(first, cells=cells, source_rows=places, notices=(), part_of=part_of), np.concatenate(positions)


def whole_table(cases: Table | LargeTable, most_rows: int, why: str) -> Table:
    """For what cannot be streamed. `why` names that."""
    if isinstance(cases, LargeTable):
        settle_styles(cases, cases.head.names)
    parts, rows = [], 0
    for batch in [cases] if isinstance(cases, Table) else cases.batches():
        if (rows := rows + len(batch)) > most_rows:
            raise InputError(f"{why} takes up to {most_rows:,} rows, and the log has more. Give a random sample of it.")
        parts.append(batch)
    if isinstance(cases, Table) or not parts:
        return cases if isinstance(cases, Table) else cases.head
    table, _ = joined([(one.decoded(), np.zeros(0)) for one in parts])
    return replace(table, notices=tuple(combined([notice for one in parts for notice in one.notices])))


def with_unread_columns(table: Table, head: Table) -> Table:
    """With all the head's columns, in its order. Those that were not read take next to no room."""
    unread = frozenset(head.names) - frozenset(table.names)
    # Only a nested column keeps its type, which says why it is no feature.
    blanks = {name: pa.struct([]) if head.is_nested(name) else pa.null() for name in unread}
    columns = [pa.nulls(len(table), blanks[name]) if name in unread else table.cells[name] for name in head.names]
    return replace(table, cells=pa.table(columns, names=head.names), unread=unread)
