"""Vowpal Wabbit's `--cb` and `--cb_adf` text."""

import itertools
import math
from collections.abc import Iterable, Iterator

from logged_bandits.base.errors import InputError
from logged_bandits.io.events import Event, Features

_Line = tuple[str, list[str], Features]  # Where it is, the words of its label, and its features.


def vw_events(lines: Iterable[str], name: str) -> Iterator[Event]:
    parsed = [_parse(line, f"{name}, line {number}") if line.strip() else None for number, line in enumerate(lines, 1)]
    blocks = [[line for line in block if line] for filled, block in itertools.groupby(parsed, bool) if filled]
    # In --cb_adf, a block has several lines and one label at most. In --cb, each line is an event.
    labelled = [sum(any(":" in word for word in label) for _, label, _ in block) for block in blocks]
    shared = any(block[0][1] == ["shared"] for block in blocks)
    if (
        shared
        or (len(blocks) > 1 and max(labelled) <= 1 and max(map(len, blocks)) > 1)
        or (labelled == [1] and len(blocks[0]) > 1)
    ):
        return map(_block_event, blocks)
    return (_line_event(line) for block in blocks for line in block)


def _parse(line: str, where: str) -> _Line:
    head, bar, body = line.partition("|")
    if not bar:
        raise InputError(f"{where} has no '|', so it is not Vowpal Wabbit text. Check the file, and --format.")
    label = head.split()
    if label and not head[-1].isspace() and ":" not in label[-1] and label != ["shared"]:
        label.pop()  # A word that touches the bar is a tag.
    label = [word for word in label if not word.startswith("'")]
    if label and label[0] in ("ccb", "slates", "ca"):
        raise InputError(f"{where} is a {label[0]!r} example. Only one choice an event (--cb or --cb_adf) can be read.")
    features: Features = {}
    for section in body.split("|"):
        words, space, scale = section.split(), "", 1.0
        if words and not section[0].isspace():
            space, scale = _named_value(words.pop(0), where)
        for word in words:
            key, value = _named_value(word, where)
            key = f"{space}^{key}" if space else key
            features[key] = features.get(key, 0.0) + scale * value
    return where, label, features


def _named_value(word: str, where: str) -> tuple[str, float]:
    name, colon, value = word.partition(":")
    try:
        number = float(value) if colon else 1.0
    except ValueError:
        return f"{name}={value}", 1.0  # A text value is a feature of its own.
    if not math.isfinite(number):
        raise InputError(f"{where}: the feature {word!r} is not a finite number. Correct it.")
    return name, number


def _labelled(event: Event, word: str, where: str, action: int | None = None) -> Event:
    try:
        number, cost, probability = word.split(":")
        event.action, event.cost, event.probability = action or int(number), float(cost), float(probability)
    except ValueError:
        raise InputError(f"{where}: the label {word!r} is not action:cost:probability. Give all three.") from None
    return event.check(where)


def _line_event(line: _Line) -> Event:
    where, label, features = line
    taken = [word for word in label if ":" in word]
    if len(taken) > 1 or not all(word.partition(":")[0].isdecimal() for word in label):
        raise InputError(
            f"{where}: {' '.join(label)!r} is not one action:cost:probability. A log has one outcome an event."
        )
    offered = [int(word.partition(":")[0]) for word in label] if len(label) > len(taken) else None
    return _labelled(Event(features, offered), taken[0], where) if taken else Event(features, offered)


def _block_event(block: list[_Line]) -> Event:
    shared = block[0][2] if block[0][1] == ["shared"] else {}
    lines = block[1:] if block[0][1] == ["shared"] else block
    taken = [(position, line) for position, line in enumerate(lines, 1) if any(":" in word for word in line[1])]
    if len(taken) > 1 or not lines or any(label == ["shared"] for _, label, _ in lines):
        raise InputError(
            f"{block[0][0]}: an event needs one line per action, with one label at most, and a blank line after it."
        )
    event = Event(shared, list(range(1, len(lines) + 1)), [features for _, _, features in lines])
    for position, (where, label, _) in taken:
        _labelled(event, next(word for word in label if ":" in word), where, position)
    return event
