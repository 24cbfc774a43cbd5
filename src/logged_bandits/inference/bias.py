"""The allowance for the bias that is left where both models are wrong. It is a standard deviation."""

import numpy as np

from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.tally import ONLY_BASELINE, ONLY_POLICY, Tally
from logged_bandits.inference.terms import Term


def allowance_for_bias(tally: Tally, policy: int, estimator: str) -> float:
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
