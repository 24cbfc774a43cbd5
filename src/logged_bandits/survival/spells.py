"""Start and stop rows. They become one case for each unit or, if its action changes, a row at each time of a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.logs.role_columns import NO_GROUP, read_groups, refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.survival.endings import COMPETING, EVENT, EndingOptions
from logged_bandits.survival.follow_up import read_entries, read_follow_up, read_times
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.tables.table import Table

_GRID_STEPS = (20, 60)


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
        refuse_rows(table, unit_column, unit == NO_GROUP, "does not name a unit. Give every spell the ID of its unit.")
        stop = read_times(table, roles.outcome, "It is the time at which the spell ended.")
        refuse_rows(table, roles.outcome, np.isnan(stop), "is not a time. Give every spell the time at which it ended.")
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
        return bool(np.any(~self.is_first & (action != np.roll(action, 1)) & (self.start < self.kind.horizon)))

    def as_cases(self) -> Table:
        """With the first spell's features, and the last one's end."""
        complaint = (
            "competes with the event, but its unit has later spells. Remove those or, if follow-up went on, name the "
            "label in --censored."
        )
        refuse_rows(self.table, self.kind.event, (self._endings == COMPETING) & ~self.is_last, complaint)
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
        if not (is_exact := len(grid) <= _GRID_STEPS[-1]):
            grids = (horizon * np.arange(steps) / steps for steps in _GRID_STEPS)
            if (grid := next((one for one in grids if not self._is_blurred(start, one)), grid[:0])).size == 0:
                raise InputError(
                    "The action changes at too many times, and too briefly, to be judged in "
                    f"{_GRID_STEPS[-1]} steps: many events would be put down to the wrong action. Give an earlier "
                    "--horizon, or judge the first start alone, with one row for each case and --treated-at."
                )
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

    def changing_columns(self) -> tuple[str, ...]:
        def changes(cells: pa.ChunkedArray) -> bool:
            later, earlier = (cells.take(np.flatnonzero(~self.is_first) - back) for back in (0, 1))
            return not later.to_pandas().equals(earlier.to_pandas())

        return tuple(name for name in self.table.names if changes(self.table.column(name)))

    def _is_blurred(self, start: np.ndarray, grid: np.ndarray) -> bool:
        """Whether a step's later actions add more events to its first, or take more away, than their standard error."""
        action, horizon = self.table.labels(self.roles.action).codes + 1, self.kind.horizon
        event, stop = (self._endings == EVENT) & (self.stop <= horizon), self.stop.clip(max=horizon)
        # The part of a spell before the next time of the grid goes to the action at the time before.
        own_from = np.minimum(np.append(grid, horizon)[np.searchsorted(grid, start)], stop)
        has_step = self.is_first | (own_from < stop)
        earlier = action[np.maximum.accumulate(np.where(has_step, np.arange(len(start)), 0))]
        earlier = np.where(self.is_first, action, np.roll(earlier, 1))
        lent, size = (own_from - start).clip(min=0), action.max() + 1
        events, time = (np.bincount(action, one, size) for one in (event, (stop - start).clip(min=0)))
        grid_events = np.bincount(np.where(has_step, action, earlier), event, size)
        grid_time = time + np.bincount(earlier, lent, size) - np.bincount(action, lent, size)
        return bool(np.any(np.abs(grid_events - events * grid_time / time.clip(min=1e-300)) > np.sqrt(events + 4)))

    @property
    def _endings(self) -> np.ndarray:
        options = EndingOptions(self.roles.success, self.kind.censored)
        return read_follow_up(self.table, self.roles.outcome, self.kind.event, options)[1]

    def _check(self) -> None:
        table, entry = self.table, str(self.kind.entry)
        before = np.roll(self.stop, 1)
        gap = np.where(self.is_first | np.isclose(self.start, before, rtol=2e-7), 0, self.start - before).round(9)
        complaint = f"is before the end of the same {self.kind.unit!r}'s spell before. Start each where the last ended."
        refuse_rows(table, entry, gap < 0, complaint)
        counts_whole_days = np.all(gap[~self.is_first] == 1)  # As in 0 to 30, and 31 to 60.
        complaint = (
            f"is after the end of the same {self.kind.unit!r}'s spell before. Add a spell for that gap if an "
            "event in it would have been seen, and otherwise remove the unit's later spells."
        )
        refuse_rows(table, entry, (gap > 0) & ~counts_whole_days, complaint)
        complaint = (
            "is the event, but its unit has later spells. Mark it only where it first happened, and remove the "
            "later spells."
        )
        refuse_rows(table, self.kind.event, (self._endings == EVENT) & ~self.is_last, complaint)
        is_blank = table.labels(self.roles.action).codes < 0
        complaint = "is empty, though its unit's spell before has one. Write the action on every spell."
        refuse_rows(table, self.roles.action, is_blank & ~np.roll(is_blank, 1) & ~self.is_first, complaint)
