"""The options that limit a policy, and reading those that give each action a cost or a capacity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.wording import PER_UNIT, quoted
from logged_bandits.learners.base import Learner
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.log import Log
from logged_bandits.policies.limits import number_or_percentage
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.imbalance import ImbalanceTest
from logged_bandits.tables.labels import position_of

Costs = Mapping[Any, float | str]

_MOST_TESTED_ROWS = 50_000
_REVEALS_ACTION = 0.8  # The share of the variation in the action that a cost column explains.


@dataclass(frozen=True)
class LearningOptions:
    """The options of `learn_policy` that shape the policy."""

    learner: Learner
    chooses: bool  # Whether other methods may replace the learner.
    cost: Costs = field(default_factory=dict)
    budget: float | None = None
    capacity: Mapping[Any, float] = field(default_factory=dict)
    outcome_worth: float | None = None
    at_most: Mapping[str, float] = field(default_factory=dict)
    at_least: Mapping[str, float] = field(default_factory=dict)
    cautious: bool = False

    @property
    def given(self) -> dict[str, Any]:
        """By keyword, for the table of refusals."""
        own = {name: value for name, value in vars(self).items() if value is not None and value is not False}
        return self.learner.options | own

    def price_of_cost(self, cost_form: str) -> float:
        """A unit of cost in the outcome's units. `cost_form` says how the log's action space takes costs."""
        worth = self.outcome_worth
        if not self.cost and (self.budget is not None or worth is not None):
            raise InputError(f"--budget and --outcome-worth need costs. Add --cost {cost_form}.")
        if worth is not None and not 0 < worth < np.inf:
            raise InputError(f"--outcome-worth {worth:g} must be above 0. With --minimize, it prices a unit avoided.")
        return 1 / worth if worth else 0.0


def cost_sources(log: Log, given: Sequence[Any]) -> tuple[float | str, ...]:
    """For each label, a number or a column."""
    sources = tuple(cost_source(log, one) for one in given)
    for action, source in enumerate(sources):
        if isinstance(source, str) and _came_after(log, source, action):
            raise InputError(
                f"--cost names {source!r}, which depends on whether {log.actions[action]!r} was taken. A cost must "
                "be known beforehand, for every case: give a number, or a column of what the action would cost."
            )
    return sources


def read_capacities(log: Log, capacity: Mapping[Any, float]) -> np.ndarray:
    capacities = np.array([number_or_percentage(one) for one in by_action(log, capacity, "--capacity", 1.0)])
    if not np.all((capacities >= 0) & (capacities <= 1)):
        raise InputError("--capacity is a share of the cases. Give a number from 0 to 1, such as 0.2.")
    return capacities


def by_action(log: Log, given: Mapping[Any, Any], option: str, default: float) -> list[Any]:
    values = [default] * len(log.actions)
    for label, value in given.items():
        if (position := position_of(label, log.actions)) is None:
            if label == PER_UNIT:
                raise InputError(
                    f"{option} {value} does not name an action. Give LABEL=X or, for one unit of an amount, --dose."
                )
            raise InputError(
                f"{option} names {str(label)!r}, which is not an action. Name one of {quoted(log.actions)}."
            )
        values[position] = value
    return values


def cost_source(log: Log, given: float | str) -> float | str:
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
    """Whether the cost column was filled in after the action, like a bill that is 0 for cases that never got it."""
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
