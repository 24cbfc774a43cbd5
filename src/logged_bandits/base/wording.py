"""Users' names and counts, made fit for a sentence."""

import re
from collections.abc import Iterable

PER_UNIT = "unit"  # The label of the cost of one unit of an amount.

_LONGEST_NAME = 200


def quoted(names: Iterable[object], most: int = 8) -> str:
    """List users' names in a message. `repr` keeps their control characters out of the terminal."""
    shown = [repr(str(name)[:_LONGEST_NAME]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words_of(name: str) -> list[str]:
    """Of a column's name, in snake or camel case."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def printable(text: object) -> str:
    """Control characters become escapes, so that a label cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
