"""`--by`: the groups of a column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import are_reportable, blurred, shared_by_many
from logged_bandits.base.errors import InputError
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log
from logged_bandits.tables.dates import MILLISECONDS_A_DAY
from logged_bandits.tables.labels import natural_order
from logged_bandits.tables.table import Table

_MOST_GROUPS = 50
_MOST_VALUES_OF_NUMBER = 8


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Each level of a category, or each quarter of a number or date. Then the missing cells, and the rare levels."""

    column: str
    names: tuple[str, ...]
    edges: np.ndarray | None = None  # The top of each quarter but the last.
    dates: bool = False

    @classmethod
    def of(cls, log: Log, given: str) -> Self:
        table = log.table
        column = table.require(given, "--by")
        if column in log.after_action:
            raise InputError(f"--by {column!r} is the action or the outcome. Name a column that was known beforehand.")
        kind = table.kind(column)
        labels = table.labels(column)
        levels = labels.names
        unit = np.arange(len(table)) if column == log.roles.cluster else log.sample.group
        if kind == "category" or column == log.space.context or len(levels) <= _MOST_VALUES_OF_NUMBER:
            if len(levels) > _MOST_GROUPS:
                raise InputError(
                    f"--by {column!r} has {len(levels):,} values. Name a column with at most {_MOST_GROUPS}."
                )
            common = compress(levels, are_reportable(labels.codes, unit, len(levels)))
            return cls(column, tuple(sorted(common, key=natural_order)))
        values = (table.days(column) if kind == "date" else table.numbers(column)).values
        values, unit = values[~np.isnan(values)], unit[~np.isnan(values)]
        edges = np.unique(blurred(np.quantile(values, [0.25, 0.5, 0.75], method="lower"), values, unit))
        edges = edges[edges < values.max()]
        names = _band_names(_band_ends(edges, values, unit, log.extremes_of(values, unit)), dates=kind == "date")
        return cls(column, names, edges, kind == "date")

    def name(self, group: int) -> str:
        """No two groups share one."""
        if group < len(self.names):
            return self.names[group]
        name = ("(others)", "(missing)")[group - len(self.names)]
        while name in self.names:
            name = f"({name})"
        return name

    def parts(
        self, log: Log, group_of_row: np.ndarray, evidence: Evidence
    ) -> Iterator[tuple[int, np.ndarray, Evidence]]:
        """Each group that has weight among the evidence's rows, with its mask and its own evidence."""
        # If `--by` names the adjusted group's column, each subgroup is one cluster, so its rows give the variance.
        own_levels = not log.clustered and any(one.column == self.column for one in log.groups[:1])
        for group in np.unique(group_of_row[evidence.sample.weight > 0]).tolist():
            rows = group_of_row == group
            own = replace(evidence.take(rows), clustered=evidence.clustered and not own_levels)
            # A batch has too few of a subgroup's rows to calibrate the carried contrasts on.
            yield group, rows, own.on_its_own() if log.scope == "whole" or own_levels else own

    def of_rows(self, table: Table) -> np.ndarray:
        others = len(self.names)
        missing = len(self.names) + 1
        if self.edges is None:
            return table.labels(self.column).recode(self.names, unknown=others, missing=missing)
        values = (table.days(self.column) if self.dates else table.numbers(self.column)).values
        return np.where(np.isnan(values), missing, np.searchsorted(self.edges, values))


def _band_ends(
    edges: np.ndarray, values: np.ndarray, unit: np.ndarray, extremes: np.ndarray
) -> list[tuple[float, float]]:
    """A band starts at the next whole number, or at a value that many share. Otherwise it starts at the edge below."""
    if np.array_equal(values, np.round(values)):
        edges = np.floor(edges)
        starts = edges + 1
    else:
        starts = edges
    distinct, code = np.unique(values, return_inverse=True)
    following = np.searchsorted(distinct, edges, "right")
    starts = np.where(shared_by_many(code, unit, len(distinct))[following], distinct[following], starts)
    return list(zip([extremes[0], *starts], [*edges, extremes[1]], strict=True))


def _band_names(bands: list[tuple[float, float]], *, dates: bool) -> tuple[str, ...]:
    """Each band's ends, with no more precision than tells the bands apart."""
    for digits, unit in ((6, "D"), (12, "s"), (17, "ms")):
        written = [[_moment(end, unit) if dates else f"{end:.{digits}g}" for end in ends] for ends in bands]
        names = tuple(" to ".join(dict.fromkeys(ends)) for ends in written)
        if len(set(names)) == len(names):
            break
    return names


def _moment(days: float, unit: str) -> str:
    return str(np.datetime64(round(days * MILLISECONDS_A_DAY), "ms").astype(f"datetime64[{unit}]"))
