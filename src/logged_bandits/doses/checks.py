"""The checks of a log of doses. Most are those of labels, and go by band."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.moments import weighted_mean
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.diagnostics.overlap import Overlap
from logged_bandits.diagnostics.registry import CHECKS, Check, run_checks
from logged_bandits.doses.logged import logged_doses
from logged_bandits.doses.nuisances import density_at
from logged_bandits.evaluation.notices import CONTRADICTED

_LEAST_EXCESS = 0.1
_LEAST_SHORTFALL = 0.3  # An estimate spills over the limits within which doses were given, which also falls short.


def check_doses(inputs: CheckInputs) -> CheckResult:
    grid = logged_doses(inputs.log).grid
    if inputs.predicted is not None:
        in_band = grid.in_band * grid.rows[:, None] / (grid.rows @ grid.in_band)
        inputs = replace(inputs, predicted=inputs.predicted @ in_band)
    own: dict[str, Check] = {
        "overlap": check_bands,
        "propensity_histograms": lambda _: CheckResult(None, []),
        "density_ratio": check_densities,
    }
    return run_checks(inputs, CHECKS | own)


def check_bands(inputs: CheckInputs) -> CheckResult:
    bands = inputs.log.actions
    overlap = Overlap.of(inputs, len(bands))
    cure = "a learned policy keeps to those, and so does a small --shift"
    notices = [overlap.notice(band, f"A dose of {bands[band]}", cure) for band in sorted(overlap.who)]
    if np.median(overlap.shares) > 0.5:
        message = (
            "The features all but fix the dose. If one of them was worked out from it, as a dose per kg or a total "
            "cost is, add it to --ignore."
        )
        notices.append(Notice("determines_action", message))
    return CheckResult(overlap.facts, notices)


def check_densities(inputs: CheckInputs) -> CheckResult:
    """Any density over the true one averages to 1 on the logged doses. The estimated one does so most steadily."""
    log = inputs.log
    doses = logged_doses(log)
    estimated = inputs.nuisances.for_evidence.estimated
    if doses.recorded is None or estimated is None:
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
