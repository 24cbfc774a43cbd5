"""Finding the grid of a log's doses, before its rows are counted."""

from dataclasses import replace
from functools import partial

from logged_bandits.base.errors import InputError
from logged_bandits.base.merging import total
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.dose_grid import DoseCounts, DoseGrid
from logged_bandits.logs.doses import read_doses, refuse_with_doses
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sources.survey import settle_styles
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.table import Table

_NOT_WITH_DOSES = ("event", "propensity_prefix", "propensity_of", "available_prefix", "allowed_prefix")


def with_dose_grid(roles: Roles, log: Table | LargeTable) -> Roles:
    refuse_with_doses(**{name: getattr(roles, name) for name in _NOT_WITH_DOSES})
    possible = roles.dose_range
    if possible and not float("-inf") < possible[0] < possible[1] < float("inf"):
        raise InputError(
            f"--dose-range {possible[0]:g},{possible[1]:g} is no range. Give two finite numbers, the lower first."
        )
    head = log if isinstance(log, Table) else log.head
    checked = roles.checked(head)
    counts: DoseCounts | None
    if isinstance(log, Table):
        counts = _counted(checked, log)
    else:
        settle_styles(log, [checked.action])
        with log.unchanged():
            task = partial(_counted_in_partition, checked)
            counts = total(distributed_map(task, list(log.partitions), label="Finding the doses"))
    if counts is None or len(counts.doses) < 2:
        raise InputError(
            f"Column {checked.action!r} holds fewer than two different amounts, so there is nothing to compare. "
            "Check --action."
        )
    # `predict` chooses among the amounts of its grid, and writes their probabilities.
    served = checked.chosen_column(head) is not None and len(counts.doses) <= MOST_ACTIONS
    grid = DoseGrid.of(counts, possible, levels=served)
    constant = checked.propensity
    if isinstance(constant, int | float) and not 0 < constant < (1 if grid.has_levels else float("inf")):
        kind = "probability of a level" if grid.has_levels else "density"
        raise InputError(f"--propensity {constant:g} is no {kind}. Correct it, or leave it out to have it estimated.")
    return replace(roles, dose_grid=grid)


def _counted_in_partition(roles: Roles, partition: Partition) -> DoseCounts | None:
    return total(_counted(roles, batch) for batch in partition.batches([roles.action], batch_rows(1)))


def _counted(roles: Roles, table: Table) -> DoseCounts:
    doses = read_doses(table, roles.action)
    if roles.dose_range:
        low, high = roles.dose_range
        complaint = f"is outside --dose-range {low:g},{high:g}. Widen the range, or correct the cell."
        refuse_rows(table, roles.action, (doses < low) | (doses > high), complaint)
    return DoseCounts.of(doses)
