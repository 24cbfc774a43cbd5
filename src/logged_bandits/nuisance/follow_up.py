"""What the models of follow-up say of rows that they were not fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.logs.follow_up import COMPETING, EVENT
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.censoring import (
    CHUNK_ROWS,
    LEAST_FOLLOWED,
    FollowUpModel,
    curve_times,
    payoff_of_measure,
    payoff_of_risk,
)
from logged_bandits.nuisance.fold_plans import Fold
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import parallel_map


class Risks(NamedTuple):
    """Of one kind of event. The last axis runs over some times."""

    corrected: np.ndarray  # (n, times) y*
    expected: np.ndarray  # (n, actions, times)


@dataclass(frozen=True, eq=False)
class FollowUpEstimates:
    times: np.ndarray  # The last is the horizon.
    corrected: np.ndarray  # (n,) y* of the log's measure.
    weight: np.ndarray  # (n,) one over the chance of having been followed as far; 0 for a censored row.
    followable: np.ndarray  # (n, actions, times) bool: could such a case be followed so far?
    risks: dict[int, Risks]  # By the kind of event.


@dataclass(frozen=True, eq=False)
class FollowUpFit:
    models: Sequence[FollowUpModel]  # Each fold's.

    @classmethod
    def of(cls, log: Log, folds: Sequence[Fold], seed: int) -> Self:
        sample = log.adjusting
        return cls(
            list(
                distributed_map(
                    lambda fold: FollowUpModel.fit(sample.take(fold.training), seed),
                    list(folds),
                    label="Modelling the follow-up",
                )
            )
        )

    def estimates(self, log: Log, folds: Sequence[Fold], curves_of: Sequence[int] | None = None) -> FollowUpEstimates:
        """For every action at the horizon, or else for the actions in `curves_of` at all of the `curve_times`."""
        sample = log.adjusting
        assert sample.follow_up is not None
        horizon = sample.follow_up.horizon
        times = np.array([horizon]) if curves_of is None else curve_times(horizon)
        actions = range(sample.n_actions) if curves_of is None else curves_of
        shape = len(sample), len(actions), len(times)
        endings = (EVENT, COMPETING) if curves_of is None else (EVENT,)
        found = FollowUpEstimates(
            times=times,
            corrected=np.empty(len(sample)),
            weight=np.empty(len(sample)),
            followable=np.empty(shape, bool),
            risks={ending: Risks(np.empty(shape[::2]), np.empty(shape)) for ending in endings},
        )
        parallel_map(lambda job: _fill(found, sample, *job, actions), self._jobs(folds))
        return found

    def _jobs(self, folds: Sequence[Fold]) -> Iterator[tuple[FollowUpModel, np.ndarray]]:
        for model, fold in zip(self.models, folds, strict=True):
            rows = np.flatnonzero(fold.scored)
            yield from ((model, rows[start : start + CHUNK_ROWS]) for start in range(0, len(rows), CHUNK_ROWS))


def _fill(
    found: FollowUpEstimates,
    sample: Sample,
    model: FollowUpModel,
    rows: np.ndarray,
    actions: Sequence[int],
) -> None:
    assert sample.follow_up is not None
    x = sample.x[rows]
    follow_up = sample.follow_up.take(rows)
    steps = model.steps
    logged = model.chances(x, sample.action[rows])
    found.corrected[rows] = model.corrected(follow_up, logged, payoff_of_measure(follow_up, steps))
    followed = logged.followed[steps.last_entered(follow_up), np.arange(len(rows))]
    found.weight[rows] = ~follow_up.censored / followed.clip(min=LEAST_FOLLOWED)
    for ending, risks in found.risks.items():
        for place, time in enumerate(found.times):
            risks.corrected[rows, place] = model.corrected(
                follow_up, logged, payoff_of_risk(follow_up, steps, ending, time)
            )
    at = np.searchsorted(steps.ends, found.times)
    for place, action in enumerate(actions):
        chances = model.chances(x, action)
        found.followable[rows, place] = ~chances.lacks_follow_up()[at].T
        for ending, risks in found.risks.items():
            risks.expected[rows, place] = chances.risks(ending)[at].T
