"""Per-row terms summed into a summary that merges, so one array and a stream of batches share the code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.merging import merged
from logged_bandits.base.moments import Moments, Statistic, TermSums
from logged_bandits.inference.error_sums import ErrorSums
from logged_bandits.inference.estimators import ESTIMATORS, EstimatorInputs, Terms
from logged_bandits.inference.terms import Column, PolicyTerms, ScoredRows, Term, Uncovered, less

Parameters = Mapping[str, Sequence[float | None]]  # By estimator, one for each policy.
DIFFERENCE, ONLY_POLICY, ONLY_BASELINE, POLICY, BASELINE = range(5)  # The positions in a paired tally.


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
    estimators: tuple[str, ...]
    support_is_unsure: bool
    is_paired: bool  # Whether its positions are those of `paired`.

    @classmethod
    def of(
        cls,
        rows: ScoredRows,
        policy_terms: Sequence[PolicyTerms],
        parameters: Parameters | None = None,
        *,
        population: np.ndarray | None = None,
        of_difference: bool = False,
        is_paired: bool = False,
    ) -> Self:
        """By default, of the doubly robust estimator. `population` marks the rows to average over, if not all.

        With `of_difference`, the first of the terms is a difference of two policies.
        """
        columns: dict[Column, np.ndarray | None] = {
            Column(Term.ROWS): np.broadcast_to(1.0, len(rows.weight)) if population is None else population,
            Column(Term.OUTCOME): rows.outcome,
        }
        if rows.unobservable is not None:
            for term, end in zip((Term.PRACTICE_LOW, Term.PRACTICE_HIGH), rows.outcome_range, strict=True):
                columns[Column(term)] = rows.unobservable * (end - rows.outcome)
        parameters = parameters or {"dr": [None] * len(policy_terms)}
        first_estimated = POLICY if is_paired else 0
        coefficients = []
        for policy, (inputs, uncovered) in enumerate(policy_terms):
            coefficients.append(inputs.weight if uncovered.deferred is None else inputs.weight + uncovered.deferred)
            own = _by_term(uncovered) | _weighted_terms(rows, inputs)
            if rows.with_gaps is not None and not (of_difference and policy):
                own |= _worst_fillings(rows, coefficients[-1] - (0 if of_difference else 1))
            columns |= {Column(term, policy): values for term, values in own.items()}
            for name, chosen in parameters.items() if policy >= first_estimated else ():
                parameter = chosen[policy - first_estimated]
                estimated = ESTIMATORS[name].terms(inputs, np.nan if parameter is None else parameter)
                columns |= {Column(term, policy, name): values for term, values in _by_term(estimated).items()}
        columns |= _bias_terms(rows, policy_terms, of_difference=of_difference)
        unweighted = is_broadcast(rows.weight)
        kept = {name: one if unweighted else one * rows.weight for name, one in columns.items() if one is not None}
        return cls(
            sums=TermSums.of(kept, rows.cluster),
            weights=tuple(WeightSums.of(kept[Column(Term.WEIGHT, policy)]) for policy in range(len(policy_terms))),
            errors=ErrorSums.of(rows, coefficients),
            estimators=tuple(parameters),
            support_is_unsure=rows.support_is_unsure,
            is_paired=is_paired,
        )

    @classmethod
    def paired(
        cls,
        rows: ScoredRows,
        parts: Sequence[PolicyTerms],
        wholes: Sequence[PolicyTerms],
        parameters: Parameters | None,
    ) -> Self:
        """The tally of a policy and a baseline, in that order. `parts` has what each does where the other does not.

        Where the two agree they cancel, so only the `parts` can be in doubt. No estimator is applied to the parts.
        """
        inputs, uncovered = parts[0].minus(parts[1])
        deferred = less(*(whole.uncovered.deferred for whole in wholes))
        difference = PolicyTerms(inputs, uncovered._replace(deferred=deferred))
        return cls.of(rows, [difference, *parts, *wholes], parameters, of_difference=True, is_paired=True)

    def __add__(self, other: Self) -> Self:
        weights, errors = merged((self.weights, self.errors), (other.weights, other.errors))
        return replace(self, sums=self.sums + other.sums, weights=weights, errors=errors)

    @property
    def rows(self) -> Moments:
        return self.sums.rows

    @property
    def moments(self) -> Moments:
        """Over the independent units."""
        return self.sums.units

    @property
    def total_weight(self) -> float:
        """The sampling weight of the population that the means are taken over."""
        return self.rows.mean(Column(Term.ROWS)).value * self.rows.units

    def is_paired_difference(self, policy: int | None) -> bool:
        return self.is_paired and policy == DIFFERENCE

    def has(self, term: Term, policy: int | None, estimator: str | None = None) -> bool:
        return Column(term, policy, estimator) in self.rows.names

    def mean(self, term: Term, policy: int | None = None, estimator: str | None = None) -> Statistic:
        """A term's mean under the sampling weights."""
        if estimator not in (None, *self.estimators):
            raise KeyError(f"The estimator {estimator!r} was not tallied.")
        return self.moments.mean(Column(term, policy, estimator)) / self.moments.mean(Column(Term.ROWS))

    def unsupported_share(self, policy: int) -> float:
        return float(np.clip(self.mean(Term.MASS, policy).value, 0, 1))

    def supported_mass(self, policy: int) -> Statistic:
        rest = self.mean(Term.MASS, policy) + self.mean(Term.DEFERRED, policy) + self.mean(Term.SHARED, policy)
        return rest * -1.0 + 1.0

    def supported_value(self, policy: int, estimator: str) -> Statistic:
        """What the supported part of the policy adds to its value."""
        plain = self.mean(Term.PLAIN, policy, estimator) + self.mean(Term.DEFERRED_OUTCOME, policy)
        weight = self.mean(Term.WEIGHT, policy)
        if not self.has(Term.NORMALISED, policy, estimator) or weight.value == 0:
            return plain
        return plain + self.mean(Term.NORMALISED, policy, estimator) / weight * self.supported_mass(policy)

    def is_followed(self, policy: int) -> bool:
        """Whether any logged row took the policy's action. Every row follows a policy that always defers."""
        return bool(self.weights[policy].total or self.mean(Term.DEFERRED, policy).value > 1 - 1e-12)


def _by_term(fields: Uncovered | Terms) -> dict[Term, np.ndarray | None]:
    return {Term[name.upper()]: values for name, values in fields._asdict().items()}


def _weighted_terms(rows: ScoredRows, inputs: EstimatorInputs) -> dict[Term, np.ndarray]:
    terms = {Term.WEIGHT: inputs.weight}
    if rows.support_is_unsure:
        terms[Term.WEIGHTED_OUTCOME] = inputs.weight * inputs.outcome
    return terms


def _bias_terms(
    rows: ScoredRows, policy_terms: Sequence[PolicyTerms], *, of_difference: bool
) -> dict[Column, np.ndarray]:
    """A difference is that of the last two policies."""
    if rows.nearby is None:
        return {}
    errors = [inputs.weight - inputs.mass for inputs, _ in policy_terms]
    if of_difference:
        errors[0] = errors[-2] - errors[-1]
    return {
        Column(Term.NEARBY_PRODUCT): rows.nearby * rows.residual,
        Column(Term.NEARBY_SQUARE): rows.nearby**2,
        Column(Term.RESIDUAL_SQUARE): rows.residual**2,
        **{Column(Term.SEEN_BIAS, policy): error * rows.nearby for policy, error in enumerate(errors)},
    }


def _worst_fillings(rows: ScoredRows, contrast: np.ndarray) -> dict[Term, np.ndarray]:
    """What the terms lose, and gain, if each missing outcome is the end of the range that hurts, or helps, the most."""
    logged = np.asarray(rows.with_gaps)
    return {
        term: contrast * (np.where(np.isnan(logged), np.where(contrast > 0, *ends), logged) - rows.outcome)
        for term, ends in ((Term.FILLED_LOW, rows.outcome_range), (Term.FILLED_HIGH, rows.outcome_range[::-1]))
    }
