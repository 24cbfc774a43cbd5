"""Vowpal Wabbit's `--cb` and `--cb_adf` text. What its parser would drop without failing is refused."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from logged_bandits.base.errors import InputError
from logged_bandits.io.events import Event, Features

_WORD = re.compile(r"[^ \t\r\n]+")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_FINITE = re.compile(_NUMBER, re.ASCII)
_MALFORMED = re.compile(r"[-+.\d].*|e[-+]?\d*|nan.*|inf.*", re.ASCII | re.IGNORECASE)  # If it is not _FINITE.
_TEXT_VALUE_AT_BAR = re.compile(r":[^-+.\d \t|][^ \t|]*\|")
_LIKE_A_LABEL = re.compile(rf"shared|\d+:{_NUMBER}:(0?\.\d+|1|1\.0*)", re.ASCII)


class _Line(NamedTuple):
    where: str
    label: list[str]  # Its words.
    tag: str
    features: Features

    @property
    def costs(self) -> list[str]:
        return [word for word in self.label if ":" in word]


def vw_events(lines: Iterable[str], name: str, multiline: bool | None = None) -> Iterator[Event]:
    """`multiline` says whether an event is a block of lines, as in --cb_adf, for a file that does not show it."""
    parsed = [_parse(line, f"{name}, line {number}") if line.strip() else None for number, line in enumerate(lines, 1)]
    blocks = [[line for line in block if line] for filled, block in itertools.groupby(parsed, bool) if filled]
    if _has_block_events(blocks, multiline):
        return map(_block_event, blocks)
    singles = [line for block in blocks for line in block]
    _refuse_eval_lines(singles)
    return map(_line_event, singles)


def _has_block_events(blocks: list[list[_Line]], multiline: bool | None) -> bool:
    """In --cb_adf, a block has several lines and one cost at most. In --cb, each line is an event."""
    if any(block[0].label == ["shared"] for block in blocks):
        return True
    costs = [sum(bool(line.costs) for line in block) for block in blocks]
    lists_actions = any(len(line.label) > len(line.costs) for block in blocks for line in block)
    if max(costs, default=0) > 1 or (lists_actions and not any(costs)):
        return False
    if multiline is not None:
        return multiline
    return (any(costs) or len(blocks) > 1) and max(map(len, blocks)) > 1


def _refuse_eval_lines(lines: list[_Line]) -> None:
    """--eval puts a policy's action before each label. Read as --cb, that would be the only other one on offer."""
    labelled = [line for line in lines if line.costs]
    if labelled and all(len(line.label) == 2 and line.costs == line.label[1:] for line in labelled):
        raise InputError(
            f"{labelled[0].where}: {' '.join(labelled[0].label)!r} looks like a line for --eval, which starts with a "
            "policy's action. Remove those numbers or, if they are actions on offer, put them after the label."
        )


def _parse(line: str, where: str) -> _Line:
    head, bar, body = line.partition("|")
    if not bar:
        raise InputError(f"{where} has no '|', so it is not Vowpal Wabbit text. Check the file, and --format.")
    label, tag = _label_and_tag(head, where)
    if label and label[0] in ("ccb", "slates", "ca"):
        raise InputError(f"{where} is a {label[0]!r} example. Only one choice an event (--cb or --cb_adf) can be read.")
    if found := _TEXT_VALUE_AT_BAR.search(body):
        raise InputError(f"{where}: Vowpal Wabbit would read the '|' in {found[0]!r} as text. Put a space before it.")
    features: Features = {}
    for section in body.split("|"):
        words, space, scale = _WORD.findall(section), "", 1.0
        if words and section[0] not in " \t":
            space, scale = _namespace(words.pop(0), where)
        unnamed = itertools.count()
        for word in words:
            key, value = _named_value(word, scale, where)
            if not key:  # Without a namespace, it is the same feature as the one named by that number.
                key = f"[{next(unnamed)}]" if space else str(next(unnamed))
            key = f"{space}^{key}" if space else key
            features[key] = features.get(key, 0.0) + value
    if not all(map(math.isfinite, features.values())):
        raise InputError(f"{where}: a feature is not a finite number. Correct it.")
    return _Line(where, label, tag, features)


def _label_and_tag(head: str, where: str) -> tuple[list[str], str]:
    """The last word is a tag if it touches the bar, or starts with an apostrophe."""
    before_tab, tab, after_tab = head.partition("\t")
    if tab and (before_tab.strip() or "\t" in after_tab):
        raise InputError(f"{where}: Vowpal Wabbit ignores a label that is followed by a tab. Use spaces.")
    words = _WORD.findall(head)
    if not words or (head.endswith((" ", "\t")) and not words[-1].startswith("'")):
        return words, ""
    if _LIKE_A_LABEL.fullmatch(words[-1]) and not any(":" in word for word in words[:-1]):
        raise InputError(
            f"{where}: {words[-1]!r} touches the '|', so Vowpal Wabbit reads it as a tag and not as a label. "
            "Put a space between them."
        )
    return words[:-1], words[-1].removeprefix("'")


def _namespace(word: str, where: str) -> tuple[str, float]:
    name, colon, scale = word.partition(":")
    if not name or (colon and not _FINITE.fullmatch(scale)):
        raise InputError(f"{where}: {word!r} after '|' is not a namespace. If it is a feature, put a space before it.")
    return name, float(scale) if colon else 1.0


def _named_value(word: str, scale: float, where: str) -> tuple[str, float]:
    """Vowpal Wabbit does not apply the namespace's scale to a text value."""
    name, colon, value = word.partition(":")
    if not colon:
        return name, scale
    if _FINITE.fullmatch(value):
        return name, scale * float(value)
    if not (name and value) or _MALFORMED.fullmatch(value):
        raise InputError(f"{where}: the feature {word!r} is not a finite number. Correct it, or write it as name=text.")
    return f"{name}={value}", 1.0  # A text value is a feature of its own.


def _labelled(event: Event, word: str, where: str, action: int | None = None) -> Event:
    try:
        number, cost, probability = word.split(":")
        event.action, event.cost, event.probability = action or int(number), float(cost), float(probability)
    except ValueError:
        raise InputError(f"{where}: the label {word!r} is not action:cost:probability. Give all three.") from None
    return event.check(where)


def _line_event(line: _Line) -> Event:
    actions = [word.partition(":")[0] for word in line.label]
    if len(line.costs) > 1 or not all(action.isdecimal() and len(action) < 10 for action in actions):
        raise InputError(
            f"{line.where}: {' '.join(line.label)!r} is not one action:cost:probability. "
            "A log has one outcome an event."
        )
    offered = list(map(int, actions)) if len(actions) > len(line.costs) else None
    event = Event(line.features, offered, asides={"tag": line.tag} if line.tag else {})
    return _labelled(event, line.costs[0], line.where) if line.costs else event


def _block_event(block: list[_Line]) -> Event:
    shared = block[0] if block[0].label == ["shared"] else None
    lines = block[1:] if shared else block
    taken = [(position, line) for position, line in enumerate(lines, 1) if line.costs]
    if sum(len(line.costs) for line in lines) > 1 or not lines or any(line.label == ["shared"] for line in lines):
        raise InputError(
            f"{block[0].where}: an event needs one line per action, with one label at most, and a blank line after it."
        )
    event = Event(
        shared.features if shared else {},
        list(range(1, len(lines) + 1)),
        [line.features for line in lines],
        [line.tag for line in lines],
        asides={"tag": shared.tag} if shared and shared.tag else {},
    )
    for position, line in taken:
        _labelled(event, line.costs[0], line.where, position)
    return event
