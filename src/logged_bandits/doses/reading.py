"""Finding the grid of a log of doses, which must be known before its rows are counted."""

from dataclasses import replace

from logged_bandits.base.errors import InputError
from logged_bandits.base.merging import total
from logged_bandits.doses.grid import DoseCounts, DoseGrid
from logged_bandits.doses.logged import read_doses
from logged_bandits.doses.space import DoseSpace
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sources.survey import settle_styles
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.table import Table


def with_dose_grid(roles: Roles, log: Table | LargeTable, dose_range: tuple[float, float] | None) -> Roles:
    possible = None if dose_range is None else (float(dose_range[0]), float(dose_range[1]))
    table = log if isinstance(log, Table) else log.head
    if possible and not float("-inf") < possible[0] < possible[1] < float("inf"):
        raise InputError(
            f"--dose-range {possible[0]:g},{possible[1]:g} is no range. Give two finite numbers, the lower first."
        )
    checked = roles.checked(table)
    counts = (
        _counted(checked.action, possible, log) if isinstance(log, Table) else _streamed(checked.action, possible, log)
    )
    if counts is None or len(counts.doses) < 2:
        raise InputError(
            f"Column {checked.action!r} holds fewer than two different amounts, so there is nothing to compare. "
            "Check --action."
        )
    # `predict` chooses among the amounts of its grid, and writes their probabilities.
    served = checked.chosen_column(table) is not None and len(counts.doses) <= MOST_ACTIONS
    grid = DoseGrid.of(counts, possible, levels=served)
    constant = checked.propensity
    if isinstance(constant, int | float) and not 0 < constant < (1 if grid.has_levels else float("inf")):
        kind = "probability of a level" if grid.has_levels else "density"
        raise InputError(f"--propensity {constant:g} is no {kind}. Correct it, or leave it out to have it estimated.")
    return replace(roles, space=DoseSpace(grid, possible))


def _counted(column: str, possible: tuple[float, float] | None, table: Table) -> DoseCounts:
    doses = read_doses(table, column)
    if possible:
        low, high = possible
        complaint = f"is outside --dose-range {low:g},{high:g}. Widen the range, or correct the cell."
        refuse_rows(table, column, (doses < low) | (doses > high), complaint)
    return DoseCounts.of(doses)


def _streamed(column: str, possible: tuple[float, float] | None, log: LargeTable) -> DoseCounts | None:
    def of_partition(partition: Partition) -> DoseCounts | None:
        return total(_counted(column, possible, batch) for batch in partition.batches([column], batch_rows(1)))

    settle_styles(log, [column])
    with log.unchanged():
        return total(distributed_map(of_partition, list(log.partitions), label="Finding the doses"))
