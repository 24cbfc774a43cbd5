"""From named columns to a matrix of numbers, in the same way at fitting and at prediction."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import stored
from logged_bandits.base.wording import quoted
from logged_bandits.tables.labels import key_of, natural_order
from logged_bandits.tables.table import Kind, Table

MOST_LEVELS = 100
FEW_LEVELS = 12  # Up to this many, each level has its indicator however rare it is.
_FEWEST_ROWS_OF_LEVEL = 5
_MOST_ROWS_FOR_QUANTILES = 50_000
_OTHER = -2
_MISSING = -1


@stored("feature")
@dataclass(frozen=True)
class Feature:
    """One column. A number or date becomes one encoded column; a category, one indicator per level."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # Those with an indicator.
    unmarked: tuple[str, ...] = ()  # The commoner of exactly two levels, which needs none.
    marks_missing: bool = False  # Whether the log had gaps in it. A category then has an indicator for them.
    quantiles: tuple[float, ...] = ()  # Of a number or date in the log: at 1%, 50% and 99%. Older models lack them.

    @classmethod
    def fit(cls, table: Table, name: str, kind: Kind) -> "Feature":
        if kind != "category":
            numbers = table.days(name) if kind == "date" else table.numbers(name)
            seen = numbers.values[~np.isnan(numbers.values)]
            some = seen[some_rows(len(seen), _MOST_ROWS_FOR_QUANTILES)]
            quantiles = tuple(np.quantile(some, [0.01, 0.5, 0.99]).tolist()) if len(seen) else ()
            return cls(name, kind, marks_missing=len(seen) < len(table), quantiles=quantiles)
        labels = table.labels(name)
        counts = labels.counts
        gaps = bool((labels.codes < 0).any())
        by_count = np.argsort(-counts, kind="stable")
        if len(counts) == 2 and not gaps:
            return cls(name, kind, (labels.names[by_count[1]],), (labels.names[by_count[0]],))
        if len(counts) > FEW_LEVELS:
            by_count = by_count[counts[by_count] >= _FEWEST_ROWS_OF_LEVEL][:MOST_LEVELS]
        levels = tuple(labels.names[code] for code in by_count)
        return cls(name, kind, levels, marks_missing=gaps)

    @property
    def width(self) -> int:
        return len(self.levels) + self.marks_missing if self.kind == "category" else 1

    @property
    def typical(self) -> float | None:
        """What an empty cell is read as, if the log had none to learn from."""
        return self.quantiles[1] if self.quantiles and not self.marks_missing else None

    def read(self, table: Table, column: str) -> tuple[np.ndarray, list[Notice]]:
        """One number per row: the value, or a level's position; and what could not be read."""
        if self.kind == "category":
            labels = table.labels(column)
            known = (*self.levels, *self.unmarked)
            codes = labels.recode(known, unknown=_OTHER, missing=_MISSING)
            unseen = codes == _OTHER
            if not unseen.any():
                return codes, []
            names = [labels.names[code] for code in np.unique(labels.codes[unseen])]
            how = f"as {self.unmarked[0]!r}, the commoner level" if self.unmarked else "as none of the known levels"
            message = (
                f"Column {column!r}: {quoted(names)} {'is' if len(names) == 1 else 'are'} too rare or absent in the "
                f"log for the model to know, and read {how}."
            )
            return codes, [Notice.counting("unknown_level", message, column, unseen.sum())]
        numbers = table.days(column) if self.kind == "date" else table.numbers(column)
        strays = np.flatnonzero(numbers.unreadable)
        if not strays.size:
            return numbers.values, []
        cause = f"{table.place(column, strays[0])} is not a {self.kind}"
        style = table.style(column)
        mostly_strays = strays.size > np.count_nonzero(~np.isnan(numbers.values))
        if mostly_strays and not (style and style.kind == self.kind):  # One batch of a column may be all strays.
            raise InputError(f"{cause}, nor are most of its values. Fill the column with {self.kind}s, as in the log.")
        message = f"{cause}. Such cells count as missing; correct them to use them."
        return numbers.values, [Notice.counting("unreadable_cells", message, column, strays.size)]


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    features: tuple[Feature, ...]
    array_width: int | None = None  # Set if it was fitted on an array, whose columns go by position.

    @classmethod
    def of(cls, features: Iterable[Feature], array_width: int | None = None) -> "Encoder":
        # Sorted, so that the order of a file's columns cannot change a fit.
        return cls(tuple(sorted(features, key=lambda feature: natural_order(key_of(feature.name)))), array_width)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def columns(self) -> list[tuple[Feature, str | None]]:
        """For each encoded column, its feature and the level that it marks (None: a value, or a gap)."""
        return [
            (feature, level)
            for feature in self.features
            for level in (*feature.levels, *[None] * (feature.width - len(feature.levels)))
        ]

    @property
    def owners(self) -> tuple[str, ...]:
        """Each encoded column's feature."""
        return tuple(feature.name for feature, _ in self.columns)

    def without(self, names: Collection[str]) -> "Encoder":
        return replace(self, features=tuple(feature for feature in self.features if feature.name not in names))

    def table_of(self, source: Any) -> Table:
        """What a user passed as new cases. An array has no names, so it must be as wide as the log's."""
        table = Table.of(source)
        if table is not source and table.origin == "array" and self.array_width not in (None, len(table.names)):
            raise InputError(f"The array has {len(table.names)} columns. Give the {self.array_width} of the log.")
        return table

    def transform(self, table: Table) -> tuple[np.ndarray, list[Notice]]:
        """The (n, d) matrix, NaN where a number is missing."""
        table = table.with_columns(self.names)
        self._check_columns(table)
        x = np.zeros((len(table), sum(feature.width for feature in self.features)))
        notices: list[Notice] = []
        start = 0
        for feature in self.features:
            values, found = feature.read(table, table.require(feature.name, "the model"))
            gaps = np.sum(values == _MISSING if feature.kind == "category" else np.isnan(values))
            if gaps and not (found or feature.marks_missing):
                message = (
                    f"Column {feature.name!r} has empty cells, as it never had in the rows that were learned from. "
                    f"{'' if feature.typical is None else 'They are read as its median there. '}"
                    "Those decisions are less sure; fill it in if you can."
                )
                found = [Notice.counting("unexpected_missing", message, feature.name, gaps)]
            notices += found
            if feature.kind == "category":
                marked = list(range(len(feature.levels)))
                if feature.marks_missing:
                    marked.append(_MISSING)
                x[:, start : start + feature.width] = values[:, None] == np.array(marked)
            else:
                filled = gaps and feature.typical is not None
                x[:, start] = np.where(np.isnan(values), feature.typical or 0.0, values) if filled else values
            start += feature.width
        return x, notices

    def _check_columns(self, table: Table) -> None:
        if absent := [name for name in self.names if table.find(name) is None]:
            raise InputError(
                f"The table lacks {quoted(absent, 20)}, which the model reads. Columns are matched by name: "
                f"add or rename {'it' if len(absent) == 1 else 'them'}. The table has {quoted(table.names, 20)}."
            )
