"""A table's rows in order of unit and step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import stored
from logged_bandits.logs.role_columns import NO_GROUP, read_groups, refuse_rows
from logged_bandits.sequences.step_labels import read_steps
from logged_bandits.tables.labels import written
from logged_bandits.tables.table import Table

_ON_SCHEDULE = 0.5  # If more of the moves than this go to the log's very next step, any other move skips one.


@dataclass(frozen=True, eq=False)
class OrderedRows:
    """Whole units, or their first steps."""

    table: Table
    source: np.ndarray  # (n,) each row's place in the table as it was given.
    unit_column: str
    step_column: str
    unit: np.ndarray  # (n,) IDs.
    step: np.ndarray  # (n,) as logged; dates in days.
    position: np.ndarray  # (n,) how many of the unit's rows came before.

    @classmethod
    def of(cls, table: Table, unit_column: str, step_column: str) -> Self:
        unit = read_units(table, unit_column)
        step = read_steps(table, step_column)
        order = np.lexsort((step, unit))
        unit = unit[order]
        position = np.arange(len(unit)) - np.searchsorted(unit, unit)
        rows = cls(table.take(order), order, unit_column, step_column, unit, step[order], position)
        rows._refuse_repeats()
        return rows

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def is_last(self) -> np.ndarray:
        return np.diff(self.position, append=0) <= 0

    @cached_property
    def number(self) -> np.ndarray:
        """(n,) the units, numbered from 0."""
        return np.cumsum(self.position == 0) - 1

    @property
    def elapsed(self) -> np.ndarray:
        """(n,) since the unit's row before."""
        return np.where(self.position > 0, np.diff(self.step, prepend=0), 0)

    def since(self, marked: np.ndarray) -> np.ndarray:
        """(n,) bool: is this row, or an earlier one of its unit, marked?"""
        count = np.cumsum(marked)
        return count > (count - marked)[np.arange(len(self)) - self.position]

    def before(self, values: np.ndarray, first: Any = 0) -> np.ndarray:
        """(n,) the values of the unit's row before."""
        return np.where(self.position > 0, np.roll(values, 1), first)

    def take(self, kept: np.ndarray) -> Self:
        """A mask, which keeps no row without the earlier ones of its unit."""
        if kept.all():
            return self
        arrays = {name: getattr(self, name)[kept] for name in ("source", "unit", "step", "position")}
        return replace(self, table=self.table.take(np.flatnonzero(kept)), **arrays)

    def refuse(self, bad: np.ndarray, complaint: str) -> None:
        """`{step}` in the complaint stands for that of the first bad row."""
        if bad.any():
            row = int(bad.argmax())
            unit, step = (self.cell(column, row) for column in (self.unit_column, self.step_column))
            raise InputError(f"Unit {unit!r:.100} {complaint.replace('{step}', f'{self.step_column!r} {step:.100}')}")

    def cell(self, column: str, row: int) -> str:
        return written(self.table.column(column)[row].as_py())

    def _refuse_repeats(self) -> None:
        repeated = (self.position > 0) & (self.elapsed == 0)
        row = int(repeated.argmax()) if repeated.any() else None
        if row and (other := self.cell(self.unit_column, row - 1)) != self.cell(self.unit_column, row):
            self.refuse(
                repeated,
                f"and {other!r:.100} are read as one ID, since letter case does not count, and both have a row at "
                "{step}. If they are two units, give them IDs that differ otherwise.",
            )
        self.refuse(
            repeated,
            "has more than one row at {step}. Keep one row for each unit and step or, if they are separate decisions, "
            "number them.",
        )


def read_units(table: Table, column: str) -> np.ndarray:
    units = read_groups(table, column)
    refuse_rows(table, column, units == NO_GROUP, "does not name a unit. Give every row the ID of its unit.")
    return units


@stored("schedule")
@dataclass(frozen=True, eq=False)
class Schedule:
    """The steps that the log's units keep to."""

    steps: np.ndarray  # In order. Empty if each unit has times of its own.
    has_one_start: bool  # Whether every unit begins at the first of them.

    @classmethod
    def of(cls, rows: OrderedRows) -> Self:
        steps, place = np.unique(rows.step, return_inverse=True)
        moves = np.diff(place, prepend=0)[rows.position > 0]
        if moves.size and np.mean(moves == 1) <= _ON_SCHEDULE:
            return cls(np.zeros(0), has_one_start=False)
        # Where few units overlap in time, a unit's next row is the log's next without any schedule.
        if len(steps) > len(rows) / 2:
            return cls(np.zeros(0), has_one_start=False)
        return cls(steps, has_one_start=not place[rows.position == 0].any())

    @property
    def is_kept(self) -> bool:
        return bool(self.steps.size)

    def refuse_gaps(self, rows: OrderedRows) -> None:
        skips = np.searchsorted(self.steps, rows.step) > np.searchsorted(self.steps, rows.before(rows.step), "right")
        rows.refuse(
            skips & (rows.position > 0),
            "skips a step before {step}. Add the row that it lacks; or remove its later rows, so that it counts as "
            "lost there. If nothing happened in between, number each unit's rows 1, 2, 3, and give that as --step.",
        )
