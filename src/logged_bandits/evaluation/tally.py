"""Per-row terms summed into a summary that merges, so one array and a stream of batches share the code."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.core.moments import Moments, Statistic
from logged_bandits.evaluation.estimators import Parts, Terms
from logged_bandits.evaluation.evidence import Evidence, Unsupported


@dataclass(frozen=True)
class WeightSums:
    """Sums of one policy's importance weights, times the sampling weights."""

    total: float
    squares: float
    largest: float
    on_events: float  # On rows with a 1 or, for a numeric outcome, with any but its median.
    unit_squares: float  # Of the clusters' sums.

    @classmethod
    def of(cls, weight: np.ndarray, events: np.ndarray, cluster: np.ndarray | None) -> Self:
        units = weight if cluster is None else np.bincount(cluster, weight)
        return cls(*map(float, (weight.sum(), weight @ weight, weight.max(initial=0), weight @ events, units @ units)))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            self.squares + other.squares,
            max(self.largest, other.largest),
            self.on_events + other.on_events,
            self.unit_squares + other.unit_squares,
        )

    @property
    def effective_units(self) -> float:
        return self.total**2 / self.unit_squares if self.unit_squares else 0.0

    @property
    def effective_rows(self) -> float:
        """(sum w)^2 / sum w^2."""
        return self.total**2 / self.squares if self.squares else 0.0


@dataclass(frozen=True, eq=False)
class Tally:
    """One estimator's terms for several policies on the same rows. Policies go by their position."""

    moments: Moments
    weights: tuple[WeightSums, ...]
    everyone: WeightSums  # Of the sampling weights alone.
    outcomes: Moments  # Row by row, whatever the clusters.

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        policies: Sequence[tuple[Terms, Parts, Unsupported]],
        population: np.ndarray | None = None,
    ) -> Self:
        sample = evidence.sample
        columns: dict[Hashable, np.ndarray] = {
            "rows": np.ones(len(sample)) if population is None else population,
            "outcome": sample.outcome,
        }
        for policy, (terms, parts, unsupported) in enumerate(policies):
            named = {**terms._asdict(), **unsupported._asdict(), "weight": parts.weight}
            columns |= {(policy, name): values for name, values in named.items() if values is not None}
        weighted = {name: values * sample.weight for name, values in columns.items()}
        cluster = sample.group if evidence.clustered else None
        events = sample.outcome if sample.binary else 1.0 * (sample.outcome != np.median(sample.outcome))
        return cls(
            Moments.of(weighted, cluster),
            tuple(WeightSums.of(np.abs(parts.weight) * sample.weight, events, cluster) for _, parts, _ in policies),
            WeightSums.of(sample.weight, events, cluster),
            Moments.of({"outcome": sample.outcome}),
        )

    def __add__(self, other: Self) -> Self:
        weights = tuple(mine + theirs for mine, theirs in zip(self.weights, other.weights, strict=True))
        return type(self)(
            self.moments + other.moments, weights, self.everyone + other.everyone, self.outcomes + other.outcomes
        )

    def mean(self, name: Hashable) -> Statistic:
        """A term's mean under the sampling weights."""
        return self.moments.mean(name) / self.moments.mean("rows")

    def supported_mass(self, policy: int) -> Statistic:
        return (self.mean((policy, "mass")) + self.mean((policy, "deferred"))) * -1.0 + 1.0

    def supported_value(self, policy: int) -> Statistic:
        """What the supported part of the policy adds to its value."""
        plain, bottom = (
            self.mean((policy, "plain")) + self.mean((policy, "deferred_outcome")),
            self.mean((policy, "bottom")),
        )
        if bottom.value == 0:
            return plain
        return plain + self.mean((policy, "top")) / bottom * self.supported_mass(policy)
