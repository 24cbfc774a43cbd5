"""Vowpal Wabbit's decision service JSON."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.io.events import Event, Features
from logged_bandits.io.json_lines import parse_object


def dsjson_events(lines: Iterable[str], name: str, notices: list[Notice]) -> Iterator[Event]:
    skipped = 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{name}, line {number}"
        record = parse_object(line, where) if line.lstrip().startswith("{") else {"_skipLearn": True}
        if record.get("_skipLearn") or record.get("pdrop") == 1:
            skipped += 1
            continue
        try:
            yield _event(record, where).check(where)
        except (TypeError, KeyError, AttributeError, OverflowError, RecursionError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{where} is not a decision service event ({error!r}). Check it, and --format.") from error
    if skipped:
        message = f"Skipped {counted(skipped, 'line')}, as Vowpal Wabbit does: _skipLearn, pdrop 1, or not an object."
        notices.append(Notice("rows_dropped", message))


def _event(record: dict[str, Any], where: str) -> Event:
    context = record["c"]
    for key in ("_outcomes", "_slots", "_label_ca"):
        if key in record or key in context:
            raise InputError(
                f"{where} has {key!r}: slates and continuous actions cannot be read. Give one choice an event."
            )
    of_actions = [_features(one) for one in context.get("_multi", [])]
    listed = [int(action) for action in record.get("a", [])]
    event = Event(_features(context), listed or list(range(1, len(of_actions) + 1)) or None, of_actions)
    if not 0 <= (dropped := float(record.get("pdrop", 0))) < 1:
        raise InputError(f"{where}: pdrop {dropped:g} is not a probability. Correct it.")
    event.weight = 1 / (1 - dropped)
    if "_label_cost" not in record:
        return event
    event.action = int(record["_labelIndex"]) + 1 if "_labelIndex" in record else int(record["_label_Action"])
    event.cost, event.probability = float(record["_label_cost"]), float(record["_label_probability"])
    # p[j] belongs to a[j]. They are used only if they are complete, and agree with the label.
    chances = dict(zip(listed, map(float, record.get("p", [])), strict=False))
    if abs(sum(chances.values()) - 1) < 1e-4 and math.isclose(
        chances.get(event.action, 0), event.probability, rel_tol=1e-4
    ):
        event.probabilities = {a: min(p, 1.0) for a, p in (chances | {event.action: event.probability}).items()}
    return event


def _features(node: Any, path: str = "") -> Features:
    if isinstance(node, dict):
        parts = [
            _features(value, f"{path}^{key}" if path else key) for key, value in node.items() if not key.startswith("_")
        ]
        parts += [{f"{path}^{word}": 1.0} for word in str(node.get("_text", "")).split()]
    elif isinstance(node, list):
        parts = [
            _features(value, path if isinstance(value, dict) else f"{path}[{at}]") for at, value in enumerate(node)
        ]
    else:
        return {f"{path}={node}": 1.0} if isinstance(node, str) else {path: float(node)} if node else {}
    return {key: value for part in parts for key, value in part.items()}
