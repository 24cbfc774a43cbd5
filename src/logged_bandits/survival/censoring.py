"""Outcomes corrected for censoring, from models of the event, of competing events and of censoring itself.

With V_k the outcome expected of a case that enters step k, and G_k its chance of not having been censored by then,

    y* = V_0 + sum over the steps that it entered of (what is expected after the step - V_k) / G_k.

Its mean is the true outcome's if the models of the events, or that of censoring, are right (Robins and Rotnitzky).
With late entry, G_k is also the chance of having entered, and the sum is divided by the case's `entry_weight`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.survival.endings import COMPETING, EVENT
from logged_bandits.survival.follow_up import FollowUp, follow_up_of
from logged_bandits.survival.hazard import HazardModel, Histories, fit_hazard

LEAST_FOLLOWED = 0.02  # With a smaller chance of being followed, such cases practically never are.
CURVE_POINTS = 20
_EVENT_STEPS, _CENSORING_STEPS = 16, 10
CHUNK_ROWS = 8192
_CUT_SHORT = 3.0  # Standard errors.
_BRIEF = 0.01  # Of the horizon. For so long, nobody need have entered yet.


def curve_times(horizon: float) -> np.ndarray:
    return np.r_[horizon * np.arange(CURVE_POINTS) / CURVE_POINTS, horizon]


@dataclass(frozen=True, eq=False)
class Steps:
    """Step k holds the events after the end of step k - 1, up to its own end. Censorings at an end follow them."""

    ends: np.ndarray  # From 0 to the horizon.
    medians: np.ndarray  # Of the times of each step's events,
    means: np.ndarray  # and of those of the event of interest.
    event_times: np.ndarray  # The distinct ones, of any kind of event,
    hazards: np.ndarray  # and Nelson and Aalen's cumulative hazard before the first, and by each.

    @classmethod
    def of(cls, follow_up: FollowUp) -> Self:
        time = follow_up.time
        event = follow_up.ended_in(EVENT)
        ended = event | follow_up.ended_in(COMPETING)
        chosen = [quantiles_of(time[ended], _EVENT_STEPS), quantiles_of(time[follow_up.censored], _CENSORING_STEPS)]
        ends = np.unique(np.concatenate([curve_times(follow_up.horizon), *chosen]))
        middles = (ends + np.r_[0, ends[:-1]]) / 2
        step = np.searchsorted(ends, time)

        def typical(rows: np.ndarray, average: Callable[[np.ndarray], float]) -> np.ndarray:
            times = (time[rows & (step == one)] for one in range(len(ends)))
            return np.array([average(own) if len(own) else middle for own, middle in zip(times, middles, strict=True)])

        return cls(ends, typical(ended, np.median), typical(event, np.mean), *_nelson_aalen(follow_up, ended))

    def __len__(self) -> int:
        return len(self.ends)

    def last_entered(self, follow_up: FollowUp) -> np.ndarray:
        """(n,) A censored case counts as having passed its step if it outlasted half of that step's events."""
        step = np.searchsorted(self.ends, follow_up.time).clip(max=len(self) - 1)
        return step - (follow_up.censored & (follow_up.time < self.medians[step]))

    def first_at_risk(self, follow_up: FollowUp) -> np.ndarray:
        """(n,) Risk begins after the entry. That step counts by lot, with the share of its hazard that was left."""
        if follow_up.entry is None:
            return np.zeros(len(follow_up.time), int)
        step = np.searchsorted(self.ends, follow_up.entry)
        missed = self.share_passed(step.clip(max=len(self) - 1), follow_up.entry)
        return np.minimum(step + ((follow_up.entry > 0) & (follow_up.entry_draw < missed)), len(self))

    def share_passed(self, step: np.ndarray, time: np.ndarray | float) -> np.ndarray:
        """Of the hazard in those steps, by that time. A step without events goes by the clock."""

        def hazard(by: np.ndarray | float) -> np.ndarray:
            return self.hazards[np.searchsorted(self.event_times, by, "right")] + 1e-9 * by / self.ends[-1]

        start, end = np.r_[0, self.ends][step], self.ends[step]
        share = (hazard(time) - hazard(start)) / (hazard(end) - hazard(start)).clip(min=1e-300)
        return np.where(time >= end, 1.0, share.clip(0, 1))

    def span(self, follow_up: FollowUp) -> "Span":
        ended = follow_up.ended & (follow_up.time <= follow_up.horizon) & ~follow_up.never_at_risk
        first, last = self.first_at_risk(follow_up), self.last_entered(follow_up)
        # The events of those who came later in a step balance the time that the earlier ones are credited with.
        first = np.where(ended, np.minimum(first, last), first)
        return Span(np.where(follow_up.never_at_risk, last + 1, first), last, ended)

    def censorings(self, follow_up: FollowUp) -> Histories:
        span = self.span(follow_up)
        return span.histories(follow_up.censored & (span.last < len(self) - 1), span.ended)


class Span(NamedTuple):
    """(n,) each: the steps in which a case was at risk."""

    first: np.ndarray
    last: np.ndarray
    ended: np.ndarray  # Whether the last had an event of any kind.

    def histories(self, happened: np.ndarray, earlier: np.ndarray | bool = False) -> Histories:
        """Of what `happened` in the last step, among the cases without an `earlier` kind of ending in it."""
        return Histories(self.last + ~(happened | earlier), happened, self.first)


def _nelson_aalen(follow_up: FollowUp, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = ~follow_up.never_at_risk
    times, events = np.unique(follow_up.time[ended & seen], return_counts=True)
    entry = np.zeros(len(seen)) if follow_up.entry is None else follow_up.entry
    entered = np.maximum(np.searchsorted(np.sort(entry[seen]), times), np.sum(entry == 0))
    return times, np.r_[0, np.cumsum(events / (entered - np.searchsorted(np.sort(follow_up.time[seen]), times)))]


def quantiles_of(times: np.ndarray, count: int) -> np.ndarray:
    """Every time, if they are few. Otherwise some, among which is any that many rows share."""
    distinct = np.unique(times)
    if len(distinct) <= 2 * count:
        return distinct
    return np.quantile(times, np.arange(1, count + 1) / count, method="inverted_cdf")


class Payoff(NamedTuple):
    """An outcome, by how follow-up ends."""

    of_event: np.ndarray | float  # (steps,) as is the next.
    of_competing: np.ndarray | float
    of_neither: float
    of_rows: np.ndarray  # (n,) exact, with a censored case taken to have had neither.


def payoff_of_measure(follow_up: FollowUp, steps: Steps) -> Payoff:
    if follow_up.measure == "survival":
        return Payoff(0.0, 1.0, 1.0, follow_up.outcome)
    return Payoff(steps.means, follow_up.horizon, follow_up.horizon, follow_up.outcome)


def payoff_of_risk(follow_up: FollowUp, steps: Steps, ending: int, by: float) -> Payoff:
    """1 for that kind of event by that time."""
    paid = steps.share_passed(np.arange(len(steps)), by)
    return Payoff(paid * (ending == EVENT), paid * (ending == COMPETING), 0.0, 1.0 * follow_up.ended_in(ending, by))


@dataclass(frozen=True, eq=False)
class Chances:
    """(steps, n) for some cases, each under one action."""

    event: np.ndarray  # In the step, for a case that enters it,
    competing: np.ndarray  # as is this.
    followed: np.ndarray  # Of not having been censored before the step, and of having entered.
    watched: np.ndarray  # The same, as support is judged.

    @cached_property
    def passing(self) -> np.ndarray:
        return 1 - self.event - self.competing

    @cached_property
    def entering(self) -> np.ndarray:
        """The chance of no event of any kind before the step."""
        return _products_before(self.passing)

    def risks(self, ending: int, paid: np.ndarray) -> np.ndarray:
        """(times, n) the cumulative incidence of that kind of event, from each step's `share_passed` by each time."""
        return paid @ (self.entering * (self.event if ending == EVENT else self.competing))

    def lacks_follow_up(self) -> np.ndarray:
        """By each step: may the case still be event-free, with practically no chance of still being followed?"""
        lacking = (self.watched < LEAST_FOLLOWED) & (self.entering > LEAST_FOLLOWED)
        return np.logical_or.accumulate(lacking, axis=0)

    def expected(self, payoff: Payoff) -> np.ndarray:
        """(steps + 1, n) V."""
        steps = len(self.event)
        of_event, of_competing = (np.broadcast_to(one, steps) for one in (payoff.of_event, payoff.of_competing))
        found = np.full((steps + 1, self.event.shape[1]), payoff.of_neither, float)
        for step in reversed(range(steps)):
            found[step] = self.event[step] * of_event[step] + self.competing[step] * of_competing[step]
            found[step] += self.passing[step] * found[step + 1]
        return found

    def corrected(self, payoff: Payoff, span: Span, entry_weight: np.ndarray | float) -> np.ndarray:
        """(n,) y*"""
        expected, step = self.expected(payoff), np.arange(len(self.event))[:, None]
        seen = np.where(span.ended & (span.last == step), payoff.of_rows, expected[1:])
        surprise = ((span.first <= step) & (step <= span.last)) * (seen - expected[:-1])
        return expected[0] + np.sum(surprise / self.followed.clip(min=LEAST_FOLLOWED), axis=0) / entry_weight


def _products_before(factors: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones(factors.shape[1]), factors[:-1].cumprod(axis=0)])


@dataclass(frozen=True, eq=False)
class FollowUpModel:
    steps: Steps
    event: HazardModel
    competing: HazardModel  # Among the cases without the event in the step,
    censoring: HazardModel  # and this among those without either.
    entry: HazardModel | None = None  # Of entering, in the population at time 0.
    begins_late: np.ndarray | None = None  # (k,) bool: whether nobody with that action was at risk at first.

    @classmethod
    def fit(cls, sample: Sample, seed: int) -> Self:
        sample = sample.take(sample.observed)
        follow_up = follow_up_of(sample)
        steps = Steps.of(follow_up)
        span = steps.span(follow_up)
        event, competing = follow_up.ended_in(EVENT), follow_up.ended_in(COMPETING)
        histories = span.histories(event), span.histories(competing, event), steps.censorings(follow_up)
        of_event, of_competing, of_censoring = (fit_hazard(sample, one, len(steps), seed) for one in histories)
        model = cls(steps, of_event, of_competing, of_censoring)
        if follow_up.entry is None or follow_up.entry_weight is None:
            return model
        first = steps.first_at_risk(follow_up)
        entry = fit_hazard(sample, Histories(first, first < len(steps)), len(steps), seed)
        early = np.bincount(sample.action, follow_up.entry <= _BRIEF * follow_up.horizon, sample.n_actions)
        return replace(model, entry=entry, begins_late=early == 0)

    def chances(self, x: np.ndarray, action: np.ndarray | int) -> Chances:
        actions = np.broadcast_to(action, len(x))
        event, competing = (-np.expm1(-model.rates(x, actions)) for model in (self.event, self.competing))
        followed = watched = _products_before(np.exp(-self.censoring.rates(x, actions)))
        if self.entry and self.begins_late is not None:
            outside = np.exp(-self.entry.rates(x, actions))
            entering = _products_before(outside) * (1 - outside)
            followed = followed * np.cumsum(entering / followed.clip(min=1e-12), axis=0)  # Censoring follows the entry.
            # Where cases trickle in from time 0, hardly any is at risk in the first moments.
            early = int(np.searchsorted(self.steps.ends, curve_times(self.steps.ends[-1])[1]))
            watched = np.vstack([followed[[early] * early] * ~self.begins_late[actions], followed[early:]])
        return Chances(event, (1 - event) * competing, followed, watched)

    def corrected(self, follow_up: FollowUp, chances: Chances, payoff: Payoff) -> np.ndarray:
        """(n,) y*, from the chances under the logged actions."""
        weight = 1.0 if follow_up.entry_weight is None else follow_up.entry_weight
        return np.where(np.isnan(follow_up.time), np.nan, chances.corrected(payoff, self.steps.span(follow_up), weight))

    def completeness_weights(self, follow_up: FollowUp, chances: Chances) -> np.ndarray:
        """(n,) by which the cases whose outcome was seen stand for all."""
        first, last, _ = self.steps.span(follow_up)
        weight = (~follow_up.censored & (first <= last)) / chances.followed[last, np.arange(len(last))].clip(
            min=LEAST_FOLLOWED
        )
        return weight if follow_up.entry_weight is None else weight / follow_up.entry_weight


class CensoredOutcomes(FollowUp):
    """The `OutcomeHistory` of a time to an event."""

    def corrected(self, sample: Sample, seed: int) -> Sample:
        """The sample with the corrected outcome y* in place of the observed one."""
        model = FollowUpModel.fit(sample, seed)
        outcome = np.empty(len(sample))
        for start in range(0, len(sample), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            follow_up = self.take(rows)
            chances = model.chances(sample.x[rows], sample.action[rows])
            outcome[rows] = model.corrected(follow_up, chances, payoff_of_measure(follow_up, model.steps))
        return replace(sample, outcome=outcome, binary=False, history=None)

    def growth_of(self, other: Sample, predicted: np.ndarray) -> int:
        residual = other.outcome - predicted[other.logged]
        counts_absence = other.binary and np.nanmean(other.outcome) > 0.5
        residual = -residual if counts_absence else residual
        # Among the cases without an event. Growth beyond the horizon counts too, since nothing corrects for it.
        free = other.observed & (self.censored | (self.time >= self.horizon))
        entry = 0.0 if self.entry is None else self.entry
        lengths = self.time.clip(max=self.horizon) - entry, self.time - entry
        if any(_rises_with(residual, length, other, free) for length in lengths):
            return 1
        # Those cases would also show less of a harm that brings the event on, so leaving has a test of its own.
        seen = other.observed & ~np.isnan(self.time)
        return -1 if self.censored.any() and _rises_with(residual, self._leaving(other), other, seen) else 0

    def _leaving(self, sample: Sample) -> np.ndarray:
        """(n,) whether the case was censored, less the hazard of that while it was at risk."""
        rows = ~np.isnan(self.time)
        follow_up, sample = self.take(rows), sample.take(rows)
        steps = Steps.of(follow_up)
        survived, happened, first = histories = steps.censorings(follow_up).at_risk_from_first()
        hazards = -np.expm1(-fit_hazard(sample, histories, len(steps), 0).rates(sample.x, sample.action))
        step, found = np.arange(len(steps))[:, None], np.zeros(len(rows))
        found[rows] = happened - np.sum(hazards, axis=0, where=(first <= step) & (step < survived + happened))
        return found


def _rises_with(first: np.ndarray, second: np.ndarray, sample: Sample, rows: np.ndarray) -> bool:
    """Clearly, in those rows and within the actions."""
    action, unit = sample.action[rows], np.unique(sample.group[rows], return_inverse=True)[1]

    def centred(values: np.ndarray) -> np.ndarray:
        return values[rows] - (np.bincount(action, values[rows]) / np.bincount(action).clip(min=1))[action]

    sums = np.bincount(unit, centred(first) * centred(second)) if rows.any() else np.zeros(1)
    return bool(sums.sum() > _CUT_SHORT * np.sqrt(sums @ sums) + 1e-9)
