"""From a table in memory, or a sample of a streamed one, to a screened `Log`."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.building import NO_ROWS, featureless_log
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION, Census, UsableRows, counted_cases
from logged_bandits.logs.feature import MOST_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.screening.screen import screened
from logged_bandits.tables.table import Table

_LEAST_TYPICAL_WEIGHT = 1e-10  # Where their mean is 1.
_FEWEST_ROWS_OF_LEVEL = 20
_MOST_THIN_SHARE = 0.05


def build_log(table: Table, roles: Roles, *, array_width: int | None = None) -> Log:
    if not len(table):
        raise InputError(NO_ROWS)
    usable = cache(partial(UsableRows.of, table))
    census = counted_cases(lambda roles: Census.of(usable(roles), roles), roles.checked(table))
    rows = usable(census.roles)
    census.check(rows.table)
    return with_features(featureless_log(rows, census, np.arange(census.cases), array_width, scope="whole"))


def with_features(log: Log) -> Log:
    if log.roles.weight and np.median(log.sample.weight) < _LEAST_TYPICAL_WEIGHT:
        raise InputError(
            f"{log.table.place(log.roles.weight, int(log.sample.weight.argmax()))} outweighs most rows so far that "
            "they would be lost in rounding. Check the weights."
        )
    return screened(log)


def checked_sample(sample: Log) -> Log:
    """Refuse a sample that would leave a confounder unadjusted, and name the actions that it has too few of."""
    for feature in sample.encoder.features if sample.propensity is None else ():
        if feature.kind == "category":
            counts = np.sort(sample.table.labels(feature.name).counts)[-MOST_LEVELS:]
            if counts[counts < _FEWEST_ROWS_OF_LEVEL].sum() > _MOST_THIN_SHARE * sample.cases:
                raise InputError(
                    f"A sample of {sample.cases:,} holds too few rows of each {feature.name!r} to adjust for it. "
                    "Raise --sample-rows."
                )
    lost = np.flatnonzero(sample.rare_actions & (sample.census.action_rows >= FEWEST_ROWS_OF_ACTION))
    if not lost.size:
        return sample
    message = (
        f"The sample has under {FEWEST_ROWS_OF_ACTION} rows of {quoted(sample.actions[action] for action in lost)}, "
        "so the models know little of it, and a learned policy avoids it. Raise --sample-rows."
    )
    return replace(sample, notices=(*sample.notices, Notice("rare_action", message)))
