"""Outcomes beside the main one, such as harms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from logged_bandits.logs.role_columns import read_outcome, refuse_rows
from logged_bandits.tables.labels import NO, YES, key_of
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.logs.log import Log


class Derivation(Protocol):
    """An outcome that is worked out from a log's rows. It holds none, and must pickle."""

    @property
    def columns(self) -> Sequence[str]:
        """Those that it reads, beside the roles."""

    def values(self, log: "Log") -> np.ndarray:
        """(n,) NaN where missing."""


@dataclass(frozen=True)
class InColumn:
    column: str

    @property
    def columns(self) -> Sequence[str]:
        return [self.column]

    def values(self, log: "Log") -> np.ndarray:
        return read_other_outcome(log.table, self.column)


@dataclass(frozen=True)
class OtherOutcome:
    """A summary of one such outcome over some rows. The summaries of batches add up."""

    column: str  # Or the name of one that has no column.
    derivation: Derivation
    missing: int
    fractional_rows: int  # Whose value is neither 0 nor 1.
    total: float  # Weighted,
    weight: float  # and the weight of the rows in it.
    extremes: tuple[float, float]

    @classmethod
    def of(cls, log: "Log", column: str, derivation: Derivation) -> Self:
        values, weight = derivation.values(log), log.sample.weight
        seen = ~np.isnan(values)
        values = values[seen]
        return cls(
            column=column,
            derivation=derivation,
            missing=int(np.sum(~seen)),
            fractional_rows=int(np.count_nonzero((values != 0) & (values != 1))),
            total=float(weight[seen] @ values),
            weight=float(weight[seen].sum()),
            extremes=(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            column=self.column,
            derivation=self.derivation,
            missing=self.missing + other.missing,
            fractional_rows=self.fractional_rows + other.fractional_rows,
            total=self.total + other.total,
            weight=self.weight + other.weight,
            extremes=(min(self.extremes[0], other.extremes[0]), max(self.extremes[1], other.extremes[1])),
        )

    @property
    def binary(self) -> bool:
        return not self.fractional_rows

    @property
    def range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.binary else self.extremes


def read_other_outcome(table: Table, column: str) -> np.ndarray:
    """(n,) NaN where missing."""
    unreadable = table.numbers(column).unreadable
    if unreadable.any():
        labels = table.labels(column)
        unclear = np.array([*(key_of(label) not in YES | NO for label in labels.names), False])[labels.codes]
        complaint = "is neither a number nor yes or no. Write this outcome so, and leave a cell empty if it is unknown."
        refuse_rows(table, column, unreadable & unclear, complaint)
    return read_outcome(table, column, None, None, is_score=True).values
