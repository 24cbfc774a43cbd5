"""Outcomes corrected for censoring, from models of the event, of competing events and of censoring itself.

With V_k the outcome expected of a case that enters step k, and G_k its chance of not having been censored by then,

    y* = V_0 + sum over the steps that it entered of (what is expected after the step - V_k) / G_k.

Its mean is the true outcome's if the models of the events, or that of censoring, are right (Robins and Rotnitzky).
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


def curve_times(horizon: float) -> np.ndarray:
    return np.r_[horizon * np.arange(CURVE_POINTS) / CURVE_POINTS, horizon]


@dataclass(frozen=True, eq=False)
class Steps:
    """Step k holds the events after the end of step k - 1, up to its own end. Censorings at an end follow them."""

    ends: np.ndarray  # From 0 to the horizon.
    medians: np.ndarray  # Of the times of each step's events,
    means: np.ndarray  # and of those of the event of interest.

    @classmethod
    def of(cls, follow_up: FollowUp) -> Self:
        time = follow_up.time
        event = follow_up.ended_in(EVENT)
        ended = event | follow_up.ended_in(COMPETING)
        chosen = [_quantiles(time[ended], _EVENT_STEPS), _quantiles(time[follow_up.censored], _CENSORING_STEPS)]
        ends = np.unique(np.concatenate([curve_times(follow_up.horizon), *chosen]))
        middles = (ends + np.r_[0, ends[:-1]]) / 2
        step = np.searchsorted(ends, time)

        def typical(rows: np.ndarray, average: Callable[[np.ndarray], float]) -> np.ndarray:
            times = (time[rows & (step == one)] for one in range(len(ends)))
            return np.array([average(own) if len(own) else middle for own, middle in zip(times, middles, strict=True)])

        return cls(ends, typical(ended, np.median), typical(event, np.mean))

    def __len__(self) -> int:
        return len(self.ends)

    def last_entered(self, follow_up: FollowUp) -> np.ndarray:
        """(n,) A censored case counts as having passed its step if it outlasted half of that step's events."""
        step = np.searchsorted(self.ends, follow_up.time).clip(max=len(self) - 1)
        return step - (follow_up.censored & (follow_up.time < self.medians[step]))


def _quantiles(times: np.ndarray, count: int) -> np.ndarray:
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
    """1 for that kind of event by that time, which is the end of a step."""
    paid = 1.0 * (steps.ends <= by)
    return Payoff(paid * (ending == EVENT), paid * (ending == COMPETING), 0.0, 1.0 * follow_up.ended_in(ending, by))


@dataclass(frozen=True, eq=False)
class Chances:
    """(steps, n) for some cases, each under one action."""

    event: np.ndarray  # In the step, for a case that enters it,
    competing: np.ndarray  # as is this.
    followed: np.ndarray  # Of not having been censored before the step.

    @cached_property
    def passing(self) -> np.ndarray:
        return 1 - self.event - self.competing

    @cached_property
    def entering(self) -> np.ndarray:
        """The chance of no event of any kind before the step."""
        return _products_before(self.passing)

    def risks(self, ending: int) -> np.ndarray:
        """The cumulative incidence of that kind of event, by the end of each step."""
        return (self.entering * (self.event if ending == EVENT else self.competing)).cumsum(axis=0)

    def lacks_follow_up(self) -> np.ndarray:
        """By each step: may the case still be event-free, with practically no chance of still being followed?"""
        lacking = (self.followed < LEAST_FOLLOWED) & (self.entering > LEAST_FOLLOWED)
        return np.logical_or.accumulate(lacking, axis=0)

    def corrected(self, payoff: Payoff, last_step: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """(n,) y*. `ended` marks the rows whose last step had an event of any kind."""
        steps = len(self.event)
        of_event, of_competing = (np.broadcast_to(one, steps) for one in (payoff.of_event, payoff.of_competing))
        after = np.full(len(ended), payoff.of_neither)
        total = np.zeros(len(ended))
        for step in reversed(range(steps)):
            before = self.event[step] * of_event[step] + self.competing[step] * of_competing[step]
            before += self.passing[step] * after
            seen = np.where(ended & (last_step == step), payoff.of_rows, after)
            total += (last_step >= step) * (seen - before) / self.followed[step].clip(min=LEAST_FOLLOWED)
            after = before
        return after + total


def _products_before(factors: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones(factors.shape[1]), factors[:-1].cumprod(axis=0)])


@dataclass(frozen=True, eq=False)
class FollowUpModel:
    steps: Steps
    event: HazardModel
    competing: HazardModel  # Among the cases without the event in the step,
    censoring: HazardModel  # and this among those without either.

    @classmethod
    def fit(cls, sample: Sample, seed: int) -> Self:
        sample = sample.take(sample.observed)
        follow_up = follow_up_of(sample)
        steps = Steps.of(follow_up)
        last = steps.last_entered(follow_up)
        event, competing = follow_up.ended_in(EVENT), follow_up.ended_in(COMPETING)
        censored = follow_up.censored & (last < len(steps) - 1)
        histories = (
            Histories(last + ~event, event),
            Histories(last + ~(event | competing), competing),
            Histories(last + ~(event | competing | censored), censored),
        )
        return cls(steps, *(fit_hazard(sample, one, len(steps), seed) for one in histories))

    def chances(self, x: np.ndarray, action: np.ndarray | int) -> Chances:
        actions = np.broadcast_to(action, len(x))
        event, competing = (-np.expm1(-model.rates(x, actions)) for model in (self.event, self.competing))
        return Chances(event, (1 - event) * competing, _products_before(np.exp(-self.censoring.rates(x, actions))))

    def corrected(self, follow_up: FollowUp, chances: Chances, payoff: Payoff) -> np.ndarray:
        """(n,) y*, from the chances under the logged actions."""
        ended = follow_up.ended & (follow_up.time <= follow_up.horizon)
        found = chances.corrected(payoff, self.steps.last_entered(follow_up), ended)
        return np.where(np.isnan(follow_up.time), np.nan, found)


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

    def cuts_short(self, other: Sample, predicted: np.ndarray) -> bool:
        """Is another outcome censored too? Test whether it rises with follow-up among the cases without an event.

        A harm that makes patients leave would fall with follow-up, and is observed in full.
        """
        if not self.censored.any():
            return False
        rows = other.observed & (self.censored | (self.time >= self.horizon))
        action = other.action[rows]

        def within_actions(values: np.ndarray) -> np.ndarray:
            return values[rows] - (np.bincount(action, values[rows]) / np.bincount(action).clip(min=1))[action]

        residual = other.outcome - predicted[other.logged]
        counts_absence = other.binary and np.nanmean(other.outcome) > 0.5
        terms = within_actions(-residual if counts_absence else residual)
        terms *= within_actions(self.time.clip(max=self.horizon))
        sums = np.bincount(np.unique(other.group[rows], return_inverse=True)[1], terms)
        return bool(sums.sum() > _CUT_SHORT * np.sqrt(sums @ sums) + 1e-9)
