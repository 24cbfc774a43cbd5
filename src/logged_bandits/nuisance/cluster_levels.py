"""Predicting a row's outcome from those of the rest of its cluster, which no cross-fitted model can do.

What a cluster's rows share is noise in a gain unless its weights happen to cancel it. So its level is added to every
action's expected outcome, as a random intercept.
"""

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.logs.agreement import Agreement, group_sums
from logged_bandits.logs.sample import Sample

_CLEAR_REACTION = 3.0  # Standard errors.
# A row's share of its own level is also the share of the model's error, about how effects vary, that stays uncorrected.
_MOST_OWN_SHARE = 0.1


def cluster_levels(sample: Sample, residual: np.ndarray, surprise: np.ndarray, *, is_adjusted: bool) -> np.ndarray:
    """(n,) from residuals with NaN where missing, and (n, k) indicators over their propensities, less their means.

    A residual also holds the model's error about its own action, which the weights must stay free to correct. They do
    if a row's own residual is left out and the others' actions were drawn independently of its own; or if all count
    alike and the propensities are those within the cluster, as where it `is_adjusted` for. Otherwise, there are none.
    """
    cluster = np.unique(sample.group, return_inverse=True)[1]
    seen = ~np.isnan(residual)
    residual = np.nan_to_num(residual)
    counts, totals = np.bincount(cluster, seen), np.bincount(cluster, residual)
    squares = residual @ residual
    between = (totals @ totals - squares) / max(counts @ (counts - 1), 1)
    if not between > 0 or not (is_adjusted or _were_drawn_apart(sample, residual, surprise, cluster)):
        return np.zeros(len(sample))
    within = max(squares / seen.sum() - between, 0.0)
    if is_adjusted:
        return (totals / (counts + within / between).clip(min=1 / _MOST_OWN_SHARE))[cluster]
    return (totals[cluster] - residual) / (counts[cluster] - seen + within / between).clip(min=1)


def _were_drawn_apart(sample: Sample, residual: np.ndarray, surprise: np.ndarray, cluster: np.ndarray) -> bool:
    """Whether a row's draw, and its outcome, seem to say nothing of the other rows' actions, or of their number."""
    if abs(Agreement.of(surprise, cluster).z) > CRITICAL_Z:
        return False
    # A logger that reacts to a user's earlier rows records the right chances, so its surprises do not agree.
    taken = np.zeros(surprise.shape)
    taken[sample.logged] = 1
    of_others = group_sums(taken, cluster)[cluster] - taken
    of_others -= of_others.mean(axis=0)
    causes = (surprise, surprise * residual[:, None])
    products = np.hstack([group_sums((cause - cause.mean(axis=0)) * of_others, cluster) for cause in causes])
    return bool(np.all(np.abs(products.sum(axis=0)) <= _CLEAR_REACTION * np.linalg.norm(products, axis=0) + 1e-9))
