"""Columns of a long table that were worked out from the row's own action or outcome, or from later ones."""

import numpy as np

from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.feature import FEW_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import FEWEST, MOST_ROWS
from logged_bandits.screening.regression import Regression
from logged_bandits.screening.suspicion import KEEP_IT, Suspicion
from logged_bandits.sequences.order import OrderedRows

_EXACT = 0.999  # The share of variance that such a column explains. Leaving out a true confounder does harm.
_CURE = "The history is built for you, so such a column can go in --ignore. " + KEEP_IT


def looks_ahead(log: Log, rows: OrderedRows, measured: np.ndarray) -> dict[str, Suspicion]:
    """By feature. `measured` has each step's own outcome, or NaN."""
    sample = log.sample
    commonest = np.argsort(-np.bincount(sample.action), kind="stable")[:FEW_LEVELS]
    events = {f"{log.roles.action!r}": [1.0 * (sample.action == one) for one in commonest]}
    if not np.isnan(measured).all():
        events[f"{log.roles.outcome!r}"] = [measured]
    first = rows.position == 0
    sizes = np.bincount(rows.number)
    of_units: dict[str, list[np.ndarray]] = {"how many rows its unit has": [1.0 * sizes]}
    for name, columns in events.items():
        sums = [np.bincount(rows.number, np.nan_to_num(column)) for column in columns]
        of_units[f"the {name} of all its unit's rows"] = [*sums, *(one / sizes for one in sums)]

    later = np.flatnonzero(~first)
    later = later[some_rows(len(later), MOST_ROWS)]

    def gives_away(values: np.ndarray) -> str | None:
        if np.array_equal(values[later], values[later - 1], equal_nan=True):
            found = (name for name, each in of_units.items() if any(_settles(values[first], one) for one in each))
            return next(found, None)
        for name, columns in events.items():
            # A running sum, a moving average and a change are each a line in the rest of these.
            if any(_settles(values[later], one[later], values[later - 1], one[later - 1]) for one in columns):
                return f"its own row's {name}"
        return None

    found = {}
    for (feature, _), values in zip(log.encoder.columns, sample.x.T, strict=True):
        if feature.kind == "number" and later.size and (what := gives_away(values)):
            found[feature.name] = Suspicion(
                "after_action", f"gives away {what}, which no decision could know", leaves_out=True, cure=_CURE
            )
    return found


def _settles(values: np.ndarray, target: np.ndarray, *known: np.ndarray) -> bool:
    """Whether the values explain practically all that the `known` columns leave of the target."""
    columns = np.column_stack([values, target, *known])
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) < FEWEST:
        return False
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(min=1e-300)
    left = Regression(columns[:, 2:]).residuals(columns[:, :2])
    return bool(np.mean(left[:, 0] * left[:, 1]) ** 2 >= _EXACT)
