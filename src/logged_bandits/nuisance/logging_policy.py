"""What a log shows about how its actions were chosen. No outcome is read here."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.logs.log import Log
from logged_bandits.nuisance.support import propensity_floor, shown_floors
from logged_bandits.policies.regions import Gap


@dataclass(frozen=True, eq=False)
class LoggingPolicy:
    propensity: np.ndarray  # (n,) of the logged action: as recorded, or estimated and floored.
    estimated: np.ndarray | None  # (n, k) before the floor, if they were not recorded.
    supported: np.ndarray  # (n, k) bool: positivity, that is, do such cases get this action in the log?
    gaps: list[Gap]
    floored_rows: int
    comparable: np.ndarray | None = None  # See `Log.comparable`.
    floors: np.ndarray | None = None  # (k,) of the estimated propensities.

    @classmethod
    def of(cls, log: Log, gaps: list[Gap], estimated: np.ndarray | None, floors: np.ndarray | None) -> Self:
        """For any rows of a log, from its gaps and, if none are recorded, these rows' estimated propensities.

        A batch is given the `floors` that the rows in memory showed.
        """
        sample = log.sample
        supported = _possible(log)
        x = log.with_time.x if gaps else sample.x
        supported = supported.copy() if gaps else supported
        for gap in gaps:
            supported[gap.covers(x), gap.action] = False
        if log.propensity is not None:
            return cls(log.propensity, None, supported, gaps, 0)
        assert estimated is not None
        # What the model spread over a gap belongs to the actions that were taken there.
        estimated = estimated * supported
        estimated /= estimated.sum(axis=1, keepdims=True).clip(min=1e-300)
        logged = estimated[sample.logged]
        if floors is None:
            floors = shown_floors(sample, estimated, log.census.cases)
        if log.roles.randomised:  # A small arm is still open to everyone.
            floors = np.minimum(floors, log.census.action_rows.clip(min=1) / log.census.cases / 10)
        comparable = log.comparable
        # That a small group never got an action is chance. Other groups' contrasts are carried to it.
        supported = (estimated >= floors) | (False if comparable is None else supported & ~comparable)
        floor = floors[sample.action]
        return cls(
            np.maximum(logged, floor), estimated, supported, gaps, int(np.sum(logged < floor)), comparable, floors
        )

    @property
    def judged(self) -> np.ndarray:
        """(n, k) bool: the action is supported, and can be compared within the row's group."""
        return self.supported if self.comparable is None else self.supported & self.comparable

    def gaps_for_new_cases(self, log: Log) -> list[Gap]:
        """A policy reads no time, so an action that was given up lacks support everywhere."""
        place = {column: place for place, column in enumerate(np.flatnonzero(log.policy_columns).tolist())}
        gaps = [
            Gap(gap.action, tuple(replace(one, column=place[one.column]) for one in gap.conditions))
            for gap in self.gaps
            if all(one.column in place for one in gap.conditions)
        ]
        if log.time is not None:
            latest = log.time >= np.quantile(log.time, 0.9)
            given_up = self.supported[latest].sum(axis=0) < 0.05 * log.sample.available[latest].sum(axis=0)
            gaps += [Gap(action, ()) for action in np.flatnonzero(given_up).tolist()]
        return gaps


def shows_every_propensity(log: Log) -> bool:
    """Whether all actions' propensities are recorded, follow from the recorded ones, or are evidently uniform."""
    if log.propensity is None or log.all_propensities is not None:
        return log.propensity is not None
    return np.allclose(log.propensity * log.sample.available.sum(axis=1), 1, atol=0.02)


def evident_propensities(log: Log) -> np.ndarray:
    if log.all_propensities is not None:
        return log.all_propensities
    return log.sample.available / log.sample.available.sum(axis=1, keepdims=True)


def thin_propensities(log: Log) -> np.ndarray | None:
    """(n, k) bool, where every action's propensity is known: is it so small that the log may lack such rows?"""
    lacks_some = log.recorded_propensities is None and len(log.actions) > 2
    if log.propensity is None or lacks_some or not log.space.compares_labels:
        return None
    floor = propensity_floor(len(log.actions))
    if log.recorded_propensities is None and floor <= log.propensity.min() <= log.propensity.max() <= 1 - floor:
        return np.broadcast_to(False, log.sample.available.shape)
    assert log.all_propensities is not None
    return log.all_propensities < floor


def _possible(log: Log) -> np.ndarray:
    """(n, k): available, logged somewhere, and not ruled out by the recorded propensities."""
    sample = log.sample
    logged_somewhere = log.census.action_rows > 0
    possible = sample.available if logged_somewhere.all() else sample.available & logged_somewhere
    if log.recorded_propensities is not None:
        possible = possible & (log.recorded_propensities > 0)
    if log.propensity is not None and log.propensity.max(initial=0) == 1:
        possible = possible & (log.propensity < 1)[:, None]
        possible[sample.logged] = True
    return possible
