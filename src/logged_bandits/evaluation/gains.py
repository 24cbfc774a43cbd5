"""A policy's gain in each outcome: over current practice or, paired row by row, over another policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.tally import Parameters, Tally
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.logs.log import Log


def gain_tally(
    evidence: Evidence, policy: Assignment, baseline: Assignment | None = None, parameters: Parameters | None = None
) -> Tally:
    """`parameters` has the policy's, and then the baseline's."""
    if baseline is None:
        return Tally.of(evidence.scored, [policy.terms(evidence)], parameters)
    parts = _own_part(evidence, policy, baseline), _own_part(evidence, baseline, policy)
    return Tally.paired(evidence.scored, parts, [policy.terms(evidence), baseline.terms(evidence)], parameters)


def gain_tally_of(rows: np.ndarray, evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> Tally:
    """`gain_tally` of the masked rows alone."""
    return gain_tally(evidence.take(rows), policy.take(rows), None if baseline is None else baseline.take(rows))


def _own_part(evidence: Evidence, one: Assignment, other: Assignment) -> PolicyTerms:
    """The terms of the probability that `one` gives to each action beyond what `other` gives it."""
    cancels = 1.0 * (one.supported is None and other.supported is None)  # Only if both have the same support.
    own = (one.probabilities - cancels * other.probabilities).clip(min=0)
    of_logged = None
    if one.of_logged is not None and other.of_logged is not None:
        of_logged = (one.of_logged - cancels * other.of_logged).clip(min=0)
    elsewhere = one.elsewhere
    inputs, uncovered = one.judged_on(evidence).terms(own, elsewhere, of_logged=of_logged)
    shared = 1 - own.sum(axis=1) - (0.0 if elsewhere is None else elsewhere)
    return PolicyTerms(inputs, uncovered._replace(shared=shared))


def gain_of_part(tally: Tally, scored_rows: int, evidence: Evidence) -> Estimate:
    """For a tally of some of the `scored_rows`, which may be too few for an interval."""
    return evidence.intervals(tally, scored_rows).gain() if tally.moments.units > 1 else UNKNOWN


def practice_tally(evidence: Evidence) -> Tally:
    """For current practice alone."""
    return Tally.of(evidence.scored, [evidence.terms(0)])


def current_practice(evidence: Evidence) -> Estimate:
    return evidence.intervals(practice_tally(evidence)).current_practice()


@dataclass(frozen=True, kw_only=True)
class OtherOutcomeEvidence:
    value: Estimate
    change: Estimate  # The value less the baseline's, whichever way is better.
    limit_shown: bool | None = None

    def without_limits(self) -> Self:
        return replace(self, value=self.value.without_limits(), change=self.change.without_limits())


class OtherTotals(NamedTuple):
    """The totals of several batches can be merged."""

    over_practice: Tally
    over_baseline: Tally | None


def other_totals(
    evidence: Evidence, policy: Assignment, baseline: Assignment | None, parameters: Parameters | None = None
) -> dict[str, OtherTotals]:
    def totals(own: Evidence) -> OtherTotals:
        over_baseline = None if baseline is None else gain_tally(own, policy, baseline, parameters)
        return OtherTotals(gain_tally(own, policy, None, parameters), over_baseline)

    return {name: totals(evidence.of_other(name)) for name in evidence.others}


def other_outcomes(
    totals: Mapping[str, OtherTotals], evidence: Evidence, estimator: str = "dr"
) -> dict[str, OtherOutcomeEvidence]:
    found = {}
    for name, (over_practice, over_baseline) in totals.items():
        own = evidence.of_other(name)
        one = OtherOutcomeEvidence(
            value=own.intervals(over_practice, estimator=estimator).value(0),
            change=own.intervals(over_baseline or over_practice, estimator=estimator).gain(),
        )
        found[name] = one if evidence.others[name].has_limits else one.without_limits()
    return found


def side_effects(subject: str, others: Mapping[str, OtherOutcomeEvidence], gain: Estimate, log: Log) -> list[Notice]:
    return log.roles.outcome_kind.side_effects(subject, {name: one.change for name, one in others.items()}, gain)
