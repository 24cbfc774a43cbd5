"""Disclosure control: models and results are handed on, so they hold no single case's values."""

import math

import numpy as np

FEWEST_CASES = 10
_UNITS_PER_CASE = 25  # So a level that 4% of the units share is never rare, as a region of a few hospitals is not.


def shared_by_many(code: np.ndarray, unit: np.ndarray, size: int, *, rows: np.ndarray | None = None) -> np.ndarray:
    """(size,) bool: whether each code from 0 has enough rows, and enough units, since one may fill ten rows.

    `rows` gives each code's row, where a row may hold several.
    """
    unit = np.unique(unit, return_inverse=True)[1]
    units = int(unit.max(initial=0)) + 1
    has_code = code >= 0
    rows = np.flatnonzero(has_code) if rows is None else rows[has_code]

    def holders(holder: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(np.unique(code[has_code].astype(np.int64) * count + holder) // count, minlength=size)

    enough_units = holders(unit[rows], units) >= min(FEWEST_CASES, units / _UNITS_PER_CASE)
    return enough_units & (holders(rows, max(len(unit), 1)) >= FEWEST_CASES)


def cut_between(low: float, high: float) -> float:
    """A round number near the middle of two values, which parts them, and from which neither can be worked out."""
    return _rounded_within(low / 2 + high / 2, low, high)


def rounded_cuts(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Round cuts that part `values` just as these do. A cut that has no value on one side stays."""
    ordered = np.sort(values[~np.isnan(values)])
    places = np.searchsorted(ordered, cuts, "right")
    return np.array(
        [
            cut_between(float(ordered[place - 1]), float(ordered[place])) if 0 < place < len(ordered) else cut
            for cut, place in zip(cuts.tolist(), places.tolist(), strict=True)
        ]
    )


def blurred(quantiles: np.ndarray, values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Rising quantiles of `values`, each rounded to about the range of the ten values nearest to it.

    One that many cases share, such as an age in years, stays as it is. `unit` is each value's.
    """
    distinct = np.unique(quantiles)
    place = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
    is_shared = shared_by_many(np.where(distinct[place] == values, place, -1), unit, len(distinct))
    ordered = np.sort(values)
    below = np.searchsorted(ordered, distinct, "left") - FEWEST_CASES // 2
    above = np.searchsorted(ordered, distinct, "right") + FEWEST_CASES // 2 - 1
    # At an end, the other side makes up the number.
    lows = ordered[(below - (above - len(ordered) + 1).clip(min=0)).clip(min=0)]
    highs = ordered[(above - below.clip(max=0)).clip(max=len(ordered) - 1)]
    rounded = [_rounded_within(*each) for each in zip(distinct.tolist(), lows.tolist(), highs.tolist(), strict=True)]
    return np.sort(np.where(is_shared, distinct, rounded)[np.searchsorted(distinct, quantiles)])


def _rounded_within(value: float, low: float, high: float) -> float:
    """The nearest multiple, strictly between the limits, of 1, 2 or 5 times a power of ten. Or `low`, if none fits."""
    most = high / 2 - low / 2
    if not 1e-300 < most < math.inf:
        return low
    exponent = math.floor(math.log10(most) + 1e-9)
    factor = next(one for one in (5, 2, 1) if one * 10.0**exponent <= most * (1 + 1e-8))
    nearest = round(value / (factor * 10.0**exponent))
    # By way of text, so that 3 tenths is 0.3.
    multiples = (float(f"{(nearest + shift) * factor}e{exponent}") for shift in (0, 1, -1))
    return next((one for one in multiples if low < one < high), low)
