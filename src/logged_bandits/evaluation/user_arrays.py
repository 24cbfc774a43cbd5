"""Arrays that the user gives beside a log, with an entry for each of its rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs.log import Log


@dataclass(frozen=True, eq=False)
class UserArray:
    values: np.ndarray
    labels: tuple[str, ...]  # Of its columns.

    @classmethod
    def of(cls, values: Any, log: Log, subject: str, cure: str, *, dimensions: tuple[int, ...]) -> Self:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise InputError(f"{subject} has masked entries. Give a value for every row.")
        array = np.asarray(values)
        rows = log.census.rows
        labels = tuple(map(str, getattr(values, "columns", log.actions)))
        fits = array.shape[:1] in ((rows,), (log.census.cases,)) and array.shape[1:2] in ((), (len(labels),))
        if array.ndim not in dimensions or not fits:
            dropped = sum(log.census.dropped.values())
            after_dropping = f" after {dropped:,} were dropped" if dropped else ""
            or_cases = f", or {log.census.cases:,} with those that lack an outcome" if log.census.cases > rows else ""
            raise InputError(
                f"{subject} has shape {array.shape}, but the log has {rows:,} rows{after_dropping}{or_cases}. "
                f"Give {cure} with one column for each of {quoted(log.actions)}."
            )
        return cls(array, labels)

    def lacks_cases(self, log: Log) -> bool:
        """Whether it has entries only for the rows with an outcome."""
        return len(self.values) < log.census.cases

    def spread_over(self, observed: np.ndarray) -> Self:
        """With an entry for every case. Those without an outcome get a neighbour's, and must get no weight."""
        if len(self.values) == len(observed):
            return self
        return replace(self, values=self.values[(np.cumsum(observed) - 1).clip(min=0)])

    def at(self, log: Log) -> np.ndarray:
        """The entries for these rows of the log."""
        first, last = log.position[[0, -1]]
        values = self.values[first : last + 1] if last - first + 1 == log.cases else self.values[log.position]
        return _at_positions(values, log) if values.ndim == 3 else values

    def predictions(self, log: Log) -> np.ndarray:
        predicted = np.asarray(self.at(log), dtype=float)
        if predicted.shape != (log.cases, len(log.actions)) or not np.isfinite(predicted.sum()):
            raise InputError(f"outcome_predictions must be finite, with a column for each of {quoted(log.actions)}.")
        return predicted


def _at_positions(values: np.ndarray, log: Log) -> np.ndarray:
    """Open Bandit Pipeline's [row, action, position] as [row, action], at each row's own position."""
    if "position" not in log.table.names:
        return values[:, :, 0]
    if not log.roles.known_actions:
        raise InputError(
            "A 3-D array needs a log read from bandit_feedback, whose positions count from 0. Give (n, k)."
        )
    position = log.table.numbers("position").values
    if not np.isin(position, np.arange(values.shape[2])).all():
        raise InputError(f"An array with {values.shape[2]} positions does not cover the log's positions.")
    return values[np.arange(log.cases), :, position.astype(int)]
