"""Testing the learning of a regime on units that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logged_bandits.base.errors import InputError, Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.merging import total
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.tally import POLICY, Tally
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.sequences.checks import StepSupport, reach_notices
from logged_bandits.sequences.comparing import RegimeChoices
from logged_bandits.sequences.evidence import Limits, RegimeEvidence, UnitTerms, unit_tally
from logged_bandits.sequences.learning import LearnedRegime, RegimeLearner
from logged_bandits.sequences.log import lots
from logged_bandits.sequences.modelled import FittedRegime, ModelledUnits
from logged_bandits.sequences.reading import Batch
from logged_bandits.sequences.regimes import PRACTICE, GivenRegime
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import Regime
from logged_bandits.sequences.values import MOSTLY, ValueModels, fit_values
from logged_bandits.sequences.weights import Weights
from logged_bandits.sources.holdout import USUAL_HOLDOUT

_BLOCKS = 5  # The first only teaches.


@dataclass(frozen=True, eq=False)
class _Block:
    """A regime and its models, from the units whose lots are below `start`. It scores those from there to `end`."""

    start: float
    end: float
    regime: LearnedRegime
    models: ValueModels


class _Totals(NamedTuple):
    gain: Tally
    practice: Tally
    actions: np.ndarray  # (k,) the rows for which the regimes chose each.
    baseline: RegimeChoices


class RegimeTest(NamedTuple):
    saved: LearnedRegime
    saved_rows: np.ndarray  # Those in memory that it was learned from.
    follow: float
    test: Literal["forward", "split"]
    evidence: RegimeEvidence
    intervals: Intervals
    practice: Estimate
    action_shares: dict[str, float]
    training_units: int
    training_rows: int
    holdout_units: int
    holdout_rows: int
    refit: bool
    support: list[StepSupport]
    notices: list[Notice]


def learn_and_test(
    modelled: ModelledUnits,
    learner: RegimeLearner,
    baseline: GivenRegime,
    *,
    follow: float | None,
    holdout: float | None,
    refit: bool,
) -> RegimeTest:
    """Forward, unless a `holdout` share is given. Without `follow`, the regimes' weights choose it."""
    source, steps, weights, seed = modelled.source, modelled.steps, modelled.weights, modelled.models.seed
    lot = lots(steps.unit, seed)
    starts = _starts(lot[steps.first], source.share, holdout)
    training = [lot < start for start in starts]
    units = source.units - int(training[0][steps.first].sum())

    def learn(rows: np.ndarray) -> LearnedRegime:
        return learner.learn(steps.take(rows), weights.take(rows))

    every_row = np.ones(len(steps), bool)
    regimes = list(distributed_map(learn, [*training, *[every_row] * refit][::-1], label="Learning the regime"))[::-1]
    as_tested = _as_tested(regimes, starts, steps, lot)
    if follow is None:
        follow = modelled.testable_follow(as_tested, units)

    def block(job: tuple[float, float, LearnedRegime]) -> _Block:
        start, end, regime = job
        taught = steps.take(lot < start)
        known = regime.under_regime if share >= MOSTLY else regime.under_practice
        models = fit_values(taught, weights.take(lot < start), regime.on(taught, share), stages, learner.models, known)
        return _Block(start, end, regime.without_rows(), models)

    share, stages = follow, source.history.stages
    jobs = list(zip(starts, [*starts[1:], 1.0], regimes, strict=False))
    blocks = list(distributed_map(block, jobs, label="Modelling the outcomes"))

    reach = modelled.reach(as_tested._replace(follow=np.full(len(steps), follow)))
    notices = reach_notices("The regime", reach, units, lambda: modelled.testable_follow(as_tested, 0))
    fitted = {given: modelled.fitted(given, units) for given in dict.fromkeys([PRACTICE, baseline])}
    reaches = {"the regime": reach} | {given.name: one.reach for given, one in fitted.items()}
    notices += [notice for one in fitted.values() for notice in one.notices]
    scorer = _Scorer(blocks, fitted[baseline], fitted[PRACTICE], follow, modelled.limits(reach, units), seed)
    totals, unread = modelled.total(scorer)
    assert totals is not None
    notices += totals.baseline.overlap_notices(baseline)
    intervals = modelled.intervals(totals.gain)
    return RegimeTest(
        saved=regimes[-1],
        saved_rows=np.flatnonzero(every_row if refit else training[-1]),
        follow=follow,
        test="forward" if len(blocks) > 1 else "split",
        evidence=RegimeEvidence.of(intervals, modelled.obstacle or no_verdict_reason(notices)),
        intervals=intervals,
        practice=modelled.intervals(totals.practice).value(POLICY),
        action_shares=source.reader.census.by_name(totals.actions / totals.actions.sum()),
        training_units=int(training[-1][steps.first].sum()),
        training_rows=int(training[-1].sum()),
        holdout_units=units,
        holdout_rows=round(totals.actions.sum()),
        refit=refit,
        support=modelled.support(reaches, units),
        notices=[*unread, *regimes[-1].notices, *notices],
    )


def _starts(lot: np.ndarray, sampled_share: float, holdout: float | None) -> list[float]:
    """The lots at which the scored blocks begin. `lot` has one for each unit in memory."""
    if sampled_share < 1:
        starts = [min(sampled_share, 1 - (holdout or USUAL_HOLDOUT))]
    else:
        starts = np.quantile(lot, [1 - holdout] if holdout else np.arange(1, _BLOCKS) / _BLOCKS).tolist()
    scored = np.sum(lot >= starts[0]) if sampled_share == 1 else len(lot)
    if min(np.sum(lot < starts[0]), scored) < 2:
        raise InputError("That leaves too few units to learn from or to test on. Give a --holdout nearer to 0.3.")
    return starts


def _as_tested(regimes: Sequence[LearnedRegime], starts: Sequence[float], steps: Steps, lot: np.ndarray) -> Regime:
    """Each block's regime on its own rows. The first also stands in for the rows that only teach."""
    found = Regime(np.zeros(steps.available.shape), np.ones(len(steps)))
    block = np.searchsorted(starts[1:], lot, "right")
    for one in np.unique(block):
        found.chances[block == one] = regimes[one].on(steps.take(block == one), 1.0).chances
    return found


@dataclass(frozen=True, eq=False)
class _Scorer:
    blocks: list[_Block]
    baseline: FittedRegime
    practice: FittedRegime
    follow: float
    limits: Limits
    seed: int

    def __call__(self, batch: Batch, weights: Weights) -> _Totals | None:
        steps = batch.steps
        lot = lots(steps.unit, self.seed)
        given = self.baseline.given.on(batch)
        baseline = practice = self.baseline.unit_terms(steps, weights, given.regime)
        if self.baseline.given.policy is not None:
            practice = self.practice.unit_terms(steps, weights, Regime.practice(steps))
        parts = []
        for block in self.blocks:
            if (rows := (block.start <= lot) & (lot < block.end)).any():
                scored, units = steps.take(rows), rows[steps.first]
                regime = block.regime.on(scored, self.follow)
                terms = UnitTerms.of(scored, weights.take(rows), regime, block.models, self.limits)
                gain = unit_tally(scored, terms, baseline.take(units))
                parts.append(
                    (gain, unit_tally(scored, practice.take(units), practice.take(units)), regime.chances.sum(axis=0))
                )
        return _Totals(*total(parts), RegimeChoices.of(given.policy)) if parts else None
