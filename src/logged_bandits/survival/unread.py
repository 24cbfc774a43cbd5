"""Signs that a log holds a time to an event which is not being read as one."""

import re
from dataclasses import replace

import numpy as np

from logged_bandits.base.estimate import ALPHA
from logged_bandits.base.wording import words_of
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import BEYOND_DOUBT, FEWEST, critical_z
from logged_bandits.screening.columns import ignored_columns, named_columns
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.suspicion import Suspicion, say_which
from logged_bandits.survival.endings import is_ambiguous_flag, means_censored
from logged_bandits.survival.follow_up import follow_up_of
from logged_bandits.survival.immortal_time import shares_at_risk
from logged_bandits.tables.table import Table

_SURVIVAL = "os|pfs|rfs|dfs|efs|dss"
_ILLNESS = "death|dead|died|deceased|mortality|relapse|recur|recurrence|progression|stroke|readmi(tted|ssion)|infection"
_ENDPOINT = f"{_SURVIVAL}|{_ILLNESS}|event|fail|failure|churn|cancell?(ed|ation)?|default(ed)?"
_UNIT = "time|times|days|weeks|months|years|yrs"
_DURATION = f"{_UNIT}|{_SURVIVAL}|t|tt[efpr]|duration|tenure|follow(up|ed)?|fu|lenfol|survival|surv|aval|t?stop"
_STATUS = f"{_ENDPOINT}|(f|fu|surv)?stat(us)?|cens|censor|censored|cnsr|delta|churned|relapsed|observed|cause|[de]"
_BESIDE = (
    "overall|total|study|observed|obs|last|up|to|until|in|on|of|at|is|has|had|free|risk|person|vital|flag|ind|indicator"
)
_DURATION_WORD = re.compile(f"{_DURATION}|({_DURATION}|{_ENDPOINT}|[a-z])({_UNIT})")
_STATUS_WORD = re.compile(_STATUS)
_OTHER_WORD = re.compile(f"{_BESIDE}|{_ENDPOINT}|{_DURATION}")
_UNIT_WORD = re.compile(_UNIT)
_MOST_ENDINGS = 4


def unread_follow_up(log: Log) -> list[Finding]:
    """Values alone cannot tell a follow-up from any other amount, so the names must suggest it too."""
    roles = log.roles
    table = log.table
    taken = (set(roles.columns(table)) - {roles.outcome, roles.time}) | ignored_columns(table, roles) - {roles.time}
    free = [name for name in table.names if name not in taken]
    free.sort(key=lambda name: name != roles.time)
    either_way = [(roles.outcome, name) for name in free if name != roles.time]
    either_way += [(name, roles.outcome) for name in free]
    for time, status in either_way:
        if time != status and _named_as_pair(time, status) and _is_duration(table, time) and _is_status(table, status):
            return [_as_follow_up(time, status, log)]
    return []


def _as_follow_up(time: str, status: str, log: Log) -> Finding:
    roles = log.roles
    cure = f"give --outcome {time!r} --event {status!r} and a --horizon"
    if time == roles.time:
        message = (
            f"--time {time!r} looks like how long each case was followed, not when it was treated. If so, it came "
            f"after the action, and adjusting for it biases the answer: {cure}, and leave out --time. If it is when "
            f"the action was taken, confirm that by naming it in --features too."
        )
        reason = f"--time {time!r} may be how long each case was followed"
        is_settled = time in named_columns(log.table, roles)
        return Finding("follow_up_as_time", message, no_verdict_reason=None if is_settled else reason)
    other = status if time == roles.outcome else time
    subject = f"{time!r} and {status!r} look like a time to an event"
    if other not in log.features and _is_censored_alike(time, status, log):
        message = (
            f"{subject}. Censoring is similar under each action, so the actions can be compared. But the values are "
            f"only of the follow-up as logged: for risks and times that allow for censoring, {cure}."
        )
        return Finding("looks_censored", message)
    message = (
        f"{subject}. If some cases left before their event could be seen, {cure}. If all were followed to the end, "
        f"confirm that with --ignore {other!r}."
    )
    return Finding("looks_censored", message, no_verdict_reason=f"{subject}, which may be censored, and needs --event")


def _is_censored_alike(time: str, status: str, log: Log) -> bool:
    """Whether log-rank tests find censoring alike under all actions. A log's first rows alone cannot show that."""
    table = log.table
    if log.scope == "part" or {time, status} & table.unread or not log.space.compares_labels:
        return False
    labels = table.labels(status)
    if is_ambiguous_flag(status) or not any(map(means_censored, labels.names)):
        return False
    times = table.numbers(time).values
    seen = ~np.isnan(times)
    lost = np.array([*map(means_censored, labels.names), False])[labels.codes] & (times < times[seen].max())
    actions = log.sample.action[seen]
    arms = np.unique(actions)

    def log_rank_z(action: int) -> float:
        """Unsigned, for a difference in the hazard of censoring between this action and the others."""
        _, is_theirs, share = shares_at_risk(times[seen], lost[seen], actions == action)
        return float(abs(np.sum(is_theirs - share)) / np.sqrt(share @ (1 - share) + 1e-9))

    return max(map(log_rank_z, arms)) < critical_z(ALPHA / 2 / max(len(arms) - 1, 1))


def rises_with_follow_up(dates: np.ndarray, sample: Sample) -> bool:
    """A later entry can only cut the time to an event short. The day on which follow-up ended rises with that time."""
    ended = follow_up_of(sample).ended & sample.observed
    ranks, lasted = (Order.of(values[ended]).ranks for values in (dates, follow_up_of(sample).time))
    if len(ranks) < FEWEST or not (np.ptp(ranks) and np.ptp(lasted)):
        return False
    return bool(np.corrcoef(ranks, lasted)[0, 1] * np.sqrt(len(ranks)) > critical_z(BEYOND_DOUBT))


def time_of_last_contact(log: Log) -> list[Finding]:
    """Warn if --time may be the day on which follow-up ended."""
    if log.time is None or not rises_with_follow_up(log.time, log.sample):
        return []
    name = str(log.roles.time)
    suspicion = replace(date_of_last_contact(name), leaves_out=False, cure="Give when the action was taken.")
    finding = suspicion.finding(Feature(name, "date"), named=name in named_columns(log.table, log.roles))
    return [replace(finding, doubt=finding.doubt and replace(finding.doubt, feature=None))]


def date_of_last_contact(name: str) -> Suspicion:
    return Suspicion(
        "follow_up_as_time",
        "rises with the time to the event, as the day on which follow-up ended would",
        leaves_out=True,
        cure=say_which(name),
        question="rises with the time to the event: either it is when follow-up ended, or later cases had better "
        "outcomes",
    )


def _named_as_pair(time: str, status: str) -> bool:
    """Such as `os_months` and `died`, or `days_to_stroke` and `stroke`."""
    of_time, of_status = words_of(time), words_of(status)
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
