"""One check of the options that a function was given, before each option's own check of its range."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.options.declared import OPTIONS, Takes, option_name

# As for a log's cells. Beyond these sizes, the squares and ratios in the evidence overflow.
_SMALLEST, _LARGEST = 1e-30, 1e30
_TAKES = {option.keyword: option.takes for option in OPTIONS.values()} | {"bins": Takes.WHOLE}


def given_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of a call that differ from the function's defaults. Their numbers are checked."""
    check_numbers(options)
    parameters = inspect.signature(function).parameters
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (np.isscalar(value) and value == parameters[name].default)
    }


def check_numbers(options: Mapping[str, Any]) -> None:
    """Check that each numeric option is a usable number. Keywords that name no such option are ignored."""
    for name, given in options.items():
        if given is None:
            continue
        flag = option_name(name)
        if _TAKES.get(name) is Takes.WHOLE and not isinstance(given, Integral):
            raise InputError(f"{flag} {given!r:.40} is not a whole number. Give one.")
        if _TAKES.get(name) is Takes.RANGE and np.shape(np.array(given, object)) != (2,):
            raise InputError(f"{flag} {given!r:.40} is not a range. Give two finite numbers, the lower first.")
        for value in _values(_TAKES.get(name), given):
            _check_number(flag, value)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed {seed} is out of range. Give a whole number from 0 to {2**31 - 1}.")


def _values(takes: Takes | None, given: Any) -> list[Any]:
    if takes in (Takes.NUMBER_OR_COLUMN, Takes.BY_LABEL):
        values = given.values() if isinstance(given, Mapping) else [given] if np.isscalar(given) else []
        return [number for value in values for number in (_spelled(value) if isinstance(value, str) else [value])]
    if takes in (Takes.RANGE, Takes.NUMBERS, Takes.GRID):
        return np.array(given, object).ravel().tolist()
    return [given] if takes in (Takes.WHOLE, Takes.COUNT, Takes.NUMBER) else []


def _spelled(text: str) -> list[float]:
    try:
        return [float(text)]
    except ValueError:
        return []


def _check_number(flag: str, value: Any) -> None:
    """Infinity is left to the option: for some it means no limit."""
    if not isinstance(value, Real):
        raise InputError(f"{flag} {value!r:.40} is not a number. Give one.")
    size: Any = abs(value if isinstance(value, int) else float(value))
    if size not in (0, math.inf) and not _SMALLEST <= size <= _LARGEST:
        shown = "" if isinstance(value, int) else f" {float(value):g}"  # A whole number may be too long to print.
        fault = "too small" if size < _SMALLEST else "too large" if size > _LARGEST else "no number"
        raise InputError(f"{flag}{shown} is {fault}. Give a number of a size from {_SMALLEST:g} to {_LARGEST:g}.")
