"""Outcomes that had not yet arrived when the log was written, such as a purchase that follows a week later."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import CLEAR, FEWEST, HINT, critical_z, numbered
from logged_bandits.screening.panel import order_of


class _Means(NamedTuple):
    """(k + 1,) arrays that sum up the outcome in some rows: for each action, and last for all actions together."""

    mean: np.ndarray
    rows: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, sample: Sample, arrived: np.ndarray, rows: np.ndarray) -> Self:
        weight, outcome = sample.weight[rows], arrived[rows]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.r_[np.bincount(sample.action[rows], values, sample.n_actions), values.sum()]

        total = sums(weight).clip(min=1e-300)
        mean = sums(weight * outcome) / total
        return cls(mean, sums(np.ones(len(weight))), sums(weight**2 * outcome**2) / total / total * sums(weight > 0))

    def z_under(self, earlier: Self) -> np.ndarray:
        """How far these means lie under the earlier ones, in standard errors that assume no change."""
        rows = np.maximum([self.rows, earlier.rows], 1)
        variance = (self.variance * rows[0] + earlier.variance * rows[1]) / rows.sum(axis=0) * (1 / rows).sum(axis=0)
        return (earlier.mean - self.mean) / np.sqrt(variance + 1e-300) * (self.rows > 0) * (earlier.rows > 0)


def late_outcomes(log: Log) -> list[Finding]:
    """A delayed outcome reads 0, or some other default, until it arrives. So the latest rows collapse to that value.

    An action that only hastens the outcome then seems to cause it. Three look-alikes are ruled out: drift is slower, a
    change of taste is one step that spares or helps some action, and a seasonal dip has happened before.
    """
    sample = log.sample
    name, time = _when(log)
    if time is None or sample.history:
        return []
    dated = sample.observed & ~np.isnan(time)
    sample, time = replace(sample, x=sample.x[:, :0]).take(dated), time[dated]
    for waiting in _values_while_waiting(sample.outcome):
        if (start := _start_of_collapse(sample, time, waiting)) is not None:
            latest = time >= start
            mean, earlier = (sample.outcome[rows].mean() for rows in (latest, ~latest))
            message = (
                f"The mean outcome is {mean:.3g} in the {latest.sum():,} latest rows by {name!r}, against "
                f"{earlier:.3g} before. If outcomes take time to arrive, an action that only hastens them looks "
                "better. Remove the rows that are too recent to be complete, or give the time to the outcome, with "
                "--event and --horizon."
            )
            reason = "the outcomes of the latest rows seem not to have arrived yet"
            return [Finding("outcomes_not_arrived", message, no_verdict_reason=reason)]
    return []


def _values_while_waiting(outcome: np.ndarray) -> list[float]:
    """What an outcome may read before it arrives: 0, if no outcome is lower, and the value that most rows have."""
    values, rows = np.unique(outcome, return_counts=True)
    return values[((values == 0) & (values == values[:1])) | (2 * rows > len(outcome))].tolist()


def _start_of_collapse(sample: Sample, time: np.ndarray, waiting: float) -> float | None:
    arrived = np.abs(sample.outcome - waiting)
    moments = np.sort(time)
    sizes = [len(moments) >> halvings for halvings in range(3, 8) if len(moments) >> halvings >= FEWEST]
    for size in sizes:
        last = _start_of_latest(moments, size)
        latest_rows = int(np.sum(moments >= last))
        before, early = (_start_of_latest(moments, times * latest_rows) for times in (2, 5))
        latest, between, earlier, both = (
            _Means.of(sample, arrived, (time >= start) & (time < end))
            for start, end in ((last, np.inf), (before, last), (early, before), (early, last))
        )
        z = latest.z_under(both)
        halved = latest.mean < both.mean / 2
        collapsed = halved & (z > critical_z(CLEAR / len(sizes) / len(z)))
        gradual = between.z_under(earlier) > HINT
        if np.any(collapsed & (gradual | halved[latest.rows > 0].all())) and z.min() > -CRITICAL_Z:
            clearest = np.argmax(z * collapsed)
            rows = (time < before) & ((sample.action == clearest) | (clearest == sample.n_actions))
            if not _dipped_before(arrived[rows], time[rows], int(latest.rows[clearest]), latest.mean[clearest]):
                return last
    return None


def _dipped_before(arrived: np.ndarray, time: np.ndarray, size: int, depth: float) -> bool:
    """Whether some run of about `size` rows also fell to half of the rows before it, and about as low as `depth`."""
    moment = numbered(time)
    rows, sums, squares = (np.r_[0, np.bincount(moment, one).cumsum()] for one in (None, arrived, arrived**2))
    start, early = (np.searchsorted(rows, rows - times * size).clip(max=np.arange(len(rows)) - 1) for times in (1, 5))
    start, early = start.clip(min=0), early.clip(min=0)

    def means(first: np.ndarray, end: np.ndarray) -> _Means:
        count = rows[end] - rows[first]
        mean, square = ((one[end] - one[first]) / count.clip(min=1) for one in (sums, squares))
        return _Means(mean, count, square)

    run, preceding = means(start, np.arange(len(rows))), means(early, start)
    is_deep = (run.mean < preceding.mean / 2) & (run.mean < 2 * depth)
    return bool(np.any(is_deep & (run.z_under(preceding) > critical_z(CLEAR))))


def _when(log: Log) -> tuple[str | None, np.ndarray | None]:
    """--time; or else the date among the features that ends the latest, or one that is named like a time."""
    if log.time is not None:
        return log.roles.time, log.time
    dates = {name: values for name, values in log.dates.items() if not np.isnan(values).all()}
    if dates:
        return max(dates.items(), key=lambda one: np.nanmedian(one[1]))
    order = order_of(log, None)
    return order if order and order[0] in log.features else (None, None)


def _start_of_latest(moments: np.ndarray, rows: int) -> float:
    return float(moments[max(len(moments) - rows, 0)])
