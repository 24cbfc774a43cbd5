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
    dates = list(log.dates.items())
    name, time = (
        (log.roles.time, log.time) if log.time is not None else dates[0] if dates else (None, np.full(1, np.nan))
    )
    dated = ~np.isnan(time) & sample.observed
    if name is None or not dated.any():
        return CheckResult(None, [])
    cuts = np.quantile(time[dated], np.arange(1, _PERIODS) / _PERIODS, method="lower")
    period = np.unique(np.searchsorted(cuts, time[dated]), return_inverse=True)[1]
    action = np.unique(sample.action[dated], return_inverse=True)[1]
    outcome = inputs.outcome[dated]
    counts = np.zeros((period.max() + 1, action.max() + 1))
    np.add.at(counts, (period, action), 1)
    rows = counts.sum(axis=1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    means = np.bincount(period, outcome) / rows
    shifts = (means - outcome.mean()) / (outcome.std() or 1.0)
    moved = np.abs(counts - expected).sum(axis=1) / rows / 2
    tests = {
        "the mix of actions": (
            np.sum((counts - expected) ** 2 / expected),
            counts.shape[1] - 1,
            moved.max() > _LARGE_SHIFT_OF_SHARES,
        ),
        "the outcome": (rows @ shifts**2, 1, np.abs(shifts).max() > _LARGE_SHIFT_OF_OUTCOME),
    }
    drifting = [
        what
        for what, (statistic, freedom, large) in tests.items()
        if large and chdtrc(freedom * (len(rows) - 1), statistic / inputs.rows_per_unit) < _ALARM_CHANCE
    ]
    cure = (
        "Recent rows may be the better guide."
        if log.time is not None
        else f"Add --time {name!r} to test on the latest rows."
    )
    notices = (
        [Notice("drift", f"Over {name!r}, there is drift in {' and '.join(drifting)}. {cure}")] if drifting else []
    )
    shown = np.where(rows >= FEWEST_CASES, means, np.nan)
    return CheckResult(
        {"column": name, "rows": rows.astype(int), "mean_outcome": shown, "actions_shifted": moved}, notices
    )
