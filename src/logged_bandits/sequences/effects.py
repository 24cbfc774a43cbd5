"""What one step's action changes: at once, and in all that follows, with the later steps as they were logged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.census import FEWEST_CLUSTERS
from logged_bandits.sequences.evidence import paired_tally
from logged_bandits.sequences.modelled import ModelledUnits
from logged_bandits.sequences.reading import Batch
from logged_bandits.sequences.steps import Steps, UnitFolds
from logged_bandits.sequences.terms import Expected, Recursion, Regime
from logged_bandits.sequences.values import ValueModels
from logged_bandits.sequences.weights import Weights

_MOST_CHARTED_STEPS = 60


@dataclass(frozen=True, kw_only=True)
class StepEffects:
    step: int
    immediate_effects: dict[str, Estimate]
    lasting_effects: dict[str, Estimate]


class SingleStepEffects(NamedTuple):
    immediate: dict[str, Estimate]
    lasting: dict[str, Estimate]
    by_step: list[StepEffects]


_Tallies = dict[tuple[int, int | None], Tally]  # By action, and by position or None for all rows.


def single_step_effects(modelled: ModelledUnits, reference: int) -> SingleStepEffects:
    """Each is over the rows at which both actions were available."""
    log, source = modelled.source.held.log, modelled.source
    others = {label: action for action, label in enumerate(log.actions) if action != reference}
    immediate, lasting = (_effects(modelled, reference, at_once=at_once) for at_once in (True, False))

    def by_label(effects: Mapping[Any, Estimate], position: int | None) -> dict[str, Estimate]:
        return {label: effects.get((action, position), UNKNOWN) for label, action in others.items()}

    by_step = [
        StepEffects(step=at + 1, immediate_effects=by_label(immediate, at), lasting_effects=by_label(lasting, at))
        for at in range(min(source.history.steps, _MOST_CHARTED_STEPS))
        if source.counts.by_step[at] >= FEWEST_CLUSTERS
    ]
    return SingleStepEffects(by_label(immediate, None), by_label(lasting, None), by_step)


def _effects(modelled: ModelledUnits, reference: int, *, at_once: bool) -> dict[Any, Estimate]:
    if (view := _view(modelled.steps, modelled.weights, at_once=at_once)) is None:
        return {}
    steps, weights = view
    ends = (np.nanmin(steps.payoffs.reward), np.nanmax(steps.payoffs.reward)) if at_once else steps.range
    steps = replace(steps, range=ends)
    folds, models = modelled.cross_fitted(steps, weights, Regime.practice(steps), modelled.models)
    tallies, _ = modelled.total(partial(_summarised, folds, models, reference, ends, at_once))
    effects = {
        key: modelled.intervals(tally, outcome_range=ends, sign=1, binary=False).gain()
        for key, tally in (tallies or {}).items()
        if tally.moments.units >= FEWEST_CASES
    }
    return {key: one.without_limits() for key, one in effects.items()} if modelled.obstacle else effects


def _view(steps: Steps, weights: Weights, *, at_once: bool) -> tuple[Steps, Weights] | None:
    if not at_once:
        return steps, weights
    immediate = steps.immediate()
    return None if immediate is None else (immediate, weights.without_later_losses())


def _summarised(
    folds: UnitFolds,
    fits: Sequence[ValueModels],
    reference: int,
    ends: tuple[float, float],
    at_once: bool,
    batch: Batch,
    weights: Weights,
) -> _Tallies:
    if (view := _view(batch.steps, weights, at_once=at_once)) is None:
        raise InputError("Some rows have no outcome of their own, though the sample's all do. Raise --sample-rows.")
    steps, weights = replace(view[0], range=ends), view[1]
    expected = Expected.nothing(steps)
    for rows, models in zip(folds.masks(steps), fits, strict=True):
        if rows.any():
            expected.of_actions[rows], expected.after_row[rows] = models.expected(steps.take(rows))
    recursion = Recursion(steps, weights, Regime.practice(steps), expected).completed()
    every_row = np.arange(len(steps))
    residual = recursion.residuals(every_row)

    def taking(action: int) -> np.ndarray:
        return recursion.decided(every_row, Regime.taking(np.full(len(steps), action), steps, 1.0))

    of_reference = taking(reference)
    tallies: _Tallies = {}
    for action in set(range(steps.n_actions)) - {reference}:
        terms, both = taking(action), steps.available[:, action] & steps.available[:, reference]
        for position, rows in [(None, every_row), *enumerate(steps.at[:_MOST_CHARTED_STEPS])]:
            if (rows := rows[both[rows]]).size:
                cluster = steps.unit[rows] if position is None else None
                tallies[action, position] = paired_tally(
                    terms[:, rows], of_reference[:, rows], residual[rows], ends, cluster=cluster
                )
    return tallies
