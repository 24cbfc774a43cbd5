"""Reading a log with late entry, with spells, or with a treatment that could come late."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from logged_bandits.base.errors import InputError
from logged_bandits.io.partitions import LargeTable
from logged_bandits.logs.building import NO_ROWS
from logged_bandits.logs.log import Log
from logged_bandits.options.refusals import check_combination, refusal
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.building import build_log
from logged_bandits.sources.passes import whole_table
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.survival.endings import CENSORED, EndingOptions
from logged_bandits.survival.follow_up import read_follow_up
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.survival.late_start import STRATEGY, with_action_column, with_strategies
from logged_bandits.survival.spells import Spells
from logged_bandits.tables.table import Table
from logged_bandits.workflows.kinds import MOST_COHORT_ROWS, roles_of
from logged_bandits.workflows.sequence_logs import sequence_log


def cohort_log(cases: Table | LargeTable, options: Mapping[str, Any], inputs: tuple[Path, ...]) -> Log | SequenceLog:
    """From the keywords of `read_log` that were given."""
    table = whole_table(cases, MOST_COHORT_ROWS, "--entry" if "entry" in options else "--treated-at")
    if not len(table):
        raise InputError(NO_ROWS)
    if "action" not in options and table.find(STRATEGY):
        raise InputError(
            f"Column {table.find(STRATEGY)!r} has the name that --treated-at needs for its own column of strategies. "
            "Rename it."
        )
    roles = roles_of({"action": STRATEGY, **options}, table)
    if "treated_at" in options and roles.action == STRATEGY and not table.find(STRATEGY):
        table = with_action_column(table, table.require(options["treated_at"], "--treated-at"))
    roles = roles.checked(table)
    kind = cast(TimeToEvent, roles.outcome_kind)
    if kind.treated_at is not None and kind.grace is not None:
        time, ending = read_follow_up(table, roles.outcome, kind.event, EndingOptions(roles.success, kind.censored))
        table, treated = with_strategies(table, roles, kind.treated_at, time, ending != CENSORED, kind.grace)
        kind = replace(kind, treated=treated)
    if kind.unit is not None:
        kind = replace(kind, unit=table.require(kind.unit, "--unit"))
        spells = Spells.of(table, roles, kind)
        if spells.change_action:
            return _as_sequences(spells, options, inputs)
        table, kind = spells.as_cases(), replace(kind, spells=len(table), changing=spells.changing_columns())
        roles = replace(roles, ignore=tuple(dict.fromkeys([*roles.ignore, str(kind.unit)])))
    return replace(build_log(table, replace(roles, outcome_kind=kind)), inputs=inputs)


def _as_sequences(spells: Spells, options: Mapping[str, Any], inputs: tuple[Path, ...]) -> SequenceLog:
    with_steps = {name: value for name, value in options.items() if name != "entry"} | {"step": options["entry"]}
    _check_with_spells("read_log", with_steps)
    return replace(sequence_log(spells.on_grid(), with_steps, inputs), as_given=dict(options))


def check_options(log: AnyLog | SequenceLog, command: str, options: Mapping[str, Any]) -> None:
    """Refuse a question's options that do not combine with those of its log."""
    if not isinstance(log, SequenceLog):
        return check_combination(command, log.roles.options | dict(options))
    check = check_combination if log.as_given is None else _check_with_spells
    return check(command, log.options | dict(options))


def _check_with_spells(command: str, options: Mapping[str, Any]) -> None:
    if message := refusal(command, options):
        raise InputError(f"The action changes between spells, which makes them a sequence, as --step does. {message}")
