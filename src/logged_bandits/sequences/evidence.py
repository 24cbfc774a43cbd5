"""From the recursion's terms to the usual tallies and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.inference.estimators import EstimatorInputs
from logged_bandits.inference.intervals import Intervals, Verdict, verdict_of
from logged_bandits.inference.looks import Fixed
from logged_bandits.inference.tally import BASELINE, POLICY, Tally
from logged_bandits.inference.terms import Events, PolicyTerms, ScoredRows, Term, Uncovered
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import GUESS, MASS, VALUE, WEIGHT, Recursion, Regime
from logged_bandits.sequences.values import ValueModels
from logged_bandits.sequences.weights import MOST_FITTED_ROWS, Weights


class Limits(NamedTuple):
    """How far the weights are trusted."""

    steps: int  # From this position on, too few units follow the regime to show anything.
    weight: float  # The cap on a unit's weight.


class UnitTerms(NamedTuple):
    terms: np.ndarray  # (4, units) from each unit's first step on.
    residual: np.ndarray  # At its last step, which has the largest weights.
    heavy: np.ndarray  # The part of its value that comes from weight beyond the cap.

    @classmethod
    def of(cls, steps: Steps, weights: Weights, regime: Regime, models: ValueModels, limits: Limits) -> Self:
        recursion = Recursion(steps, weights, regime, models.expected(steps)).completed(limits.steps)
        terms = light = recursion.from_row[:, steps.first]
        if capped := weights.capped(steps, regime.ratios(steps.action, weights), limits.weight):
            light = replace(recursion, weights=capped).completed(limits.steps).from_row[:, steps.first]
        residual = recursion.residuals(steps.last) if models.of_actions else terms[VALUE] - terms[VALUE].mean()
        return cls(terms, residual, terms[VALUE] - light[VALUE])

    def take(self, units: np.ndarray) -> Self:
        return type(self)._make(values[..., units] for values in self)


def unit_tally(steps: Steps, regime: UnitTerms, baseline: UnitTerms) -> Tally:
    """A paired tally, with a term for each unit."""
    events = None
    if steps.binary:
        payoffs = steps.payoffs
        is_known = (steps.seen & ~payoffs.lost)[steps.last]
        earned = np.add.reduceat(np.nan_to_num(payoffs.reward) + payoffs.final, steps.first)
        events = Events(1.0 * is_known, 1.0 * (is_known & (earned > 0)))
    heavy = regime.heavy, baseline.heavy
    return paired_tally(regime.terms, baseline.terms, regime.residual, steps.range, events=events, heavy=heavy)


def paired_tally(
    one: np.ndarray,
    other: np.ndarray,
    residual: np.ndarray,
    ends: tuple[float, float],
    *,
    events: Events | None = None,
    cluster: np.ndarray | None = None,
    heavy: Sequence[np.ndarray | None] = (None, None),
) -> Tally:
    """Of two (4, n) arrays of terms."""
    zeros = np.zeros(len(residual))
    rows = ScoredRows(
        outcome=other[VALUE],
        residual=residual,
        weight=np.broadcast_to(1.0, len(residual)),
        cluster=cluster,
        outcome_range=ends,
        events=events,
        with_gaps=None,
        unobservable=None,
        nearby=None,
    )
    # The recursion has weighted the residuals already, so the weights serve only the margins.
    wholes = [
        PolicyTerms(
            EstimatorInputs(terms[WEIGHT], rows.outcome, terms[VALUE] - terms[GUESS], zeros, 1 - terms[MASS], *ends),
            Uncovered(mass=terms[MASS], guess=terms[GUESS], heavy=own_heavy),
        )
        for terms, own_heavy in zip((one, other), heavy, strict=True)
    ]
    return Tally.paired(rows, wholes, wholes, {"dr": [None, None]})


class _RegimeIntervals(Intervals):
    """The estimates drop the noise of the heaviest units. The limits are of the full weights, so they allow for the
    bias of that. The chance of leaving the log's support is itself estimated, so a worst case can overshoot the range.
    """

    def value(self, policy: int) -> Estimate:
        return _less(super().value(policy), self._heavy_noise(policy)).within(*self.outcome_range)

    def gain(self, critical: float = CRITICAL_Z, policy: int = 0) -> Estimate:
        span = self.outcome_range[1] - self.outcome_range[0]
        noise = self.sign * (self._heavy_noise(POLICY) - self._heavy_noise(BASELINE))
        return _less(super().gain(critical, policy), noise).within(-span, span)

    def _heavy_noise(self, policy: int) -> float:
        """Where the models are right, the heavy part averages 0. It is kept as far as it stands out from its error."""
        heavy = self.tally.mean(Term.HEAVY, policy)
        error = self.tally.moments.std_error(heavy)
        return float(error**2 / heavy.value if abs(heavy.value) > error else heavy.value)


def _less(estimate: Estimate, noise: float) -> Estimate:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return estimate
    value = estimate.value - noise
    return replace(estimate, value=value, low=min(estimate.low, value), high=max(estimate.high, value))


def intervals_of(tally: Tally, source: UnitSource, models: NuisanceModels, **changes: Any) -> Intervals:
    log, steps = source.held.log, source.held.steps
    is_estimated = steps.propensity is None or steps.has_losses
    of_fitted = min(2 * MOST_FITTED_ROWS / log.cases, 1.0)
    excess = log.census.cases / (of_fitted * models.propensity_rows(log.sample)) if log.may_be_confounded else 1.0
    intervals = _RegimeIntervals(
        tally=tally,
        estimator="dr",
        outcome_range=steps.range,
        sign=log.sign,
        binary=steps.binary,
        knows_every_propensity=False,
        estimates_propensities=is_estimated,
        copies=1.0,
        excess=max(excess, 1.0),
        kind=Fixed(),
    )
    return replace(intervals, **changes)


@dataclass(frozen=True, kw_only=True)
class RegimeEvidence:
    verdict: Verdict | None
    no_verdict_reason: str | None
    value: Estimate
    gain: Estimate
    unsupported_share: float
    effective_units: float

    @classmethod
    def of(cls, intervals: Intervals, obstacle: str | None, critical: float = CRITICAL_Z) -> Self:
        gain = intervals.gain(critical)
        lacking = 1.0 if gain.value is None else intervals.gain_without_support()
        return cls(
            verdict=None if obstacle else verdict_of(gain, lacking),
            no_verdict_reason=obstacle,
            value=intervals.value(POLICY),
            gain=gain,
            unsupported_share=intervals.tally.unsupported_share(POLICY) if intervals.tally.is_followed(POLICY) else 1.0,
            effective_units=intervals.tally.weights[POLICY].effective_rows,
        )
