"""Models of what a regime earns from each row on, fitted from the last step backwards.

A long log has one model for all its steps. A small regression at each step then corrects it, from the last step
backwards, so that a change in the later steps reaches the first without a large fit for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import in_blocks
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.outcome import OutcomeFit
from logged_bandits.regression.unshrinking import Unshrinking, lines_of
from logged_bandits.sequences.history import Stage
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import VALUE, Expected, Recursion, Regime
from logged_bandits.sequences.weights import Weights

_ROWS_FOR_EACH_TERM = 20  # With fewer, a step's correction is a constant.
MOSTLY = 0.5  # A regime that is followed less than this is better modelled as current practice, and corrected.


class _Correction(NamedTuple):
    """Of one step."""

    of_actions: float = 0.0
    lines: Unshrinking | None = None
    after_row: tuple[float, float] = (0.0, 0.0)  # For units that go on, and for those that finish.


@dataclass(frozen=True, eq=False)
class ValueModels:
    """It holds no rows."""

    of_actions: dict[Stage, Predictor] = field(default_factory=dict)
    after_row: dict[tuple[Stage, bool], Predictor] = field(default_factory=dict)  # Also by whether the unit finishes.
    corrections: dict[int, _Correction] = field(default_factory=dict)  # By position.

    def expected(self, steps: Steps) -> Expected:
        found, ends = Expected.nothing(steps), steps.payoffs.ends
        for (stage, finishes), model in self.after_row.items():
            if (rows := steps.rows_of(stage, ends == finishes)).size:
                found.after_row[rows] = in_blocks(model, steps.after_outcome(stage, rows).x)[
                    np.arange(len(rows)), steps.action[rows]
                ]
        for stage, model in self.of_actions.items():
            if (rows := steps.rows_of(stage)).size:
                found.of_actions[rows] = in_blocks(model, steps.before_action(stage, rows).x)
            for position, rows in list(enumerate(steps.at))[stage.first : stage.end]:
                correction = self.corrections.get(position, _Correction())
                found.after_row[rows] += np.take(correction.after_row, 1 * ends[rows])
                found.of_actions[rows] = _with_correction(found.of_actions[rows], correction, steps, stage, rows)
        return found


def _with_correction(
    predicted: np.ndarray, correction: _Correction, steps: Steps, stage: Stage, rows: np.ndarray
) -> np.ndarray:
    predicted = predicted + correction.of_actions
    if correction.lines:
        predicted += correction.lines.corrections(steps.before_action(stage, rows).x)
    return predicted.clip(*steps.range)


class ValueFitter:
    """The state of a backward pass over some training units. The regime may be filled in along the way."""

    def __init__(self, steps: Steps, weights: Weights, models: NuisanceModels, *, is_saved: bool = False) -> None:
        self.steps = steps
        self.models = models
        self.is_saved = is_saved  # Whether the models of the actions may become a policy.
        self.fitted = ValueModels()
        self.plain = Expected.nothing(steps)  # Out of fold, and before the corrections.
        regime = Regime(np.zeros(steps.available.shape), np.zeros(len(steps)))
        self.recursion = Recursion(steps, weights, regime, Expected.nothing(steps), is_damped=True)

    def follow(self, stage: Stage, regime: Regime) -> None:
        """From now on, that regime decides the stage's rows. It has only those."""
        rows = self.steps.rows_of(stage)
        for own, given in zip(self.recursion.regime, regime, strict=True):
            own[rows] = given

    def fit(self, stage: Stage, known: OutcomeFit | None = None) -> OutcomeFit:
        """Model what each action leads to, given the later rows. The fit's predictions are for all the stage's rows.

        With a `known` fit, only the models of lost units are fitted.
        """
        steps = self.steps
        if known:
            self._keep(stage, known)
        if steps.payoffs.lost.any():
            self.sweep(stage)
            self._fit_after_row(stage)
        if known:
            return known
        self.sweep(stage)
        rows = steps.rows_of(stage)
        seen = steps.seen[rows]
        if not seen.any():
            return self._keep(stage, OutcomeFit(Constant(np.zeros(steps.n_actions)), self.plain.of_actions[rows]))
        fit = self.models.fit_outcome(replace(self.targets(stage, rows[seen]), is_for_evidence=not self.is_saved))
        predicted = np.empty((len(rows), steps.n_actions))
        predicted[seen] = fit.out_of_fold
        if not seen.all():
            predicted[~seen] = fit.predictor.predict(steps.before_action(stage, rows[~seen]).x)
        return self._keep(stage, OutcomeFit(fit.predictor, predicted))

    def targets(self, stage: Stage, rows: np.ndarray) -> Sample:
        """Rows whose reward was seen, with what they go on to earn."""
        sample = _with_outcome(self.steps.before_action(stage, rows), self.recursion.returns[VALUE, rows])
        # Rows that last long are censored more often, whatever their history.
        weight = self.recursion.weights.seen[rows] if self.steps.payoffs.ahead.any() else sample.weight
        return replace(sample, weight=weight / weight.mean())

    def sweep(self, stage: Stage, *, with_lines: bool = False) -> None:
        """Run the recursion through the stage, and correct each step's models on the way."""
        steps, recursion = self.steps, self.recursion
        for position, rows in reversed(list(enumerate(steps.at))[stage.first : stage.end]):
            seen, ends = steps.seen[rows], steps.payoffs.ends[rows]
            errors = recursion.next_terms(rows)[VALUE] - self.plain.after_row[rows]
            known = seen & ~steps.payoffs.lost[rows]
            correction = _Correction(after_row=(_mean(errors[known & ~ends]), _mean(errors[known & ends])))
            recursion.expected.after_row[rows] = self.plain.after_row[rows] + np.take(correction.after_row, 1 * ends)
            recursion.find_returns(rows)
            if seen.any():
                correction = self._corrected(correction, stage, rows[seen], with_lines=with_lines)
            self.fitted.corrections[position] = correction
            predicted = _with_correction(self.plain.of_actions[rows], correction, steps, stage, rows)
            recursion.expected.of_actions[rows] = predicted
            recursion.find_values(rows)

    def finish(self, stage: Stage) -> None:
        """Lines undo the models' shrinkage. That costs precision, so it is done only where it can remove bias."""
        steps = self.steps
        may_be_biased = stage.is_pooled or steps.propensity is None or steps.has_losses
        self.sweep(stage, with_lines=may_be_biased and self.models.outcome_model is None)

    def _corrected(self, correction: _Correction, stage: Stage, rows: np.ndarray, *, with_lines: bool) -> _Correction:
        recursion, predicted = self.recursion, self.plain.of_actions[rows]
        errors = recursion.returns[VALUE, rows] - predicted[np.arange(len(rows)), self.steps.action[rows]]
        shift = float(np.average(errors, weights=recursion.weights.seen[rows]))
        has_lines = with_lines and len(rows) >= _ROWS_FOR_EACH_TERM * (stage.width + self.steps.n_actions)
        lines = None
        if has_lines:
            lines = Unshrinking.of(targets := self.targets(stage, rows), predicted + shift, lines_of(targets))
        return correction._replace(of_actions=shift, lines=lines)

    def _keep(self, stage: Stage, fit: OutcomeFit) -> OutcomeFit:
        self.fitted.of_actions[stage] = fit.predictor
        self.plain.of_actions[self.steps.rows_of(stage)] = fit.out_of_fold
        return fit

    def _fit_after_row(self, stage: Stage) -> None:
        steps, payoffs = self.steps, self.steps.payoffs
        for ends in (False, True):
            at_risk = steps.seen & (payoffs.ends == ends)
            lost, known = (steps.rows_of(stage, at_risk & marked) for marked in (payoffs.lost, ~payoffs.lost))
            if lost.size and known.size:
                sample = _with_outcome(steps.after_outcome(stage, known), self.recursion.next_terms(known)[VALUE])
                fit = self.models.fit_outcome(sample)
                self.fitted.after_row[stage, ends] = fit.predictor
                self.plain.after_row[known] = fit.out_of_fold[sample.logged]
                sample = steps.after_outcome(stage, lost)
                self.plain.after_row[lost] = fit.predictor.predict(sample.x)[sample.logged]


def fit_values(
    steps: Steps,
    weights: Weights,
    regime: Regime,
    stages: Sequence[Stage],
    models: NuisanceModels,
    known: Mapping[Stage, OutcomeFit] = {},
) -> ValueModels:
    """`known` has fits of these rows that are near enough to need only corrections."""
    fitter = ValueFitter(steps, weights, models)
    for stage in reversed(stages):
        own = regime.take(steps.rows_of(stage))
        if stage.is_pooled and stage not in known:
            fitter.fit(stage)  # Under current practice, which the logged returns show without any model.
        fitter.follow(stage, own)
        if stage in known or not stage.is_pooled or own.follow.max(initial=0) >= MOSTLY:
            fitter.fit(stage, known.get(stage))
        fitter.finish(stage)
    return fitter.fitted


def _with_outcome(sample: Sample, outcome: np.ndarray) -> Sample:
    return replace(sample, outcome=outcome, binary=bool(np.isin(outcome, (0, 1)).all()))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0
