"""Vowpal Wabbit's events as an action space. Their labels are positions, but one scorer learns from their items."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.wording import counted
from logged_bandits.catalogues.events import items_at, offers_of
from logged_bandits.catalogues.procedure import ItemProcedure
from logged_bandits.io.events import ABOUT_POSITIONS, MOST_FEATURES, is_of_position
from logged_bandits.labels.space import LabelSpace
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.logs.log import Log
from logged_bandits.sources.building import with_features
from logged_bandits.sources.streaming import AnyLog


class EventSpace(LabelSpace):
    def procedure(self, log: Log, options: LearningOptions) -> LearningProcedure:
        return ItemProcedure(options.learner)


def by_item(log: AnyLog, named: Sequence[str] | str | None) -> Log | None:
    """The log with only the events' shared features, or None if its actions should not be read as items.

    Actions stay positions if their features seldom tell an event's actions apart, or if the roles or the `named`
    columns refer to positions.
    """
    if not isinstance(log, Log) or (items := log.table.event_items) is None:
        return None
    table = log.table
    roles = log.roles
    at = items_at(table, items)
    patterns = [*(roles.features or ()), *roles.ignore, *roles.categorical, *table.split_names(named or ())]
    if any(map(is_of_position, [*table.matching(patterns, "--decide-on"), *roles.columns(table)])):
        return None
    if np.mean(offers_of(at, len(items.keys)).sizes < np.sum(at >= 0, axis=1)) > 0.5:
        return None
    cells = table.cells.drop_columns(list(filter(is_of_position, table.names)))
    table = replace(table, cells=cells).with_columns(items.shared[:MOST_FEATURES])
    notices = [one for one in log.census.file_notices.values() if one.code not in ABOUT_POSITIONS]
    if len(items.shared) > MOST_FEATURES:
        message = f"Of {counted(len(items.shared), 'feature')}, only the {MOST_FEATURES} commonest are learned from."
        notices.append(Notice("features_capped", message))
    census = replace(log.census, file_notices=by_kind(notices), roles=replace(roles, space=EventSpace()))
    return with_features(
        replace(
            log,
            census=census,
            table=table,
            unit_key=None,
            findings=(),
            unit=log.unit if roles.cluster else log.position,
        )
    )
