"""A log of sequences, and the units of it that a question holds in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice, by_kind
from logged_bandits.base.hashing import draws
from logged_bandits.base.merging import total
from logged_bandits.base.wording import counted
from logged_bandits.io.partitions import LargeTable
from logged_bandits.logs.building import NO_ROWS
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.screening.columns import feature_columns
from logged_bandits.sequences.buckets import Buckets, dealt
from logged_bandits.sequences.design import SequenceDesign
from logged_bandits.sequences.history import History
from logged_bandits.sequences.order import OrderedRows
from logged_bandits.sequences.reading import Batch, RowReader, StepReader, UnitCounts
from logged_bandits.sources.passes import joined, settle_styles
from logged_bandits.sources.streaming import checked_sample_rows, rows_in_memory
from logged_bandits.tables.table import Table

_CELLS_OF_FEATURE = 3  # About the columns of its history.


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitSource:
    """The units that a question holds in memory: all, or a random sample."""

    reader: StepReader
    counts: UnitCounts  # Of the whole log.
    held: Batch
    buckets: Buckets | None = None  # All the units, if those in memory are a sample.
    share: float = 1.0  # The units whose `lots` are below it are in memory.

    @classmethod
    def of_table(cls, table: Table, design: SequenceDesign, roles: Roles) -> Self:
        if not len(table):
            raise InputError(NO_ROWS)
        rows = OrderedRows.of(table, design.unit, design.step)
        reader = RowReader.of(rows, design, roles, int(rows.position.max()) + 1)
        kept = reader.outcomes.read(rows)
        kept = kept._replace(rows=replace(kept.rows, table=replace(kept.rows.table, notices=table.notices)))
        counts = reader.counts(kept)
        step_reader, held = StepReader.of(reader, kept, counts, "whole")
        return cls(reader=step_reader, counts=counts, held=held)

    @classmethod
    def of_buckets(cls, buckets: Buckets, design: SequenceDesign, roles: Roles, most_rows: int, seed: int) -> Self:
        share = min(most_rows / buckets.rows, 1.0)
        drawn = (
            one.take(np.flatnonzero(lots(read_groups(one, design.unit), seed) < share)) for one in buckets.tables()
        )
        table, _ = joined([(one, np.zeros(0)) for one in drawn])
        if share == 1 or not len(table):
            return cls.of_table(replace(table, notices=buckets.head.notices), design, roles)
        rows = OrderedRows.of(table, design.unit, design.step)
        reader = RowReader.of(rows, design, roles, buckets.longest)
        counts = total(distributed_map(partial(_counted, reader), buckets.tables(), label="Counting the units"))
        assert counts is not None
        counts = counts._replace(census=replace(counts.census, file_notices=by_kind(buckets.head.notices)))
        step_reader, held = StepReader.of(reader, reader.outcomes.read(rows), counts, "sample")
        return cls(reader=step_reader, counts=counts, held=held, buckets=buckets, share=share)

    @property
    def units(self) -> int:
        return int(self.counts.by_step[0])

    @property
    def history(self) -> History:
        return self.reader.history

    @property
    def design(self) -> SequenceDesign:
        return self.reader.rows.design


def lots(unit: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each ID, by which units are sampled and put in order for a test."""
    return draws(unit, seed=seed, purpose="units")


def _counted(reader: RowReader, table: Table) -> UnitCounts | None:
    kept = reader.kept(table)
    return reader.counts(kept) if len(kept.rows) else None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SequenceLog:
    """What `read_log` returns with `unit` and `step`. It has the public attributes of a `Log`."""

    table: Table | LargeTable
    design: SequenceDesign
    roles: Roles  # With the units as clusters, and the design's columns ignored.
    options: dict[str, Any]  # The keywords of `read_log` that were given, or that those stand for.
    as_given: dict[str, Any] | None = None  # If they differ.
    inputs: tuple[Path, ...]

    @cached_property
    def usual(self) -> UnitSource:
        """The units in memory, at the default size and seed. They cannot be summed over, unless they are all."""
        if isinstance(self.table, Table) and len(self.table) <= self._most_rows(None):
            return UnitSource.of_table(self.table, self.design, self.roles)
        with self._streamed(None, 0) as source:
            return source

    @contextmanager
    def opened(self, sample_rows: int | None, seed: int) -> Iterator[UnitSource]:
        if isinstance(self.table, LargeTable) or len(self.table) > self._most_rows(sample_rows):
            with self._streamed(sample_rows, seed) as source:
                yield source
        else:
            yield self.usual if self.usual.buckets is None else UnitSource.of_table(self.table, self.design, self.roles)

    @contextmanager
    def _streamed(self, sample_rows: int | None, seed: int) -> Iterator[UnitSource]:
        table = self.table if isinstance(self.table, LargeTable) else LargeTable.of(self.table)
        settle_styles(table, (name for name in table.head.names if name != self.design.unit))
        with dealt(table, self.design.unit) as buckets:
            yield UnitSource.of_buckets(buckets, self.design, self.roles, self._most_rows(sample_rows), seed)

    def _most_rows(self, sample_rows: int | None) -> int:
        if sample_rows is not None:
            return checked_sample_rows(sample_rows)
        return rows_in_memory(_CELLS_OF_FEATURE * len(feature_columns(self.head, self.roles)) + 1)

    @property
    def head(self) -> Table:
        return self.table.head if isinstance(self.table, LargeTable) else self.table

    def __len__(self) -> int:
        return self.usual.counts.census.cases

    def __repr__(self) -> str:
        if isinstance(self.table, LargeTable):
            return f"Log of sequences, to be streamed from {counted(len(self.table.partitions), 'partition')}"
        sizes = counted(self.usual.units, "unit"), counted(self.usual.history.steps, "step"), counted(len(self), "row")
        return "\n".join([f"Log of {', '.join(sizes)}", *(f"warning: {notice.message}" for notice in self.warnings)])

    @property
    def actions(self) -> tuple[str, ...]:
        return self.usual.held.log.actions

    @property
    def features(self) -> list[str]:
        return self.usual.held.log.features

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.usual.held.log.warnings
