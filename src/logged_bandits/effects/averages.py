"""Doubly robust average effects: for everyone, for a group, and for those who got the action."""

import numpy as np

from logged_bandits.core.results import Estimate
from logged_bandits.evaluation.estimators import ESTIMATORS, Parts
from logged_bandits.evaluation.evidence import Evidence, Unsupported
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.scores import score


def contrast(evidence: Evidence, action: int, reference: int) -> Intervals:
    """Policy 0 is the difference, 1 always the action, and 2 always the reference."""
    one, other = np.broadcast_to(
        np.eye(evidence.sample.n_actions)[[action, reference], None], (2, *evidence.supported.shape)
    )
    return score(
        evidence, [evidence.split(target) for target in (one - other, one, other)], ESTIMATORS["dr"], 0
    ).intervals


def effect_on_treated(evidence: Evidence, propensities: np.ndarray, action: int, reference: int) -> Estimate:
    """Their own outcomes, less the reference's: predicted for them, and corrected on reference rows by the odds."""
    sample = evidence.sample
    treated = sample.action == action
    if not treated.any():
        return Estimate(None, None, None, None)
    assert evidence.predicted is not None
    seen, predicted = evidence.supported[:, reference], evidence.predicted[:, reference]
    odds = (sample.action == reference) * seen * propensities[:, action] / evidence.propensity
    zero, (worst, best) = np.zeros(len(sample)), evidence.outcome_range
    own = Parts(1.0 * treated, sample.outcome, zero, sample.outcome, 1.0 * treated, worst, best)
    other = Parts(
        odds, sample.outcome, treated * seen * predicted, sample.outcome - predicted, 1.0 * treated * seen, worst, best
    )
    unseen = 1.0 * treated * ~seen
    difference = other._replace(weight=-odds, direct=treated * sample.outcome - other.direct)
    splits = [
        (difference, Unsupported(zero, unseen, -unseen * predicted)),
        (own, Unsupported(zero, zero, zero)),
        (other, Unsupported(unseen, zero, unseen * predicted)),
    ]
    intervals = score(evidence, splits, ESTIMATORS["dr"], 0, population=1.0 * treated).intervals
    return intervals.difference(0, 1, 2)
