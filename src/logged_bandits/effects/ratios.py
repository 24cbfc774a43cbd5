"""An effect on other scales: the ratio of two values, their odds ratio, and the number needed to treat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate

_ANGLES = np.linspace(0, 2 * np.pi, 4000, endpoint=False)


class Contrast(NamedTuple):
    """Two actions' values and their difference, with limits that are not yet cut to the outcome's range."""

    action: Estimate
    reference: Estimate
    difference: Estimate


@dataclass(frozen=True, kw_only=True)
class NumberNeeded:
    """One over the size of a risk difference. A limit is None where it is infinite, or where no interval holds."""

    value: float | None
    low: float | None
    high: float | None
    harm: bool | None  # Whether the estimate is on the worse side.


def ratio(contrast: Contrast) -> Estimate:
    """For outcomes that are never negative."""
    return _on_log_scale(contrast, np.log, lambda value: 1 / value, highest=np.inf)


def odds_ratio(contrast: Contrast) -> Estimate:
    return _on_log_scale(contrast, lambda p: np.log(p) - np.log1p(-p), lambda p: 1 / (p * (1 - p)), highest=1.0)


def number_needed(difference: Estimate, sign: int) -> NumberNeeded:
    """Where the difference may be 0, the number may be infinite (Altman 1998)."""
    if not difference.value:
        return NumberNeeded(value=None, low=None, high=None, harm=None)
    size = difference if difference.value > 0 else -difference
    return NumberNeeded(
        value=1 / abs(difference.value),
        low=max(1 / size.high, 1.0) if size.high else None,
        high=1 / size.low if size.low is not None and size.low > 0 else None,
        harm=sign * difference.value < 0,
    )


def _on_log_scale(
    contrast: Contrast, link: Callable[[np.ndarray], np.ndarray], slope: Callable[[float], float], highest: float
) -> Estimate:
    """exp(link(action) - link(reference)), with its extremes over the two values' joint confidence region.

    For a ratio with even margins these are Fieller's limits. They exclude 1 just when the difference's exclude 0.
    """
    numbers = np.array([[one.value, one.std_error, one.low, one.high] for one in contrast], float)
    values, errors, lows, highs = numbers.T
    # A value may lie just outside the range, by the model's noise.
    if np.isnan(values[:2]).any() or np.any((highs[:2] < 0) | (lows[:2] > highest)):
        return UNKNOWN

    def of_values(action: np.ndarray, reference: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.exp(link(action.clip(0, highest)) - link(reference.clip(0, highest)))

    value = float(of_values(values[0], values[1]))
    if np.isnan(value):
        return UNKNOWN
    std_error = None
    if 0 < value < np.inf:
        own, other = slope(values[0]), slope(values[1])
        twice_covariance = errors[0] ** 2 + errors[1] ** 2 - errors[2] ** 2
        variance = (own * errors[0]) ** 2 + (other * errors[1]) ** 2 - own * other * twice_covariance
        std_error = value * float(np.sqrt(np.maximum(variance, 0)))
    if np.isnan(lows + highs).any():
        return Estimate(_finite(value), std_error, None, None)
    below, above = values - lows, highs - values
    down, up = _region(below[0], above[1], below[2])
    low = np.nanmin([value, *of_values(values[0] - down, values[1] + up)])
    up, down = _region(above[0], below[1], above[2])
    high = np.nanmax([value, *of_values(values[0] + up, values[1] - down)])
    return Estimate(_finite(value), std_error, _finite(low), _finite(high))


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


def _region(first: float, second: float, together: float) -> tuple[np.ndarray, np.ndarray]:
    """An ellipse of two errors that reach their own margins, and whose sum reaches the difference's margin.

    That recovers their correlation from the three margins, as Donner and Zou (2012) recover variances.
    """
    if together > first + second > 0:
        first, second = np.array([first, second]) * together / (first + second)
    first, second = min(first, second + together), min(second, first + together)
    correlation = (together**2 - first**2 - second**2) / (2 * first * second) if first * second else 0.0
    return first * np.cos(_ANGLES), second * np.cos(_ANGLES - np.arccos(np.clip(correlation, -1, 1)))
