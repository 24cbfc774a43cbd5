"""From the nuisance estimates of some rows to their outcomes beside the main one."""

import numpy as np

from logged_bandits.base.wording import COMPETING_EVENTS, RISK
from logged_bandits.evaluation.outcome_types import Censoring, FurtherOutcome, ObservedOutcome
from logged_bandits.logs.endings import CENSORED, COMPETING, EVENT
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.follow_up import FollowUpEstimates


def censoring_of(log: Log, estimates: FollowUpEstimates, correction: np.ndarray, at: int) -> Censoring | None:
    """`at` is the position of a time among those of the estimates."""
    if not (log.census.follow_up and log.census.follow_up.any_ended_in(CENSORED)):
        return None
    return Censoring(np.nan_to_num(correction), estimates.weight, estimates.followable[:, :, at])


def risk_outcome(log: Log, nuisances: Nuisances, estimates: FollowUpEstimates, ending: int, at: int) -> FurtherOutcome:
    """That kind of event by the estimates' time at this position."""
    follow_up = log.sample.follow_up
    assert follow_up is not None
    risks = estimates.risks[ending]
    values = np.where(log.sample.observed, follow_up.ended_in(ending, estimates.times[at]), np.nan)
    censoring = censoring_of(log, estimates, risks.corrected[:, at] - values, at)
    # The mean is only the guess for an action that the log does not know.
    kind = ObservedOutcome(range=(0.0, 1.0), mean=0.5, censoring=censoring).with_response(nuisances.response)
    return FurtherOutcome(values=values, binary=True, predicted=risks.expected[:, :, at], outcome_type=kind)


def further_outcomes(log: Log, nuisances: Nuisances) -> dict[str, FurtherOutcome]:
    found = {}
    if nuisances.follow_up and log.census.follow_up:
        if log.roles.measure == "time":
            found[RISK] = risk_outcome(log, nuisances, nuisances.follow_up, EVENT, -1)
        if log.census.follow_up.any_ended_in(COMPETING):
            found[COMPETING_EVENTS] = risk_outcome(log, nuisances, nuisances.follow_up, COMPETING, -1)
    for other in log.other_outcomes:
        estimates = nuisances.others[other.column]
        found[other.column] = FurtherOutcome(
            values=log.other_values[other.column],
            binary=other.binary,
            predicted=estimates.predicted,
            outcome_type=ObservedOutcome(range=other.range, mean=other.total / other.weight).with_response(
                estimates.response
            ),
            outcome_error=estimates.outcome_error,
            has_limits=estimates.doubt is None,
        )
    return found
