"""A pass that settles how a streamed table's text columns are written, by the rules for a table in memory."""

from collections.abc import Iterable
from functools import partial

from logged_bandits.base.merging import total
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import lazy_map
from logged_bandits.tables.style import CellCounts
from logged_bandits.tables.table import Table


def settle_styles(table: LargeTable, columns: Iterable[str]) -> None:
    """Before any of these columns is read as numbers or dates. Each is surveyed once."""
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
