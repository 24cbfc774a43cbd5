"""Outcomes that had not yet arrived when the log was written, such as a purchase that follows a week later."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.estimate import Z_95
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import CLEAR, FEWEST, HINT, critical_z


class _Means(NamedTuple):
    """Of the outcome in some rows, by action, and then of all of them."""

    mean: np.ndarray
    rows: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, log: Log, rows: np.ndarray) -> Self:
        sample = log.sample
        weight, outcome = sample.weight[rows], sample.outcome[rows]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.r_[np.bincount(sample.action[rows], values, sample.n_actions), values.sum()]

        total = sums(weight).clip(min=1e-300)
        mean = sums(weight * outcome) / total
        return cls(mean, sums(np.ones(len(weight))), sums(weight**2 * outcome**2) / total / total * sums(weight > 0))

    def z_under(self, earlier: Self) -> np.ndarray:
        """How far these lie under the earlier means, in errors that hold if nothing changed."""
        rows = np.maximum([self.rows, earlier.rows], 1)
        variance = (self.variance * rows[0] + earlier.variance * rows[1]) / rows.sum(axis=0) * (1 / rows).sum(axis=0)
        return (earlier.mean - self.mean) / np.sqrt(variance + 1e-300) * (self.rows > 0) * (earlier.rows > 0)


def late_outcomes(log: Log) -> list[Finding]:
    """An outcome that takes time reads 0 until it comes, so its mean collapses in the latest rows.

    An action that only hastens it then seems to cause it. A drift is slower, and a change of taste is one step that
    spares or helps some action.
    """
    sample = log.sample
    name, time = _when(log)
    if time is None or sample.follow_up or log.census.extremes[0] != 0:
        return []
    dated = sample.observed & ~np.isnan(time)
    moments = np.sort(time[dated])
    sizes = [len(moments) >> halvings for halvings in range(3, 8) if len(moments) >> halvings >= FEWEST]
    for size in sizes:
        last = _start_of_latest(moments, size)
        latest_rows = int(np.sum(moments >= last))
        before, early = (_start_of_latest(moments, times * latest_rows) for times in (2, 5))
        latest, between, earlier, both = (
            _Means.of(log, dated & (time >= start) & (time < end))
            for start, end in ((last, np.inf), (before, last), (early, before), (early, last))
        )
        z = latest.z_under(both)
        halved = latest.mean < both.mean / 2
        collapsed = halved & (z > critical_z(CLEAR / len(sizes) / len(z)))
        gradual = between.z_under(earlier) > HINT
        if np.any(collapsed & (gradual | halved[latest.rows > 0].all())) and z.min() > -Z_95:
            message = (
                f"The mean outcome falls to {latest.mean[-1]:.3g} in the {latest_rows:,} latest rows by {name!r}, from "
                f"{both.mean[-1]:.3g} just before. If outcomes take time to arrive, an action that only hastens them "
                "looks better. Remove the rows that are too recent to be complete, or give the time to the outcome, "
                "with --event and --horizon."
            )
            reason = "the outcomes of the latest rows seem not to have arrived yet"
            return [Finding("outcomes_not_arrived", message, no_verdict_reason=reason)]
    return []


def _when(log: Log) -> tuple[str | None, np.ndarray | None]:
    """--time, or else the date among the features that ends the latest."""
    if log.time is not None:
        return log.roles.time, log.time
    dates = {name: values for name, values in log.dates.items() if not np.isnan(values).all()}
    name = max(dates, key=lambda one: np.nanmedian(dates[one]), default=None)
    return name, dates.get(str(name))


def _start_of_latest(moments: np.ndarray, rows: int) -> float:
    return float(moments[max(len(moments) - rows, 0)])
