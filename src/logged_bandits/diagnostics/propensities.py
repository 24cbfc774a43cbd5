"""Recorded propensities against how often the actions were really taken."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import quoted
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.evaluation.notices import CONTRADICTED
from logged_bandits.nuisance.logging_policy import thin_propensities

_LEAST_MISMATCH = 0.1


def check_propensities(inputs: CheckInputs) -> CheckResult:
    """If they are right, an action's rows weighted by 1 / propensity add up to the rows that could get it."""
    log = inputs.log
    sample = inputs.log.sample
    if log.propensity is None:
        return CheckResult(None, [])
    possible = sample.weight @ inputs.logging.supported
    ratio = inputs.by_action(inputs.weights) / np.where(possible > 0, possible, np.nan)
    others = sample.weight**2 @ inputs.logging.supported - inputs.by_action(sample.weight**2 * (inputs.weights > 0))
    own = inputs.by_action((inputs.weights - sample.weight) ** 2 * (inputs.weights > 0))
    # Too few rows would understate their own spread, so the spread is scaled up to that at a ratio of 1.
    variance = (others + own / np.where(ratio > 0, ratio, np.nan).clip(max=1)) / possible.clip(1e-9) ** 2
    error = np.sqrt(variance.clip(min=0) * inputs.rows_per_choice)
    limit = np.maximum(ALARM * error, _LEAST_MISMATCH)
    off = (np.abs(ratio - 1) > limit) & inputs.has_enough_rows
    facts = dict(zip(log.actions, ratio, strict=True))
    if not off.any():
        return CheckResult(facts, [])
    worst = int(np.argmax(np.where(off, np.abs(ratio - 1), 0)))
    of_one_action = ""
    if len(log.actions) == 2 and isinstance(log.roles.propensity, str) and not log.roles.propensity_of:
        of_one_action = "If the column is one action's probability, name that action with --propensity-of. "
    # A shortfall alone may be cases that never get the action, which the intervals allow for.
    thin = thin_propensities(log)
    may_be_absent = 1.0 if thin is None else sample.weight @ (thin & inputs.logging.supported) / possible.clip(1e-9)
    contradicted = log.propensities_testable and np.any(off & ((ratio > 1) | (1 - ratio - may_be_absent > limit)))
    message = (
        f"The recorded propensities disagree with how often {quoted(np.array(log.actions)[off])} was taken: for "
        f"{log.actions[worst]!r}, they imply {ratio[worst]:.2f} times as many rows as there are. Weighting by them "
        f"would be biased. {of_one_action}Check that they are those of the logged action and that no rows were "
        "filtered by action, or leave out --propensity to have them estimated."
    )
    reason = CONTRADICTED if contradicted else None
    return CheckResult(facts, [Notice("propensity_mismatch", message, no_verdict_reason=reason)])
