"""The checks, by their key in the result. IDs, leaks and rare actions are found earlier, when the log is read."""

from collections.abc import Callable

from logged_bandits.diagnostics.balance import check_balance, tabulate_features
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.densities import check_densities
from logged_bandits.diagnostics.drift import check_drift
from logged_bandits.diagnostics.follow_up import check_follow_up
from logged_bandits.diagnostics.item_alarms import check_candidate_order, check_item_choices, check_item_features
from logged_bandits.diagnostics.items import check_item_overlap, check_item_power, check_item_propensities
from logged_bandits.diagnostics.missing_outcomes import check_missing_outcomes, check_other_outcomes
from logged_bandits.diagnostics.overlap import bin_propensities, check_allowed, check_overlap
from logged_bandits.diagnostics.power import check_power
from logged_bandits.diagnostics.propensities import check_propensities
from logged_bandits.diagnostics.reversal import check_reversal

CHECKS: dict[str, Callable[[CheckInputs], CheckResult]] = {
    "overlap": check_overlap,
    "propensity_histograms": bin_propensities,
    "balance": check_balance,
    "feature_table": tabulate_features,
    "propensity_ratios": check_propensities,
    "missing_shares": check_missing_outcomes,
    "unfollowed_shares": check_follow_up,
    "drift": check_drift,
    "action_means": check_reversal,
    "detectable_gain": check_power,
}
DOSE_CHECKS = CHECKS | {"density_ratio": check_densities}  # The others go by band.
ITEM_CHECKS: dict[str, Callable[[CheckInputs], CheckResult]] = {
    "item_overlap": check_item_overlap,
    "item_propensity_ratio": check_item_propensities,
    "missing_shares": check_missing_outcomes,
    "drift": check_drift,
    "detectable_gain": check_item_power,
}
# These have no facts to report.
ALARMS = (check_other_outcomes, check_allowed)
ITEM_ALARMS = (check_item_choices, check_candidate_order, check_item_features)


def run_checks(inputs: CheckInputs) -> CheckResult:
    """Rows that are no random sample of their log are not checked."""
    if inputs.log.scope == "part":
        return CheckResult(None, list(inputs.log.warnings))
    checks = ITEM_CHECKS if inputs.log.items else DOSE_CHECKS if inputs.log.roles.dose else CHECKS
    found = {key: check(inputs) for key, check in checks.items()}
    alarms = [check(inputs) for check in (ITEM_ALARMS if inputs.log.items else ALARMS)]
    notices = [*inputs.log.warnings, *(notice for one in (*found.values(), *alarms) for notice in one.notices)]
    return CheckResult({key: one.facts for key, one in found.items()}, notices)
