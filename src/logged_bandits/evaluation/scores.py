"""Doubly robust scores, and the tallies of a learned policy, whose all-zero rows are left to current practice."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.tally import Tally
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


def policy_tally(evidence: Evidence, target: np.ndarray) -> Tally:
    return Tally.of(evidence, [evidence.terms(target, deferred=_deferred(target))])


def difference_tally(evidence: Evidence, target: np.ndarray, other: np.ndarray) -> Tally:
    evidence = evidence.comparing(target != other)
    terms = evidence.terms(target - other, deferred=_deferred(target) - _deferred(other))
    return Tally.of(evidence, [terms], of_difference=True)


def policy_intervals(evidence: Evidence, target: np.ndarray) -> Intervals:
    return Intervals.of(policy_tally(evidence, target), evidence)


def practice_tally(evidence: Evidence) -> Tally:
    """For current practice alone."""
    return Tally.of(evidence, [replace(evidence, comparable=None).terms(0)])


def current_practice(evidence: Evidence) -> Estimate:
    return Intervals.of(practice_tally(evidence), evidence).current_practice()


def _deferred(target: np.ndarray) -> np.ndarray:
    return np.where(target.any(axis=1), 0.0, 1.0)
