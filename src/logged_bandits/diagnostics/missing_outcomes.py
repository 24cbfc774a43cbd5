"""Missing outcomes: how many each action lost, and whether some kinds of case lost them all."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.nuisance.response import MOST_UNSEEN_SHARE, unseen_share

_OF_CENSORING = {
    "cut short": "grows with follow-up. Either censoring hides some of it, or it keeps cases from dropping out. It "
    "is corrected for censoring",
    "goes with leaving": "is higher in the cases that were censored early, so censoring cannot be adjusted for. It "
    "is taken as logged",
}


def check_missing_outcomes(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    census = log.census
    missing = np.array(list(census.missing_outcomes.values()))
    if not missing.any():
        return CheckResult(None, [])
    cases = np.maximum(census.action_rows + (0 if census.keeps_missing_outcomes else missing), missing)
    facts = dict(zip(census.actions, missing / cases.clip(min=1), strict=True))
    response = inputs.nuisances.response
    share = 0.0 if response is None else unseen_share(log.with_time, response)
    if share <= MOST_UNSEEN_SHARE:
        return CheckResult(facts, [])
    message = (
        f"For {share:.0%} of the rows, similar cases practically never have an outcome, as happens when the latest "
        "outcomes have not arrived. Their missing outcomes cannot be adjusted for, so there is no verdict. Remove "
        "those rows, or analyse the others with --missing-outcomes drop."
    )
    reason = "some kinds of case practically never have an outcome"
    return CheckResult(facts, [Notice("outcomes_never_seen", message, no_verdict_reason=reason)])


def check_other_outcomes(inputs: CheckInputs) -> CheckResult:
    notices = []
    for other in inputs.log.other_outcomes:
        doubt = inputs.nuisances.others[other.column].doubt
        if doubt in _OF_CENSORING:
            message = (
                f"{other.column!r} {_OF_CENSORING[doubt]}, and gets no interval. Analyse it separately as a time to "
                "an event, or count it only over a period for which all cases were followed."
            )
            notices.append(Notice("other_outcome_censored", message))
        if not other.missing:
            continue
        treatment = "They are adjusted for, as missing at random."
        if doubt == "never seen":
            treatment = "Some kinds of case practically never have one, so this outcome gets no interval."
        message = f"{counted(other.missing, 'row')} had no value in {other.column!r}. {treatment}"
        notices.append(Notice("other_outcome_missing", message))
    return CheckResult(None, notices)
