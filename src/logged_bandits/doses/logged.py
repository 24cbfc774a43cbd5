"""The doses that some rows were given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.doses.grid import DoseGrid, tidy
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import LARGEST_NUMBER, read_amounts, read_probabilities, refuse_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.labels import Labels
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.doses.space import DoseSpace


@dataclass(frozen=True, eq=False)
class LoggedDoses:
    grid: DoseGrid
    given: np.ndarray  # (n,)
    recorded: np.ndarray | None = None  # (n,) the probability of the dose, or its density times its cell's width.
    bandwidth: float = 0.0  # That of the policies which are evaluated on these rows.

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, given=self.given[rows], recorded=None if self.recorded is None else self.recorded[rows])

    def at_columns(self, columns: np.ndarray) -> Self:
        return replace(self, given=self.grid.amounts[columns])

    @cached_property
    def place(self) -> np.ndarray:
        """(n,) on the grid."""
        return self.grid.nearest(self.given)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `DoseGrid.between`. An exact dose is both of its own neighbours."""
        if self.grid.has_levels:
            return self.place, self.place, np.zeros(len(self.given))
        exact = self.grid.exact[self.place]
        lower, upper, share = self.grid.between(self.given)
        return np.where(exact, self.place, lower), np.where(exact, self.place, upper), share

    def of_rows(self, by_amount: np.ndarray) -> np.ndarray:
        """(n,) at each row's own dose, from (n, k) values at the grid's amounts."""
        lower, upper, share = self.neighbours
        rows = np.arange(len(share))
        return (1 - share) * by_amount[rows, lower] + share * by_amount[rows, upper]

    def of_amounts(self, basis: np.ndarray) -> np.ndarray:
        """(n, r) at each row's own dose, from (k, r) values that all rows share."""
        lower, upper, share = self.neighbours
        return (1 - share[:, None]) * basis[lower] + share[:, None] * basis[upper]


def logged_doses(log: Log) -> LoggedDoses:
    return replace(log.own_actions, bandwidth=cast("DoseSpace", log.space).bandwidth)


def doses_of(sample: Sample) -> LoggedDoses:
    """The doses of a sample whose actions are the amounts of the grid."""
    assert isinstance(sample.structure, LoggedDoses)
    return sample.structure


@dataclass(frozen=True, kw_only=True)
class DoseSummary:
    mean: float
    lowest: float
    quartiles: list[float]
    highest: float

    @classmethod
    def of(cls, doses: np.ndarray, weight: np.ndarray) -> Self:
        doses, weight = doses[weight > 1e-9], weight[weight > 1e-9]
        quartiles = np.quantile(doses, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
        mean = float(np.average(doses, weights=weight))
        return cls(mean=mean, lowest=float(doses.min()), quartiles=quartiles.tolist(), highest=float(doses.max()))


def read_doses(table: Table, column: str) -> np.ndarray:
    """NaN where missing."""
    numbers = table.numbers(column)
    refuse_rows(table, column, numbers.unreadable, "is not a number. With --dose, give an amount: 0 for no treatment.")
    too_large = np.abs(numbers.values) > LARGEST_NUMBER
    refuse_rows(table, column, too_large, f"is beyond {LARGEST_NUMBER:g}, the limit. Correct it, or use a larger unit.")
    if table.is_text(column) and np.isnan(numbers.values).any():
        dashes = pc.match_substring_regex(table.column(column), r"^\s*-+\s*$").fill_null(False).to_numpy()
        refuse_rows(table, column, dashes, "may mean no dose, or an unknown one. Write 0, or leave the cell empty.")
    return tidy(read_amounts(table, column, numbers))


def as_bands(doses: np.ndarray, grid: DoseGrid) -> Labels:
    band = pa.array(grid.band[grid.nearest(np.nan_to_num(doses))], mask=np.isnan(doses))
    return Labels.of(pa.chunked_array([pa.array(grid.band_labels).take(band)]))


def read_densities(table: Table, recorded: str | float, doses: LoggedDoses) -> np.ndarray:
    """As `LoggedDoses.recorded`."""
    grid = doses.grid
    cure = "Give the density of the logged dose, per unit of it, or leave out --propensity to have it estimated."
    if not isinstance(recorded, str):
        return recorded * grid.widths[doses.place]
    if grid.has_levels:
        cure = f"These {len(grid)} doses are levels, so give each one's probability: its density times their step."
        return read_probabilities(table, recorded, zero_allowed=False, cure=cure)
    values = table.numbers(recorded).values
    refuse_rows(table, recorded, ~(values > 1 / LARGEST_NUMBER), f"is not a density, which is above 0. {cure}")
    complaint = (
        "is above 1, but many cases share exactly its dose, so it must be a probability. Give that dose's probability."
    )
    refuse_rows(table, recorded, grid.exact[doses.place] & (values > 1), complaint)
    return values * grid.widths[doses.place]
