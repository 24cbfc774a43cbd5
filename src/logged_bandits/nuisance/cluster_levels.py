"""Predicting a row's outcome from those of the rest of its cluster, which no cross-fitted model can do.

What a cluster's rows share is noise in a gain unless its weights happen to cancel it. So its level is added to every
action's expected outcome, as a random intercept.
"""

import numpy as np

from logged_bandits.logs.agreement import Agreement
from logged_bandits.logs.sample import Sample

_MOSTLY_ONE_ACTION = 0.5  # A correlation. The level of such a cluster cannot be told from its action's effect.


def cluster_levels(sample: Sample, residual: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """(n,) from residuals with NaN where missing, and (n, k) indicators over their propensities, less their means.

    A residual also holds the model's error about its own action, which the weights must stay free to correct. So a
    row's own residual counts just as far as it cancels the others' part in that: not at all where the actions were
    drawn independently, and in full where a cluster's shares of them are fixed.
    """
    cluster = np.unique(sample.group, return_inverse=True)[1]
    seen = ~np.isnan(residual)
    residual = np.nan_to_num(residual)
    counts, totals = np.bincount(cluster, seen), np.bincount(cluster, residual)
    squares = residual @ residual
    between = (totals @ totals - squares) / max(counts @ (counts - 1), 1)
    agreement = Agreement.of(surprise, cluster).correlation
    if not between > 0 or agreement > _MOSTLY_ONE_ACTION:
        return np.zeros(len(sample))
    within = max(squares / seen.sum() - between, 0.0)
    own = np.minimum(-(np.bincount(cluster)[cluster] - 1) * agreement, 1)
    rows = counts[cluster] - (1 - own.clip(min=0)) * seen
    return (totals[cluster] - (1 - own) * residual) / (rows + within / between).clip(min=1)
