"""Outcomes that fit neither measure: running totals, and final outcomes whose copies differ."""

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.screening.chance import FEWEST, MOST, defies_chance
from logged_bandits.sequences.order import OrderedRows

MEASURES = "Give --measure total for the sum of a unit's outcomes, or --measure final for its last."
_MOST_DECIMALS = 6
_GROWTH = 1.5  # A second step doubles a running total's variance, and leaves that of a step's own outcome.


def of_unit(rows: OrderedRows, values: np.ndarray) -> np.ndarray:
    """(n,) the highest of the unit's values, or NaN if it has none."""
    return np.fmax.reduceat(values, np.flatnonzero(rows.position == 0))[rows.number]


def differing(rows: OrderedRows, values: np.ndarray) -> np.ndarray:
    return values < of_unit(rows, values)


def refuse_running_total(rows: OrderedRows, values: np.ndarray, name: str) -> None:
    """Outcomes of single steps fall as often as they rise. One event that ends the unit only rises."""
    earlier = rows.before(values, np.nan)
    counts_twice = ~rows.is_last & (values != 0) & ~np.isnan(values)
    if counts_twice.any() and defies_chance(int(np.sum(values < earlier)), int(np.sum(values > earlier))):
        rows.refuse(counts_twice, f"has a {name!r} that never falls, as a running total would. {MEASURES}")
    second = (rows.position == 1) & ~np.isnan(values + earlier)
    if second.sum() >= FEWEST:
        (of_first, shared), (_, of_second) = np.cov(earlier[second], values[second])
        left = of_second - shared**2 / of_first if of_first else 0.0
        error = np.sqrt(max(left, 0) * of_first / second.sum())
        # Each value holds all of the one before, and a sum of two steps holds no more than that.
        if of_second > _GROWTH * of_first > 0 and shared - error > MOST * of_first:
            rows.refuse(
                counts_twice, f"has a {name!r} that builds on the row before, as a running total does. {MEASURES}"
            )


def refuse_nearly_constant(rows: OrderedRows, values: np.ndarray, name: str, *, is_final: bool) -> None:
    """A slip in a repeated final outcome must make it neither a sum, nor a part of the history."""
    seen = ~np.isnan(values)
    distinct, counts = np.unique(values[seen], return_counts=True)
    # A unit with the commonest value alone, such as no purchase, shows nothing.
    telling = (np.bincount(rows.number, seen) > 1) & (
        np.bincount(rows.number, seen & (values != distinct[counts.argmax()])) > 0
    )
    constant = _is_one_value(rows, values)[telling]
    if constant.sum() >= FEWEST_CASES and constant.mean() > (MOST if is_final else 0.5):
        rows.refuse(
            differing(rows, values),
            f"has values of {name!r} that differ, at {{step}}, though most units have one value throughout, but for "
            "rounding. If it is a final outcome, correct that, or write it on the last rows alone. To add the rows "
            "up, give --measure total.",
        )


def _is_one_value(rows: OrderedRows, values: np.ndarray) -> np.ndarray:
    """By unit: whether its values are copies of one, some of which may be rounded."""
    first = rows.position == 0
    high, low = of_unit(rows, values)[first], -of_unit(rows, -values)[first]
    found = np.isclose(high, low, rtol=np.finfo(np.float32).eps, atol=0)
    for decimals in range(_MOST_DECIMALS + 1):
        found |= (high.round(decimals) == low) | (low.round(decimals) == high)
    return found
