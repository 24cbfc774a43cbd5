"""Actions that are closed at serving time, though the policy was learned without that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.role_columns import columns_by_action
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table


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


@lru_cache(maxsize=256)
def gates_among(barring: Barring, keys: tuple, actions: tuple[str, ...]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """For a case with these keys: which actions are open at all, and for each, the keys that must say yes."""
    columns = barring.columns(keys, actions)
    gates = [tuple(filter(None, (one[action] for one in columns))) for action in range(len(actions))]
    return barring.open_actions(actions), gates


def barred_notices(rows: int) -> list[Notice]:
    message = (
        "Where the policy's own choice is barred, the case gets the next best action. The log's evidence is for the "
        "policy without these bars."
    )
    return [Notice.counting("barred", message, None, rows)] if rows else []
