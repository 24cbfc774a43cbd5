"""Signs that a log holds a time to an event which is not being read as one."""

import re

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.logs.dependence import Order
from logged_bandits.logs.follow_up import CENSORED
from logged_bandits.logs.log import Log
from logged_bandits.tables.table import Table

_ENDPOINT = "os|pfs|rfs|dfs|efs|death|dead|died|deceased|event|relapse|recur|recurrence|progression|fail|failure|churn"
_DURATION = "time|times|days|weeks|months|years|yrs|duration|tenure|tte|followup|follow|fu|survival|surv|aval"
_BESIDE = f"{_ENDPOINT}|overall|observed|obs|last|up|to|in|of|is|has|had|free|vital|flag|ind|indicator"
_STATUS = f"{_ENDPOINT}|status|fustat|cens|censor|censored|cnsr|delta|churned|relapsed|observed"
_DURATION_WORD = re.compile(f"{_DURATION}|({_DURATION}|{_ENDPOINT}|[a-z])(time|days|months|years)|t")
_STATUS_WORD = re.compile(_STATUS)
_OTHER_WORD = re.compile(f"{_BESIDE}|{_DURATION}")
_MOST_ENDINGS = 4
_SAME_ORDER = 0.99


def follow_up_notices(log: Log) -> list[Notice]:
    """Values alone cannot tell a follow-up from any other amount, so the names must suggest it too."""
    roles = log.roles
    table = log.table
    if log.sample.follow_up is not None:
        return _time_is_follow_up(log)
    free = [name for name in table.names if name not in roles.columns(table) or name in (roles.outcome, roles.time)]
    durations = [name for name in free if _is_duration(table, name)]
    statuses = [name for name in free if name != roles.time and _is_status(table, name)]
    if roles.outcome in durations:
        pairs = [(roles.outcome, name) for name in statuses if name != roles.outcome]
    else:
        durations.sort(key=lambda name: name != roles.time)
        pairs = [(name, roles.outcome) for name in durations if roles.outcome in statuses]
    if not pairs:
        return []
    time, status = pairs[0]
    cure = f"give --outcome {time!r} --event {status!r} and a --horizon"
    if time == roles.time:
        message = (
            f"--time {time!r} looks like how long each case was followed, not when it was treated. If so, it came "
            f"after the action, and adjusting for it biases the answer: {cure}, and leave out --time."
        )
        return [Notice("follow_up_as_time", message)]
    message = (
        f"{time!r} and {status!r} look like a time to an event. If some cases left before their event could be seen, "
        f"this answer is wrong: {cure}."
    )
    return [Notice("looks_censored", message)]


def _time_is_follow_up(log: Log) -> list[Notice]:
    """The day of entry settles when a case is censored, but not when it has an event."""
    follow_up = log.sample.follow_up
    if log.time is None or follow_up is None:
        return []
    ended = (follow_up.ending != CENSORED) & log.sample.observed
    if Order.of(log.time[ended]).explains_numbers(Order.of(follow_up.time[ended]).ranks) < _SAME_ORDER:
        return []
    message = (
        f"--time {log.roles.time!r} gives away how long each case was followed, so it came after the action. Name "
        "when the action was taken, or leave out --time."
    )
    return [Notice("follow_up_as_time", message, no_verdict_reason="--time holds the follow-up, which is the outcome")]


def _is_named(name: str, word: re.Pattern[str]) -> bool:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(word.fullmatch, words)) and all(word.fullmatch(one) or _OTHER_WORD.fullmatch(one) for one in words)


def _is_duration(table: Table, name: str) -> bool:
    if not _is_named(name, _DURATION_WORD) or table.is_nested(name):
        return False
    if name in table.unread:
        return True
    if table.kind(name) != "number":
        return False
    values = table.numbers(name).values
    return not np.any(values < 0) and len(np.unique(values)) > _MOST_ENDINGS


def _is_status(table: Table, name: str) -> bool:
    if not _is_named(name, _STATUS_WORD) or table.is_nested(name):
        return False
    return name in table.unread or 2 <= len(table.labels(name).names) <= _MOST_ENDINGS
