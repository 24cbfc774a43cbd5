"""Sums of the residuals r, and of their coefficients c in an estimate, from which margins of error are made."""

from math import comb
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.moments import ClusterSums
from logged_bandits.inference.terms import ScoredRows

_POWERS = 5


class Residuals(NamedTuple):
    """Sums over all rows, with s the residual times the sampling weight v. Those of several batches merge."""

    rows: float  # The number with a positive weight.
    weight: float
    squared_weight: float
    spread: float  # Of v r^2.
    squares: float  # Of s^2,
    cubes: float
    fourth_powers: float
    outcome_rows: np.ndarray  # Of a yes/no outcome, the rows with 0 and with 1,
    outcome_weights: np.ndarray  # and their weight.

    @property
    def variance(self) -> float:
        """The variance of one row's residual."""
        freedom = self.weight - self.squared_weight / self.weight if self.weight else 0.0
        return self.spread / freedom if freedom > 0 else 0.0

    @property
    def jump(self) -> float:
        """The third moment over the second: 0 without skew, and the size of an event where events are rare."""
        return self.cubes / self.squares if self.squares else 0.0

    @property
    def kurtosis(self) -> float:
        return self.fourth_powers * self.rows / self.squares**2 if self.squares else 1.0

    @property
    def outcome_sizes(self) -> np.ndarray:
        """The usual weight of a row with 0, and of one with 1. They differ where one kind was down-sampled."""
        return (self.outcome_weights + 1e-9) / (self.outcome_rows + 1e-9)


class Coefficients(NamedTuple):
    """Each field has the sums of c^0 to c^4 times something. Those of several batches merge."""

    by_weight: np.ndarray  # (5, 5): a row for each of the powers v^0 to v^4 of the sampling weight.
    observed_weight: np.ndarray  # These two are kept for a yes/no outcome, up to c^2.
    event_weight: np.ndarray

    def less_one(self) -> Self:
        """The same sums for c - 1, the coefficients of a gain over current practice."""
        binomial = np.array([[comb(p, j) * (-1.0) ** (p - j) for j in range(_POWERS)] for p in range(_POWERS)])
        return type(self)(*(sums @ binomial.T for sums in self))

    def power(self, p: int) -> float:
        """The sum of c^p over the rows, each counted as far as its sampling weight lets it count in that moment."""
        sums = self.by_weight
        return float(sums[p, p] / sums[p, 0] * sums[0, 0]) if sums[p, 0] else 0.0

    @property
    def event_rate(self) -> float:
        """The rate of the outcome, with each row weighted by c^2, its part in the variance."""
        if self.observed_weight[2] <= 0:
            return 0.5
        return float(np.clip(self.event_weight[2] / self.observed_weight[2], 0, 1))


class ErrorSums(NamedTuple):
    """What the margins need of a tally's rows. Policies go by their position. Those of several batches merge."""

    residuals: Residuals
    coefficients: tuple[Coefficients, ...]
    clusters: ClusterSums | None

    @classmethod
    def of(cls, rows: ScoredRows, coefficients: list[np.ndarray]) -> Self:
        weight = None if is_broadcast(rows.weight) else rows.weight
        observed, events = rows.events or (weight, None)
        clusters = None
        if rows.cluster is not None:
            # A policy's coefficients go by its position as text, and a pair of names is their product.
            terms = {"weight": rows.weight, "residual": rows.weight * rows.residual}
            terms |= {f"{policy}": rows.weight * one for policy, one in enumerate(coefficients)}
            products = {(name, name): values**2 for name, values in terms.items()}
            products |= {(name, "weight"): rows.weight * terms[name] for name in map(str, range(len(coefficients)))}
            clusters = ClusterSums.of(terms | products, rows.cluster)
        return cls(
            _residual_sums(rows.residual, weight, observed, events),
            tuple(_coefficient_sums(one, weight, observed, events) for one in coefficients),
            clusters,
        )

    def variance_shares(self, policy: int | None, *, of_gain: bool) -> tuple[float, float]:
        """The sum and the sum of squares of the units' variances, were a row's residual of variance 1."""
        if self.clusters is None:
            sums = self.of_estimate(policy, of_gain=of_gain)
            return sums.by_weight[2, 2], sums.by_weight[4, 4]
        column = self.clusters.column
        name = "weight" if policy is None else str(policy)
        total = column(name)
        squares = column((name, name))
        if of_gain:
            total = total - column("weight")
            squares = squares - 2 * column((name, "weight")) + column(("weight", "weight"))
        pairs = np.sum(column("weight") ** 2 - column(("weight", "weight"))) * self.residuals.variance
        together = np.sum(column("residual") ** 2 - column(("residual", "residual")))
        correlation = np.clip(together / pairs, 0, 1) if pairs > 0 else 0.0
        variances = correlation * total**2 + (1 - correlation) * squares
        return variances.sum(), variances @ variances

    def of_estimate(self, policy: int | None, *, of_gain: bool) -> Coefficients:
        """None is current practice, whose coefficients are 1."""
        if policy is None:
            return Coefficients(*(sums[..., :1].repeat(_POWERS, axis=-1) for sums in self.coefficients[0]))
        return self.coefficients[policy].less_one() if of_gain else self.coefficients[policy]


def _residual_sums(
    residual: np.ndarray, weight: np.ndarray | None, observed: np.ndarray | None, events: np.ndarray | None
) -> Residuals:
    """Here and below, `dot` lets other threads run, which `@` does not."""
    rows = len(residual) if weight is None else int(np.count_nonzero(weight))
    scaled = residual if weight is None else weight * residual
    squares = scaled * scaled
    total = scaled.dot(scaled)
    outcome_rows = outcome_weights = np.zeros(2)
    if events is not None:
        ones = np.array([np.count_nonzero(events != 0), events.sum()])
        seen = np.array([rows, rows] if observed is None else [np.count_nonzero(observed), observed.sum()])
        outcome_rows, outcome_weights = np.column_stack([seen - ones, ones])
    return Residuals(
        rows=rows,
        weight=rows if weight is None else weight.sum(),
        squared_weight=rows if weight is None else weight.dot(weight),
        spread=total if weight is None else scaled.dot(residual),
        squares=total,
        cubes=squares.dot(scaled),
        fourth_powers=squares.dot(squares),
        outcome_rows=outcome_rows,
        outcome_weights=outcome_weights,
    )


def _coefficient_sums(
    values: np.ndarray, weight: np.ndarray | None, observed: np.ndarray | None, events: np.ndarray | None
) -> Coefficients:
    squares = values * values

    def times(factor: np.ndarray) -> np.ndarray:
        scaled = factor * squares
        return np.array(
            [factor.sum(), factor.dot(values), factor.dot(squares), scaled.dot(values), scaled.dot(squares)]
        )

    def up_to_squares(factor: np.ndarray) -> np.ndarray:
        return np.array([factor.sum(), factor.dot(values), factor.dot(squares), 0, 0])

    if weight is None:
        plain = np.array([len(values), values.sum(), values.dot(values), squares.dot(values), squares.dot(squares)])
        by_weight = np.tile(plain, (_POWERS, 1))
    else:
        plain = times(1.0 * (weight > 0))
        by_weight = np.array([plain, *(times(weight**p) for p in range(1, _POWERS))])
    of_events = np.zeros(_POWERS) if events is None else up_to_squares(events)
    return Coefficients(by_weight, plain if observed is None else up_to_squares(observed), of_events)
