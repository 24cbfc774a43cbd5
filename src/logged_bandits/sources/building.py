"""From a table in memory, and the roles of its columns, to a screened `Log`."""

from functools import cache, partial

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.building import NO_ROWS, featureless_log
from logged_bandits.logs.census import Census, UsableRows, counted_cases
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.screening.screen import screened
from logged_bandits.tables.table import Table

_LEAST_TYPICAL_WEIGHT = 1e-10  # Where their mean is 1.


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
