"""The checks, by their key in the result. IDs, leaks and rare actions are found earlier, when the log is read."""

from collections.abc import Callable, Mapping, Sequence

from logged_bandits.diagnostics.balance import check_balance, tabulate_features
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.drift import check_drift
from logged_bandits.diagnostics.missing_outcomes import check_missing_outcomes, check_other_outcomes
from logged_bandits.diagnostics.overlap import bin_propensities, check_allowed, check_overlap
from logged_bandits.diagnostics.power import check_power
from logged_bandits.diagnostics.propensities import check_propensities
from logged_bandits.diagnostics.reversal import check_reversal

Check = Callable[[CheckInputs], CheckResult]
CHECKS: dict[str, Check] = {
    "overlap": check_overlap,
    "propensity_histograms": bin_propensities,
    "balance": check_balance,
    "feature_table": tabulate_features,
    "propensity_ratios": check_propensities,
    "missing_shares": check_missing_outcomes,
    "unfollowed_shares": lambda inputs: inputs.log.roles.outcome_kind.check_observable(inputs) or CheckResult(None, []),
    "drift": check_drift,
    "action_means": check_reversal,
    "detectable_gain": check_power,
}
ALARMS = (check_other_outcomes, check_allowed)  # These have no facts to report.


def run_checks(
    inputs: CheckInputs, checks: Mapping[str, Check] = CHECKS, alarms: Sequence[Check] = ALARMS
) -> CheckResult:
    """Rows that are no random sample of their log are not checked."""
    if inputs.log.scope == "part":
        return CheckResult(None, list(inputs.log.warnings))
    found = {key: check(inputs) for key, check in checks.items()}
    raised = [*found.values(), *(check(inputs) for check in alarms)]
    notices = [*inputs.log.warnings, *(notice for one in raised for notice in one.notices)]
    return CheckResult({key: one.facts for key, one in found.items()}, notices)
