"""What a result says of a time to an event: its counts, and each action's adjusted curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import Moments
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.sample import Sample
from logged_bandits.report.charts import Axis
from logged_bandits.survival.censoring import curve_times
from logged_bandits.survival.endings import CENSORED, COMPETING, EVENT
from logged_bandits.survival.estimates import FollowUpFit
from logged_bandits.survival.follow_up import Measure, follow_up_of

MOST_CURVES = 8


@dataclass(frozen=True, kw_only=True)
class SurvivalCurve:
    free: list[Estimate]  # The share without the event, had all cases got the action.
    at_risk: list[int]
    at_risk_at_marks: list[int]


@dataclass(frozen=True, kw_only=True)
class CohortFacts:
    entry: str | None
    late_entries: int
    spells: int | None
    treated_at: str | None
    grace: float | None
    treated: str | None
    starts: dict[str, int] | None


@dataclass(frozen=True, kw_only=True)
class FollowUpFacts:
    event: str
    horizon: float
    measure: Measure
    event_labels: list[str]
    censored_labels: list[str]
    competing_labels: list[str]
    events: dict[str, int]
    competing_events: dict[str, int]
    times: list[float]
    marks: list[float]  # Round times, for the axis.
    curves: dict[str, SurvivalCurve]
    cohort: CohortFacts | None


def follow_up_facts(
    modelled: ModelledLog, event: str, cohort: CohortFacts | None, *, has_limits: bool
) -> FollowUpFacts:
    log = modelled.log
    counts = log.census.of_outcomes
    follow_up = follow_up_of(log.sample)
    times, grace = curve_times(follow_up.horizon).tolist(), cohort.grace if cohort else None
    marks = [tick for tick, _ in Axis.between(0, follow_up.horizon).ticks]
    curves = {
        label: SurvivalCurve(
            free=[one if has_limits else one.without_limits() for one in free],
            at_risk=[_at_risk(log.sample, log.actions.index(label), time, grace) for time in times],
            at_risk_at_marks=[_at_risk(log.sample, log.actions.index(label), time, grace) for time in marks],
        )
        for label, free in adjusted_curves(modelled, times).free.items()
    }
    return FollowUpFacts(
        event=event,
        horizon=follow_up.horizon,
        measure=follow_up.measure,
        event_labels=counts.names(EVENT),
        censored_labels=counts.names(CENSORED),
        competing_labels=counts.names(COMPETING),
        events=counts.rows(EVENT, log.actions),
        competing_events=counts.rows(COMPETING, log.actions),
        times=times,
        marks=marks,
        curves=curves,
        cohort=cohort,
    )


class AdjustedCurves(NamedTuple):
    times: Sequence[float]  # The last is the horizon.
    free: dict[str, list[Estimate]]
    moments: Moments  # Of the points, as risks by label and position, beside the rows' weights by `None`.


def adjusted_curves(modelled: ModelledLog, times: Sequence[float]) -> AdjustedCurves:
    """The commonest actions' curves, on the rows in memory. Each point is doubly robust, with a pointwise interval."""
    log = modelled.log
    evidence = modelled.evidence
    follow_up = follow_up_of(log.sample)
    rows = log.census.observed_rows
    shown = sorted(action for action in np.argsort(-rows, kind="stable")[:MOST_CURVES].tolist() if rows[action])
    further = modelled.further_fit
    assert further is not None
    estimates = cast(FollowUpFit, further.corrector).estimates(log, further.plan.folds(log), shown, times[:-1])
    expected = estimates.risks[EVENT].expected
    if follow_up.measure == "survival" and evidence.predicted is not None:
        # With the outcome model's risks at the horizon, a curve ends at its action's value.
        expected *= ((1 - evidence.predicted[:, shown]) / expected[:, :, -1].clip(min=1e-300))[:, :, None]

    def of_every_action(of_shown: np.ndarray) -> np.ndarray:
        found = np.ones(evidence.supported.shape, of_shown.dtype)
        found[:, shown] = of_shown
        return found

    # The curves are of the risk. Its bias is measured at the horizon alone, where it is largest.
    nearby = -evidence.nearby if follow_up.measure == "survival" and evidence.nearby is not None else None
    points: dict[str, list[Estimate]] = {log.actions[action]: [] for action in shown}
    scores: dict[tuple[str, int] | None, np.ndarray] = {None: evidence.sample.weight}
    for at in range(len(estimates.times)):
        risk = estimates.risk(log, modelled.nuisances.response, EVENT, at)
        kind = risk.outcome_type
        supported = modelled.nuisances.logging.supported
        supported = supported & evidence.carrying.reached if evidence.carrying else supported
        if kind.correction:
            followable = of_every_action(kind.correction.observable)
            kind = replace(kind, correction=kind.correction._replace(observable=followable))
            supported = supported & followable
        predicted = np.where(np.isin(np.arange(len(rows)), shown), of_every_action(risk.predicted), 0)
        risk = replace(risk, predicted=predicted, outcome_type=kind, nearby=nearby)
        own = replace(evidence, supported=supported).about(risk)
        for action in shown:
            terms = own.terms(action)
            scores[log.actions[action], at] = terms.scores * evidence.sample.weight
            points[log.actions[action]].append((-own.intervals(Tally.of(own.scored, [terms])).value(0)).moved(1))
    return AdjustedCurves(times, points, Moments.of(scores, evidence.cluster))


def _at_risk(sample: Sample, action: int, time: float, grace: float | None) -> int:
    """Within a grace period, a case that has not started counts under both strategies."""
    follow_up = follow_up_of(sample)
    follows = sample.action == action
    if follow_up.strategies and follow_up.treated_at is not None and grace is not None and time < grace:
        follows = (action == follow_up.strategies.treated) | ~(follow_up.treated_at <= time)
    entered = True if follow_up.entry is None else (follow_up.entry < time) | (follow_up.entry == 0)
    return int(np.sum(follows & entered & (follow_up.time >= time)))
