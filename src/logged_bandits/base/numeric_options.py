"""One check of every option that takes a number, before each option's own check of its range."""

import functools
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

from logged_bandits.base.errors import InputError

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")

# As for a log's cells. Beyond these sizes, the squares and ratios in the evidence overflow.
_SMALLEST, _LARGEST = 1e-30, 1e30
_WHOLE = {"seed", "threads", "top", "bins"}
_SINGLE = {"sample_rows", "depth", "min_leaf", "time_limit", "holdout", "budget", "outcome_worth", "horizon"}
_SINGLE |= {"bandwidth", "explore", "detect"}
_RANGES = {"outcome_range", "dose_range"}
_SEVERAL = {"gamma", "strength"}
_NUMBERS_OR_TEXT = {"propensity", "cost", "capacity", "at_most", "at_least"}  # A column, or a percentage.


def checking_numbers(function: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Found:
        check_numbers(options)
        return function(*arguments, **options)

    return checked


def check_numbers(options: Mapping[str, Any]) -> None:
    """By the options' names, which are the same in every function. Other names are passed over."""
    for name, given in options.items():
        if given is None:
            continue
        flag = f"--{name.replace('_', '-')}"
        if name in _WHOLE and not isinstance(given, Integral):
            raise InputError(f"{flag} {given!r:.40} is not a whole number. Give one.")
        if name in _RANGES and np.shape(np.array(given, object)) != (2,):
            raise InputError(f"{flag} {given!r:.40} is no range. Give two finite numbers, the lower first.")
        for value in _values(name, given):
            _check_number(flag, value)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed {seed} is out of range. Give a whole number from 0 to {2**31 - 1}.")


def _values(name: str, given: Any) -> list[Any]:
    if name in _NUMBERS_OR_TEXT:
        values = given.values() if isinstance(given, Mapping) else [given] if np.isscalar(given) else []
        return [number for value in values for number in (_spelled(value) if isinstance(value, str) else [value])]
    if name in _RANGES | _SEVERAL:
        return np.array(given, object).ravel().tolist()
    return [given] if name in _WHOLE | _SINGLE else []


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
