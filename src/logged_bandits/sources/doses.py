"""Counting the doses of a streamed log, whose grid must be known before its rows are counted."""

from functools import partial

from logged_bandits.base.merging import total
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.dose_grid import DoseCounts
from logged_bandits.logs.dose_roles import counted_doses
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sources.survey import settle_styles


def streamed_doses(log: LargeTable, roles: Roles) -> DoseCounts | None:
    settle_styles(log, [roles.action])
    with log.unchanged():
        return total(distributed_map(partial(_of_partition, roles), list(log.partitions), label="Finding the doses"))


def _of_partition(roles: Roles, partition: Partition) -> DoseCounts | None:
    return total(counted_doses(roles, batch) for batch in partition.batches([roles.action], batch_rows(1)))
