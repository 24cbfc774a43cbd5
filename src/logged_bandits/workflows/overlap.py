"""Saying in the user's terms where the log lacks an action."""

import numpy as np

from logged_bandits.core.decision_tree import ANY_NUMBER
from logged_bandits.core.errors import Notice, counted
from logged_bandits.core.log import Log
from logged_bandits.core.regions import Condition
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.support import propensity_floor

_MOST_GAPS_NAMED = 5


def overlap_notices(log: Log, logging: LoggingPolicy) -> list[Notice]:
    notices = []
    if logging.floored_rows:
        floor = propensity_floor(len(log.actions))
        message = (
            f"In {counted(logging.floored_rows, 'row')} the estimated probability of the logged action is under the "
            f"floor of {floor:g}. It is raised to that for learning, and gives no support as evidence."
        )
        notices.append(Notice("propensities_floored", message))
    x = log.adjusting.x
    sized = sorted(((int(gap.covers(x).sum()), gap) for gap in logging.gaps), key=lambda pair: -pair[0])
    for rows, gap in sized[:_MOST_GAPS_NAMED]:
        where = " and ".join(dict.fromkeys(_in_words(condition, log) for condition in gap.conditions))
        message = (
            f"{log.actions[gap.action]!r} was never given where {where} ({counted(rows, 'row')}), so the log cannot "
            "say what it does there. If that was a rule, declare it with --available-prefix."
        )
        notices.append(Notice("no_overlap", message))
    if len(sized) > _MOST_GAPS_NAMED:
        notices.append(Notice("no_overlap", f"{len(sized) - _MOST_GAPS_NAMED} smaller regions lack an action too."))
    return notices


def _in_words(condition: Condition, log: Log) -> str:
    columns = log.encoder.columns
    if condition.column == len(columns):
        name, kind = str(log.roles.time), log.table.kind(str(log.roles.time))
    else:
        feature, level = columns[condition.column]
        name, kind = feature.name, feature.kind
        if kind == "category":
            return f"{name!r} is {'' if condition.above else 'not '}{'missing' if level is None else repr(level)}"
    if condition.threshold == ANY_NUMBER:
        return f"{name!r} is {'' if condition.above else 'not '}missing"
    threshold = np.datetime64(int(condition.threshold), "D") if kind == "date" else f"{condition.threshold:.6g}"
    return f"{name!r} {'>' if condition.above else '<='} {threshold}"
