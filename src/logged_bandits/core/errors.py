"""What we tell the user when the input is wrong, or when we changed or doubt something."""

from collections.abc import Iterable
from dataclasses import dataclass


class InputError(ValueError):
    """A table, option or model file that cannot be used. The message names the cause and the cure."""


@dataclass(frozen=True, slots=True)
class Notice:
    """One entry of a result's `warnings`. Programs may rely on `code`; `message` is for people."""

    code: str
    message: str
    column: str | None = None  # The feature that it is about, if any.


def quoted(names: Iterable[object], most: int = 8) -> str:
    """List users' names in a message. `repr` keeps their control characters out of the terminal."""
    shown = [repr(str(name)) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
