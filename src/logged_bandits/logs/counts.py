"""`--count`: a row that stands for many cases is read as that many rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.io.partitions import MOST_CELLS_IN_MEMORY, MOST_ROWS_IN_MEMORY, LargeTable, Partition
from logged_bandits.logs.role_columns import refuse_codes, refuse_rows
from logged_bandits.tables.table import Table

MOST_CASES = 100_000_000


def expanded(table: Table | LargeTable, column: str) -> Table | LargeTable:
    """One row for each case. Where those would not fit in memory, they are made a batch at a time."""
    large = table if isinstance(table, LargeTable) else LargeTable.of(table)
    batches = (batch for part in large.partitions for batch in part.batches([column], MOST_ROWS_IN_MEMORY))
    cases = sum(_counts(batch, column).sum() for batch in batches)
    if not 0 < cases <= MOST_CASES:
        raise InputError(
            f"Column {column!r} counts {cases:,.0f} cases, and --count takes 1 to {MOST_CASES:,}. "
            "Check the column, or give a part of the log."
        )
    if isinstance(table, Table) and cases <= min(MOST_ROWS_IN_MEMORY, MOST_CELLS_IN_MEMORY / len(table.names)):
        return table.take(np.repeat(np.arange(len(table)), _counts(table, column).astype(int)))
    head = large.head.take(np.flatnonzero(_counts(large.head, column)))
    return replace(large, head=head, partitions=[_Expanded(part, column) for part in large.partitions])


@dataclass(frozen=True, eq=False)
class _Expanded:
    partition: Partition
    column: str

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Table]:
        for batch in self.partition.batches(list(dict.fromkeys([*columns, self.column])), rows):
            ends = np.cumsum(_counts(batch, self.column).astype(int))
            cases = int(ends.max(initial=0))
            for start in range(0, cases, rows):
                part = batch.take(np.searchsorted(ends, np.arange(start, min(start + rows, cases)), side="right"))
                yield replace(part, notices=()) if start else part


def _counts(table: Table, column: str) -> np.ndarray:
    refuse_codes(table, column)
    values = table.numbers(column).values
    complaint = "is not a count of cases. Give every row a whole number that is 0 or more, or use --weight."
    refuse_rows(table, column, ~((values >= 0) & (values == np.round(values))), complaint)
    return values
