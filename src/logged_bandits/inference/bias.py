"""The allowances for the bias that is left where both models are wrong."""

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.tally import ONLY_BASELINE, ONLY_POLICY, Tally
from logged_bandits.inference.terms import Term

_SHARE_SEEN = 0.2  # Neighbours blur the outcome model's error. In simulations, they show a fifth to a half of the bias.


def measured_bias(tally: Tally, policy: int) -> np.ndarray:
    """What to add to the margins below and above. It grows from 0 as the bias stands out from its own noise."""
    if not tally.has(Term.SEEN_BIAS, policy):
        return np.zeros(2)
    seen = tally.mean(Term.SEEN_BIAS, policy)
    noise = CRITICAL_Z * tally.moments.std_error(seen)
    if not abs(seen.value) > noise:
        return np.zeros(2)
    bias = (seen.value - noise**2 / seen.value) / _SHARE_SEEN
    return np.maximum([bias, -bias], 0)


def allowance_for_bias(tally: Tally, policy: int, estimator: str) -> float:
    """A standard deviation, for models that shrink many actions' estimates."""
    if tally.is_paired_difference(policy):
        shrinkage = _shrinkage_bias(tally, ONLY_POLICY, estimator) - _shrinkage_bias(tally, ONLY_BASELINE, estimator)
    else:
        shrinkage = _shrinkage_bias(tally, policy, estimator)
    return float(np.hypot(tally.mean(Term.BIAS, policy).value, shrinkage))


def _shrinkage_bias(tally: Tally, policy: int, estimator: str) -> float:
    """What weights that do not average to 1 add to the value, where both models shrink the same estimates.

    For a policy that favours the logged actions, the weights and the residuals are then both too large. Refits shrink
    alike, so their disagreement does not show it.
    """
    weight = tally.mean(Term.WEIGHT, policy).value
    if not tally.has(Term.WEIGHTED_RESIDUAL, policy) or weight == 0:
        return 0.0
    term = Term.WEIGHTED_OUTCOME if ESTIMATORS[estimator].weighs_whole_outcome else Term.WEIGHTED_RESIDUAL
    return tally.mean(term, policy).value * (1 - tally.supported_mass(policy).value / weight)
