"""Per-row terms summed into a summary that merges, so one array and a stream of batches share the code."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.merging import merged
from logged_bandits.base.moments import Moments, Statistic, TermSums
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms

Parameters = Mapping[str, Sequence[float | None]]  # By estimator, one for each policy.


@dataclass(frozen=True)
class WeightSums:
    """Sums of one policy's importance weights, times the sampling weights."""

    total: float
    squares: float
    largest: float
    on_events: float  # On rows with a 1 or, for a numeric outcome, with any but its median.

    @classmethod
    def of(cls, weight: np.ndarray, events: np.ndarray) -> Self:
        if is_broadcast(weight):
            return cls(len(weight), len(weight), 1.0, float(events.sum()))
        return cls(*map(float, (weight.sum(), weight.dot(weight), weight.max(initial=0), weight.dot(events))))

    def __add__(self, other: Self) -> Self:
        largest = max(self.largest, other.largest)
        return type(self)(
            self.total + other.total, self.squares + other.squares, largest, self.on_events + other.on_events
        )

    @property
    def effective_rows(self) -> float:
        """(sum w)^2 / sum w^2."""
        return self.total**2 / self.squares if self.squares else 0.0


@dataclass(frozen=True, eq=False)
class Tally:
    """Estimators' terms for several policies on the same rows. Policies go by their position."""

    sums: TermSums
    weights: tuple[WeightSums, ...]
    everyone: WeightSums  # Of the sampling weights alone.
    outcomes: Moments  # Without the sampling weights.

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        policy_terms: Sequence[PolicyTerms],
        parameters: Parameters | None = None,
        population: np.ndarray | None = None,
    ) -> Self:
        """By default, of the doubly robust estimator. `population` marks the rows that means are per, if not all."""
        sample = evidence.sample
        ones = np.broadcast_to(1.0, len(evidence.sample))
        columns: dict[Hashable, np.ndarray | None] = {"rows": ones if population is None else population}
        columns["outcome"] = sample.outcome
        for policy, (inputs, uncovered) in enumerate(policy_terms):
            columns |= {
                (policy, name): values for name, values in {**uncovered._asdict(), "weight": inputs.weight}.items()
            }
            for name, chosen in (parameters or {"dr": [None] * len(policy_terms)}).items():
                estimated = ESTIMATORS[name].terms(inputs, np.nan if (value := chosen[policy]) is None else value)
                columns |= {(policy, name, kind): values for kind, values in estimated._asdict().items()}
        unweighted = is_broadcast(sample.weight)
        kept = {name: one if unweighted else one * sample.weight for name, one in columns.items() if one is not None}
        sums = TermSums.of(kept, evidence.cluster)
        events = sample.outcome if sample.binary else 1.0 * (sample.outcome != evidence.median_outcome)
        return cls(
            sums=sums,
            weights=tuple(WeightSums.of(kept[policy, "weight"], events) for policy in range(len(policy_terms))),
            everyone=WeightSums.of(sample.weight, events),
            outcomes=sums.rows if unweighted else Moments.of({"outcome": sample.outcome}),
        )

    def __add__(self, other: Self) -> Self:
        names = ("sums", "weights", "everyone", "outcomes")
        return replace(self, **{name: merged(getattr(self, name), getattr(other, name)) for name in names})

    @property
    def rows(self) -> Moments:
        return self.sums.rows

    @property
    def moments(self) -> Moments:
        """Over the independent units."""
        return self.sums.units

    def mean(self, name: Hashable) -> Statistic:
        """A term's mean under the sampling weights."""
        return self.moments.mean(name) / self.moments.mean("rows")

    def effective_units(self, name: Hashable) -> float:
        """(sum w)^2 / sum w^2, over the units' sums of a column of weights."""
        squares = self.moments.squares(name)
        return (self.moments.mean(name).value * self.moments.units) ** 2 / squares if squares else 0.0

    def supported_mass(self, policy: int) -> Statistic:
        return (self.mean((policy, "mass")) + self.mean((policy, "deferred"))) * -1.0 + 1.0

    def supported_value(self, policy: int, estimator: str) -> Statistic:
        """What the supported part of the policy adds to its value."""
        plain = self.mean((policy, estimator, "plain")) + self.mean((policy, "deferred_outcome"))
        weight = self.mean((policy, "weight"))
        normalised = (policy, estimator, "normalised")
        if normalised not in self.rows.names or weight.value == 0:
            return plain
        return plain + self.mean(normalised) / weight * self.supported_mass(policy)
