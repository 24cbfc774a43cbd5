"""Follow-up that did not start with the action: spells, late entry, and treatment that had to be waited for."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from logged_bandits.base.disclosure import cut_between
from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import row_keys
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import BEYOND_DOUBT, FEWEST, MOST, NEARLY_ALL, defies_chance, never_twice
from logged_bandits.screening.columns import readable_columns
from logged_bandits.screening.units import unit_named
from logged_bandits.survival.follow_up import FollowUp, follow_up_of

_START_NAME = re.compile(r"start|begin|entry|(?<![a-z])enter|^(t0|time0|from)$", re.IGNORECASE)
_LATE_START = "Give the time of each treatment with --treated-at, and with --grace how soon it should start."


def check_spells(log: Log) -> None:
    """Refuse start and stop rows. Each would count as a case, so an action with shorter spells would look safer."""
    follow_up = follow_up_of(log.sample)
    if sign := _sign_of_spells(log, follow_up):
        raise InputError(
            f"The rows are spells of one follow-up (start and stop rows), and not cases: {sign}. Name the column of "
            "their starts with --entry, and that of their cases with --unit."
        )


def _sign_of_spells(log: Log, follow_up: FollowUp) -> str | None:
    unit = log.sample.group
    later_rows = log.cases - unit.max() - 1
    ended = follow_up.ended
    whose = unit_named(log.unit_column)
    entry = log.roles.outcome_kind.columns.get("entry")
    for name, starts in [*_times(log), *([(entry, follow_up.entry)] if entry and follow_up.entry is not None else [])]:
        if later_rows >= FEWEST:
            own = _pairs(unit, starts)
            dated = own[~np.isnan(starts)]
            continuing = max(
                np.isin(dated, _pairs(unit, stops)).sum() for stops in (follow_up.time, starts + follow_up.time)
            )
            if min(continuing / later_rows, len(np.unique(own)) / log.cases) >= NEARLY_ALL:
                return f"within {whose}, {name!r} is where the row before ended"
        if name != entry and _START_NAME.search(name) and _is_outlived(starts, follow_up.time):
            chained = np.isin(starts[starts > 0], follow_up.time[~ended])
            if chained.mean() >= NEARLY_ALL:
                return f"{name!r} is where another row ended"
    if never_twice(ended, unit):
        return f"the rows of {whose} never hold more than one event"
    return None


def immortal_time(log: Log) -> list[Finding]:
    """A case that had to last until some day cannot have had an event before it, whatever the action does."""
    follow_up = follow_up_of(log.sample)
    found = [one for name, days in _days_of_follow_up(log) if (one := _waited_for(name, days, log, follow_up))]
    if found or log.roles.randomised or log.roles.records_propensities:  # Then few early events are a real benefit.
        return found
    actions = log.sample.action[log.sample.observed]
    follow_up = follow_up.take(log.sample.observed)
    for action, label in enumerate(log.actions):
        if (day := _end_of_immunity(follow_up, actions == action)) is not None:
            message = (
                f"Under {label!r} there are practically no events up to {day:.6g} in {log.roles.outcome!r}, far "
                "beyond chance and its later risk. If only cases that survived long enough could get it, the wait is "
                f"wrongly credited to it (immortal time bias). {_LATE_START}"
            )
            reason = f"{label!r} lacks early events, as it would if cases had to survive to get it (immortal time)"
            return [Finding("immortal_time", message, no_verdict_reason=reason)]
    return []


def _waited_for(name: str, days: np.ndarray, log: Log, follow_up: FollowUp) -> Finding | None:
    """Flag a column of days that all lie within their cases' follow-up: a day of treatment, or a late entry."""
    sample = log.sample
    with_day = np.bincount(sample.action, days > 0, sample.n_actions) / log.census.action_rows.clip(min=1)
    with_day *= log.census.cases / log.cases
    of_treated = with_day.max() > MOST and with_day[log.census.action_rows > 0].min() < 1 - MOST
    is_entry = bool(_START_NAME.search(name))
    if follow_up.entry is not None:  # That a case lasted until its entry is allowed for.
        days = np.where(days > follow_up.entry, days, np.minimum(days, 0))
    if not (of_treated or is_entry or name in log.features) or not _is_outlived(days, follow_up.time):
        return None
    if of_treated:
        message = (
            f"{name!r} looks like the day of treatment: every case that got {log.actions[with_day.argmax()]!r} "
            "survived until then. The wait is then wrongly credited to that action (immortal time bias). "
            f"{_LATE_START}"
        )
        reason = f"cases had to survive until {name!r} to be treated (immortal time bias)"
        return Finding("immortal_time", message, no_verdict_reason=reason)
    cure = "If cases entered the study then, they could have no event before it: give it as --entry."
    cure += "" if is_entry else " If it is the time of something else that happened later, add it to --ignore."
    message = f"Every case lasted until its {name!r}, so that is a time within the follow-up. {cure}"
    reason = f"every case lasted until its {name!r}, which is a late entry or came after the action"
    return Finding("immortal_time", message, name, no_verdict_reason=reason)


def _is_outlived(days: np.ndarray, time: np.ndarray) -> bool:
    """Whether the cases that have such a day were followed until it, as many would not have been by chance."""
    dated = (days > 0) & ~np.isnan(time)
    by_chance = np.searchsorted(np.sort(time), days[dated]).sum() / len(time)
    return not np.any(days < 0) and defies_chance(np.sum(days[dated] > time[dated]), by_chance)


def _end_of_immunity(follow_up: FollowUp, treated: np.ndarray) -> float | None:
    """The time up to which these cases have practically none of the events that their later hazard would give."""
    times, is_theirs, share = shares_at_risk(follow_up.time, follow_up.ended, treated, follow_up.entry)
    cuts = np.flatnonzero(np.diff(times[: len(times) // 2 + 1]) > 0)
    if len(times) < FEWEST or not len(cuts):
        return None
    events = cuts + 1
    seen, expected = np.cumsum(is_theirs)[cuts], np.cumsum(share)[cuts]
    later, expected_later = is_theirs.sum() - seen, share.sum() - expected
    others, others_expected = len(times) - events - later, len(times) - events - expected_later
    # The later hazard ratio, less one standard error.
    ratio = later * others_expected / np.maximum(expected_later * others, 1e-9) * (others > 0)
    ratio *= np.exp(-np.sqrt(1 / later.clip(min=1) + 1 / others.clip(min=1)))
    chance = ratio * expected / np.maximum(ratio * expected + events - expected, 1e-9)
    surprise = np.where(seen <= (1 - MOST) * chance * events, bdtr(seen, events, chance.clip(0, 1)), 1.0)
    last = cuts[surprise.argmin()]
    return cut_between(times[last], times[last + 1]) if surprise.min() < BEYOND_DOUBT else None


def _times(log: Log) -> Iterator[tuple[str, np.ndarray]]:
    """The numbers and dates that the log holds, be they features or not."""
    table = log.table
    taken = {*log.roles.columns(table), *table.unread} - {log.roles.time}
    plain = (name for name in table.names if name not in taken and not table.is_nested(name))
    return readable_columns(table, (name for name in plain if table.kind(name) != "category"))


def _days_of_follow_up(log: Log) -> Iterator[tuple[str, np.ndarray]]:
    """Each number; and each date that only some cases have, counted from each date that all have."""
    dates = {}
    for name, values in _times(log):
        if log.table.kind(name) == "date":
            dates[name] = values
        elif name != log.roles.time or _START_NAME.search(name):
            yield name, values
    origins = [values for values in dates.values() if not np.isnan(values).any()]
    yield from (
        (name, values - origin) for name, values in dates.items() if np.isnan(values).any() for origin in origins
    )


def _pairs(unit: np.ndarray, times: np.ndarray) -> np.ndarray:
    return row_keys(np.column_stack([unit, np.round(times, 6)]))


def shares_at_risk(
    time: np.ndarray, ended: np.ndarray, marked: np.ndarray, entry: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """For each case that `ended`, in order: its time, whether it is `marked`, and the marked share of those at risk."""
    events = np.flatnonzero(ended)[np.argsort(time[ended], kind="stable")]

    def at_risk(rows: np.ndarray | slice) -> np.ndarray:
        entered = len(time[rows]) if entry is None else np.searchsorted(np.sort(entry[rows]), time[events], "right")
        return entered - np.searchsorted(np.sort(time[rows]), time[events])

    return time[events], marked[events], at_risk(marked) / at_risk(slice(None))
