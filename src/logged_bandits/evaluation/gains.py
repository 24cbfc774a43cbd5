"""One policy's gain: over current practice or, paired row by row, over another policy."""

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.sensitivity import HiddenBias, of_gain
from logged_bandits.inference.tally import Parameters, Tally
from logged_bandits.inference.terms import PolicyTerms


def gain_tally(
    evidence: Evidence, policy: Assignment, baseline: Assignment | None = None, parameters: Parameters | None = None
) -> Tally:
    """`parameters` has the policy's, and then the baseline's."""
    if baseline is None:
        return Tally.of(evidence.scored, [policy.terms(evidence)], parameters)
    parts = _own_part(evidence, policy, baseline), _own_part(evidence, baseline, policy)
    return Tally.paired(evidence.scored, parts, [policy.terms(evidence), baseline.terms(evidence)], parameters)


def gain_tally_of(rows: np.ndarray, evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> Tally:
    """Of the masked rows alone."""
    return gain_tally(evidence.take(rows), policy.take(rows), None if baseline is None else baseline.take(rows))


def hidden_bias_of_gain(evidence: Evidence, policy: Assignment, baseline: Assignment | None) -> HiddenBias:
    if baseline is None:
        return of_gain(evidence, policy.probabilities, policy.deferred)
    # Against current practice, which the 1 cancels.
    deferred = 1 + policy.deferred - baseline.deferred
    return of_gain(evidence, policy.probabilities - baseline.probabilities, deferred)


def _own_part(evidence: Evidence, one: Assignment, other: Assignment) -> PolicyTerms:
    """Of the actions that the one gives, and the other does not."""
    cancels = 1.0 * (one.supported is None and other.supported is None)  # What is judged in two ways does not.
    own = (one.probabilities - cancels * other.probabilities).clip(min=0)
    of_logged = None
    if one.of_logged is not None and other.of_logged is not None:
        of_logged = (one.of_logged - cancels * other.of_logged).clip(min=0)
    elsewhere = one.elsewhere
    inputs, uncovered = one.judged_on(evidence).terms(own, elsewhere, of_logged=of_logged)
    shared = 1 - own.sum(axis=1) - (0.0 if elsewhere is None else elsewhere)
    return PolicyTerms(inputs, uncovered._replace(shared=shared))


def practice_tally(evidence: Evidence) -> Tally:
    """For current practice alone."""
    return Tally.of(evidence.scored, [evidence.terms(0)])


def current_practice(evidence: Evidence) -> Estimate:
    return evidence.intervals(practice_tally(evidence)).current_practice()
