"""Actions that are closed at serving time, though the policy was learned without that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case
from logged_bandits.logs.role_columns import columns_by_action, read_availability, refuse_rows
from logged_bandits.policies import single_case
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.policies.policy import Policy
    from logged_bandits.policies.rule import Rule

BARRED_PAST_LIMIT = "barred_past_limit"
_BARRED = (
    "Where the policy's own choice is barred, the case gets the next best action that keeps to any budget or "
    "capacity. The value that `learn` reported is for the policy with no action barred."
)
_PAST_LIMIT = (
    "Barring an action can break the policy's limits, since the next best action may use more of a budget or a "
    "capacity, or change another outcome. To keep the limits, learn again with --allowed-prefix or --capacity LABEL=0."
)


@dataclass(frozen=True)
class Barring:
    labels: tuple[str, ...]  # Closed to every case.
    prefixes: tuple[tuple[str, str], ...]  # A flag, and the start of the columns that say yes or no for each case.

    @classmethod
    def of(cls, bar: Any, available_prefix: str | None = None, allowed_prefix: str | None = None) -> Self | None:
        if bar is None and available_prefix is None and allowed_prefix is None:
            return None
        given = [] if bar is None else bar if np.iterable(bar) and not isinstance(bar, str) else [bar]
        flags = (("--available-prefix", available_prefix), ("--allowed-prefix", allowed_prefix))
        if odd := [flag for flag, prefix in flags if not isinstance(prefix, str | None)]:
            raise InputError(f"{odd[0]} takes one text, such as 'ok_'.")
        labels, prefixes = tuple(map(str, given)), tuple((flag, one) for flag, one in flags if one is not None)
        return cls(labels, prefixes) if labels or prefixes else None

    @property
    def flag(self) -> str:
        return "--bar" if self.labels else self.prefixes[0][0]

    def open_actions(self, actions: Sequence[str]) -> np.ndarray:
        """(k,) bool"""
        if unknown := [label for label in self.labels if position_of(label, actions) is None]:
            raise InputError(f"--bar names {quoted(unknown)}, which is not an action. Name one of {quoted(actions)}.")
        barred = {position_of(label, actions) for label in self.labels}
        is_open = np.array([action not in barred for action in range(len(actions))])
        if not is_open.any():
            raise InputError("--bar names every action. Leave at least one.")
        return is_open

    def columns(self, names: Iterable[object], actions: Sequence[str]) -> list[list[str | None]]:
        """For each prefix, each action's column among these. A misspelt label would bar nothing, so it is refused."""
        table = Table.of({name: [] for name in names})
        found = [columns_by_action(table, prefix, actions, flag) for flag, prefix in self.prefixes]
        for (flag, prefix), columns in zip(self.prefixes, found, strict=True):
            if stray := [name for name in table.with_prefix(prefix).values() if name not in columns]:
                raise InputError(
                    f"{flag} {prefix!r} matches {quoted(stray)}, which names no action of the policy. Rename or remove "
                    f"it. The actions are {quoted(actions)}."
                )
        return found

    def left_open(self, table: Table, actions: Sequence[str], available: np.ndarray) -> np.ndarray:
        """(n, k) bool"""
        available = available & self.open_actions(actions)
        for columns in self.columns(table.names, actions):
            available &= read_availability(table, columns)
        if (closed := ~available.any(axis=1)).any():
            refuse_rows(table, table.names[0], closed, f"is in a case that {self.flag} leaves no action. Bar fewer.")
        return available

    def left_open_to_one(self, case: Case, actions: tuple[str, ...], available: np.ndarray) -> np.ndarray:
        """(1, k) bool"""
        is_open, gates = _gates_among(self, tuple(case), actions)
        available = available & is_open & single_case.availability(case, gates)
        if not available.any():
            raise InputError(f"{self.flag} leaves this case no action. Bar fewer.")
        return available


@lru_cache(maxsize=256)
def _gates_among(barring: Barring, keys: tuple, actions: tuple[str, ...]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """For a case with these keys: which actions are open at all, and for each, the keys that must say yes."""
    columns = barring.columns(keys, actions)
    gates = [tuple(filter(None, (one[action] for one in columns))) for action in range(len(actions))]
    return barring.open_actions(actions), gates


def after_bars(
    policy: "Policy", rule: "Rule", rewards: np.ndarray, costs: np.ndarray, left_open: np.ndarray
) -> tuple[np.ndarray, list[Notice]]:
    """The actions to choose from. `rewards` are without the bars.

    A case that is moved uses no more of a budget or a capacity than before, so those hold even one case at a time.
    """
    own = rewards.argmax(axis=1)
    moved = ~left_open[np.arange(len(own)), own]
    unheld = moved & (rule.meets_limits and not policy.limited_exploration)
    if policy.limits:
        within = left_open & (rewards > -np.inf) & policy.limits.take_no_more_than(own, costs)
        left_open = np.where((moved & within.any(axis=1))[:, None], within, left_open)
        unheld |= moved & ~within.any(axis=1)
    found = (("barred", _BARRED, moved), (BARRED_PAST_LIMIT, _PAST_LIMIT, unheld))
    return left_open, [Notice.counting(code, text, None, int(rows.sum())) for code, text, rows in found if rows.any()]
