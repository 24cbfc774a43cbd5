"""New numbers in the unit of the log that a model was learned from."""

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.tables.numbers import Numbers

FRACTION = "% (as a fraction)"  # A spreadsheet's percent cell, which shows 15% and holds 0.15.
SECONDS = {"duration[s]": 1.0, "duration[ms]": 1e-3, "duration[us]": 1e-6, "duration[ns]": 1e-9}

_PERCENTS = {"%": 1.0, FRACTION: 100.0}
_IMPLAUSIBLE_RATIO = 20
_FEWEST_TELLING_VALUES = 20  # Fewer may all be small by chance.


def in_unit_of_log(
    numbers: Numbers, column: str, log_unit: str, log_size: float, *, is_batch: bool
) -> tuple[np.ndarray, list[Notice]]:
    """`log_size` is about the largest size of a value in the log.

    The factor never depends on the values, so a case gets the same alone as among others. The values only check it.
    """
    units = f"Column {column!r} is {_in_words(numbers.unit)}, but in the log it was {_in_words(log_unit)}"
    if (factor := _factor(numbers.unit, log_unit, log_size)) is None:
        raise InputError(f"{units}. Convert it.")
    # Dividing gives 0.15 for 15% exactly, where multiplying by 0.01 need not.
    values = numbers.values * factor if factor >= 1 else numbers.values / round(1 / factor)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    # Bare numbers may be percentages or fractions.
    if {numbers.unit, log_unit} - set(_PERCENTS) == {""} and len(sizes) and log_size:
        doubt = f"{units}, with values of up to about {log_size:.4g}. These seem to be off by a factor of 100."
        if np.median(sizes) > _IMPLAUSIBLE_RATIO * log_size:
            raise InputError(f"{doubt} Write them as the log did.")
        if sizes.max() * _IMPLAUSIBLE_RATIO < log_size:
            notice = Notice.counting("maybe_fractions", f"{doubt} Check them.", column, len(values))
            if not is_batch:  # One batch of a sorted table may hold only small values.
                refuse_if_all_fractions(notice, len(sizes))
            return values, [notice]
    message = f"{units}. Its numbers were multiplied by {factor:g}."
    return values, [Notice.counting("read_as_in_log", message, column, len(values))] if factor != 1 else []


def is_converted(log_unit: str | None) -> bool:
    """Whether a bare number needs a check, or a factor, before it stands for one in this unit."""
    return log_unit in _PERCENTS or log_unit in SECONDS


def refuse_if_all_fractions(notice: Notice, rows: int) -> None:
    """Refuse if `notice` says that all `rows` values look like fractions, where the log had percentages."""
    if notice.code == "maybe_fractions" and notice.rows >= rows >= _FEWEST_TELLING_VALUES:
        raise InputError(
            f"Column {notice.column!r} held percentages in the log, and these seem to be off by a factor of 100. "
            "Write them as the log did."
        )


def _factor(unit: str, log_unit: str, log_size: float) -> float | None:
    if unit in _PERCENTS and not log_unit:
        log_unit = FRACTION if 0 < log_size <= 1 else "%"
    for family in (_PERCENTS, SECONDS):
        if unit in family and log_unit in family:
            return family[unit] / family[log_unit]
    return None if unit in SECONDS or (unit and log_unit) else 1.0


def _in_words(unit: str) -> str:
    return {"": "without a unit", FRACTION: "in a spreadsheet's percent cells"}.get(unit, f"in {unit!r}")
