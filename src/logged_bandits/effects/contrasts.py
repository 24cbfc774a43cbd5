"""Doubly robust tallies of one action against the reference: for all the rows, and for those who got it.

In each tally, policy 0 is the difference, 1 the action and 2 the reference.
"""

import numpy as np

from logged_bandits.evaluation.estimators import EstimatorInputs
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms, Uncovered
from logged_bandits.evaluation.tally import Tally


def contrast(evidence: Evidence, action: int, reference: int) -> Tally:
    one = evidence.terms(action)
    other = evidence.terms(reference)
    return Tally.of(evidence, [one.minus(other), one, other])


def contrast_on_treated(evidence: Evidence, action: int, reference: int) -> Tally:
    """Their own outcomes, less the reference's: predicted for them, and corrected on reference rows by the odds."""
    assert evidence.predicted is not None
    assert evidence.every_propensity is not None
    sample = evidence.sample
    worst, best = evidence.outcome_range
    treated = 1.0 * (sample.action == action)
    outcome = sample.outcome
    seen = evidence.supported[:, reference]
    predicted = evidence.predicted[:, reference]
    odds = (sample.action == reference) * seen * evidence.every_propensity[:, action] / evidence.propensity
    own = EstimatorInputs(treated, outcome, 0.0, outcome, treated, worst, best)
    other = EstimatorInputs(odds, outcome, treated * seen * predicted, outcome - predicted, treated * seen, worst, best)
    unseen = treated * ~seen
    difference = other._replace(weight=-odds, direct=treated * outcome - other.direct)
    policy_terms = [
        PolicyTerms(difference, Uncovered(negative_mass=unseen, guess=-unseen * predicted)),
        PolicyTerms(own, Uncovered()),
        PolicyTerms(other, Uncovered(unseen, guess=unseen * predicted)),
    ]
    return Tally.of(evidence, policy_terms, population=treated)


def weight_without_support(evidence: Evidence, action: int, reference: int) -> float:
    return float(np.sum(evidence.sample.weight * ~(evidence.supported[:, action] & evidence.supported[:, reference])))
