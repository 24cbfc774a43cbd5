"""Setting up a log of doses: its grid, and the bandwidth within which an amount is judged. No outcome is read here."""

from dataclasses import replace
from typing import cast

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.merging import total
from logged_bandits.doses.density import fit_centre
from logged_bandits.doses.grid import DoseCounts, DoseGrid, round_step
from logged_bandits.doses.logged import logged_doses, read_doses
from logged_bandits.doses.space import DoseSpace
from logged_bandits.io.partitions import LargeTable, Partition, batch_rows
from logged_bandits.logs.feature import FEW_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sources.passes import settle_styles
from logged_bandits.sources.source import LogSource
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.table import Table

_UNEVEN_STEPS = 3
_ROWS_FOR_SPREAD = 5000
_RULE_OF_THUMB = 1.84  # Silverman's factor, for a flat kernel.


def with_dose_grid(roles: Roles, log: Table | LargeTable, dose_range: tuple[float, float] | None) -> Roles:
    possible = None if dose_range is None else (float(dose_range[0]), float(dose_range[1]))
    table = log if isinstance(log, Table) else log.head
    if possible and not float("-inf") < possible[0] < possible[1] < float("inf"):
        raise InputError(
            f"--dose-range {possible[0]:g},{possible[1]:g} is not a range. Give two finite numbers, the lower first."
        )
    checked = roles.checked(table)
    counts = _counted(checked.action, possible, log)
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
        raise InputError(
            f"--propensity {constant:g} is not a {kind}. Correct it, or leave it out to have it estimated."
        )
    return replace(roles, space=DoseSpace(grid, possible))


def _counted(column: str, possible: tuple[float, float] | None, log: Table | LargeTable) -> DoseCounts | None:
    def of_table(table: Table) -> DoseCounts:
        doses = read_doses(table, column)
        if possible:
            low, high = possible
            complaint = f"is outside --dose-range {low:g},{high:g}. Widen the range, or correct the cell."
            refuse_rows(table, column, (doses < low) | (doses > high), complaint)
        return DoseCounts.of(doses)

    def of_partition(partition: Partition) -> DoseCounts | None:
        return total(map(of_table, partition.batches([column], batch_rows(1))))

    if isinstance(log, Table):
        return of_table(log)
    settle_styles(log, [column])
    with log.unchanged():
        return total(distributed_map(of_partition, list(log.partitions), label="Finding the doses"))


def with_bandwidth(source: LogSource, given: float | None, seed: int) -> LogSource:
    doses = logged_doses(source.log)
    if given is not None and not (0 < given < np.inf or (given == 0 and doses.grid.has_levels)):
        raise InputError(
            f"--bandwidth {given:g} cannot be used: a continuous dose can only be evaluated from the doses near it. "
            "Give a number above 0, in the dose's units, or leave it out."
        )
    bandwidth = _usual_bandwidth(source.log, seed) if given is None else float(given)
    return replace(source, log=source.log.with_space(replace(cast(DoseSpace, source.log.space), bandwidth=bandwidth)))


def _usual_bandwidth(log: Log, seed: int) -> float:
    """Silverman's rule of thumb, on the spread of the doses given the features."""
    sample = log.with_time
    doses = logged_doses(log)
    grid = doses.grid
    shorter, step, longer = np.quantile(np.diff(grid.amounts), [0.1, 0.5, 0.9])
    # No one window suits levels that are spaced as prices are.
    if grid.has_levels and (len(grid) <= FEW_LEVELS or longer > _UNEVEN_STEPS * shorter):
        return 0.0
    rows = np.flatnonzero(~grid.spikes[doses.place])
    if len(rows) < 2:
        return float(round_step(step))
    rows_used = rows[some_rows(len(rows), _ROWS_FOR_SPREAD)]
    some, doses = sample.take(rows_used), doses.take(rows_used)
    stretch = np.unique(grid.stretch[doses.place], return_inverse=True)[1]
    given = doses.given - (np.bincount(stretch, doses.given) / np.bincount(stretch))[stretch]
    given = given.clip(*np.quantile(given, [0.01, 0.99]))
    residuals = given - fit_centre(some, given, effort="quick", seed=seed).out_of_fold[:, 0]
    spread = min(residuals.std(), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34)
    wanted = max(_RULE_OF_THUMB * spread * len(rows) ** -0.2, step / 2)
    unit = round_step(wanted / 4)
    return float(f"{np.round(wanted / unit) * unit:.3g}")
