"""Doubly robust tallies of one action against the reference: for all rows, the treated, and the overlap.

In each tally, policy 0 is the difference, 1 the action and 2 the reference.
"""

import numpy as np

from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.estimators import EstimatorInputs
from logged_bandits.inference.tally import Tally
from logged_bandits.inference.terms import PolicyTerms, Uncovered


def contrast(evidence: Evidence, action: int, reference: int) -> Tally:
    one = evidence.terms(action)
    other = evidence.terms(reference)
    return Tally.of(evidence.scored, [one.minus(other), one, other], of_difference=True)


def contrast_on_treated(evidence: Evidence, action: int, reference: int) -> Tally:
    """The effect on the treated: their outcomes, less their predicted outcomes under the reference.

    Those predictions are corrected by the residuals of the reference's rows, weighted by the odds of the action.
    """
    assert evidence.predicted is not None
    assert evidence.every_propensity is not None
    sample = evidence.sample
    worst, best = evidence.outcome_range
    treated = 1.0 * (sample.action == action)
    outcome = evidence.outcome
    seen = evidence.supported[:, reference]
    predicted = evidence.predicted[:, reference]
    odds = (sample.action == reference) * seen * evidence.every_propensity[:, action] / evidence.propensity
    if carrying := evidence.carrying:  # To the treated whose groups never got the reference.
        carried = (sample.action == reference) * carrying.onto_own[:, action] / evidence.propensity
        odds = odds + seen * (carried + treated * carrying.coefficients[:, reference])
    lost = None if evidence.unobservable is None else treated * evidence.unobservable
    known = treated if lost is None else treated - lost
    own_guess = None if lost is None else lost * evidence.expected
    weight = known * _estimated_over_recorded(evidence)
    own = EstimatorInputs(weight, outcome, known * evidence.expected, evidence.residual, known, worst, best)
    other = EstimatorInputs(odds, outcome, treated * seen * predicted, outcome - predicted, treated * seen, worst, best)
    unseen = treated * ~seen
    thin = None if evidence.thin is None else treated * seen * evidence.thin[:, reference]
    difference = own._replace(weight=weight - odds, direct=own.direct - other.direct)
    policy_terms = [
        PolicyTerms(
            difference, Uncovered(lost, unseen, (0.0 if own_guess is None else own_guess) - unseen * predicted)
        ),
        PolicyTerms(own, Uncovered(lost, guess=own_guess)),
        PolicyTerms(other, Uncovered(unseen, guess=unseen * predicted, thin=thin)),
    ]
    return Tally.of(evidence.scored, policy_terms, population=treated, of_difference=True)


def contrast_on_overlap(evidence: Evidence, action: int, reference: int) -> Tally:
    """Robinson's (1988) regression of residual on residual, among the rows that got one of the two.

    With e the chance of the action in such a row, it is sum (A - e) (y - m) / sum (A - e)^2, where m = e mu_1 +
    (1 - e) mu_0. It weighs a case's effect by e (1 - e), so no weight is above 1 and no case needs a worst case.
    """
    evidence = _on_overlap(evidence, action, reference)
    assert evidence.predicted is not None
    worst, best = evidence.outcome_range
    got_action, got_reference = (evidence.sample.action == one for one in (action, reference))
    chance = _chance_within_pair(evidence, action, reference)
    weights = np.array([got_action * (1 - chance), got_reference * chance])
    population = weights.sum(axis=0) ** 2
    weights *= _estimated_over_recorded(evidence)
    one, other = (
        PolicyTerms(
            EstimatorInputs(
                weight, evidence.outcome, population * expected, evidence.residual, population, worst, best
            ),
            Uncovered(),
        )
        for weight, expected in zip(weights, evidence.predicted.T[[action, reference]], strict=True)
    )
    return Tally.of(evidence.scored, [one.minus(other), one, other], population=population, of_difference=True)


def overlap_weights(evidence: Evidence, action: int, reference: int) -> np.ndarray:
    """(n,) each case's weight in the overlap population: e_1 e_0 / (e_1 + e_0)."""
    assert evidence.every_propensity is not None
    weight = _on_overlap(evidence, action, reference).sample.weight
    return weight * evidence.every_propensity[:, reference] * _chance_within_pair(evidence, action, reference)


def _on_overlap(evidence: Evidence, action: int, reference: int) -> Evidence:
    """The evidence without the cases whose outcome could not be observed under one of the two actions."""
    correction = evidence.outcome_type.correction
    if correction is None:
        return evidence
    return evidence.weighted_by(correction.observable[:, action] & correction.observable[:, reference])


def _chance_within_pair(evidence: Evidence, action: int, reference: int) -> np.ndarray:
    """(n,) the chance of the action, given it or the reference. A recorded propensity of 1 makes the choice certain."""
    assert evidence.every_propensity is not None
    own, other = evidence.every_propensity.T[[action, reference]]
    chance = own / (own + other).clip(min=1e-300)
    return np.where(evidence.propensity < 1, chance, evidence.sample.action == action)


def _estimated_over_recorded(evidence: Evidence) -> np.ndarray:
    """(n,) the logged action's estimated propensity over its recorded one; 1 unless only that one was recorded.

    The estimates then only define the population. The recorded propensity removes the confounding, since the choice
    may have rested on more than the features.
    """
    assert evidence.every_propensity is not None
    logged = evidence.sample.logged
    return np.where(evidence.supported[logged], evidence.every_propensity[logged] / evidence.propensity, 1.0)


def weight_without_support(evidence: Evidence, action: int, reference: int) -> float:
    return float(np.sum(evidence.sample.weight * ~(evidence.supported[:, action] & evidence.supported[:, reference])))
