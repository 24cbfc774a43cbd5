"""Keeping the call that made a result: its words for the page, and its files, which saving must not replace."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ParamSpec, TypeVar

from logged_bandits.policies.model_file import model_places
from logged_bandits.sources.streaming import AnyLog

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")


def recorded(question: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
    @functools.wraps(question)
    def ask(*arguments: Arguments.args, **options: Arguments.kwargs) -> Found:
        result: Any = question(*arguments, **options)
        written = [*map(_written, arguments), *(f"{name}={_written(value)}" for name, value in options.items())]
        logs = [one for one in (*arguments, *options.values()) if isinstance(one, AnyLog)]
        inputs = (*logs[0].inputs, *model_places(options.get("against")))
        return replace(result, recipe=f"lb.{question.__name__}({', '.join(written)})", inputs=inputs)

    return ask


def _written(value: Any) -> str:
    if isinstance(value, AnyLog):
        roles = ((one.name, getattr(value.roles, one.name), one.default) for one in fields(value.roles) if one.repr)
        options = [f"{name}={given!r}" for name, given, usual in roles if given != usual]
        if items := value.roles.items:
            options.append("items=..." if items.catalogue.declared else "items=True")
        return f"lb.read_log(..., {', '.join(options)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_written(item)}" for key, item in value.items()) + "}"
    # Arrays, tables and functions are the user's data, which has no place on the page.
    return "..." if hasattr(value, "shape") or callable(value) or len(text := repr(value)) > 200 else text
