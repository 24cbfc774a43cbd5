"""A log too large to work on at once: counting it, sampling it, and summing over its batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.merging import Summary, total
from logged_bandits.base.wording import counted
from logged_bandits.io.partitions import (
    MOST_CELLS_IN_MEMORY,
    MOST_ROWS_IN_MEMORY,
    SLICE_ROWS,
    LargeTable,
    batch_rows,
)
from logged_bandits.logs.building import NO_ROWS, featureless_log
from logged_bandits.logs.census import Census, UsableRows, counted_cases
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.folds import is_sampled
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.roles import Roles
from logged_bandits.options.refusals import check_combination
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import Result
from logged_bandits.screening.columns import check_width, feature_columns, is_list_feature, is_long_text
from logged_bandits.screening.screen import further_columns
from logged_bandits.sources.building import checked_sample, with_features
from logged_bandits.sources.passes import (
    PlacedPartition,
    ReadPlan,
    count_partition,
    joined,
    settle_styles,
    with_unread_columns,
)
from logged_bandits.tables.table import Table

FEWEST_SAMPLE_ROWS = 200
_SCORES_OF_ACTION = 5  # About the columns that `--scores` writes for each.
_SCORING = "Scoring every row"  # The label of the progress bar.


class RowCounts(NamedTuple):
    census: Census
    starts: list[int]  # Each partition's first position among the kept rows, then their number.


@dataclass(frozen=True, eq=False, repr=False)
class LargeLog:
    """What `read_log` returns for large files, which are read a batch at a time whenever a question is asked.

    It has the public attributes of a `Log`. They read the files, and `features` and `warnings` come from a sample.
    """

    table: LargeTable
    roles: Roles
    array_width: int | None = None
    known_counts: RowCounts | None = field(default=None, kw_only=True)
    inputs: tuple[Path, ...] = field(default=(), kw_only=True)  # As in a `Log`.

    @classmethod
    def of(cls, log: Log) -> Self:
        table = LargeTable.of(log.table)
        counts = RowCounts(log.census, [*range(0, log.cases, SLICE_ROWS), log.cases])
        return cls(table, log.roles, log.encoder.array_width, known_counts=counts)

    def __len__(self) -> int:
        return self.census.rows

    def __repr__(self) -> str:
        return f"Log to be streamed from {counted(len(self.table.partitions), 'partition')}"

    @property
    def actions(self) -> tuple[str, ...]:
        return self.census.names

    @property
    def features(self) -> list[str]:
        return self._usual_sample.features

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self._usual_sample.warnings

    @property
    def census(self) -> Census:
        return self._counts.census

    def sample(self, rows: int | None, seed: int, more_columns: Iterable[str] = ()) -> tuple[Log, float]:
        """About `rows` rows, or the default, as a log with its features; and the share of the rows that was drawn.

        It holds the roles, the columns that may be features, and `more_columns`.
        """
        head = self.table.head
        candidates = feature_columns(head, self.roles)
        self.check_width()
        more_columns = [*more_columns, *further_columns(head, self.roles)]
        settle_styles(self.table, [*candidates, *more_columns])
        share = min(most_rows(self, rows) / self.census.cases, 1.0)
        usable = [
            name
            for name in candidates
            if is_list_feature(head, name, self.roles)
            or not (head.is_nested(name) or is_long_text(head, name, self.roles))
        ]
        columns = [*self.roles.columns(head), *usable, *more_columns]
        plan = self._read_plan(columns, len(columns))
        table, position = joined(list(self._pass(partial(plan.sampled, share, seed), "Reading rows into memory")))
        table = with_unread_columns(table, head)
        # Only now is it known how many columns the categories encode to. A smaller share is a subset of a larger.
        fewer = _rows_of_width(_encoded_width(table, self.roles), self) / self.census.cases if rows is None else share
        if fewer < share:
            kept = np.flatnonzero(is_sampled(position, share := fewer, seed))
            table = table.take(kept)
            position = position[kept]
        if share == 1:  # As for a log in memory, the rows that were dropped have no say in how a column is read.
            table = replace(table, styles={name: style for name, style in self.table.styles.items() if style.long_text})
        scope: Scope = "whole" if share == 1 else "sample"
        kept_rows = UsableRows.of(table, self.census.roles)
        log = with_features(featureless_log(kept_rows, self.census, position, self.array_width, scope=scope))
        return (log if share == 1 else checked_sample(log)), share

    def check_width(self) -> None:
        head = self.table.head
        check_width(head, feature_columns(head, self.roles), self.table.partly_filled)

    def first_rows(self, more_columns: Iterable[str]) -> Log:
        """A few rows with all their columns and no features, to stand for the log where no sample is needed."""
        settle_styles(self.table, more_columns)
        rows = UsableRows.of(self.table.head, self.census.roles)
        if not len(rows.table):
            plan = self._read_plan(self.table.head.names, len(self.table.head.names))
            rows = next(rows for part in self._placed_partitions() for rows, _ in plan.usable(part))
        first = featureless_log(rows, self.census, np.arange(len(rows.table)), self.array_width, scope="part")
        findings = self.roles.outcome_kind.findings(first)
        return replace(first, notices=tuple(self.census.notices)).with_findings(*findings)

    def summed(self, summarise: Callable[[Log], Summary], encoder: Encoder, more_columns: Iterable[str]) -> Summary:
        """The merged summaries of all batches. Their tables hold the roles, the features and `more_columns`."""
        plan = self._scoring_plan(encoder, more_columns)
        return total(self._pass(partial(plan.summed, encoder, summarise), _SCORING))

    def each_batch(self, score: Callable[[Log], Result], encoder: Encoder, columns: Iterable[str]) -> Iterator[Result]:
        """For results that grow with the rows. A task is one batch, since a partition may be a file of any size."""
        plan = self._scoring_plan(encoder, columns, added=_SCORES_OF_ACTION * _width_of_actions(self))
        with self.table.unchanged():
            batches = (batch for part in self._placed_partitions() for batch in plan.usable(part))
            yield from distributed_map(partial(plan.scored, encoder, score), batches, label=_SCORING)

    def _scoring_plan(self, encoder: Encoder, more_columns: Iterable[str], added: int = 0) -> ReadPlan:
        columns = [*self.roles.columns(self.table.head), *encoder.names, *more_columns]
        return self._read_plan(columns, len(columns) + len(encoder.columns) + added)

    def _pass(self, task: Callable[[PlacedPartition], Result], label: str) -> Iterator[Result]:
        with self.table.unchanged():
            yield from distributed_map(task, self._placed_partitions(), label=label)

    @property
    def _number_roles(self) -> list[str]:
        """The columns with a role that are read as numbers or dates."""
        roles = self.roles
        has_labels = roles.success is not None and not roles.outcome_kind.columns
        labels = {roles.cluster, *roles.space.columns.values(), *roles.outcome_kind.columns.values()}
        labels |= {None if roles.space.reads_amounts else roles.action, roles.outcome if has_labels else None}
        labels -= {roles.time, roles.weight}  # The cluster may be one of these too.
        return [name for name in roles.columns(self.table.head) if name not in labels]

    @cached_property
    def _usual_sample(self) -> Log:
        return self.sample(None, seed=0)[0]

    @cached_property
    def _counts(self) -> RowCounts:
        settle_styles(self.table, self._number_roles)
        if self.known_counts:
            return self.known_counts
        sizes: list[int] = []

        def noted(census: Census | None) -> Census | None:
            sizes.append(census.cases if census else 0)
            return census

        def count(roles: Roles) -> Census:
            sizes.clear()
            unread: set[object] = {*roles.uncounted_columns}
            if not roles.kept_without_outcome:
                unread |= {roles.propensity, roles.time} - {roles.weight, roles.cluster}
            columns = [name for name in roles.columns(self.table.head) if name not in unread]
            task = partial(count_partition, roles, columns)
            census = total(map(noted, distributed_map(task, list(self.table.partitions), label="Counting the rows")))
            if census is None or not (census.rows or census.dropped):
                raise InputError(NO_ROWS)
            return census

        with self.table.unchanged():
            census = counted_cases(count, self.roles)
        census.check(self.table.head)
        return RowCounts(census, np.cumsum([0, *sizes]).tolist())

    def _read_plan(self, columns: list[str], width: int) -> ReadPlan:
        census = replace(self.census, clusters=None)  # Workers do not need the long list.
        columns = list(dict.fromkeys(columns))
        return ReadPlan(census, columns, batch_rows(width + _width_of_actions(self)), self.array_width)

    def _placed_partitions(self) -> list[PlacedPartition]:
        starts = self._counts.starts
        parts = map(PlacedPartition, self.table.partitions, starts, starts[1:])
        return [part for part in parts if part.end > part.start]


AnyLog = Log | LargeLog


class ReadLog(Protocol):
    """Whatever `read_log` returns, since a type checker cannot tell which kind that is."""

    @property
    def roles(self) -> Roles: ...


def checked_log(given: object) -> AnyLog:
    if "step" in (options := getattr(given, "options", {})):  # A log of sequences, which a learner's `fit` was given.
        check_combination("fit", options)
    if not isinstance(given, AnyLog):
        raise InputError(f"Expected a Log, not a {type(given).__name__}. Make one with read_log or Log.from_arrays.")
    return given


def some_rows_of(log: AnyLog) -> Table:
    """With all the log's columns, and without a pass over its files."""
    return log.table.head if isinstance(log, LargeLog) else log.table


def most_rows(log: AnyLog, sample_rows: int | None) -> int:
    """The most rows to hold in memory. The limit is the same on every machine, so that the answers are too."""
    if sample_rows is None:
        if isinstance(log, Log):
            return _rows_of_width(log.sample.x.shape[1], log)
        head = log.table.head
        width = sum(_list_width(head, name, log.roles) or 1 for name in feature_columns(head, log.roles))
        return _rows_of_width(width, log)
    return checked_sample_rows(sample_rows)


def checked_sample_rows(sample_rows: int) -> int:
    if sample_rows < FEWEST_SAMPLE_ROWS:
        raise InputError(f"--sample-rows {sample_rows} is too few to fit models on. Give {FEWEST_SAMPLE_ROWS} or more.")
    return sample_rows


def rows_in_memory(width: int) -> int:
    return min(MOST_ROWS_IN_MEMORY, max(MOST_CELLS_IN_MEMORY // width, 20_000))


def _rows_of_width(width: int, log: AnyLog) -> int:
    return rows_in_memory(width + _width_of_actions(log))


def _width_of_actions(log: AnyLog) -> int:
    return log.roles.space.width(log.census, some_rows_of(log))


def _list_width(table: Table, name: str, roles: Roles) -> int:
    return ListFeature.of(table, name)[0].width if is_list_feature(table, name, roles) else 0


def _encoded_width(table: Table, roles: Roles) -> int:
    def width(name: str) -> int:
        if is_list_feature(table, name, roles) or table.is_nested(name):
            return _list_width(table, name, roles)
        return Feature.fit(table, name, "category").width if table.kind(name) == "category" else 1

    return sum(width(name) for name in feature_columns(table, roles) if name not in table.unread)
