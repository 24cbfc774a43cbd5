"""Reading a log of sequences; and a log of one step, which is a log of single decisions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.evaluation.policy_kinds import Always
from logged_bandits.io.partitions import LargeTable
from logged_bandits.labels.space import LabelSpace
from logged_bandits.logs.log import Log
from logged_bandits.logs.outcome_kind import PlainOutcome
from logged_bandits.options.refusals import refuse_unused
from logged_bandits.sequences.checks import StepSupport
from logged_bandits.sequences.design import SequenceDesign
from logged_bandits.sequences.fixed import Sequence as FixedSequence
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.building import build_log
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.survival.within_steps import EventsWithinSteps
from logged_bandits.tables.table import Table
from logged_bandits.workflows.kinds import roles_of
from logged_bandits.workflows.records import Effects


def sequence_log(cases: Table | LargeTable, options: Mapping[str, Any], inputs: tuple[Path, ...]) -> SequenceLog:
    """From the keywords of `read_log` that were given. A table in memory is checked at once."""
    head = cases if isinstance(cases, Table) else cases.head
    roles = roles_of(options, head).with_chosen_probability(head).checked(head)
    events = None
    if isinstance(roles.outcome_kind, TimeToEvent):
        events = EventsWithinSteps(roles.outcome_kind, roles.outcome, roles.success)
    design = SequenceDesign.of(options, head, events)
    for role, column in (roles.single_columns | {"unit": design.unit}).items():
        for own, name in (("unit", design.unit), ("step", design.step)):
            if name == column and own != role:
                raise InputError(f"Column {name!r} is both --{own} and --{role}. Name one column for each.")
    roles = replace(
        roles,
        space=LabelSpace(),
        outcome_kind=PlainOutcome(),
        success=None if events else roles.success,
        cluster=design.unit,
        ignore=(*roles.ignore, *design.columns),
    )
    log = SequenceLog(table=cases, design=design, roles=roles, options=dict(options), inputs=inputs)
    if isinstance(cases, Table):
        _ = log.usual
    return log


def has_one_step(log: SequenceLog) -> bool:
    return isinstance(log.table, Table) and len(log.table) == log.usual.units == len(log)


def as_single_decisions(log: SequenceLog) -> Log:
    """For a log that `has_one_step`."""
    options = {name: value for name, value in log.options.items() if name != "measure" or log.design.events}
    roles = roles_of(options, log.head).with_chosen_probability(log.head)
    roles = replace(roles, ignore=(*roles.ignore, *log.design.columns))
    return replace(build_log(log.head, roles), inputs=log.inputs)


def for_one_step(call: Mapping[str, Any]) -> dict[str, Any]:
    """A question's arguments, as a log of single decisions takes them."""

    def single(policy: Any) -> Any:
        return Always(policy.of_length(1)[0]) if isinstance(policy, FixedSequence) else policy

    refuse_unused("every unit has one step", follow=call.get("follow") not in (None, 1))
    changed: dict[str, Any] = {"log": as_single_decisions(call["log"])}
    if isinstance(policies := call.get("policies"), Mapping):
        changed["policies"] = {name: single(policy) for name, policy in policies.items()}
    return {name: single(value) for name, value in call.items() if name != "follow"} | changed


def with_one_step(result: Any, log: SequenceLog) -> Any:
    """The result of single decisions, with the keys that a log of sequences promises."""
    units = log.usual.units
    support = [StepSupport(step=1, units=units, comparable_share=None, regimes=[])]
    result = replace(result, units=units, steps=1, follow=1.0, support_by_step=support)
    if isinstance(result, Effects):
        return replace(result, immediate_effects=result.average_effects, lasting_effects=result.average_effects)
    return result
