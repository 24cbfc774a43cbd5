"""Reading the options that give each action a cost or a capacity."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.wording import PER_UNIT, quoted
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.log import Log
from logged_bandits.policies.limits import number_or_percentage
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.imbalance import ImbalanceTest
from logged_bandits.tables.labels import key_of, position_of

Costs = Mapping[Any, float | str]

_MOST_TESTED_ROWS = 50_000
_REVEALS_ACTION = 0.8  # The share of the variation in the action that a cost column explains.


def cost_sources(log: Log, cost: Costs) -> tuple[float | str, ...]:
    """For each action, a number or a column. Empty without costs."""
    given = [_of_one_unit(log, cost)] * len(log.actions) if log.roles.dose else _by_action(log, cost, "--cost", 0.0)
    sources = tuple(_cost_source(log, one) for one in given) if cost else ()
    for action, source in enumerate(sources):
        if isinstance(source, str) and _came_after(log, source, action):
            raise InputError(
                f"--cost names {source!r}, which depends on whether {log.actions[action]!r} was taken. A cost must "
                "be known beforehand, for every case: give a number, or a column of what the action would cost."
            )
    return sources


def read_capacities(log: Log, capacity: Mapping[Any, float]) -> np.ndarray:
    capacities = np.array([number_or_percentage(one) for one in _by_action(log, capacity, "--capacity", 1.0)])
    if not np.all((capacities >= 0) & (capacities <= 1)):
        raise InputError("--capacity is a share of the cases. Give a number from 0 to 1, such as 0.2.")
    return capacities


def _of_one_unit(log: Log, cost: Costs) -> Any:
    """It may be named after the column of doses."""
    names = {PER_UNIT, "dose", key_of(log.roles.action)}
    if len(cost) > 1 or not all(key_of(label) in names for label in cost):
        raise InputError(
            f"--cost names {quoted(cost)}. With --dose, give once the cost of one unit of {log.roles.action!r}, as in "
            "--cost 0.5."
        )
    return next(iter(cost.values()), 0.0)


def _by_action(log: Log, given: Mapping[Any, Any], option: str, default: float) -> list[Any]:
    values = [default] * len(log.actions)
    for label, value in given.items():
        if (position := position_of(label, log.actions)) is None:
            if label == PER_UNIT:
                raise InputError(
                    f"{option} {value} names no action. Give LABEL=X or, for one unit of an amount, --dose."
                )
            raise InputError(
                f"{option} names {str(label)!r}, which is not an action. Name one of {quoted(log.actions)}."
            )
        values[position] = value
    return values


def _cost_source(log: Log, given: float | str) -> float | str:
    if not isinstance(given, str) or log.table.find(given) is None:
        try:
            if np.isfinite(number := float(given)):
                return number
        except ValueError:
            pass
    column = log.table.require(given, "--cost, which takes a finite number or a column")
    if column in log.after_action:
        raise InputError(f"--cost names {column!r}, which is not known before the action. Name a column that is.")
    return column


def _came_after(log: Log, column: str, action: int) -> bool:
    """As a bill does, which is 0 for those who never got the action."""
    sample = log.sample
    values = log.table.numbers(column).values
    if log.propensity is not None and ImbalanceTest(sample, log.propensity).differs(values, ordered=True):
        return True
    open_to = np.flatnonzero(sample.available[:, action])
    rows = open_to[some_rows(len(open_to), _MOST_TESTED_ROWS)]
    taken = sample.action[rows] == action
    if taken.sum() < FEWEST_ROWS_OF_ACTION or np.sum(~taken) < FEWEST_ROWS_OF_ACTION:
        return False
    billed = np.nan_to_num(values[rows]) != 0
    only_when_taken = billed[taken].sum() >= FEWEST_ROWS_OF_ACTION and billed[~taken].mean() < billed[taken].mean() / 50
    return bool(only_when_taken) or Order.of(values[rows]).explains_labels(taken) > _REVEALS_ACTION
