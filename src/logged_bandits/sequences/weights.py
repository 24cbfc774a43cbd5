"""The chances of each row's action, and of its unit staying in sight. They are the same for every regime."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.hashing import draws
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import in_blocks
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import LEAST_RESPONSE
from logged_bandits.nuisance.support import shown_floors
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.sequences.design import Censoring, EventTimes
from logged_bandits.sequences.history import Stage
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.repeating import with_habits_of_states
from logged_bandits.sequences.steps import Steps, UnitFolds

MOST_FITTED_ROWS = 100_000  # In one fold. These models take more memory for each row than any others.


class Weights(NamedTuple):
    """For some rows, from models that were not fitted on their units. Each is (n,) unless it says otherwise."""

    propensity: np.ndarray  # Of the logged action.
    chances: np.ndarray  # (n, k) of every action, recorded or estimated,
    supported: np.ndarray  # and (n, k) whether such rows ever get it.
    seen: np.ndarray  # One over the chance that the row's reward was seen, or 0 if it was not,
    can_be_seen: np.ndarray  # and whether such rows' rewards ever are.
    stays: np.ndarray  # The same two for what follows the row.
    can_stay: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)._make(values[rows] for values in self)

    def capped(self, steps: Steps, ratios: np.ndarray, cap: float) -> Self | None:
        """Such that a unit's running product of weights and `ratios` is cut at the cap. None if none passes it."""
        factors = np.array([ratios * self.seen, self.stays])
        products = np.empty(factors.shape)
        for position, rows in enumerate(steps.at):
            products[:, rows] = factors[:, rows].cumprod(axis=0) * (products[1, rows - 1] if position else 1)
        if products.max() <= cap:
            return None
        of_seen, of_stays = cap / products.clip(cap, 1e300)
        before = np.where(steps.position > 0, np.roll(of_stays, 1), 1)
        return self._replace(seen=self.seen * of_seen / before, stays=self.stays * of_stays / of_seen)

    def without_later_losses(self) -> Self:
        return self._replace(stays=np.ones(len(self.stays)), can_stay=np.ones(len(self.stays), bool))


@dataclass(frozen=True, eq=False)
class _StageModels:
    """A model is None where it is not needed."""

    stage: Stage
    choice: Predictor | None
    seen: Predictor | None
    censoring: Censoring | None
    stays: dict[bool, Predictor]  # By whether the unit has finished, so that only its final outcome can be lost.

    @classmethod
    def of(
        cls, steps: Steps, stage: Stage, models: NuisanceModels, events: EventTimes | None, state_width: int
    ) -> Self:
        rows, payoffs = steps.rows_of(stage), steps.payoffs
        sample = steps.before_action(stage, rows)
        choice = seen = censoring = None
        if steps.chances is None:
            choice = models.fit_propensity(sample) if rows.size else Constant(np.zeros(steps.n_actions))
        if choice and rows.size and models.propensity_model is None:
            choice = with_habits_of_states(choice, sample, state_width)
        if events and not steps.seen[rows].all():
            censoring = events.fit_censoring(sample, payoffs.duration[rows], ~steps.seen[rows], models.seed)
        elif not steps.seen[rows].all():
            seen = models.fit_response(_of_keeping(sample, steps.seen[rows]))
        stays = {}
        for ends in (False, True):
            rows = steps.rows_of(stage, steps.seen & (payoffs.ends == ends))
            if payoffs.lost[rows].any():
                stays[ends] = models.fit_response(_of_keeping(steps.after_outcome(stage, rows), ~payoffs.lost[rows]))
        return cls(stage, choice, seen, censoring, stays)

    def fill(self, steps: Steps, scored: np.ndarray, chances: np.ndarray, kept: np.ndarray, lasts: np.ndarray) -> None:
        """Write the scored rows' (n, k) `chances`, their (2, n) chances of being `kept`, and whether a row `lasts`."""
        rows, payoffs = steps.rows_of(self.stage, scored), steps.payoffs
        if not rows.size:
            return
        sample = steps.before_action(self.stage, rows)
        if self.choice:
            chances[rows] = softmax(in_blocks(self.choice, sample.x), sample.available)
        if self.seen:
            kept[0, rows] = _chance_of_keeping(self.seen, sample)
            lasts[rows] = kept[0, rows] >= LEAST_RESPONSE
        if self.censoring:
            kept[0, rows] = self.censoring.followed(sample, payoffs.duration[rows])
            lasts[rows] = self.censoring.can_be_followed(sample, payoffs.ahead[rows])
        for ends, model in self.stays.items():
            if (rows := steps.rows_of(self.stage, scored & steps.seen & (payoffs.ends == ends))).size:
                kept[1, rows] = _chance_of_keeping(model, steps.after_outcome(self.stage, rows))


def _with_action(sample: Sample) -> np.ndarray:
    return np.column_stack([sample.x, sample.action[:, None] == np.arange(1, sample.n_actions)])


def _of_keeping(sample: Sample, kept: np.ndarray) -> Sample:
    return replace(sample, x=_with_action(sample), action=1 * kept, available=np.ones((len(sample), 2), bool))


def _chance_of_keeping(model: Predictor, sample: Sample) -> np.ndarray:
    return softmax(in_blocks(model, _with_action(sample)))[:, 1]


@dataclass(frozen=True, eq=False)
class WeightModels:
    """It holds no rows, and serves any batch."""

    folds: UnitFolds
    stages: list[Stage]
    fits: list[list[_StageModels]]  # By fold and stage.
    floors: np.ndarray | None = None  # (stages, k) the least modelled chances that count as support.

    @classmethod
    def of(cls, source: UnitSource, models: NuisanceModels) -> tuple[Self, Weights]:
        """And the weights of the units in memory."""
        steps, stages, events = source.held.steps, source.history.stages, source.design.events
        folds, state_width = UnitFolds.of(steps, models.effort, models.seed), source.history.step_column

        def fit(scored: np.ndarray) -> list[_StageModels]:
            share = MOST_FITTED_ROWS / max(np.sum(~scored), 1)
            training = steps.take(~scored & (draws(steps.unit, seed=models.seed, purpose="weights") < share))
            return [_StageModels.of(training, stage, models, events, state_width) for stage in stages]

        found = cls(folds, stages, list(distributed_map(fit, folds.masks(steps), label="Modelling the choices")))
        predicted = found._predicted(steps)
        if steps.chances is None:
            found = replace(found, floors=np.array([_floors(steps, one, predicted[0], source.share) for one in stages]))
        return found, found._weights(steps, *predicted)

    def weights(self, steps: Steps) -> Weights:
        return self._weights(steps, *self._predicted(steps))

    def _predicted(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chances = np.zeros(steps.available.shape) if steps.chances is None else steps.chances
        kept, lasts = np.ones((2, len(steps))), np.ones(len(steps), bool)
        for scored, fits in zip(self.folds.masks(steps), self.fits, strict=True):
            for fit in fits:
                fit.fill(steps, scored, chances, kept, lasts)
        return chances, kept, lasts

    def _weights(self, steps: Steps, chances: np.ndarray, kept: np.ndarray, lasts: np.ndarray) -> Weights:
        logged = np.arange(len(steps)), steps.action
        floors = np.full(chances.shape, np.finfo(float).tiny)
        if self.floors is not None:
            floors = self.floors[np.searchsorted([stage.end for stage in self.stages], steps.position, "right")]
        propensity = np.maximum(chances, floors)[logged] if steps.propensity is None else steps.propensity
        seen, stays = np.array([steps.seen, ~steps.payoffs.lost]) / kept.clip(min=LEAST_RESPONSE)
        supported = (chances >= floors) & steps.available
        return Weights(propensity, chances, supported, seen, lasts, stays, kept[1] >= LEAST_RESPONSE)


def _floors(steps: Steps, stage: Stage, chances: np.ndarray, sampled_share: float) -> np.ndarray:
    """(k,). An action that these steps never got has none that a chance could reach."""
    rows = steps.rows_of(stage)
    # Given its history, each row's action is a draw of its own.
    sample = replace(steps.before_action(stage, rows), group=rows)
    floors = shown_floors(sample, chances[rows], round(len(rows) / sampled_share)) if rows.size else 2.0
    return np.where(np.bincount(sample.action, minlength=steps.n_actions) > 0, floors, 2.0)
