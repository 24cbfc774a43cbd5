"""From named columns to a matrix of numbers, in the same way at fitting and at prediction."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logged_bandits.base.disclosure import shared_by_many
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import stored
from logged_bandits.base.wording import quoted
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.tables.labels import key_of, natural_order
from logged_bandits.tables.table import Table

Level = tuple[str, str]  # A feature's name, and a level or a list entry of it.


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    features: tuple[Feature | ListFeature | TextFeature, ...]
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

    def columns_of(self, names: Collection[str]) -> list[int]:
        """The positions of these features' encoded columns."""
        return [place for place, owner in enumerate(self.owners) if owner in names]

    def without(self, names: Collection[str]) -> "Encoder":
        return replace(self, features=tuple(feature for feature in self.features if feature.name not in names))

    def without_levels(self, rare: Collection[Level]) -> "Encoder":
        def narrowed(feature: Feature) -> Feature:
            own = {level for name, level in rare if name == feature.name}
            return feature.without_levels(own) if own else feature

        return replace(self, features=tuple(map(narrowed, self.features)))

    def rare_levels(self, x: np.ndarray, unit: np.ndarray) -> frozenset[Level]:
        """The levels that too few rows have for a model or a result to name them without disclosing a case."""

        def is_rare(has_level: np.ndarray) -> bool:
            return not shared_by_many(np.zeros(np.count_nonzero(has_level), int), unit[has_level], 1)[0]

        rare = set()
        for (feature, level), values in zip(self.columns, x.T, strict=True):
            if level is not None and is_rare(values != 0):
                rare.add((feature.name, level))
            if feature.unmarked and is_rare(values == 0):
                rare.add((feature.name, feature.unmarked[0]))
        return frozenset(rare)

    def table_of(self, source: Any) -> Table:
        """What a user passed as new cases. An array has no names, so it must be as wide as the log's."""
        table = Table.of(source)
        if table is not source and table.origin == "array" and self.array_width not in (None, len(table.names)):
            raise InputError(f"The array has {len(table.names)} columns. Give the {self.array_width} of the log.")
        return table

    def transform(self, table: Table) -> tuple[np.ndarray, list[Notice]]:
        """The (n, d) matrix, NaN where a number is missing."""
        table = table.with_columns(self.names)
        if absent := [name for name in self.names if table.find(name) is None]:
            raise InputError(
                f"The table lacks {quoted(absent, 20)}, which the model reads. Columns are matched by name: "
                f"add or rename {'it' if len(absent) == 1 else 'them'}. The table has {quoted(table.names, 20)}."
            )
        x = np.zeros((len(table), sum(feature.width for feature in self.features)))
        notices: list[Notice] = []
        start = 0
        for feature in self.features:
            column = table.require(feature.name, "the model")
            notices += feature.encode(table, column, out=x[:, start : start + feature.width])
            start += feature.width
        return x, notices
