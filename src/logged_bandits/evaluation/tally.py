"""Per-row terms summed into a summary that merges, so one array and a stream of batches share the code."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.merging import merged
from logged_bandits.base.moments import Moments, Statistic, TermSums
from logged_bandits.evaluation.error_sums import ErrorSums
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms
from logged_bandits.evaluation.outcome_types import MissingAtRandom
from logged_bandits.nuisance.disagreement import bias_allowance

Parameters = Mapping[str, Sequence[float | None]]  # By estimator, one for each policy.


@dataclass(frozen=True)
class WeightSums:
    """Sums of one policy's importance weights, times the sampling weights."""

    total: float
    squares: float
    largest: float

    @classmethod
    def of(cls, weight: np.ndarray) -> Self:
        return cls(*map(float, (weight.sum(), weight.dot(weight), weight.max(initial=0))))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.total + other.total, self.squares + other.squares, max(self.largest, other.largest))

    @property
    def effective_rows(self) -> float:
        """(sum w)^2 / sum w^2."""
        return self.total**2 / self.squares if self.squares else 0.0


@dataclass(frozen=True, eq=False)
class Tally:
    """Estimators' terms for several policies on the same rows. Policies go by their position."""

    sums: TermSums
    weights: tuple[WeightSums, ...]
    errors: ErrorSums
    hides_unsupported: bool = False  # Whether some items that seem to have support evidently could not be shown.

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        policy_terms: Sequence[PolicyTerms],
        parameters: Parameters | None = None,
        *,
        population: np.ndarray | None = None,
        of_difference: bool = False,
        first_estimated: int = 0,
    ) -> Self:
        """By default, of the doubly robust estimator. `population` marks the rows that means are per, if not all.

        With `of_difference`, the first of the terms is a difference of two policies. Terms before `first_estimated`
        serve the margins alone, and go through no estimator.
        """
        sample = evidence.sample
        ones = np.broadcast_to(1.0, len(evidence.sample))
        columns: dict[Hashable, np.ndarray | None] = {"rows": ones if population is None else population}
        columns["outcome"] = evidence.outcome
        if evidence.unfollowed is not None:
            for name, end in zip(("practice low", "practice high"), evidence.outcome_range, strict=True):
                columns[name] = evidence.unfollowed * (end - evidence.outcome)
        parameters = parameters or {"dr": [None] * len(policy_terms)}
        coefficients = []
        for policy, (inputs, uncovered) in enumerate(policy_terms):
            columns |= {
                (policy, name): values for name, values in {**uncovered._asdict(), "weight": inputs.weight}.items()
            }
            for name, chosen in parameters.items() if policy >= first_estimated else ():
                parameter = chosen[policy - first_estimated]
                estimated = ESTIMATORS[name].terms(inputs, np.nan if parameter is None else parameter)
                columns |= {(policy, name, kind): values for kind, values in estimated._asdict().items()}
            coefficients.append(inputs.weight if uncovered.deferred is None else inputs.weight + uncovered.deferred)
        if (allowance := bias_allowance(evidence.outcome_error, evidence.propensity_error)) is not None:
            for policy, (inputs, uncovered) in enumerate(policy_terms):
                certain = 0.0 if uncovered.certain_weight is None else uncovered.certain_weight
                columns[policy, "bias"] = np.abs(inputs.weight - certain) * allowance[sample.action]
                if evidence.items:
                    columns[policy, "weighted residual"] = inputs.weight * inputs.residual
        hides_unsupported = bool(
            evidence.items and evidence.items.models.hides_unsupported and evidence.same_group is None
        )
        if hides_unsupported or (evidence.items and allowance is not None):
            for policy, (inputs, _) in enumerate(policy_terms):
                columns[policy, "weighted outcome"] = inputs.weight * inputs.outcome
        if isinstance(evidence.outcome_type, MissingAtRandom):
            for policy, contrast in enumerate(coefficients[:1] if of_difference else (c - 1 for c in coefficients)):
                columns[policy, "filled low"], columns[policy, "filled high"] = _worst_fillings(evidence, contrast)
        unweighted = is_broadcast(sample.weight)
        kept = {name: one if unweighted else one * sample.weight for name, one in columns.items() if one is not None}
        return cls(
            sums=TermSums.of(kept, evidence.cluster),
            weights=tuple(WeightSums.of(kept[policy, "weight"]) for policy in range(len(policy_terms))),
            errors=ErrorSums.of(evidence, coefficients),
            hides_unsupported=hides_unsupported,
        )

    def __add__(self, other: Self) -> Self:
        weights = merged(self.weights, other.weights)
        return replace(self, sums=self.sums + other.sums, weights=weights, errors=self.errors + other.errors)

    @property
    def rows(self) -> Moments:
        return self.sums.rows

    @property
    def moments(self) -> Moments:
        """Over the independent units."""
        return self.sums.units

    @property
    def total_weight(self) -> float:
        """Of the rows that means are per."""
        return self.rows.mean("rows").value * self.rows.units

    def mean(self, name: Hashable) -> Statistic:
        """A term's mean under the sampling weights."""
        return self.moments.mean(name) / self.moments.mean("rows")

    def supported_mass(self, policy: int) -> Statistic:
        rest = self.mean((policy, "mass")) + self.mean((policy, "deferred")) + self.mean((policy, "shared"))
        return rest * -1.0 + 1.0

    def supported_value(self, policy: int, estimator: str) -> Statistic:
        """What the supported part of the policy adds to its value."""
        plain = self.mean((policy, estimator, "plain")) + self.mean((policy, "deferred_outcome"))
        weight = self.mean((policy, "weight"))
        normalised = (policy, estimator, "normalised")
        if normalised not in self.rows.names or weight.value == 0:
            return plain
        return plain + self.mean(normalised) / weight * self.supported_mass(policy)

    def variance(self, statistic: Statistic, policy: int | None, estimator: str) -> float:
        """Of a statistic of this policy, or else of current practice."""
        clusters = self.sums.clusters
        if clusters is None:
            return float(self.moments.covariance([statistic])[0, 0])
        carried: list[Hashable] = ["rows"]
        if (policy, estimator, "normalised") in clusters.names and self.weights[policy or 0].total:
            carried.append((policy, "weight"))
        leverage = np.max([clusters.column(name) / clusters.column(name).sum() for name in carried], axis=0)
        return clusters.jackknife_variance(statistic, leverage)


def _worst_fillings(evidence: Evidence, contrast: np.ndarray) -> list[np.ndarray]:
    """What the terms lose, and gain, if each missing outcome is the end of the range that hurts, or helps, the most."""
    sample = evidence.sample
    lowest, highest = evidence.outcome_range
    return [
        contrast * (np.where(sample.observed, sample.outcome, np.where(contrast > 0, *ends)) - evidence.outcome)
        for ends in ((lowest, highest), (highest, lowest))
    ]
