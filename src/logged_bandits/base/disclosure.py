"""Disclosure control: models and results are shared, so they must not reveal any single case's values."""

import math

import numpy as np

FEWEST_CASES = 10
FEWEST_UNITS = 3  # With two, each could work out the other's values.
_ROWS_OF_SITE = 100


def shared_by_many(code: np.ndarray, unit: np.ndarray, size: int, *, rows: np.ndarray | None = None) -> np.ndarray:
    """(size,) bool: whether each code from 0 occurs in ten rows and three units. One person may fill ten rows.

    `rows` gives each code's row, where a row may hold several.
    """
    has_code = code >= 0
    rows = np.flatnonzero(has_code) if rows is None else rows[has_code]

    def holders(holder: np.ndarray) -> np.ndarray:
        pairs = np.unique(code[has_code].astype(np.int64) * len(unit) + holder)
        return np.bincount(pairs // max(len(unit), 1), minlength=size)

    units = holders(np.unique(unit[rows], return_inverse=True)[1])
    return (holders(rows) >= FEWEST_CASES) & (units >= FEWEST_UNITS)


def are_reportable(code: np.ndarray, unit: np.ndarray, size: int) -> np.ndarray:
    """`shared_by_many`, for groups whose figures the user asked for. A large group may be a single site."""
    return shared_by_many(code, unit, size) | (np.bincount(code[code >= 0], minlength=size) >= _ROWS_OF_SITE)


def rounded_to_noise(value: float, std_error: float) -> float:
    """Round by at most one standard error. Exact means with and without one row would reveal that row."""
    return _rounded_within(value, value - std_error, value + std_error) if std_error > 0 else value


def cut_between(low: float, high: float) -> float:
    """A round number near the midpoint, which separates the two values and reveals neither."""
    return _rounded_within(low / 2 + high / 2, low, high)


def rounded_cuts(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rounded thresholds that split `values` exactly as `cuts` do. A cut with no value on one side is unchanged."""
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

    A quantile that many cases share, such as an age in years, is unchanged. `unit` has each value's unit ID.
    """
    distinct = np.unique(quantiles)
    place = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
    is_shared = shared_by_many(np.where(distinct[place] == values, place, -1), unit, len(distinct))
    ordered = np.sort(values)
    below = np.searchsorted(ordered, distinct, "left") - FEWEST_CASES // 2
    above = np.searchsorted(ordered, distinct, "right") + FEWEST_CASES // 2 - 1
    # Near an end of the range, the ten values are completed from the other side.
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
