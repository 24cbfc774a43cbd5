"""Finite-sample bounds on a policy's value, where their conditions hold."""

import numpy as np

from logged_bandits.base.estimate import ALPHA
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.bounds import bernstein_bound, likelihood_bound, log_smoothing_bound
from logged_bandits.logs.log import Log

_MOST_ROWS_FOR_LIKELIHOOD = 200_000


def finite_sample_bounds(
    log: Log, target: AppliedPolicy, evidence: Evidence, n_policies: int
) -> dict[str, float | None] | None:
    """The worst that the value can be, at the confidence level, for all the policies at once."""
    rows = log.cases
    defers = target.deferred is not None and target.deferred.any()
    if log.scope != "whole":  # The bounds do not come from sums that merge.
        return None
    plain_rows = not (log.clustered or log.roles.weight or log.census.keeps_missing_outcomes)
    plain_rows &= evidence.outcome_type.correction is None
    if log.propensity is None or log.known_range is None or not plain_rows or defers or rows < 2:
        return None
    inputs = target.terms(evidence).inputs
    span = inputs.best - inputs.worst
    error = ALPHA / n_policies
    cap = np.sqrt(rows)
    weight = inputs.weight
    reward = (inputs.outcome - inputs.worst) / span
    largest = np.inf
    if log.all_propensities is not None and np.min(inputs.mass) > 1 - 1e-9:
        largest = (target.probabilities / log.all_propensities.clip(min=1e-300)).max()
    bounds = {
        "log_smoothing": log_smoothing_bound(weight, reward, 1 / cap, error),
        "bernstein": bernstein_bound(np.minimum(weight, cap) * reward, cap, error),
        "empirical_likelihood": (
            likelihood_bound(weight, reward, (0, max(largest, 1)), error) if rows <= _MOST_ROWS_FOR_LIKELIHOOD else None
        ),
    }
    return {
        name: None if bound is None else inputs.worst + span * np.clip(bound, 0, 1) for name, bound in bounds.items()
    }
