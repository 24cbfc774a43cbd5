"""Are the recorded densities of the doses those with which the doses were given?"""

from logged_bandits.base.errors import Notice
from logged_bandits.base.moments import weighted_mean
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.evaluation.notices import CONTRADICTED
from logged_bandits.nuisance.dose_logging import density_at

_LEAST_EXCESS = 0.1
_LEAST_SHORTFALL = 0.3  # An estimate spills over the limits within which doses were given, which also falls short.


def check_densities(inputs: CheckInputs) -> CheckResult:
    """Any density over the true one averages to 1 on the logged doses. The estimated one does so most steadily."""
    log = inputs.log
    doses = log.sample.doses
    estimated = inputs.nuisances.for_evidence.estimated
    if doses is None or doses.recorded is None or estimated is None:
        return CheckResult(None, [])
    ratios = density_at(estimated, doses) * doses.grid.widths[doses.place] / doses.recorded
    mean = weighted_mean(ratios, log.sample.weight, log.sample.group)
    assert mean.value is not None
    least = _LEAST_EXCESS if mean.value > 1 else _LEAST_SHORTFALL
    if not abs(mean.value - 1) > max(ALARM * (mean.std_error or 0), least):
        return CheckResult(mean.value, [])
    what = "level's probability" if doses.grid.has_levels else f"dose's density, per unit of {log.roles.action!r}"
    message = (
        f"The recorded propensities disagree with how often the doses were given, by a factor of {mean.value:.2g}. "
        f"Check that each is the logged {what}; or leave out --propensity."
    )
    reason = CONTRADICTED if log.propensities_testable else None
    return CheckResult(mean.value, [Notice("propensity_mismatch", message, no_verdict_reason=reason)])
