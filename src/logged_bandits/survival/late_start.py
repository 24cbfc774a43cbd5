"""A treatment that starts after time 0, compared by two strategies: to start within a grace period, and not to.

Whether a case would start in time is a decision at time 0, like any other. It is unknown only for a case whose
follow-up ended first. Such a case is dealt to a strategy by its chance of starting, so the log is a plain one. The
`augmentation` then takes the luck of that draw out of the evidence, and allows for the error of those chances.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import draws
from logged_bandits.base.wording import quoted
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION, Census, UsableRows
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.nuisance.cross_fitting import Fold, StratifiedFolds
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.survival.censoring import LEAST_FOLLOWED, CensoredOutcomes, Chances, FollowUpModel, Payoff
from logged_bandits.survival.follow_up import FollowUp, Strategies, follow_up_of, read_times
from logged_bandits.survival.hazard import Histories, fit_hazard
from logged_bandits.tables.labels import position_of
from logged_bandits.tables.table import Table

STRATEGY = "strategy"  # The action's column, if the log has none.
_LABELS = ("untreated", "treated")
_BINS = 30


def read_starts(table: Table, column: str, time_column: str, time: np.ndarray) -> np.ndarray:
    cure = f"--treated-at is the time of the treatment, from the same start as {time_column!r}"
    start = read_times(table, column, f"{cure}: of dates, take off that start. Leave it empty for the untreated.")
    refuse_rows(table, column, start < 0, f"is before time 0. {cure}. Remove the cases that were treated already.")
    complaint = (
        f"is after the end of follow-up in {time_column!r}. {cure}: correct it, or empty it if it was never given."
    )
    refuse_rows(table, column, start > time, complaint)
    return start


class Waits(NamedTuple):
    """How long each case waited, in bins of the grace period."""

    times: np.ndarray  # Typical of each bin's starts.
    histories: Histories

    @classmethod
    def of(cls, start: np.ndarray, time: np.ndarray, ended: np.ndarray, grace: float) -> Self:
        events_come_first = _events_come_first(start, time, ended & (time <= grace))
        if events_come_first:
            time = np.where(ended, np.nextafter(time, -1), time)
        in_time = start <= np.minimum(time, grace)
        ends = np.unique(np.quantile(start[in_time], np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
        own_bin = np.searchsorted(ends, start)
        times = np.array([np.median(start[in_time & (own_bin == one)]) for one in range(len(ends))])
        # A case that was still waiting when its follow-up ended has passed the bins whose typical start it outlasted.
        passed = np.where(time >= grace, len(times), np.searchsorted(times, time, "right"))
        times = np.nextafter(times, np.inf) if events_come_first else times
        return cls(times, Histories(np.where(in_time, own_bin, passed), in_time))

    def chance_of_start(self, rates: np.ndarray) -> np.ndarray:
        """(n,) given what was seen of each case, from the (bins, n) hazards' rates."""
        passed, started, _ = self.histories
        ahead = np.sum(rates * (np.arange(len(self.times))[:, None] >= passed), axis=0)
        return np.where(started, 1.0, -np.expm1(-ahead))

    def common_rates(self) -> np.ndarray:
        """(bins, 1) Kaplan and Meier's."""
        passed, started, _ = self.histories
        at_risk = np.sum((passed + started)[:, None] > np.arange(len(self.times)), axis=0)
        return -np.log1p(-(np.bincount(passed[started]) / at_risk).clip(max=1 - 1e-12))[:, None]


def _events_come_first(start: np.ndarray, time: np.ndarray, ended: np.ndarray) -> bool:
    """Whether those with an event on some day started on it less often than those who outlasted it.

    Then they had less of that day in which to start, and to count it as waited out would bring immortal time back. If
    they started more often, the treatment's own early harm is the reason, and it must keep those events.
    """
    days = time[ended & ~(start < time)]
    lasted, waited = np.sort(start[start < time]), np.sort(np.where(start < time, np.nextafter(start, np.inf), time))
    starts = np.searchsorted(lasted, days, "right") - np.searchsorted(lasted, days)
    waiting = len(waited) - np.searchsorted(waited, days, "right")
    return bool(np.sum(ended & (start == time)) < np.sum(starts / waiting.clip(min=1)))


def with_action_column(table: Table, column: str) -> Table:
    is_treated = ~np.isnan(table.numbers(column).values)
    return table.with_cells(STRATEGY, pa.chunked_array([np.take(_LABELS, 1 * is_treated)]))


def with_strategies(
    table: Table, roles: Roles, column: str, time: np.ndarray, ended: np.ndarray, grace: float
) -> tuple[Table, str]:
    """The table with a strategy as each case's action, and the label of starting in time. The draws are provisional."""
    action, start, is_case = roles.action, read_starts(table, column, roles.outcome, time), ~np.isnan(time)
    if roles.missing_outcomes != "drop":
        complaint = (
            "needs both a time and an event, or the case's wait is unknown. Write it as censored at its last "
            "contact, or give --missing-outcomes drop."
        )
        refuse_rows(table, roles.outcome, ~is_case, complaint)
    if (is_treated := ~np.isnan(start)).all():
        raise InputError(f"Every case has a time in {column!r}. Leave it empty for those who were never treated.")
    in_time, never = np.sum(is_case & (start <= grace)), np.sum((time >= grace) & ~(start <= grace))
    if min(in_time, never) < FEWEST_ROWS_OF_ACTION:
        raise InputError(
            f"In {column!r}, {in_time:,} cases start within --grace {grace:g}, and {never:,} pass it untreated. That "
            "is too few to compare. Give another --grace, and leave the column empty for the untreated."
        )
    examples = _examples(table, action, column, is_treated)
    waits, rows = Waits.of(start[is_case], time[is_case], ended[is_case], grace), np.arange(len(table))
    rows[is_case] = np.take(examples, 1 * _drawn(waits.chance_of_start(waits.common_rates()), 0))
    labels = table.labels(action)
    return table.with_cells_from(action, table, rows), labels.names[labels.codes[examples[1]]]


def _examples(table: Table, action: str, column: str, is_treated: np.ndarray) -> list[int]:
    """A row with the label of no treatment, and one with that of the treatment."""
    labels = table.labels(action)
    if len(labels.names) != 2:
        raise InputError(
            f"--treated-at compares one treatment with none, and {action!r} holds {quoted(labels.names) or 'nothing'}. "
            "Leave out --action, or keep to two labels."
        )
    counts = [np.bincount(labels.codes[rows & (labels.codes >= 0)], minlength=2) for rows in (~is_treated, is_treated)]
    treated = int(np.argmax(counts[1] - counts[0]))
    complaint = (
        f"is the treatment, but {column!r} is empty. Give its time or, if it was never given, correct the action."
    )
    refuse_rows(table, action, ~is_treated & (labels.codes == treated), complaint)
    complaint = f"is a time of treatment, but {action!r} is {labels.names[1 - treated]!r}. Empty it for the untreated."
    refuse_rows(table, column, is_treated & (labels.codes == 1 - treated), complaint)
    return [int(np.argmax(labels.codes == one)) for one in (1 - treated, treated)]


def _drawn(chance: np.ndarray, seed: int) -> np.ndarray:
    return draws(np.arange(len(chance)), seed=seed, purpose="strategies") < chance


def with_modelled_starts(log: Log, treated_label: str, grace: float, seed: int) -> Log:
    """With the strategies drawn again, by each case's own chances of starting."""
    follow_up = follow_up_of(log.sample)
    assert follow_up.treated_at is not None
    waits = Waits.of(follow_up.treated_at, follow_up.time, follow_up.ended, grace)
    passed, started, _ = waits.histories
    sample = replace(
        log.with_time, action=np.zeros(log.cases, int), available=np.ones((log.cases, 1), bool), history=None
    )

    def fitted_rates(fold: Fold) -> np.ndarray:
        histories = Histories(passed[fold.training], started[fold.training])
        model = fit_hazard(sample.take(fold.training), histories, len(waits.times), seed)
        return model.rates(sample.x[fold.scored], sample.action[fold.scored])

    folds, rates = StratifiedFolds("normal", seed).folds(log), np.empty((len(waits.times), log.cases))
    for fold, found in zip(folds, distributed_map(fitted_rates, folds, label="Modelling the starts"), strict=True):
        rates[:, fold.scored] = found
    step, waiting = np.arange(len(rates))[:, None], np.exp(-rates.cumsum(axis=0))
    surprise = ((step == passed) & started) + (step < passed + started) * np.expm1(-rates)
    treated = position_of(treated_label, log.actions)
    assert treated is not None
    chance = waits.chance_of_start(rates)
    strategies = Strategies(
        treated, waits.times, 1 - waiting[-1], chance, (surprise / waiting.clip(min=LEAST_FOLLOWED)).T
    )
    action = np.where(_drawn(chance, seed), treated, 1 - treated)
    return _with_actions(log, action, replace(cast(CensoredOutcomes, follow_up), strategies=strategies))


def _with_actions(log: Log, action: np.ndarray, follow_up: CensoredOutcomes) -> Log:
    examples = np.array([np.argmax(log.sample.action == one) for one in (0, 1)])
    table = log.table.with_cells_from(log.roles.action, log.table, examples[action])
    counted = Census.of(UsableRows.of(table, log.roles), log.roles)
    by_action = {name: getattr(counted, name) for name in ("spellings", "weights", "of_outcomes")}
    sample = replace(log.sample, action=action, history=follow_up)
    return replace(log, table=table, sample=sample, census=replace(log.census, **by_action))


def augmenting(
    model: FollowUpModel, follow_up: FollowUp, x: np.ndarray, action: np.ndarray
) -> Callable[[Payoff], np.ndarray] | None:
    """For any payoff, the (n, 2) terms to add to the strategies' scores. If the chances are right, they average 0."""
    if (strategies := follow_up.strategies) is None:
        return None
    waiting, starting = (model.chances(x, one) for one in (1 - strategies.treated, strategies.treated))
    steps = np.searchsorted(model.steps.ends, strategies.times).clip(max=len(model.steps) - 1)
    chance = strategies.chance.clip(LEAST_FOLLOWED, 1 - LEAST_FOLLOWED)
    luck = strategies.given_follow_up - (action == strategies.treated)
    in_sight = (waiting.entering * waiting.followed)[steps].clip(min=LEAST_FOLLOWED)

    def augmentation(payoff: Payoff) -> np.ndarray:
        def residual(chances: Chances, expected: np.ndarray) -> np.ndarray:
            return np.nan_to_num(model.corrected(follow_up, chances, payoff) - expected)

        by_step, of_starting = waiting.expected(payoff), starting.expected(payoff)[0]
        of_waiting = by_step[0]
        ahead = by_step[steps] - of_waiting
        left_earlier = (1 / in_sight - 1) * (of_waiting - of_starting) - ahead
        found = np.empty((len(action), 2))
        found[:, 1 - strategies.treated] = np.sum(strategies.surprise.T * ahead, axis=0)
        found[:, 1 - strategies.treated] -= luck * residual(waiting, of_waiting) / (1 - chance)
        found[:, strategies.treated] = (1 - chance) * np.sum(strategies.surprise.T * left_earlier, axis=0) / chance
        found[:, strategies.treated] += luck * residual(starting, of_starting) / chance
        return found

    return augmentation
