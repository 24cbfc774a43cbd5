"""Doubly robust scores of every action."""

import numpy as np

from logged_bandits.logs.sample import Sample


def doubly_robust_scores(
    sample: Sample, propensity: np.ndarray, predicted: np.ndarray, *, least_propensity: float
) -> np.ndarray:
    """The (n, k) matrix G = mu(x, a) + 1(a was logged) (y - mu(x, a)) / max(e, least_propensity).

    A policy's doubly robust terms are sum_a pi(a|x) G. Clipping trades variance for bias, so it is for training:
    scores that serve as evidence take a `least_propensity` of 0.
    """
    scores = predicted.copy()
    scores[sample.logged] += (sample.outcome - predicted[sample.logged]) / propensity.clip(min=least_propensity)
    return scores
