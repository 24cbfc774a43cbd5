"""Arrays that the user gives beside a log, with an entry for each of its rows."""

from dataclasses import dataclass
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
        census = log.census
        labels = tuple(map(str, getattr(values, "columns", log.actions)))
        if array.ndim not in dimensions or array.shape[:2] not in ((census.cases,), (census.cases, len(labels))):
            missing = census.cases - census.rows
            dropped = sum(census.dropped.values()) - missing
            rows = f"{census.cases:,} rows" + f" after {dropped:,} were dropped" * bool(dropped)
            rows += f", counting the {missing:,} without an outcome, which are adjusted for" * bool(missing)
            raise InputError(
                f"{subject} has shape {array.shape}, but the log has {rows}. "
                f"Give {cure} with one column for each of {quoted(log.actions)}."
            )
        return cls(array, labels)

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
