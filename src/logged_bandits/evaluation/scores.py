"""The doubly robust terms of a learned policy, whose all-zero rows are left to current practice."""

from typing import NamedTuple

import numpy as np

from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.tally import Tally


class HeldOutRows(NamedTuple):
    """Held-out rows, and what a policy does with them."""

    evidence: Evidence
    x: np.ndarray  # As the policy sees them.
    costs: np.ndarray
    target: np.ndarray


def policy_tally(evidence: Evidence, target: np.ndarray) -> Tally:
    return Tally.of(evidence, [evidence.terms(target, deferred=_deferred(target))])


def difference_tally(evidence: Evidence, target: np.ndarray, other: np.ndarray) -> Tally:
    return Tally.of(evidence, [evidence.terms(target - other, deferred=_deferred(target) - _deferred(other))])


def doubly_robust(evidence: Evidence, target: np.ndarray) -> Intervals:
    return Intervals.of(policy_tally(evidence, target), evidence)


def _deferred(target: np.ndarray) -> np.ndarray:
    return np.where(target.any(axis=1), 0.0, 1.0)
