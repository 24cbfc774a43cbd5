"""Drift: do the actions or the outcome change over time?"""

import numpy as np
from scipy.special import chdtrc

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice
from logged_bandits.diagnostics.check import CheckInputs, CheckResult

_PERIODS = 4
_ALARM_CHANCE = 1e-5
_LARGE_SHIFT_OF_SHARES = 0.1
_LARGE_SHIFT_OF_OUTCOME = 0.15


def check_drift(inputs: CheckInputs) -> CheckResult:
    """Over quarters of --time, or else of the first date among the features."""
    log = inputs.log
    sample = inputs.log.sample
    times = log.dates if log.time is None else {str(log.roles.time): log.time}
    name = next(iter(times), None)
    if name is None or not (dated := ~np.isnan(times[name]) & sample.observed).any():
        return CheckResult(None, [])
    time = times[name][dated]
    cuts = np.quantile(time, np.arange(1, _PERIODS) / _PERIODS, method="lower")
    period = np.unique(np.searchsorted(cuts, time), return_inverse=True)[1]
    action = np.unique(sample.action[dated], return_inverse=True)[1]
    outcome = inputs.outcome[dated]
    counts = np.zeros((period.max() + 1, action.max() + 1))
    np.add.at(counts, (period, action), 1)
    rows = counts.sum(axis=1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    means = np.bincount(period, outcome) / rows
    shifts = (means - outcome.mean()) / (outcome.std() or 1.0)
    moved = np.abs(counts - expected).sum(axis=1) / rows / 2

    def is_beyond_chance(chi_square: float, freedom: int) -> bool:
        return chdtrc(freedom * (len(rows) - 1), chi_square / inputs.rows_per_unit) < _ALARM_CHANCE

    drifting = []
    pearson = np.sum((counts - expected) ** 2 / expected)
    if moved.max() > _LARGE_SHIFT_OF_SHARES and is_beyond_chance(pearson, counts.shape[1] - 1):
        drifting.append("the mix of actions")
    if np.abs(shifts).max() > _LARGE_SHIFT_OF_OUTCOME and is_beyond_chance(rows @ shifts**2, 1):
        drifting.append("the outcome")
    cure = f"Add --time {name!r} to test on the latest rows."
    if log.time is not None:
        cure = "Recent rows may be the better guide."
    if "the mix of actions" in drifting and log.roles.records_propensities:
        cure += " If the logging policy was still learning, use `evaluate --adaptive`."
    if log.logger_learned:  # Its mix of actions, and so its mean outcome, are meant to change.
        drifting = []
    message = (
        f"Over {name!r}, there is drift in {' and '.join(drifting)}, so the future may differ from the log as a "
        f"whole. {cure}"
    )
    shown = np.where(rows >= FEWEST_CASES, means, np.nan)
    facts = {"column": name, "rows": rows.astype(int), "mean_outcome": shown, "actions_shifted": moved}
    return CheckResult(facts, [Notice("drift", message)] if drifting else [])
