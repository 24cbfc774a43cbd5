"""The figures that reviewers ask for: ratios of risks and of hazards, median times, and E-values."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Self

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z, UNKNOWN, Estimate
from logged_bandits.base.moments import Statistic
from logged_bandits.effects.averages import AverageEffects
from logged_bandits.effects.ratios import Contrast, ratio
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.survival.censoring import quantiles_of
from logged_bandits.survival.curves import AdjustedCurves, FollowUpFacts, adjusted_curves
from logged_bandits.survival.endings import EVENT, RISK
from logged_bandits.survival.follow_up import follow_up_of

_POINTS = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class EventFigures:
    """The fields are keys of result.json. They go by label, and are empty without an event."""

    risk_ratios: dict[str, Estimate] = field(default_factory=dict)
    hazard_ratios: dict[str, Estimate] = field(default_factory=dict)
    median_times: dict[str, Estimate] = field(default_factory=dict)
    e_values: dict[str, float | None] = field(default_factory=dict)
    e_values_of_limits: dict[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, modelled: ModelledLog, facts: FollowUpFacts, averages: AverageEffects, reference: str) -> Self:
        follow_up = follow_up_of(modelled.log.sample)
        event_times = np.sort(follow_up.time[follow_up.ended_in(EVENT)])
        # Most events may fall between two points of the drawn curves, so these have points where the events are.
        curves = adjusted_curves(modelled, np.union1d(quantiles_of(event_times, _POINTS), facts.horizon).tolist())
        if facts.measure == "survival":
            risks = risks_of_survival(averages.action_values, averages.average_effects, reference)
        else:
            of_risk = averages.other_effects[RISK]
            risks = _contrasts(of_risk.action_values, of_risk.average_effects, reference)
        hazards = {
            label: _hazard_ratio(curves, label, reference, one.difference)
            if averages.unsupported_shares[label] <= MOST_UNSUPPORTED_SHARE
            and facts.events[label]
            and facts.events[reference]
            else UNKNOWN
            for label, one in risks.items()
        }
        medians = {label: _median(curves.times, free, event_times) for label, free in curves.free.items()}
        if averages.no_verdict_reason:
            medians = {label: one.without_limits() for label, one in medians.items()}
        return replace(cls.of_risks(risks), hazard_ratios=hazards, median_times=medians)

    @classmethod
    def of_risks(cls, risks: Mapping[str, Contrast]) -> Self:
        """Without curves."""
        ratios = {label: ratio(one) for label, one in risks.items()}
        return cls(
            risk_ratios=ratios,
            e_values={label: e_value(one.value) for label, one in ratios.items()},
            e_values_of_limits={label: _e_value_of_limit(one) for label, one in ratios.items()},
        )


def risks_of_survival(
    values: Mapping[str, Estimate], effects: Mapping[str, Estimate], reference: str
) -> dict[str, Contrast]:
    risks = {label: (-one).moved(1) for label, one in values.items()}
    return _contrasts(risks, {label: -one for label, one in effects.items()}, reference)


def _contrasts(values: Mapping[str, Estimate], effects: Mapping[str, Estimate], reference: str) -> dict[str, Contrast]:
    return {label: Contrast(values[label], values[reference], effect) for label, effect in effects.items()}


def e_value(risk_ratio: float | None) -> float | None:
    """VanderWeele and Ding (2017)."""
    if not risk_ratio:
        return None
    size = max(risk_ratio, 1 / risk_ratio)
    return float(size + np.sqrt(size * (size - 1)))


def _e_value_of_limit(risk_ratio: Estimate) -> float | None:
    if risk_ratio.low is None:
        return None
    return e_value(float(np.clip(1, risk_ratio.low, np.inf if risk_ratio.high is None else risk_ratio.high)))


def _hazard_ratio(curves: AdjustedCurves, label: str, reference: str, risk_difference: Estimate) -> Estimate:
    """Mantel and Haenszel's, between the adjusted curves. If the hazards are proportional, it is their ratio.

    Its margins are as many standard errors as those of the risk difference, which allow for few events and for bias.
    """
    moments = curves.moments
    if not {label, reference} <= curves.free.keys() or risk_difference.value is None:
        return UNKNOWN

    def risks(name: str) -> list[Statistic]:
        points = [moments.mean((name, at)) / moments.mean(None) for at in range(len(curves.times))]
        return [points[0] * 0.0, *points]

    own, other = risks(label), risks(reference)
    tops, bottoms = [], []
    for (start, end), (other_start, other_end) in zip(pairwise(own), pairwise(other), strict=True):
        free, other_free = (start + end) * -0.5 + 1.0, (other_start + other_end) * -0.5 + 1.0
        if (both := free + other_free).value > 1e-9:
            tops.append((end - start) * other_free / both)
            bottoms.append((other_end - other_start) * free / both)
    top, bottom = reduce(add, tops), reduce(add, bottoms)
    if min(top.value, bottom.value) <= 0:
        return UNKNOWN
    found = top / bottom
    error, of_difference = moments.std_error(found), moments.std_error(own[-1] - other[-1])
    value, difference_error, low, high = np.array(astuple(risk_difference), float)
    if np.isnan(low + high) or not of_difference > 0:
        return Estimate(found.value, error, None, None)
    scale = min(of_difference, difference_error)  # The curves of a streamed log have only its sample's precision.
    below, above = np.maximum(np.array([value - low, high - value]) / scale, CRITICAL_Z) * error / found.value
    return Estimate(found.value, error, found.value * float(np.exp(-below)), found.value * float(np.exp(above)))


def _median(times: Sequence[float], free: Sequence[Estimate], event_times: np.ndarray) -> Estimate:
    """Where the curve and its band first fall to a half (Brookmeyer and Crowley 1982). None is beyond the horizon.

    Between two points, the curve falls at the events that lie between them.
    """
    passed = np.r_[0, np.searchsorted(event_times, times, "right")]

    def crossing(end: str) -> float | None:
        shares = np.array([1.0, *(getattr(one, end) for one in free)], float)
        if not (reached := np.flatnonzero(shares <= 0.5)).size:
            return None
        at = reached[0]
        between = event_times[passed[at - 1] : passed[at]]
        if not between.size or np.isnan(shares[at - 1]):
            return times[at - 1]
        return float(np.quantile(between, (shares[at - 1] - 0.5) / (shares[at - 1] - shares[at])))

    value, low, high = map(crossing, ("value", "low", "high"))
    if value is None:
        return UNKNOWN
    return Estimate(value, None if low is None or high is None else (high - low) / (2 * CRITICAL_Z), low, high)
