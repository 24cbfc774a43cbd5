"""Columns of a long table that were worked out from the row's own action or outcome, or from later ones."""

from collections.abc import Iterator

import numpy as np

from logged_bandits.base.hashing import row_keys, some_rows
from logged_bandits.logs.feature import FEW_LEVELS, Feature
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import FEW_VALUES, FEWEST, MOST_ROWS, defies_chance, numbered
from logged_bandits.screening.regression import Regression
from logged_bandits.screening.suspicion import KEEP_IT, Suspicion, say_which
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


def marks_ending(log: Log, rows: OrderedRows) -> Iterator[tuple[Feature, Suspicion]]:
    """The features with a value that practically always ends a unit early, as a flag of dropping out does."""
    could_go_on = rows.position < rows.position.max()
    ends = rows.is_last[could_go_on]
    for feature in log.encoder.features if ends.any() else ():
        x = log.sample.x[:, log.encoder.columns_of([feature.name])][could_go_on]
        level = numbered(row_keys(x))
        sizes, endings = np.bincount(level), np.bincount(level, ends)
        if len(sizes) <= FEW_VALUES and any(map(defies_chance, sizes - endings, sizes * np.mean(~ends))):
            cause = "has a value after which a unit practically never has another row"
            question = "may record that a unit left, or be the reason why it did"
            yield feature, Suspicion("after_action", cause, cure=say_which(feature.name), question=question)


def _settles(values: np.ndarray, target: np.ndarray, *known: np.ndarray) -> bool:
    """Whether the values explain practically all that the `known` columns leave of the target."""
    columns = np.column_stack([values, target, *known])
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) < FEWEST:
        return False
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(min=1e-300)
    left = Regression(columns[:, 2:]).residuals(columns[:, :2])
    return bool(np.mean(left[:, 0] * left[:, 1]) ** 2 >= _EXACT)
