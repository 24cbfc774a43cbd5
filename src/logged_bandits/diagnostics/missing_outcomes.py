"""Missing outcomes: how many each action lost, and whether some kinds of case lost them all."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.nuisance.response import LEAST_RESPONSE, MOST_UNSEEN_SHARE, response_sample
from logged_bandits.nuisance.support import find_gaps


def check_missing_outcomes(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    census = log.census
    missing = np.array(list(census.missing_outcomes.values()))
    if not missing.any():
        return CheckResult(None, [])
    cases = np.maximum(census.action_rows + (0 if census.keeps_missing_outcomes else missing), missing)
    facts = dict(zip(census.actions, missing / cases.clip(min=1), strict=True))
    if inputs.nuisances.response is None:
        return CheckResult(facts, [])
    unseen = inputs.nuisances.response <= LEAST_RESPONSE
    sample = response_sample(log.with_time)
    for gap in find_gaps(sample, None):
        if gap.action == 1:
            unseen = unseen | gap.covers(sample.x)
    share = np.average(unseen, weights=sample.weight)
    if share <= MOST_UNSEEN_SHARE:
        return CheckResult(facts, [])
    message = (
        f"{share:.0%} of the rows are of a kind that practically never has an outcome, as the latest rows may not yet. "
        "No others can stand for them. Remove such rows, or ask about the rest with --missing-outcomes drop."
    )
    reason = "some kinds of case practically never have an outcome"
    return CheckResult(facts, [Notice("outcomes_never_seen", message, no_verdict_reason=reason)])
