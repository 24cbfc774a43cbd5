"""Disclosure control: models and results are handed on, so they hold no single case's values."""

import math

import numpy as np

FEWEST_CASES = 10
_FEWEST_UNITS = 3  # With two, each could work out the other's values.
_ROWS_OF_SITE = 100


def shared_by_many(code: np.ndarray, unit: np.ndarray, size: int, *, rows: np.ndarray | None = None) -> np.ndarray:
    """(size,) bool: whether each code from 0 has ten rows, of several units, since one person may fill ten rows.

    `rows` gives each code's row, where a row may hold several.
    """
    has_code = code >= 0
    rows = np.flatnonzero(has_code) if rows is None else rows[has_code]

    def holders(holder: np.ndarray) -> np.ndarray:
        pairs = np.unique(code[has_code].astype(np.int64) * len(unit) + holder)
        return np.bincount(pairs // max(len(unit), 1), minlength=size)

    units = holders(np.unique(unit[rows], return_inverse=True)[1])
    return (holders(rows) >= FEWEST_CASES) & (units >= _FEWEST_UNITS)


def are_reportable(code: np.ndarray, unit: np.ndarray, size: int) -> np.ndarray:
    """`shared_by_many`, for groups whose figures the user asked for. A large one may be a single site."""
    return shared_by_many(code, unit, size) | (np.bincount(code[code >= 0], minlength=size) >= _ROWS_OF_SITE)


def rounded_to_noise(value: float, std_error: float) -> float:
    """To at most its standard error. Two exact means, of some rows and of one more, would give that row away."""
    return _rounded_within(value, value - std_error, value + std_error) if std_error > 0 else value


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
