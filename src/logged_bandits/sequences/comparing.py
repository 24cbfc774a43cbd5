"""The value of each given regime, and its gain over current practice or a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import Moments
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.baseline import BaselineKind
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.sampling_error import simultaneous_critical_value
from logged_bandits.inference.tally import BASELINE, POLICY, Tally
from logged_bandits.policies.sketch import Matches
from logged_bandits.sequences.checks import StepSupport
from logged_bandits.sequences.evidence import RegimeEvidence, unit_tally
from logged_bandits.sequences.modelled import FittedRegime, ModelledUnits
from logged_bandits.sequences.reach import Reach
from logged_bandits.sequences.reading import Batch
from logged_bandits.sequences.regimes import PRACTICE, GivenRegime
from logged_bandits.sequences.terms import VALUE
from logged_bandits.sequences.weights import Weights

_TRAINED_ON_THESE_ROWS = "{} was learned from rows of this log, so its value here would be too optimistic"


@dataclass(frozen=True, kw_only=True)
class NamedRegimeEvidence(RegimeEvidence):
    name: str
    action_shares: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RegimeBaseline:
    kind: BaselineKind
    value: Estimate
    unsupported_share: float

    @classmethod
    def of(cls, kind: BaselineKind, intervals: Intervals) -> Self:
        """From a tally that is paired with it."""
        return cls(
            kind=kind, value=intervals.value(BASELINE), unsupported_share=intervals.tally.unsupported_share(BASELINE)
        )


class RegimeChoices(NamedTuple):
    """What a regime does on the logged histories. Those of several batches merge."""

    actions: np.ndarray  # (k,)
    matches: dict[str, Matches]  # With the rows that it was learned from.

    @classmethod
    def of(cls, policy: AppliedPolicy) -> Self:
        return cls(policy.probabilities.sum(axis=0), policy.origin.training.matches if policy.origin.training else {})

    def overlap_notices(self, given: GivenRegime) -> list[Notice]:
        if not (self.matches and given.policy.policy.training_rows.recognises(self.matches)):
            return []
        reason = _TRAINED_ON_THESE_ROWS.format(repr(given.name))
        return [Notice("training_overlap", f"{reason}. Evaluate it on new units.", no_verdict_reason=reason)]


class _Totals(NamedTuple):
    """By regime, with the baseline last."""

    tallies: tuple[Tally, ...]  # Each is paired with the baseline.
    practice: Tally
    gains: Moments
    choices: tuple[RegimeChoices, ...]


class RegimeComparison(NamedTuple):
    practice: Estimate
    regimes: list[NamedRegimeEvidence]
    intervals: list[Intervals]  # Of each regime, paired with the baseline.
    support: list[StepSupport]
    notices: list[Notice]


def compare_regimes(modelled: ModelledUnits, regimes: Sequence[GivenRegime], baseline: GivenRegime) -> RegimeComparison:
    log, units = modelled.source.held.log, modelled.source.units
    everyone = list(dict.fromkeys([*regimes, PRACTICE, baseline]))
    fitted = {one: modelled.fitted(one, units) for one in everyone}
    compared = [fitted[one] for one in (*regimes, baseline)]
    totals, unread = modelled.total(partial(_summarised, compared, fitted[PRACTICE]))

    gains = [totals.gains.mean(place) for place in range(len(regimes))]
    critical = simultaneous_critical_value(totals.gains.covariance(gains), seed=modelled.models.seed)
    of_baseline = [*fitted[baseline].notices, *totals.choices[-1].overlap_notices(baseline)]
    notices = [*unread, *fitted[PRACTICE].notices, *of_baseline]
    intervals = list(map(modelled.intervals, totals.tallies))
    found = []
    for given, own, choices in zip(regimes, intervals, totals.choices, strict=False):
        of_regime = [*fitted[given].notices, *choices.overlap_notices(given)]
        obstacle = modelled.obstacle or no_verdict_reason([*of_regime, *of_baseline])
        shares = log.census.by_name(choices.actions / log.census.cases)
        evidence = RegimeEvidence.of(own, obstacle, critical)
        found.append(NamedRegimeEvidence(**vars(evidence), name=given.name, action_shares=shares))
        notices += of_regime
    support = modelled.support({one.name: fitted[one].reach for one in everyone}, units)
    return RegimeComparison(modelled.intervals(totals.practice).value(POLICY), found, intervals, support, notices)


def _summarised(compared: Sequence[FittedRegime], practice: FittedRegime, batch: Batch, weights: Weights) -> _Totals:
    steps = batch.steps
    terms, choices = {}, {}
    for one in dict.fromkeys([*compared, practice]):
        regime, policy = one.given.on(batch)
        terms[one], choices[one] = one.unit_terms(steps, weights, regime), RegimeChoices.of(policy)
    *regimes, baseline = (terms[one] for one in compared)
    return _Totals(
        tallies=tuple(unit_tally(steps, one, baseline) for one in regimes),
        practice=unit_tally(steps, terms[practice], terms[practice]),
        gains=Moments.of({place: one.terms[VALUE] - baseline.terms[VALUE] for place, one in enumerate(regimes)}),
        choices=tuple(choices[one] for one in compared),
    )


def practice_value(modelled: ModelledUnits) -> tuple[Estimate, Reach, list[Notice]]:
    practice = modelled.fitted(PRACTICE, modelled.source.units)
    totals, unread = modelled.total(partial(_summarised, [practice, practice], practice))
    return modelled.intervals(totals.practice).value(POLICY), practice.reach, [*unread, *practice.notices]
