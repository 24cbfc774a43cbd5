"""Holding a budget or a capacity on a table of new cases, which may be unlike those that the prices were set on."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import scramble
from logged_bandits.policies.limits import Limits, Prices, most_priced_rows
from logged_bandits.tables.table import Table

_FEWEST_CASES = 30  # Fewer say nothing of a mean, and a case that is served alone must get what `decide` gives it.
_CLEAR_EXCESS = 3.0  # Standard errors.


class PricedCases(NamedTuple):
    """(n, k) each. The rewards are net of the prices."""

    rewards: np.ndarray
    costs: np.ndarray
    probabilities: np.ndarray


def sampled_cases(batches: Iterable[tuple[int, Table]], priced: Callable[[Table], PricedCases], k: int) -> PricedCases:
    """As many cases as prices are set on, picked by row number. Each batch comes with its first row's number."""
    most = most_priced_rows(k)
    keys = np.zeros(0, np.uint64)
    kept = PricedCases(*np.zeros((3, 0, k)))
    for first_row, table in batches:
        new = scramble(first_row + np.arange(len(table)))
        rows = np.flatnonzero(new < keys[-1]) if len(keys) == most else np.arange(len(table))
        keys = np.r_[keys, new[rows]]
        order = np.argsort(keys)[:most]
        keys = keys[order]
        kept = PricedCases(*(np.vstack(pair)[order] for pair in zip(kept, priced(table.take(rows)), strict=True)))
    return kept


def broken_limits(limits: Limits, costs: np.ndarray, probabilities: np.ndarray, actions: tuple[str, ...]) -> list[str]:
    """A clause for each limit that the cases would clearly break."""
    rows = len(costs)
    if rows < _FEWEST_CASES:
        return []
    spent = np.sum(probabilities * costs, axis=1)
    broken = [
        f"give {label!r} to {share:.1%} of them, over the capacity of {capacity:.1%}"
        for label, share, capacity in zip(actions, probabilities.mean(axis=0), limits.capacities, strict=True)
        if share - capacity > _CLEAR_EXCESS * np.sqrt(capacity * (1 - capacity) / rows) + 1e-9
    ]
    if limits.budget is not None and spent.mean() - limits.budget > _CLEAR_EXCESS * spent.std() / np.sqrt(rows) + 1e-9:
        broken.append(f"spend {spent.mean():.4g} per case, over the budget of {limits.budget:g}")
    return broken


def raised_prices(
    prices: Prices, limits: Limits, cases: PricedCases, actions: tuple[str, ...]
) -> tuple[Prices, PricedCases, Notice] | None:
    """Prices at which the cases keep to the limits, with the cases at those, if at its own they clearly would not."""
    rewards, costs, probabilities = cases
    rows = len(rewards)
    if not (broken := broken_limits(limits, costs, probabilities, actions)):
        return None
    # A whole number of cases fits, so that the one at the margin does not tip the table over.
    capacities = np.floor(limits.capacities * rows + 1e-9) / rows
    capacities = capacities if capacities.sum() >= 1 else limits.capacities
    rise = Limits(limits.budget, capacities).prices(rewards, costs, np.ones(rows), prices.seed)
    message = (
        f"These cases differ from the log's, so the policy would {' and '.join(broken)}. Its prices were raised, so "
        "that fewer cases get the limited actions and the limits hold on this table. The value that `learn` reported "
        "is for the policy before that change."
    )
    raised = replace(rise, per_cost=prices.per_cost + rise.per_cost, per_action=prices.per_action + rise.per_action)
    net = rise.taken_off(rewards, costs)
    return raised, PricedCases(net, costs, rise.distribution(net)), Notice("prices_raised", message)
