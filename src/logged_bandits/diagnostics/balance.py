"""Balance: do the cases that got each action look like all cases, before and after weighting?"""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import quoted
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult

_LARGE_DIFFERENCE = 0.25
_FEWEST_EFFECTIVE_ROWS = 30


def check_balance(inputs: CheckInputs) -> CheckResult:
    """Per feature, the largest gap in standard deviations between an action's cases and all that it could go to."""
    sample = inputs.log.sample
    owners = inputs.log.encoder.owners
    judged = np.flatnonzero(inputs.effective_rows >= _FEWEST_EFFECTIVE_ROWS)
    facts = {name: {"before": 0.0, "after": 0.0} for name in inputs.log.features}
    if not len(judged):
        return CheckResult({}, [])
    population = (inputs.logging.judged[:, judged] * sample.weight[:, None]).T
    population /= population.sum(axis=1, keepdims=True)
    noise = np.sqrt(inputs.rows_per_choice / inputs.effective_rows[judged])
    unbalanced = []
    totals = {
        when: (weight, inputs.by_action(weight)[judged])
        for when, weight in (("before", sample.weight), ("after", inputs.weights))
    }
    for name, column in zip(owners, sample.x.T, strict=True):
        seen = column[~np.isnan(column)]
        if not len(seen) or not seen.std():
            continue
        # Clipped, so that one wild value or a rare level does not look like imbalance.
        z = np.nan_to_num((column - seen.mean()) / seen.std()).clip(-3, 3)
        for when, (weight, total) in totals.items():
            gaps = np.abs(inputs.by_action(weight * z)[judged] / total - population @ z)
            facts[name][when] = max(facts[name][when], gaps.max())
        if (gaps > np.maximum(_LARGE_DIFFERENCE, ALARM * noise)).any():
            unbalanced.append(name)
    cure = (
        "Try --effort thorough, or your own propensity model."
        if inputs.log.propensity is None
        else "Check the recorded propensities."
    )
    message = (
        f"After weighting, the actions' cases still differ in {quoted(dict.fromkeys(unbalanced))}, so answers lean "
        f"on the outcome model. {cure}"
    )
    return CheckResult(facts, [Notice("imbalance", message)] if unbalanced else [])
