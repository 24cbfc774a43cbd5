"""Signs that a log holds a time to an event which is not being read as one."""

import re

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.logs.dependence import Order
from logged_bandits.logs.follow_up import CENSORED, FollowUp
from logged_bandits.logs.leaks import FEWEST_ROWS
from logged_bandits.logs.log import Log
from logged_bandits.tables.table import Table

_SURVIVAL = "os|pfs|rfs|dfs|efs|dss"
_ENDPOINT = f"{_SURVIVAL}|death|dead|died|deceased|event|relapse|recur|recurrence|progression|fail|failure|churn"
_UNIT = "time|times|days|weeks|months|years|yrs"
_DURATION = f"{_UNIT}|{_SURVIVAL}|t|tt[efpr]|duration|tenure|followup|follow|fu|lenfol|survival|surv|aval|t?stop"
_STATUS = f"{_ENDPOINT}|(f|fu|surv)?stat(us)?|cens|censor|censored|cnsr|delta|churned|relapsed|observed|cause|[de]"
_BESIDE = "overall|observed|obs|last|up|to|in|of|at|is|has|had|free|risk|person|vital|flag|ind|indicator"
_DURATION_WORD = re.compile(f"{_DURATION}|({_DURATION}|{_ENDPOINT}|[a-z])({_UNIT})")
_STATUS_WORD = re.compile(_STATUS)
_OTHER_WORD = re.compile(f"{_BESIDE}|{_ENDPOINT}|{_DURATION}")
_UNIT_WORD = re.compile(_UNIT)
_MOST_ENDINGS = 4
_RISES, _SAME_ORDER = 0.15, 0.99  # Correlations of ranks.
_ALARM = 4.5  # Standard errors.


def follow_up_notices(log: Log) -> list[Notice]:
    """Values alone cannot tell a follow-up from any other amount, so the names must suggest it too."""
    roles = log.roles
    table = log.table
    if log.sample.follow_up is not None:
        return _times_after_action(log, log.sample.follow_up)
    taken = set(roles.columns(table)) - {roles.outcome, roles.time}
    free = [name for name in table.names if name not in taken]
    free.sort(key=lambda name: name != roles.time)
    either_way = [(roles.outcome, name) for name in free if name != roles.time]
    either_way += [(name, roles.outcome) for name in free]
    pairs = [
        (time, status)
        for time, status in either_way
        if time != status and _named_as_pair(time, status) and _is_duration(table, time) and _is_status(table, status)
    ]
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


def _times_after_action(log: Log, follow_up: FollowUp) -> list[Notice]:
    """A later entry can only cut the time to an event short. The day on which follow-up ended rises with that time."""
    ended = (follow_up.ending != CENSORED) & log.sample.observed
    lasted = Order.of(follow_up.time[ended]).ranks
    dates = {one.name: log.sample.x[:, at] for at, (one, _) in enumerate(log.encoder.columns) if one.kind == "date"}
    notices = []
    for name, values in (dates | ({} if log.time is None else {str(log.roles.time): log.time})).items():
        ranks = Order.of(values[ended]).ranks
        if len(ranks) < FEWEST_ROWS or not (np.ptp(ranks) and np.ptp(lasted)):
            continue
        correlation = np.corrcoef(ranks, lasted)[0, 1]
        if correlation > max(_RISES, _ALARM / np.sqrt(len(ranks))):
            message = (
                f"{name!r} rises with the time to the event. If it is when follow-up ended, or how long it lasted, it "
                "came after the action, and adjusting for it biases the answer. Give when the action was taken."
            )
            reason = f"{name!r} holds the follow-up, which is the outcome" if correlation > _SAME_ORDER else None
            notices.append(Notice("follow_up_as_time", message, name, no_verdict_reason=reason))
    return notices


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named_as_pair(time: str, status: str) -> bool:
    """Such as `os_months` and `died`, or `days_to_stroke` and `stroke`."""
    of_time, of_status = _words(time), _words(status)
    shared = set(of_time) & set(of_status)

    def is_named(words: list[str], word: re.Pattern[str]) -> bool:
        return all(one in shared or word.fullmatch(one) or _OTHER_WORD.fullmatch(one) for one in words)

    is_time = any(map(_DURATION_WORD.fullmatch, of_time)) and is_named(of_time, _DURATION_WORD)
    names_event = any(map(_STATUS_WORD.fullmatch, of_status)) or not all(map(_UNIT_WORD.fullmatch, shared))
    return is_time and names_event and is_named(of_status, _STATUS_WORD)


def _is_duration(table: Table, name: str) -> bool:
    if name in table.unread or table.is_nested(name) or table.kind(name) != "number":
        return name in table.unread
    values = table.numbers(name).values
    return not np.any(values < 0) and len(np.unique(values)) > _MOST_ENDINGS


def _is_status(table: Table, name: str) -> bool:
    return name in table.unread or (not table.is_nested(name) and 2 <= len(table.labels(name).names) <= _MOST_ENDINGS)
