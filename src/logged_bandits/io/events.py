"""Vowpal Wabbit's events as a table. An action is its position in the event, counted from 1."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.tables.event_items import EventItems
from logged_bandits.tables.labels import MOST_ACTIONS, YES, key_of
from logged_bandits.tables.table import Table

AVAILABLE, PROPENSITY = "available:", "probability of "
MOST_FEATURES = 500
ABOUT_POSITIONS = ("actions_are_positions", "features_capped")  # Warnings that do not hold for items.
_OWN_COLUMNS = ("action", "cost", "probability", "weight")

Features = dict[str, float]


@dataclass
class Event:
    shared: Features = field(default_factory=dict)
    offered: list[int] | None = None  # None: every action.
    of_actions: list[Features] = field(default_factory=list)
    action_tags: list[str] = field(default_factory=list)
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
    """Whether a model with these columns was learned from --cb_adf events. None if the columns do not tell."""
    if not all(available_columns):
        return False
    return True if any(map(is_of_position, features)) else None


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
            "An action here is its position in the event, and what stands at a position varies between events. So "
            "these results compare positions, and not items. To compare the items themselves, use `learn` without "
            "limits, and with --method auto, poem or dacpol."
        )
        notices.append(Notice("actions_are_positions", message))
    varying = [key for key, one in cells.items() if len(one) < len(events) or len(set(one.values())) > 1]
    if len(varying) > MOST_FEATURES:
        message = f"Of {counted(len(varying), 'feature')}, only the {MOST_FEATURES} commonest are learned from."
        notices.append(Notice("features_capped", message))
    asides = {}
    for key in dict.fromkeys(key for event in events for key in event.asides):
        column = f"({key})" if key_of(key) in map(key_of, cells) else key
        columns[column] = pa.array([event.asides.get(key) for event in events], pa.string())
        asides[column] = "Vowpal Wabbit does not learn from it"
    varying.sort(key=lambda key: -len(cells[key]))
    items = _items(events, tuple(key for key in varying if not is_of_position(key)))
    table = Table(pa.table(columns), notices=tuple(notices), sparse=dict(cells), asides=asides, event_items=items)
    return table.with_columns(varying[:MOST_FEATURES])


def is_of_position(column: str) -> bool:
    """Whether it is a feature of the action at some position, and not of the event."""
    return bool(re.match(r"action \d+\|", column))


def items_in_columns(table: Table) -> EventItems:
    """Of events that were saved as a table, with columns such as `action 2|price`."""
    offered = {int(label): name for label, name in table.with_prefix(AVAILABLE).items() if label.isdecimal()}
    of_positions = [(name, *name.removeprefix("action ").split("|", 1)) for name in table.names if is_of_position(name)]
    if not offered or not of_positions or max(offered) > MOST_ACTIONS:
        raise InputError("This model reads Vowpal Wabbit's events, which list their actions. Give them with --format.")
    positions = range(max(offered))
    events = [
        Event(offered=[], of_actions=[{} for _ in positions], action_tags=["" for _ in positions])
        for _ in range(len(table))
    ]
    for position, name in offered.items():
        for row in np.flatnonzero(table.labels(name).recode(sorted(YES), unknown=-1, missing=-1) >= 0):
            events[row].offered = [*(events[row].offered or ()), position]
    for name, label, key in of_positions:
        values = np.nan_to_num(table.numbers(name).values)
        for row in np.flatnonzero(values) if int(label) in offered else ():
            events[row].of_actions[int(label) - 1][key] = float(values[row])
    items = _items(events, ())
    if items is None or (items.at < 0).all(axis=1).any():
        raise InputError(f"Some events offer no action in their {AVAILABLE!r} columns. Make at least one available.")
    return items


def _items(events: list[Event], shared: tuple[str, ...]) -> EventItems | None:
    """None unless every event lists its actions."""
    if not events or not all(event.of_actions for event in events):
        return None
    numbers: dict[frozenset[tuple[str, float]], int] = {}
    found: list[tuple[Features, str]] = []
    at = np.full((len(events), max(len(event.of_actions) for event in events)), -1, np.int32)
    for row, event in enumerate(events):
        for position, features in enumerate(event.of_actions):
            number = numbers.setdefault(frozenset(pair for pair in features.items() if pair[1]), len(numbers))
            if number == len(found):
                found.append(({key: value for key, value in features.items() if value}, event.action_tags[position]))
            if event.offered is None or position + 1 in event.offered:
                at[row, position] = number
    texts = [
        " ".join(key if value == 1 else f"{key}:{value!r}" for key, value in sorted(one.items())) for one, _ in found
    ]
    keys = np.array([int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest()) for text in texts])
    order = np.argsort(keys)
    return EventItems(
        at=np.where(at < 0, -1, np.argsort(order)[at]),
        names=[found[item][1] or texts[item] for item in order],
        keys=keys[order],
        features=[found[item][0] for item in order],
        shared=shared,
    )
