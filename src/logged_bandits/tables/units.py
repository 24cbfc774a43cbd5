"""New numbers in the unit of the log that a model was learned from."""

import numpy as np

FRACTION = "% (as a fraction)"  # A spreadsheet's percent cell, which shows 15% and holds 0.15.

_PERCENTS = {"%": 1.0, FRACTION: 100.0}
SECONDS = {"duration[s]": 1.0, "duration[ms]": 1e-3, "duration[us]": 1e-6, "duration[ns]": 1e-9}
_FEWEST_VALUES = 20  # Fewer may all be small by chance.
_IMPLAUSIBLE_RATIO = 20


def conversion(unit: str, log_unit: str, log_size: float) -> float | None:
    """The factor that takes numbers to the log's unit, or None if there is none. It does not depend on the numbers.

    `log_size` is about the largest size of a value in the log.
    """
    if unit in _PERCENTS and not log_unit:
        log_unit = FRACTION if 0 < log_size <= 1 else "%"
    for family in (_PERCENTS, SECONDS):
        if unit in family and log_unit in family:
            return family[unit] / family[log_unit]
    if unit in SECONDS or (log_unit in SECONDS and unit):
        return None
    return 1.0 if unit == log_unit or not (unit and log_unit) else None


def is_off_by_a_hundred(values: np.ndarray, unit: str, log_unit: str, log_size: float) -> bool:
    """Bare numbers may be percentages or fractions. Do these converted values show that they were misjudged?"""
    if {unit, log_unit} - set(_PERCENTS) != {""} or unit == log_unit:
        return False
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not (len(sizes) and log_size):
        return False
    too_small = len(sizes) >= _FEWEST_VALUES and sizes.max() * _IMPLAUSIBLE_RATIO < log_size
    return bool(too_small or np.median(sizes) > _IMPLAUSIBLE_RATIO * log_size)
