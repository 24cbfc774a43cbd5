"""Simpson's paradox: does the action that looks best stop being so once the features are adjusted for?"""

import numpy as np

from logged_bandits.base.disclosure import rounded_to_noise
from logged_bandits.base.errors import Notice
from logged_bandits.base.moments import Moments
from logged_bandits.diagnostics.check import CheckInputs, CheckResult

_CLEAR_SHIFT = 3.5  # Standard errors, for one comparison.


def check_reversal(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    sample = inputs.log.sample
    mean = log.census.mean_outcome
    predicted = np.broadcast_to(mean if inputs.predicted is None else inputs.predicted, sample.available.shape)
    residual = inputs.residual
    outcome = np.nan_to_num(inputs.outcome)
    plain_weight = sample.weight * sample.observed
    counts = inputs.by_action(plain_weight)
    totals = inputs.by_action(inputs.weights)
    naive = inputs.by_action(plain_weight * outcome) / np.where(counts > 0, counts, np.nan)
    correction = inputs.by_action(inputs.weights * residual) / np.where(totals > 0, totals, np.nan)
    direct = np.average(predicted, axis=0, weights=sample.weight)
    judged = (counts > 0) & inputs.has_enough_rows & (inputs.logging.supported.mean(axis=0) > 0.95)
    adjusted = np.where(judged, direct + correction, np.nan)
    shown = _shown(naive, inputs)
    facts = {
        label: {"naive": one, "adjusted": other} for label, one, other in zip(log.actions, shown, adjusted, strict=True)
    }
    if judged.sum() < 2:
        return CheckResult(facts, [])
    seeming, best = (int(np.argmax(np.where(judged, log.sign * values, -np.inf))) for values in (naive, adjusted))

    def influence(a: int) -> np.ndarray:
        """(n,) each row's influence on one action's adjusted mean less its plain mean."""
        weighted = (
            inputs.weights * (residual - correction[a]) / totals[a] - plain_weight * (outcome - naive[a]) / counts[a]
        )
        return (sample.action == a) * weighted + sample.weight * (predicted[:, a] - direct[a]) / sample.weight.sum()

    moments = Moments.of({"shift": influence(best) - influence(seeming)}, sample.group if log.clustered else None)
    shift = abs((adjusted - naive)[best] - (adjusted - naive)[seeming])
    # Two equally good actions swap places by chance; only a clear effect of the adjustment is worth a warning.
    if shift <= _CLEAR_SHIFT * moments.std_error(moments.mean("shift")) * moments.units + 1e-9 * np.ptp(outcome):
        return CheckResult(facts, [])
    message = (
        f"Confounding reverses the ranking (Simpson's paradox): {log.roles.action} = {log.actions[seeming]!r} has the "
        f"best unadjusted mean, but {log.roles.action} = {log.actions[best]!r} has the best adjusted mean. The "
        "estimates here are adjusted."
    )
    return CheckResult(facts, [Notice.note("ranking_reversed", message)])


def _shown(naive: np.ndarray, inputs: CheckInputs) -> np.ndarray:
    """A rare action's mean is withheld. The others are then rounded, or they and the overall mean would reveal it."""
    sample = inputs.log.sample
    has_many = inputs.has_many(sample.observed)
    if (has_many | np.isnan(naive)).all():
        return naive
    errors = np.std(inputs.outcome[sample.observed]) / np.sqrt(inputs.by_action(sample.observed).clip(min=1))
    shown = np.full(len(naive), np.nan)
    for action in np.flatnonzero(has_many):
        shown[action] = rounded_to_noise(float(naive[action]), float(errors[action]))
    return shown
