"""The smallest gain that the log could detect."""

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.diagnostics.check import CheckInputs, CheckResult

_ERRORS_FOR_POWER = round(CRITICAL_Z, 2) + 0.84  # A two-sided interval, and 80% power.


def check_power(inputs: CheckInputs) -> CheckResult:
    """For a typical policy that gives one action to all: the median, over the actions that have support."""
    sample = inputs.log.sample
    judged = (inputs.logging.supported.mean(axis=0) > 0.95) & (inputs.effective_rows > 0)
    if not judged.any():
        return CheckResult(None, [])
    # A gain's noise is (w - 1) r: the sampling weight's share of r on every row, and w r on the action's own.
    squares = inputs.by_action((inputs.weights - sample.weight) ** 2 - sample.weight**2) + sample.weight @ sample.weight
    return CheckResult(detectable_gain(inputs, float(np.median(squares[judged]))), [])


def detectable_gain(inputs: CheckInputs, squares: float) -> float:
    """The gain that is detected with 80% power. `squares` is the sum of the squared weights on the residuals."""
    sample = inputs.log.sample
    noise = np.mean(inputs.residual**2)
    clustering = 1.0
    if inputs.log.clustered and noise:
        clustering = max(1.0, np.sum(np.bincount(sample.group, inputs.residual) ** 2) / (noise * len(sample)))
    return float(_ERRORS_FOR_POWER * np.sqrt(noise * clustering * squares) / sample.weight.sum())
