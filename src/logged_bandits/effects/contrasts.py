"""Doubly robust tallies of one action against the reference: for all the rows, and for those who got it.

In each tally, policy 0 is the difference, 1 the action and 2 the reference.
"""

import numpy as np

from logged_bandits.evaluation.estimators import EstimatorInputs
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms, Uncovered
from logged_bandits.evaluation.tally import Tally


def contrast(evidence: Evidence, action: int, reference: int) -> Tally:
    evidence = _comparing(evidence, action, reference)
    one = evidence.terms(action)
    other = evidence.terms(reference)
    return Tally.of(evidence, [one.minus(other), one, other], of_difference=True)


def contrast_on_treated(evidence: Evidence, action: int, reference: int) -> Tally:
    """Their own outcomes, less the reference's: predicted for them, and corrected on reference rows by the odds."""
    evidence = _comparing(evidence, action, reference)
    assert evidence.predicted is not None
    assert evidence.every_propensity is not None
    sample = evidence.sample
    worst, best = evidence.outcome_range
    treated = 1.0 * (sample.action == action)
    outcome = evidence.outcome
    seen = evidence.supported[:, reference]
    predicted = evidence.predicted[:, reference]
    odds = (sample.action == reference) * seen * evidence.every_propensity[:, action] / evidence.propensity
    own = EstimatorInputs(treated, outcome, 0.0, outcome, treated, worst, best)
    other = EstimatorInputs(odds, outcome, treated * seen * predicted, outcome - predicted, treated * seen, worst, best)
    unseen = treated * ~seen
    thin = None if evidence.thin is None else treated * seen * evidence.thin[:, reference]
    difference = other._replace(weight=treated - odds, direct=unseen * predicted)
    policy_terms = [
        PolicyTerms(difference, Uncovered(negative_mass=unseen, guess=-unseen * predicted)),
        PolicyTerms(own, Uncovered()),
        PolicyTerms(other, Uncovered(unseen, guess=unseen * predicted, thin=thin)),
    ]
    return Tally.of(evidence, policy_terms, population=treated, of_difference=True)


def weight_without_support(evidence: Evidence, action: int, reference: int) -> float:
    return float(np.sum(evidence.sample.weight * ~(evidence.supported[:, action] & evidence.supported[:, reference])))


def _comparing(evidence: Evidence, action: int, reference: int) -> Evidence:
    """A row without support stays, and gets the worst case."""
    if evidence.comparable is None:
        return evidence
    both = np.isin(np.arange(evidence.sample.n_actions), (action, reference))
    return evidence.comparing(both & evidence.supported[:, both].all(axis=1, keepdims=True))
