"""Start and stop rows. They become one case for each unit or, if its action changes, a row at each time of a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice
from logged_bandits.logs.role_columns import NO_GROUP, read_groups, refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.survival.endings import EVENT, EndingOptions
from logged_bandits.survival.follow_up import read_entries, read_follow_up, read_times
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.tables.table import Table

_MOST_OWN_STEPS = 60
_GRID_STEPS = 20


@dataclass(frozen=True, eq=False)
class Spells:
    """In order of unit and start, without those that were over by time 0."""

    table: Table
    roles: Roles
    kind: TimeToEvent
    start: np.ndarray
    stop: np.ndarray
    is_first: np.ndarray

    @classmethod
    def of(cls, table: Table, roles: Roles, kind: TimeToEvent) -> Self:
        unit_column, entry = str(kind.unit), str(kind.entry)
        unit = read_groups(table, unit_column)
        refuse_rows(table, unit_column, unit == NO_GROUP, "names no unit. Give every spell the ID of its unit.")
        stop = read_times(table, roles.outcome, "It is the time at which the spell ended.")
        refuse_rows(table, roles.outcome, np.isnan(stop), "is no time. Give every spell the time at which it ended.")
        start = read_entries(table, entry, roles.outcome, stop)
        order = np.lexsort((stop, start, unit))
        is_last = np.append(unit[order][1:] != unit[order][:-1], True)
        order = order[(stop[order] > 0) | is_last]
        unit = unit[order]
        found = cls(table.take(order), roles, kind, start[order], stop[order], np.append(True, unit[1:] != unit[:-1]))
        found._check()
        return found

    @property
    def is_last(self) -> np.ndarray:
        return np.append(self.is_first[1:], True)

    @property
    def change_action(self) -> bool:
        action = self.table.labels(self.roles.action).codes
        return bool(np.any(~self.is_first & (action != np.roll(action, 1))))

    def as_cases(self) -> Table:
        """With the first spell's features, and the last one's end."""
        cases = self.table.take(np.flatnonzero(self.is_first))
        for column in (self.roles.outcome, self.kind.event):
            cases = cases.with_cells_from(column, self.table, np.flatnonzero(self.is_last))
        return cases

    def on_grid(self) -> Table:
        """Each row has the spell that was in force at its start. The entry's column then holds that time."""
        entry, horizon = str(self.kind.entry), self.kind.horizon
        complaint = (
            "is a late entry, which cannot be adjusted for where the action changes. Count each unit's time from its "
            "first spell, or keep to the units that were followed from time 0."
        )
        refuse_rows(self.table, entry, self.is_first & (self.start > 0), complaint)
        start = np.where(self.is_first, 0, np.roll(self.stop, 1))
        grid = np.unique(start[start < horizon])
        if not (is_exact := len(grid) <= _MOST_OWN_STEPS):
            grid = horizon * np.arange(_GRID_STEPS) / _GRID_STEPS
        first, end = np.searchsorted(grid, start), np.searchsorted(grid, self.stop)
        counts = np.maximum(end - first, self.is_first)
        spell = np.repeat(np.arange(len(start)), counts)
        step = first[spell] + np.arange(len(spell)) - np.repeat(counts.cumsum() - counts, counts)
        last_spell = np.flatnonzero(self.is_last)[np.cumsum(self.is_first) - 1][spell]
        is_final = np.append(step[1:] == 0, True)
        stop = np.where(is_final, self.stop[last_spell], np.append(grid, horizon)[step + 1])
        going_on = np.where(self.is_last[spell], self.is_last.argmin(), spell)
        rows = self.table.take(spell).with_cells_from(
            self.kind.event, self.table, np.where(is_final, last_spell, going_on)
        )
        for column, times in ((entry, grid[step]), (self.roles.outcome, stop)):
            rows = rows.with_cells(column, pa.chunked_array([times]))
        times = f"each of the {len(grid)} times at which a spell starts"
        if not is_exact:
            times = f"every {grid[1]:.6g} in {entry!r}. A change counts from the next such time, which blurs its effect"
        message = f"The action changes between spells, so they are judged as a sequence, with a decision at {times}."
        message += " For a treatment that only starts once, one row for each case with --treated-at may tell more."
        return replace(rows, notices=(*rows.notices, Notice("spells_as_sequence", message)))

    def _check(self) -> None:
        table, entry = self.table, str(self.kind.entry)
        gap = np.where(self.is_first, 0, self.start - np.roll(self.stop, 1)).round(9)
        complaint = f"is before the end of the same {self.kind.unit!r}'s spell before. Start each where the last ended."
        refuse_rows(table, entry, gap < 0, complaint)
        counts_whole_days = np.all(gap[~self.is_first] == 1)  # As in 0 to 30, and 31 to 60.
        complaint = (
            f"is after the end of the same {self.kind.unit!r}'s spell before. Add a spell for that gap if an "
            "event in it would have been seen, and otherwise remove the unit's later spells."
        )
        refuse_rows(table, entry, (gap > 0) & ~counts_whole_days, complaint)
        _, ending = read_follow_up(
            table, self.roles.outcome, self.kind.event, EndingOptions(self.roles.success, self.kind.censored)
        )
        complaint = (
            "is the event, but its unit has later spells. Mark it only where it first happened, and remove the "
            "later spells."
        )
        refuse_rows(table, self.kind.event, (ending == EVENT) & ~self.is_last, complaint)
