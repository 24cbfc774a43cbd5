"""Vowpal Wabbit's events as a table. An action is its position in the event, counted from 1."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.tables.labels import MOST_ACTIONS, key_of
from logged_bandits.tables.table import Table

AVAILABLE, PROPENSITY = "available:", "probability of "
_MOST_FEATURES = 500
_OWN_COLUMNS = ("action", "cost", "probability", "weight")

Features = dict[str, float]


@dataclass
class Event:
    shared: Features = field(default_factory=dict)
    offered: list[int] | None = None  # None: every action.
    of_actions: list[Features] = field(default_factory=list)
    action: int | None = None
    cost: float | None = None
    probability: float | None = None
    probabilities: dict[int, float] | None = None
    weight: float = 1.0
    asides: dict[str, str] = field(default_factory=dict)  # What names the event, such as its ID and time.

    def check(self, where: str) -> "Event":
        if self.action is None:
            return self
        if self.probability is None or not 0 < self.probability <= 1 + 1e-6:
            raise InputError(
                f"{where}: the probability {self.probability} is not in (0, 1]. "
                "Give the logged action's, as a fraction."
            )
        if self.cost is None or not np.isfinite(self.cost):
            raise InputError(f"{where}: the cost {self.cost} is not a finite number. Correct it.")
        if not 1 <= self.action <= MOST_ACTIONS or (self.offered is not None and self.action not in self.offered):
            raise InputError(
                f"{where}: action {self.action} is not on offer. Actions count from 1, up to {MOST_ACTIONS:,}."
            )
        self.probability = min(self.probability, 1.0)
        return self


def event_roles(table: Table) -> dict[str, str]:
    roles = {"action": "action", "outcome": "cost"}
    roles |= {"propensity_prefix": PROPENSITY} if table.with_prefix(PROPENSITY) else {"propensity": "probability"}
    roles |= {"available_prefix": AVAILABLE} if table.with_prefix(AVAILABLE) else {}
    return roles | ({"weight": "weight"} if "weight" in table.names else {})


def had_block_events(features: Sequence[str], available_columns: Sequence[str | None]) -> bool | None:
    """Whether a model with these was learned from --cb_adf events. None if they do not show it."""
    if not all(available_columns):
        return False
    return True if any(re.match(r"action \d+\|", name) for name in features) else None


def events_table(events: list[Event], name: str, notices: list[Notice]) -> Table:
    if not events:
        raise InputError(f"{name} holds no events. Check the file, and --format.")
    offers = [set(event.offered) for event in events if event.offered is not None]
    actions = sorted({event.action for event in events if event.action is not None}.union(*offers))
    if actions and not 1 <= actions[0] <= actions[-1] <= MOST_ACTIONS:
        raise InputError(
            f"{name} offers actions {actions[0]} to {actions[-1]}. They count from 1, up to {MOST_ACTIONS:,}."
        )
    columns = {
        "action": pa.array([event.action for event in events], pa.int64()),
        **{key: pa.array([getattr(event, key) for event in events], pa.float64()) for key in ("cost", "probability")},
    }
    if any(event.weight != 1 for event in events):
        columns["weight"] = pa.array([event.weight for event in events])
    for action in actions if offers else ():
        columns[f"{AVAILABLE}{action}"] = pa.array(
            [event.offered is None or action in event.offered for event in events]
        )
    if all(event.probabilities or event.action is None for event in events) and any(e.probabilities for e in events):
        del columns["probability"]
        columns |= {
            f"{PROPENSITY}{a}": pa.array([(event.probabilities or {}).get(a, 0.0) for event in events]) for a in actions
        }

    cells: dict[str, dict[int, float]] = defaultdict(dict)
    for row, event in enumerate(events):
        for key, value in event.shared.items():
            cells[f"|{key}" if key in _OWN_COLUMNS or key.startswith((AVAILABLE, PROPENSITY)) else key][row] = value
        for position, features in enumerate(event.of_actions, 1):
            for key, value in features.items():
                cells[f"action {position}|{key}"][row] = value
    if any(
        len({frozenset(e.of_actions[at].items()) for e in events if at < len(e.of_actions)}) > 1
        for at in range(len(actions))
    ):
        message = (
            "An action here is its position in the event, and what stands at a position varies between events. "
            "Its features are read as context. To compare the items themselves, give a table with their IDs as the "
            "action."
        )
        notices.append(Notice("actions_are_positions", message))
    varying = [key for key, one in cells.items() if len(one) < len(events) or len(set(one.values())) > 1]
    if len(varying) > _MOST_FEATURES:
        message = f"Of {counted(len(varying), 'feature')}, only the {_MOST_FEATURES} commonest are learned from."
        notices.append(Notice("features_capped", message))
    asides = {}
    for key in dict.fromkeys(key for event in events for key in event.asides):
        column = f"({key})" if key_of(key) in map(key_of, cells) else key
        columns[column] = pa.array([event.asides.get(key) for event in events], pa.string())
        asides[column] = "Vowpal Wabbit does not learn from it"
    table = Table(pa.table(columns), notices=tuple(notices), sparse=dict(cells), asides=asides)
    return table.with_columns(sorted(varying, key=lambda key: -len(cells[key]))[:_MOST_FEATURES])
