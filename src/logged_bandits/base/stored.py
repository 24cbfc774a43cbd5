"""The closed list of types that model.zip may hold, so that loading one runs no foreign code."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

STORED_TYPES: dict[str, type] = {}


def stored(kind: str) -> Callable[[T], T]:
    """Let a dataclass be saved under the name `kind`.

    Its fields may be None, bool, int, finite float, str, numeric arrays, other stored dataclasses,
    or tuples of these. The kind and the field names are part of the file format: a later field
    needs a default, and a renamed one needs a migration.
    """

    def register(cls: T) -> T:
        STORED_TYPES[kind] = cls
        return cls

    return register
