"""What the models of follow-up say of rows that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.carrying import TypicalGroup
from logged_bandits.nuisance.cross_fitting import Fold
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.outcome_types import Correction, FurtherOutcome, ObservedOutcome
from logged_bandits.nuisance.response import response_sample
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.regions import Gap
from logged_bandits.survival.censoring import (
    CHUNK_ROWS,
    LEAST_FOLLOWED,
    FollowUpModel,
    payoff_of_measure,
    payoff_of_risk,
)
from logged_bandits.survival.endings import CENSORED, COMPETING, COMPETING_EVENTS, EVENT, RISK
from logged_bandits.survival.follow_up import follow_up_of
from logged_bandits.survival.late_start import augmenting

_LAST_FEW = 5
_FEWEST_LOST = 30  # Cases that would still have been free of the event.


class Risks(NamedTuple):
    """The estimates for one kind of event. The last axis runs over some times."""

    corrected: np.ndarray  # (n, times) y*
    expected: np.ndarray  # (n, actions, times)
    augmentation: np.ndarray | None  # Likewise, for a treatment that could come late.


@dataclass(frozen=True, eq=False)
class FollowUpEstimates:
    times: np.ndarray  # The last is the horizon.
    corrected: np.ndarray  # (n,) y* of the log's measure.
    weight: np.ndarray  # (n,) one over the chance of having been followed as far; 0 for a censored row.
    followable: np.ndarray  # (n, actions, times) bool: could such a case be followed so far?
    risks: dict[int, Risks]  # By the kind of event.
    augmentation: np.ndarray | None  # (n, actions) of the log's measure.

    def correction(self, log: Log, shift: np.ndarray, at: int, augmentation: np.ndarray | None) -> Correction | None:
        """`at` is the position of a time among the `times`."""
        if not (log.census.of_outcomes.any_ended_in(CENSORED) or log.sample.needs_correction) and augmentation is None:
            return None
        return Correction(np.nan_to_num(shift), self.weight, self.followable[:, :, at], augmentation)

    def risk(self, log: Log, response: np.ndarray | None, ending: int, at: int) -> FurtherOutcome:
        """Whether that kind of event happened by that time, as an outcome."""
        risks = self.risks[ending]
        values = np.where(log.sample.observed, follow_up_of(log.sample).ended_in(ending, self.times[at]), np.nan)
        added = None if risks.augmentation is None else risks.augmentation[:, :, at]
        correction = self.correction(log, risks.corrected[:, at] - values, at, added)
        # The mean is only the guess for an action that the log does not know.
        kind = ObservedOutcome(range=(0.0, 1.0), mean=0.5, correction=correction).with_response(response)
        return FurtherOutcome(values=values, binary=True, predicted=risks.expected[:, :, at], outcome_type=kind)


@dataclass(frozen=True, eq=False)
class FollowUpFit:
    models: Sequence[FollowUpModel]  # Each fold's.
    gaps: Sequence[Gap]  # In the features and the action's indicators.
    typical: TypicalGroup | None  # Risks are predicted as if in this group, where effects are carried across groups.

    @classmethod
    def of(cls, log: Log, folds: Sequence[Fold], seed: int) -> Self:
        sample = log.adjusting
        models = distributed_map(
            lambda fold: FollowUpModel.fit(sample.take(fold.training), seed), list(folds), label="Modelling follow-up"
        )
        return cls(list(models), _regions_never_followed(sample), TypicalGroup.of(log))

    def added_to(self, nuisances: Nuisances, batch: Log, folds: Sequence[Fold]) -> Nuisances:
        found = self.estimates(batch, folds)
        endings = {RISK: EVENT} if follow_up_of(batch.sample).measure == "time" else {}
        endings |= {COMPETING_EVENTS: COMPETING} if batch.census.of_outcomes.any_ended_in(COMPETING) else {}
        return replace(
            nuisances,
            correction=found.correction(batch, found.corrected - batch.sample.outcome, -1, found.augmentation),
            derived={name: found.risk(batch, nuisances.response, ending, -1) for name, ending in endings.items()},
        )

    def estimates(
        self, log: Log, folds: Sequence[Fold], curves_of: Sequence[int] | None = None, earlier: Sequence[float] = ()
    ) -> FollowUpEstimates:
        """For every action at the horizon, or else for the actions in `curves_of` at some `earlier` times too."""
        sample = log.adjusting
        times = np.r_[earlier, follow_up_of(sample).horizon]
        actions = range(sample.n_actions) if curves_of is None else curves_of
        shape = len(sample), len(actions), len(times)
        endings = (EVENT, COMPETING) if curves_of is None else (EVENT,)
        augments = follow_up_of(sample).strategies is not None
        found = FollowUpEstimates(
            times=times,
            corrected=np.empty(len(sample)),
            weight=np.empty(len(sample)),
            followable=np.empty(shape, bool),
            risks={
                one: Risks(np.empty(shape[::2]), np.empty(shape), np.empty(shape) if augments else None)
                for one in endings
            },
            augmentation=np.empty(shape[:2]) if augments else None,
        )

        def fill(model: FollowUpModel, rows: np.ndarray) -> None:
            x = sample.x[rows]
            follow_up = follow_up_of(sample).take(rows)
            steps = model.steps
            logged = model.chances(x, sample.action[rows])
            found.corrected[rows] = model.corrected(follow_up, logged, payoff_of_measure(follow_up, steps))
            found.weight[rows] = model.completeness_weights(follow_up, logged)
            augmentation = augmenting(model, follow_up, x, sample.action[rows])
            if augmentation and found.augmentation is not None:
                found.augmentation[rows] = augmentation(payoff_of_measure(follow_up, steps))
            for ending, risks in found.risks.items():
                for place, time in enumerate(times):
                    payoff = payoff_of_risk(follow_up, steps, ending, time)
                    risks.corrected[rows, place] = model.corrected(follow_up, logged, payoff)
                    if augmentation and risks.augmentation is not None:
                        risks.augmentation[rows, :, place] = augmentation(payoff)
            at, paid = np.searchsorted(steps.ends, times), steps.share_passed(np.arange(len(steps)), times[:, None])
            for place, action in enumerate(actions):
                chances = model.chances(x, action)
                found.followable[rows, place] = ~chances.lacks_follow_up()[at].T
                chances = model.chances(self.typical.placing(x), action) if self.typical else chances
                for ending, risks in found.risks.items():
                    risks.expected[rows, place] = chances.risks(ending, paid).T

        jobs = []
        for model, fold in zip(self.models, folds, strict=True):
            scored = np.flatnonzero(fold.scored)
            jobs += [(model, scored[start : start + CHUNK_ROWS]) for start in range(0, len(scored), CHUNK_ROWS)]
        parallel_map(lambda job: fill(*job), jobs)
        for place, action in enumerate(actions if self.gaps else ()):
            x = response_sample(replace(sample, action=np.full(len(sample), action))).x
            found.followable[np.any([gap.covers(x) for gap in self.gaps], axis=0), place, -1] = False
        return found


def _regions_never_followed(sample: Sample) -> list[Gap]:
    """Where no case reached the horizon, because all were censored. A model would smooth over such an edge."""
    sample = sample.take(sample.observed)
    follow_up = follow_up_of(sample)
    if not follow_up.censored.any():
        return []
    ended = follow_up.ended_in(EVENT) | follow_up.ended_in(COMPETING)
    reached = replace(response_sample(sample), action=1 * (follow_up.time >= follow_up.horizon))

    def is_emptied_by_censoring(rows: np.ndarray) -> bool:
        """Rather than by events: the Kaplan-Meier curve still stands high when the last few cases are left."""
        in_order = ended[rows][np.argsort(follow_up.time[rows], kind="stable")]
        free = np.prod((1 - in_order / np.arange(len(in_order), 0, -1))[:-_LAST_FEW])
        return bool(free > max(LEAST_FOLLOWED, _FEWEST_LOST / len(in_order)))

    gaps = find_gaps(reached.take(~ended), None)
    return [gap for gap in gaps if gap.action == 1 and is_emptied_by_censoring(gap.covers(reached.x))]
