"""The closed list of types that model.zip may hold, so that loading one runs no foreign code."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Literal, TypeVar, get_args, get_origin

from logged_bandits.base.formats import NewerFileError

T = TypeVar("T", bound=type)

STORED_TYPES: dict[str, type] = {}


def stored(kind: str) -> Callable[[T], T]:
    """Let a dataclass be saved under the name `kind`.

    Its fields may be None, bool, int, finite float, str, numeric arrays, other stored dataclasses,
    or tuples of these. The kind and the field names are part of the file format: a later field
    needs a default, and a renamed one needs an upgrade in `base.formats`.
    """

    def register(cls: T) -> T:
        STORED_TYPES[kind] = cls
        return cls

    return register


def restored(item: Any) -> Any:
    """The objects in a tree of kinds and fields. A later release may add kinds, fields and choices to a format."""
    if isinstance(item, list):
        return tuple(map(restored, item))
    if not isinstance(item, dict):
        return item
    kind = item["kind"]
    if kind not in STORED_TYPES:
        raise NewerFileError(f"a part of kind {kind!r}")
    types = {field.name: field.type for field in fields(STORED_TYPES[kind])}
    for name, value in item["fields"].items():
        if name not in types:
            raise NewerFileError(f"the field {name!r} of a {kind}")
        if get_origin(types[name]) is Literal and isinstance(value, str) and value not in get_args(types[name]):
            raise NewerFileError(f"{value!r} as the {name} of a {kind}")
    return STORED_TYPES[kind](**{name: restored(value) for name, value in item["fields"].items()})
