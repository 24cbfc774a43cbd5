"""Vowpal Wabbit's decision service JSON."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.io.events import Event, Features
from logged_bandits.io.json_lines import parse_object
from logged_bandits.tables.columns import as_text

_LABEL_KEYS = ("_label_cost", "_label_probability", "_labelIndex")
_ASIDES = ("EventId", "Timestamp")
_SKIPPED = (
    "Skipped lines that hold no decision to learn from, as Vowpal Wabbit does: a reward alone, _skipLearn, pdrop 1, "
    "a deferred action that was never activated, or no object."
)


class _Object(dict[str, Any]):
    """A JSON object that keeps all its pairs, since Vowpal Wabbit adds up a feature that is repeated."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def dsjson_events(lines: Iterable[str], name: str, notices: list[Notice]) -> Iterator[Event]:
    skipped = 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{name}, line {number}"
        record = parse_object(line, where, _Object) if line.lstrip().startswith("{") else {}
        is_decision = any(key in ("c", "a") or key.startswith("_label") for key in record)
        try:
            if is_decision and _is_learned_from(record):
                yield _event(record, where).check(where)
            else:
                skipped += 1
        except (TypeError, LookupError, AttributeError, OverflowError, RecursionError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{where} is not a decision service event ({error!r}). Check it, and --format.") from error
    if skipped:
        notices.append(Notice.counting("rows_dropped", _SKIPPED, None, skipped))


def _is_learned_from(record: dict[str, Any]) -> bool:
    """A deferred action was chosen but not shown, unless one of the outcomes in `o` activates it.

    Vowpal Wabbit's joiner writes that finding as `_skipLearn`, which is all that its parser reads. Older joiners wrote
    `_deferred`, or left it to the reader.
    """
    if record.get("pdrop") == 1:
        return False
    for key in ("_skipLearn", "_deferred"):
        if key in record:
            return not record[key]
    if not record.get("DeferredAction"):
        return True
    return any(one.get("ActionTaken") or one.get("DeferredAction") is False for one in record.get("o") or ())


def _event(record: dict[str, Any], where: str) -> Event:
    context = record["c"]
    _refuse_other_labels(record, where)
    of_actions = [_features(one) for one in context.get("_multi", [])]
    listed = _listed_actions(record, len(of_actions))
    event = Event(
        _features(context),
        listed or list(range(1, len(of_actions) + 1)) or None,
        of_actions,
        [as_text(one.get("_tag") or "") for one in context.get("_multi", [])],
        asides={key: as_text(record[key]) for key in _ASIDES if record.get(key) is not None},
    )
    if not all(math.isfinite(value) for features in (event.shared, *of_actions) for value in features.values()):
        raise InputError(f"{where}: a feature is not a finite number. Correct it.")
    if not 0 <= (dropped := float(record.get("pdrop", 0))) < 1:
        raise InputError(f"{where}: pdrop {dropped:g} is not a probability. Correct it.")
    event.weight = 1 / (1 - dropped)
    if "_label_cost" not in record:
        return event
    if "_labelIndex" in record:
        event.action = _whole(record["_labelIndex"]) + 1
    else:
        event.action = _whole(record["_label_Action"]) + _counts_from_zero(record)
    event.cost, event.probability = float(record["_label_cost"]), float(record["_label_probability"])
    # p[j] belongs to a[j]. They are used only if they are complete, and agree with the label.
    chances = dict(zip(listed, map(float, record.get("p", [])), strict=False))
    is_complete = abs(sum(chances.values()) - 1) < 1e-4
    if is_complete and math.isclose(chances.get(event.action, 0), event.probability, rel_tol=1e-4):
        event.probabilities = {a: min(p, 1.0) for a, p in (chances | {event.action: event.probability}).items()}
    return event


def _refuse_other_labels(record: dict[str, Any], where: str) -> None:
    context = record["c"]
    for key in ("_outcomes", "_slots", "_label_ca"):
        if key in record or key in context:
            raise InputError(
                f"{where} has {key!r}: slates and continuous actions cannot be read. Give one choice an event."
            )
    spellings = {key.lower(): key for key in record}
    for key in _LABEL_KEYS:
        if key not in record and key.lower() in spellings:
            raise InputError(f"{where} has {spellings[key.lower()]!r}, which Vowpal Wabbit ignores. Write {key!r}.")
    for part in (record, context, *context.get("_multi", [])):
        if "_label" in part or (part is not record and "_label_cost" in part):
            raise InputError(f"{where} has a label of the kind for --json. Give {', '.join(_LABEL_KEYS)} beside 'c'.")


def _listed_actions(record: dict[str, Any], offered: int) -> list[int]:
    """`a` as positions from 1. It is empty if it holds IDs instead, which Vowpal Wabbit allows."""
    shift = _counts_from_zero(record)
    listed = [_whole(action) + shift for action in record.get("a", [])]
    return listed if not offered or all(1 <= action <= offered for action in listed) else []


def _counts_from_zero(record: dict[str, Any]) -> bool:
    listed, index = record.get("a", []), record.get("_labelIndex")
    return 0 in listed or (index is not None and listed[:1] == [index] and record.get("_label_Action", index) == index)


def _whole(value: Any) -> int:
    if float(value) != int(value):
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)


def _features(node: Any) -> Features:
    features: Features = {}
    for name, value in _named_values(node, ""):
        name = name if name.isascii() else as_text(name)
        features[name] = features.get(name, 0.0) + value
    return features


def _named_values(node: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(node, _Object):
        for key, value in node.pairs:
            if key == "_text":
                yield from ((f"{path}^{word}", 1.0) for word in str(value).split())
            elif not key.startswith("_"):
                yield from _named_values(value, f"{path}^{key}" if path else key)
    elif isinstance(node, list):
        for place, value in enumerate(node):
            yield from _named_values(value, path if isinstance(value, dict) else f"{path}[{place}]")
    elif isinstance(node, str):
        yield f"{path}={node}", 1.0
    elif node:
        yield path, float(node)
