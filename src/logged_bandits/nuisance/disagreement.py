"""An allowance for the bias that is left where both models are wrong, from how far their refits disagree.

That bias is the mean of the outcome model's error times the propensity model's relative error, so it is at most the
product of their sizes. It comes near that only if the errors line up. They do so where both models miss the same
structure, and hardly where each has fitted its own noise.
"""

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.support import propensity_floor

# Refits share most of their error, so they understate it. This is set by the honesty benchmark's hardest design.
_UNDERSTATEMENT = 2.0


def outcome_error(variances: np.ndarray, sample: Sample, out_of_fold: np.ndarray) -> np.ndarray:
    """(k,) the refits' standard deviation, times its ratio to the residuals', as the share that is not mere noise."""
    seen = sample.observed
    squares = (sample.outcome - sample.at_logged(out_of_fold))[seen] ** 2
    spread = np.sqrt(variances)
    return spread * np.minimum(spread / (np.sqrt(np.average(squares, weights=sample.weight[seen])) or 1.0), 1)


def propensity_error(fits: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """(k,) relative, from each fold's (m, k) probabilities for the same rows."""
    return np.sqrt(refit_variances(np.log(fits.clip(min=propensity_floor(fits.shape[2]))), judged))


def refit_variances(fits: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """(k,) the jackknife's, from each fold's (m, k) predictions for the same rows, over the `judged` cells."""
    variances = np.sum((fits - fits.mean(axis=0)) ** 2, axis=0)
    return np.sum(variances * judged, axis=0) / judged.sum(axis=0).clip(min=1)


def bias_allowance(of_outcome: np.ndarray | None, of_propensity: np.ndarray | None) -> np.ndarray | None:
    """(k,) for each action's value, as a standard deviation. With recorded propensities, there is none."""
    return None if of_outcome is None or of_propensity is None else _UNDERSTATEMENT * of_outcome * of_propensity
