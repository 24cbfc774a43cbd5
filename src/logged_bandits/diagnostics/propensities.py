"""Recorded propensities against how often the actions were really taken."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import quoted
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult

_LEAST_MISMATCH = 0.1
_FEWEST_EFFECTIVE_ROWS = 30


def check_propensities(inputs: CheckInputs) -> CheckResult:
    """If they are right, an action's rows weighted by 1 / propensity add up to the rows that could get it."""
    log = inputs.log
    sample = inputs.log.sample
    if log.propensity is None:
        return CheckResult(None, [])
    possible = sample.weight @ inputs.logging.supported
    ratio = inputs.by_action(inputs.weights) / np.where(possible > 0, possible, np.nan)
    squares = inputs.by_action(inputs.weights**2) / np.where(possible > 0, possible, np.nan) ** 2
    # Too few rows would understate their own spread, so the variance is taken at no less than a ratio of 1.
    variance = squares / np.where(ratio > 0, ratio, np.nan).clip(max=1) - ratio.clip(max=1) / len(log)
    error = np.sqrt(variance.clip(min=0) * inputs.rows_per_unit)
    off = (np.abs(ratio - 1) > np.maximum(ALARM * error, _LEAST_MISMATCH)) & (
        inputs.effective_rows >= _FEWEST_EFFECTIVE_ROWS
    )
    notices = []
    if off.any():
        worst = int(np.argmax(np.where(off, np.abs(ratio - 1), 0)))
        message = (
            f"The recorded propensities disagree with how often {quoted(np.array(log.actions)[off])} was taken: "
            "they imply "
            f"{ratio[worst]:.2f} times the rows for {log.actions[worst]!r}. "
            "Check that they are those of the logged action and "
            "that no rows were filtered by action, or leave out --propensity to have them estimated."
        )
        notices.append(Notice("propensity_mismatch", message))
    return CheckResult(dict(zip(log.actions, ratio, strict=True)), notices)
