"""The rows of a log that a question holds in memory, and the one way to sum over all of its rows."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from logged_bandits.base.errors import InputError, Notice, by_kind
from logged_bandits.base.merging import Summary
from logged_bandits.base.wording import quoted
from logged_bandits.logs.building import featureless_log
from logged_bandits.logs.census import FEWEST_CLUSTERS, UsableRows
from logged_bandits.logs.folds import is_sampled
from logged_bandits.logs.group_shares import GroupShares
from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import Derivation, InColumn, OtherOutcome
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.logs.sample import Sample
from logged_bandits.sources.passes import DrawnRows, joined, with_unread_columns
from logged_bandits.sources.streaming import AnyLog, LargeLog, most_rows
from logged_bandits.tables.table import Table

Scores = TypeVar("Scores")


class Summed(NamedTuple, Generic[Summary]):
    summary: Summary
    notices: list[Notice]  # What could not be read, in rows that were not in memory.


@dataclass(frozen=True, eq=False)
class LogSource:
    """A log as a stream of batches. One that fits in memory is a stream of a single batch."""

    log: Log  # What models and checks work on: the whole log, a random sample or, if none is needed, the first rows.
    loaded: Log  # The whole log if it came as a table, however large; otherwise `log`.
    large: LargeLog | None = None
    sampled_share: float = 1.0

    @classmethod
    def of(
        cls,
        log: AnyLog,
        sample_rows: int | None,
        seed: int,
        *,
        needs_sample: bool = True,
        reads: Callable[[Table], Iterable[object]] = lambda _: (),
        labels: Collection[object] = (),
    ) -> Self:
        """`reads` gives, from some rows, the columns that the question needs beside the roles and the features.

        Without a sample, those that are only read as `labels` need no pass to find how they are written.
        """
        if needs_sample and isinstance(log, LargeLog):
            log.check_width()  # Before any pass over the files.
        fits = log.census.cases <= most_rows(log, sample_rows)
        if fits and isinstance(log, Log):
            return cls(log, log)
        large = LargeLog.of(log) if isinstance(log, Log) else log
        head = large.table.head
        columns = [column for name in reads(head) if (column := head.find(name))]
        if fits or needs_sample:
            held, share = large.sample(sample_rows, seed, columns)
        else:
            held, share = large.first_rows(name for name in columns if name not in map(head.find, labels)), 0.0
        loaded = log if isinstance(log, Log) else held
        return cls(held, loaded, large=None if share == 1 else large, sampled_share=share)

    @property
    def sample_rows(self) -> int | None:
        """As a result states it."""
        return {"whole": None, "sample": self.log.cases, "part": 0}[self.log.scope]

    def deciding_on(self, names: Sequence[str] | str | None) -> Self:
        return self if names is None else replace(self, log=self.log.deciding_on(names))

    def without_features(self, names: Collection[str]) -> Self:
        return replace(self, log=self.log.without_features(names))

    def only_adjusting_for(self, names: Collection[str]) -> Self:
        return replace(self, log=self.log.only_adjusting_for(names))

    def with_other_outcomes(self, names: Mapping[str, str]) -> Self:
        """`names` maps each column to the option that named it."""
        if not names:
            return self
        table = self.log.table
        roles = self.log.roles
        columns = {table.require(name, option): option for name, option in names.items()}
        for column, option in columns.items():
            if column in roles.columns(table):
                raise InputError(f"{option} names {column!r}, which has another role. Name another outcome.")
            if column in map(table.find, roles.features or ()):
                raise InputError(
                    f"{option} makes {column!r} an outcome, so it is not a feature. Take it out of --features."
                )
        source = self.with_derived_outcomes({column: InColumn(column) for column in columns})
        found = source.log.other_outcomes
        if empty := [one.column for one in found if not one.weight]:
            raise InputError(f"Column {empty[0]!r} (for {columns[empty[0]]}) is empty. Name a column of outcomes.")
        if flags := [one.column for one in found if one.missing and one.extremes == (1, 1)]:
            raise InputError(
                f"Column {flags[0]!r} holds only yes or nothing. If an empty cell means no, write it as 0."
            )
        return source

    def with_derived_outcomes(self, derivations: Mapping[str, Derivation]) -> Self:
        """With these other outcomes too, by name."""
        if taken := derivations.keys() & {one.column for one in self.log.other_outcomes}:
            raise InputError(f"The result has an outcome of its own named {quoted(taken)}. Rename the column.")
        found = self.summed(
            lambda log: {name: OtherOutcome.of(log, name, one) for name, one in derivations.items()},
            [column for one in derivations.values() for column in one.columns],
        )
        others = (*self.log.other_outcomes, *found.values())
        return replace(self, log=self.log.with_other_outcomes(others), loaded=self.loaded.with_other_outcomes(others))

    def group_shares(self, column: str, view: Callable[[Log], tuple[Sample, np.ndarray | None]]) -> GroupShares:
        """Over all the rows of the log. `view` gives a batch's rows, and the strata that part its groups."""
        sums = self.summed(lambda log: GroupShares.sums(log.table, column, *view(log)), [column])
        return GroupShares.of(column, sums, view(self.log)[0].n_actions)

    def whole_units(self, column: str, seed: int) -> Log | None:
        """About as many rows as the sample, drawn by `column`. None if the log is whole, or those units are too large.

        The sample is drawn row by row, so it seldom holds two of a unit's rows that follow each other.
        """
        log, share = self.log, self.sampled_share
        if self.large is None:
            return None
        ids, sizes = np.unique(read_groups(log.table, column), return_counts=True)
        if len(ids) * share < FEWEST_CLUSTERS:
            return None
        crowds = ids[sizes > log.cases * share / FEWEST_CLUSTERS]  # Such as a guest's ID. One might fill the memory.

        def drawn(batch: Log) -> list[DrawnRows]:
            unit = read_groups(batch.table, column)
            rows = np.flatnonzero(is_sampled(unit, share, seed) & ~np.isin(unit, crowds))
            return [(batch.table.take(rows).decoded(), batch.position[rows])]

        read = [name for name in log.table.names if name not in log.table.unread]
        table, position = joined(self.summed(drawn, read))
        if not len(table):
            return None
        rows = UsableRows.of(with_unread_columns(table, self.large.table.head), log.roles)
        found = featureless_log(rows, log.census, position, log.encoder.array_width, scope="sample")
        completed, _ = self._like_sample([])
        return replace(completed(found.encoded_by(log.encoder)), findings=log.findings).numbered()

    def changed(self, **changes: Any) -> Self:
        """The source with these fields changed, in the log in memory and in every batch."""
        return replace(self, log=replace(self.log, **changes))

    def summed(self, summarise: Callable[[Log], Summary], columns: Iterable[str]) -> Summary:
        """The merged summaries of every batch."""
        return self.total(summarise, lambda _, found: found, scores_in_memory=summarise(self.log), columns=columns)[0]

    def total(
        self,
        score: Callable[[Log], Scores],
        summarise: Callable[[Log, Scores], Summary],
        *,
        scores_in_memory: Scores,
        columns: Iterable[str],
    ) -> Summed[Summary]:
        """The merged `summarise(batch, score(batch))` of every batch. Those may read `columns` beside the features.

        `scores_in_memory` is `score(self.log)`, which callers have at hand. A sample's rows are scored again in
        their batches, since a worker that skipped them would see neither whole runs of rows nor every bad cell.
        """
        if self.large is None:
            return Summed(summarise(self.log, scores_in_memory), [])
        completed, columns = self._like_sample(columns)

        def of_batch(batch: Log) -> tuple[Summary, dict[object, Notice]]:
            batch = completed(batch)
            return summarise(batch, score(batch)), by_kind(batch.notices)

        summary, notices = self.large.summed(of_batch, self.log.encoder, columns)
        # Missing values that the sample happened to lack belong to the same log, so they need no warning.
        return Summed(summary, [notice for notice in notices.values() if notice.code != "unexpected_missing"])

    def each_batch(
        self, score: Callable[[Log], Scores], *, in_memory: Callable[[], Scores], columns: Iterable[str]
    ) -> Iterator[Scores]:
        """`score(batch)` of every batch in turn. `in_memory` gives that of a log that is its own single batch."""
        if self.large is None:
            yield in_memory()
            return
        completed, columns = self._like_sample(columns)
        yield from self.large.each_batch(lambda batch: score(completed(batch)), self.log.encoder, columns)

    def _like_sample(self, columns: Iterable[str]) -> tuple[Callable[[Log], Log], list[str]]:
        """The function that gives a batch what was found in the sample, and `columns` with those that it reads."""
        # It must not refer to `self`, or each worker would be sent the sample.
        found = ("withheld", "rare_levels", "groups", "response_shares", "other_outcomes")
        shared = {name: getattr(self.log, name) for name in found}
        unit_key = self.log.unit_key
        columns = [*columns, *(group.column for group in self.log.groups), *(unit_key.names if unit_key else ())]
        columns += [column for one in self.log.other_outcomes for column in one.derivation.columns]
        space = self.log.space

        def completed(batch: Log) -> Log:
            batch = batch.with_units(unit_key) if unit_key else batch
            return replace(batch if space is batch.space else batch.with_space(space), **shared)

        return completed, columns


def in_memory(log: AnyLog, seed: int) -> Log:
    """For a learner's own `fit`, which takes a sample as its whole log, and has no result to say so in."""
    if isinstance(log, Log):
        return log
    sample, _ = log.sample(None, seed)
    if sample.cases < log.census.cases:
        warnings.warn(f"Fitting on a random {len(sample):,} of the log's {len(log):,} rows.", stacklevel=4)
    return replace(sample, scope="whole")
