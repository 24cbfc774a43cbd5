"""What the policies that `evaluate` takes do with rows of a log of doses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.dose_shift import shift_assignment, shifted
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.policy_kinds import AppliedPolicy, GivenDoses
from logged_bandits.logs.dose_grid import tidy, written_amount
from logged_bandits.logs.dose_windows import Windows
from logged_bandits.logs.doses import LoggedDoses, read_doses
from logged_bandits.logs.log import Log
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.numbers import read_numbers
from logged_bandits.tables.table import Table

_MOST_UNKNOWN_NAMED = 8


def amounts_of(labels: Sequence[object], subject: str, log: Log) -> np.ndarray:
    """As a cell of the log would be read, so `30 mg` is 30 where its doses are in mg."""
    unit = log.table.numbers(log.roles.action).unit
    amounts = []
    for label in map(str, labels):
        found = read_numbers(pa.chunked_array([[label]]), None)
        if np.isnan(found.values[0]) or found.ambiguous or key_of(found.unit) not in ("", key_of(unit)):
            raise InputError(
                f"{subject} gives {label!r}, which is no amount of {log.roles.action!r}. Write a plain number, in that "
                "column's own units, with a decimal point."
            )
        amounts.append(found.values[0])
    return tidy(np.array(amounts))


def from_mixture(amounts: np.ndarray, chances: np.ndarray, log: Log, **more: Any) -> AppliedPolicy:
    """From (n, m) chances of amounts that all rows share."""
    doses = _doses(log)
    windows = Windows(doses.grid, doses.bandwidth)
    of_amounts = windows.probabilities(amounts)
    of_logged = np.sum(chances * windows.of_logged(amounts[None], doses), axis=1)
    unknown = amounts[chances.any(axis=0) & ~of_amounts.any(axis=1)]
    given = GivenDoses(chances @ amounts, chances @ _bands(amounts, doses), of_logged)
    return AppliedPolicy(log, chances @ of_amounts, _named(unknown), doses=given, **more)


def from_column(table: Table, column: str, log: Log, refuse: Callable[[int], None], **more: Any) -> AppliedPolicy:
    """`refuse` is given the first row without an amount."""
    amounts = read_doses(table, column)
    own, logged = table.numbers(column).unit, log.table.numbers(log.roles.action).unit
    if own and logged and key_of(own) != key_of(logged):
        raise InputError(f"Column {column!r} is in {own!r}, and the logged doses are in {logged!r}. Convert it.")
    if np.isnan(amounts).any():
        refuse(int(np.isnan(amounts).argmax()))
    doses = _doses(log)
    windows = Windows(doses.grid, doses.bandwidth)
    probabilities = windows.probabilities(amounts)
    given = GivenDoses(amounts, _bands(amounts, doses), windows.of_logged(amounts, doses))
    return AppliedPolicy(log, probabilities, _named(amounts[~probabilities.any(axis=1)]), doses=given, **more)


def from_shift(shift: object, log: Log) -> AppliedPolicy:
    """Its probabilities come once the rows' evidence is known."""
    doses = _doses(log)
    (by,) = amounts_of([shift], "--shift", log)
    moved = shifted(doses.given, doses.grid, by)
    return AppliedPolicy(log, 0, doses=GivenDoses(moved, _bands(moved, doses), shift=float(by)))


def with_shift_placed(policy: AppliedPolicy, evidence: Evidence) -> AppliedPolicy:
    if policy.doses is None or policy.doses.shift is None:
        return policy
    found = shift_assignment(policy.doses.shift, evidence)
    doses = policy.doses._replace(of_logged=found.of_logged, supported=found.supported)
    return replace(policy, actions=found.probabilities, doses=doses)


def around(chances: np.ndarray, doses: LoggedDoses) -> Assignment:
    """From (n, k) chances of recommending each of the grid's own amounts."""
    windows = Windows(doses.grid, doses.bandwidth)
    of_logged = np.sum(chances * windows.of_logged(doses.grid.amounts[None], doses), axis=1)
    return Assignment(chances @ windows.of_amounts, np.zeros(len(chances)), of_logged)


def _doses(log: Log) -> LoggedDoses:
    assert log.sample.doses is not None
    return log.sample.doses


def _bands(amounts: np.ndarray, doses: LoggedDoses) -> np.ndarray:
    """(m, bands). An amount beyond the possible doses is in none."""
    grid = doses.grid
    reach = doses.bandwidth
    return (
        grid.in_band[grid.nearest(amounts)] * ((grid.low - reach <= amounts) & (amounts <= grid.high + reach))[:, None]
    )


def _named(amounts: np.ndarray) -> tuple[str, ...]:
    return tuple(map(written_amount, np.unique(amounts)[:_MOST_UNKNOWN_NAMED]))
