"""`--by`: the groups of a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.log import Log
from logged_bandits.tables.labels import natural_order
from logged_bandits.tables.table import Table

_MOST_GROUPS = 50
_MOST_VALUES_OF_NUMBER = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """Each level of a category, or each quarter of a number or date. Then the missing cells, and unsampled levels."""

    column: str
    names: tuple[str, ...]
    edges: np.ndarray | None = None  # The top of each quarter but the last.
    dates: bool = False

    @classmethod
    def of(cls, log: Log, given: str) -> Self:
        table = log.table
        column = table.require(given, "--by")
        if column in (log.roles.action, log.roles.outcome):
            raise InputError(f"--by {column!r} is the action or the outcome. Name a column that was known beforehand.")
        kind = table.kind(column)
        levels = table.labels(column).names
        if kind == "category" or len(levels) <= _MOST_VALUES_OF_NUMBER:
            if len(levels) > _MOST_GROUPS:
                raise InputError(
                    f"--by {column!r} has {len(levels):,} values. Name a column with at most {_MOST_GROUPS}."
                )
            return cls(column, tuple(sorted(levels, key=natural_order)))
        values = (table.days(column) if kind == "date" else table.numbers(column)).values
        values = values[~np.isnan(values)]
        edges = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
        edges = edges[edges < values.max()]
        names = []
        for band in range(len(edges) + 1):
            inside = values[np.searchsorted(edges, values) == band]
            ends = inside.min(), inside.max()
            written = [str(np.datetime64(int(end), "D")) if kind == "date" else f"{end:.6g}" for end in ends]
            names.append(" to ".join(dict.fromkeys(written)))
        return cls(column, tuple(names), edges, kind == "date")

    def name(self, group: int) -> str:
        return (*self.names, "(others)", "(missing)")[group]

    def of_rows(self, table: Table) -> np.ndarray:
        others = len(self.names)
        missing = len(self.names) + 1
        if self.edges is None:
            return table.labels(self.column).recode(self.names, unknown=others, missing=missing)
        values = (table.days(self.column) if self.dates else table.numbers(self.column)).values
        return np.where(np.isnan(values), missing, np.searchsorted(self.edges, values))
