"""The closed list of types that model.zip may hold, so that loading one runs no foreign code."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

T = TypeVar("T", bound=type)

Content = Mapping[str, Any]  # Of a stored JSON file.
STORED_TYPES: dict[str, type] = {}


class NewerFileError(ValueError):
    """A file holds something that only a later release writes. The message names that thing."""


def stored(kind: str) -> Callable[[T], T]:
    """Let a dataclass be saved under the name `kind`.

    Its fields may be None, bool, int, finite float, str, numeric arrays, other stored dataclasses,
    or tuples of these. The kind and the field names are part of the file format: a later field
    needs a default, and a renamed one needs an upgrade in `storage.formats`. Loading checks each field against its
    annotation, and then calls the method `check`, if there is one.
    """

    def register(cls: T) -> T:
        STORED_TYPES[kind] = cls
        return cls

    return register


class FieldsOnly:
    """For a dataclass whose cached properties are not worth sending to a worker."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


def restored(item: Any) -> Any:
    """The objects in a tree of kinds and fields. A later release may add kinds, fields and choices to a format."""
    if isinstance(item, list):
        return tuple(map(restored, item))
    if not isinstance(item, dict):
        return item
    kind = item["kind"]
    if kind not in STORED_TYPES:
        raise NewerFileError(f"a part of kind {kind!r}")
    types = _field_types(kind)
    for name, value in item["fields"].items():
        if name not in types:
            raise NewerFileError(f"the field {name!r} of a {kind}")
        if get_origin(types[name]) is Literal and isinstance(value, str) and value not in get_args(types[name]):
            raise NewerFileError(f"{value!r} as the {name} of a {kind}")
    values = {name: restored(value) for name, value in item["fields"].items()}
    for name, value in values.items():
        ensure(_is_of_type(value, types[name]), f"the {name} of a {kind}")
    part = STORED_TYPES[kind](**values)
    if hasattr(part, "check"):
        part.check()
    return part


def ensure(holds: object, what: str) -> None:
    """For a `check`. The loader reports the failure as a damaged file."""
    if not holds:
        raise ValueError(f"wrong value in {what}")


@cache
def _field_types(kind: str) -> dict[str, Any]:
    hints = get_type_hints(STORED_TYPES[kind])
    return {field.name: hints[field.name] for field in fields(STORED_TYPES[kind])}


def _is_of_type(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_is_of_type(value, one) for one in arguments)
    if origin is Literal:
        return isinstance(value, str)
    if origin is tuple:
        return isinstance(value, tuple) and all(_is_of_type(part, arguments[0]) for part in value)
    if annotation is float:
        return type(value) in (int, float) and math.isfinite(value)
    if annotation is np.ndarray:
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and not np.isnan(value).any()
    if getattr(annotation, "_is_protocol", False):
        return all(hasattr(value, method) for method in vars(annotation) if not method.startswith("_"))
    return type(value) is annotation
