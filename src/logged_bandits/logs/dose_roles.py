"""Checking the options of a log of doses, and giving its roles their grid."""

from collections.abc import Callable
from dataclasses import replace

from logged_bandits.base.errors import InputError
from logged_bandits.logs.dose_grid import DoseCounts, DoseGrid
from logged_bandits.logs.doses import read_doses
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.table import Table


def with_dose_grid(roles: Roles, table: Table, count: Callable[[Roles], DoseCounts | None] | None = None) -> Roles:
    """If the table has only some of the log's rows, `count` counts the doses of all."""
    possible = roles.dose_range
    if not roles.dose:
        return roles
    if possible and not float("-inf") < possible[0] < possible[1] < float("inf"):
        raise InputError(
            f"--dose-range {possible[0]:g},{possible[1]:g} is no range. Give two finite numbers, the lower first."
        )
    checked = roles.checked(table)
    counts = count(checked) if count else counted_doses(checked, table)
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
    return replace(roles, dose_grid=grid)


def counted_doses(roles: Roles, table: Table) -> DoseCounts:
    doses = read_doses(table, roles.action)
    if roles.dose_range:
        low, high = roles.dose_range
        complaint = f"is outside --dose-range {low:g},{high:g}. Widen the range, or correct the cell."
        refuse_rows(table, roles.action, (doses < low) | (doses > high), complaint)
    return DoseCounts.of(doses)
