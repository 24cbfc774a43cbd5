"""Picking a log's action space and its kind of outcome, and what the kinds need of each other."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from logged_bandits.catalogues.event_space import by_item
from logged_bandits.doses.checks import looks_like_dose
from logged_bandits.doses.reading import with_bandwidth
from logged_bandits.doses.space import DoseSpace
from logged_bandits.instruments.costs import with_costs
from logged_bandits.instruments.signs import looks_like_uptake
from logged_bandits.instruments.space import OfferSpace, received_in, with_uptake
from logged_bandits.labels.space import LabelSpace
from logged_bandits.learners.options import LearningOptions
from logged_bandits.logs.outcome_kind import PlainOutcome
from logged_bandits.logs.roles import Roles
from logged_bandits.options.refusals import refusal
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.survival.kind import TimeToEvent
from logged_bandits.survival.unread import unread_follow_up
from logged_bandits.tables.table import Table

MOST_COHORT_ROWS = 2_000_000  # With --entry or --treated-at, a log is held in memory.
_AS_TEXT = ("action", "outcome", "success", "propensity_of")
_NAMES = ("features", "ignore", "categorical")


def roles_of(options: Mapping[str, Any], table: Table) -> Roles:
    """From the keywords of `read_log` that were given. The actions are labels, until another space replaces those."""
    given = {one.name: options[one.name] for one in fields(Roles) if one.name in options}
    given |= {name: str(given[name]) for name in _AS_TEXT if name in given}
    given |= {name: table.split_names(given[name]) for name in _NAMES if name in given}
    if "outcome_range" in given:
        given["outcome_range"] = tuple(map(float, given["outcome_range"]))
    outcome_kind = TimeToEvent.of(options) if "event" in options else PlainOutcome(signs=(unread_follow_up,))
    return Roles(**given, space=LabelSpace(signs=(looks_like_dose,)), outcome_kind=outcome_kind)


def loaded(
    log: AnyLog,
    sample_rows: int | None,
    seed: int,
    *,
    others: Mapping[str, str] = {},
    reads: Callable[[Table], Iterable[object]] = lambda _: (),
    labels: Collection[object] = (),
    bandwidth: float | None = None,
    needs_sample: bool = True,
    reference: object = None,
    costs: Mapping[Any, float | str] = {},
) -> LogSource:
    """A question's rows, with its other outcomes, and with the settings of its space that depend on the rows."""
    needs_sample |= type(log.roles.space) is not LabelSpace or bool(others)
    kind = log.roles.outcome_kind
    cohort = kind if isinstance(kind, TimeToEvent) and kind.is_cohort else None
    sample_rows = MOST_COHORT_ROWS if cohort else sample_rows
    source = LogSource.of(
        log, sample_rows, seed, needs_sample=needs_sample, reads=lambda top: [*others, *reads(top)], labels=labels
    )
    source = source.with_other_outcomes(others)
    if cohort:
        modelled = cohort.with_cohort_models(source.log, seed)
        return replace(source, log=modelled, loaded=modelled)
    if isinstance(log.roles.space, DoseSpace):
        return with_bandwidth(source, bandwidth, seed)
    if isinstance(log.roles.space, OfferSpace):
        source = with_uptake(source, reference)
        return with_costs(source, received_in(source.log), costs)
    if type(log.roles.space) is LabelSpace and not refusal("read_log", log.roles.options | {"instrument": True}):
        return source.changed(notices=(*source.log.notices, *looks_like_uptake(source.log)))
    return source


def for_learning(
    log: AnyLog, options: LearningOptions, decide_on: Sequence[str] | str | None, others: Collection[str]
) -> AnyLog:
    """Read Vowpal Wabbit's actions as items, unless an option does not support catalogues. They then go by position."""
    given = options.given | ({"also": True} if others else {})
    return log if refusal("learn", given | {"items": True}) else by_item(log, decide_on) or log
