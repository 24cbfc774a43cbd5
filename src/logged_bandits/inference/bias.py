"""The allowance for the bias that is left where both models are wrong."""

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.inference.tally import Tally
from logged_bandits.inference.terms import Term

_SHARE_SEEN = 0.2  # Neighbours blur the outcome model's error. In simulations, they show a fifth to a half of the bias.


def measured_bias(tally: Tally, policy: int) -> np.ndarray:
    """What to add to the margins below and above.

    It grows from 0 as the bias stands out from its own noise. Where the outcome model plainly misses much, some bias
    is to be expected: then all that is seen counts, give or take its standard error.
    """
    if not tally.has(Term.SEEN_BIAS, policy):
        return np.zeros(2)
    seen = tally.mean(Term.SEEN_BIAS, policy)
    error = np.nan_to_num(tally.moments.std_error(seen))
    stands_out = 1 - (CRITICAL_Z * error / seen.value) ** 2 if abs(seen.value) > CRITICAL_Z * error else 0.0
    expected = _slope(tally, Term.NEARBY_SQUARE) ** 2  # 0 if the neighbours' residuals are noise, and 1 if misfit.
    bias = max(stands_out, expected) * seen.value
    # Neighbours that foretell much of a row's residual must show at least that much of the model's error.
    share_seen = max(_SHARE_SEEN, _slope(tally, Term.RESIDUAL_SQUARE))
    return (np.array([bias, -bias]) + expected * error).clip(min=0) / share_seen


def _slope(tally: Tally, of: Term) -> float:
    """Between the residuals and their neighbours', on the one whose square is given."""
    product, square = (tally.mean(term).value for term in (Term.NEARBY_PRODUCT, of))
    return float(np.clip(product / square, 0, 1)) if square > 0 else 0.0
