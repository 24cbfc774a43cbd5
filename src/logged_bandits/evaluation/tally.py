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
    with_outcome: float

    @classmethod
    def of(cls, weight: np.ndarray, outcome: np.ndarray) -> Self:
        return cls(float(weight.sum()), float(weight @ weight), float(weight.max(initial=0)), float(weight @ outcome))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            self.squares + other.squares,
            max(self.largest, other.largest),
            self.with_outcome + other.with_outcome,
        )

    @property
    def effective_rows(self) -> float:
        """(sum w)^2 / sum w^2."""
        return self.total**2 / self.squares if self.squares else 0.0


@dataclass(frozen=True, eq=False)
class Tally:
    """One estimator's terms for several policies on the same rows. Policies go by their position."""

    moments: Moments
    weights: tuple[WeightSums, ...]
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
        return cls(
            Moments.of(weighted, sample.group if evidence.clustered else None),
            tuple(WeightSums.of(np.abs(parts.weight) * sample.weight, sample.outcome) for _, parts, _ in policies),
            Moments.of({"outcome": sample.outcome}),
        )

    def __add__(self, other: Self) -> Self:
        weights = tuple(mine + theirs for mine, theirs in zip(self.weights, other.weights, strict=True))
        return type(self)(self.moments + other.moments, weights, self.outcomes + other.outcomes)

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
