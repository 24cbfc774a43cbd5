"""From a table of whole units to their steps."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.logs.building import featureless_log
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.encoder import Encoder, Level
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.role_columns import Outcome
from logged_bandits.logs.roles import Roles
from logged_bandits.nuisance.logging_policy import evident_propensities, shows_every_propensity
from logged_bandits.screening.columns import MOST_ENCODED_FEATURES
from logged_bandits.screening.features import choose_features
from logged_bandits.sequences.design import SequenceDesign
from logged_bandits.sequences.future import without_the_future
from logged_bandits.sequences.history import History, RowFacts
from logged_bandits.sequences.order import OrderedRows, Schedule
from logged_bandits.sequences.outcomes import BEYOND_HORIZON, BEYOND_MAX_STEPS, KeptRows, OutcomeReader
from logged_bandits.sequences.steps import Steps, range_ahead
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.table import Table


class Batch(NamedTuple):
    """The same rows, as a log of single decisions and as steps. The log's outcome is the return of the row's unit."""

    log: Log
    rows: OrderedRows
    steps: Steps


@dataclass(frozen=True, eq=False)
class RowReader:
    """It settles which rows are used and what they earn. It holds no rows."""

    outcomes: OutcomeReader
    schedule: Schedule

    @classmethod
    def of(cls, rows: OrderedRows, design: SequenceDesign, roles: Roles, longest: int) -> Self:
        schedule = Schedule.of(rows)
        schedule.refuse_gaps(rows.take(rows.position < (design.max_steps or longest)))
        return cls(OutcomeReader.of(rows, design, roles, longest), schedule)

    @property
    def design(self) -> SequenceDesign:
        return self.outcomes.design

    def kept(self, table: Table) -> KeptRows:
        rows = OrderedRows.of(table, self.design.unit, self.design.step)
        self.schedule.refuse_gaps(rows.take(rows.position < self.outcomes.steps))
        return self.outcomes.read(rows)

    def usable(self, kept: KeptRows) -> UsableRows:
        rows, roles = kept.rows, self.outcomes.roles
        actions = roles.space.read(rows.table, roles)
        returns = kept.payoffs.returns(rows, self.design.discount)
        if roles.outcome_range:
            low, high = roles.outcome_range
            rows.refuse(
                (returns < low) | (returns > high),
                f"has an outcome outside --outcome-range {low:g},{high:g}. With --step, that is the range of a whole "
                "unit's outcome: widen it.",
            )
        unknown = np.bincount(actions.labels.codes, np.isnan(returns))
        missing = {key_of(name): int(count) for name, count in zip(actions.labels.names, unknown, strict=True) if count}
        labels = {} if roles.success is None else rows.table.labels(roles.outcome).uses
        return UsableRows(rows.table, actions, Outcome(returns, labels), None, rows.unit, kept.dropped, missing)

    def counts(self, kept: KeptRows) -> "UnitCounts":
        payoffs, position = kept.payoffs, kept.rows.position
        return UnitCounts(
            census=Census.of(self.usable(kept), self.outcomes.roles),
            by_step=np.bincount(position, minlength=self.outcomes.steps),
            lost=int(np.sum(payoffs.lost | np.isnan(payoffs.reward))),
            at_horizon=int(np.sum(payoffs.duration >= payoffs.ahead)),
        )


class UnitCounts(NamedTuple):
    """Those of several batches merge."""

    census: Census
    by_step: np.ndarray  # The units that have a row there.
    lost: int
    at_horizon: int  # With an event, the units that were followed so far.


@dataclass(frozen=True, eq=False, kw_only=True)
class StepReader:
    """It reads any batch as the rows in memory were read. It holds no rows."""

    rows: RowReader
    census: Census
    encoder: Encoder
    rare_levels: frozenset[Level]
    history: History
    reads_calendar: bool  # Whether units reach a step at different times, so that the time itself adjusts.
    range: tuple[float, float]

    @classmethod
    def of(cls, reader: RowReader, kept: KeptRows, counts: UnitCounts, scope: Scope) -> tuple[Self, Batch]:
        """With the features that pass the screens of these rows."""
        rows, outcomes = kept.rows, reader.outcomes
        _check_counts(counts, kept, outcomes)
        log = featureless_log(reader.usable(kept), counts.census, np.arange(len(rows)), None, scope=scope)
        log = _with_features(log, kept)
        history = History.of(
            _facts(log, kept),
            steps=int(np.count_nonzero(counts.by_step)) if reader.design.events else outcomes.steps,
            reads_elapsed=not reader.schedule.is_kept,
            reads_outcomes=outcomes.at_each_step,
        )
        if (width := history.stages[-1].width) > MOST_ENCODED_FEATURES:
            raise InputError(
                f"With their history, the features make {width:,} columns; the limit is {MOST_ENCODED_FEATURES:,}. "
                "Choose fewer with --features or --ignore."
            )
        ends = [
            *range_ahead(kept.payoffs, rows.position, reader.design.discount, is_sum=outcomes.measure != "final"),
            *log.outcome_range,
            *[reader.design.events.options["horizon"] if reader.design.events else 0] * (outcomes.measure == "time"),
        ]
        found = cls(
            rows=reader,
            census=replace(counts.census, clusters=None),
            encoder=log.encoder,
            rare_levels=log.rare_levels,
            history=history,
            reads_calendar=len(np.unique(rows.step)) > outcomes.steps or not reader.schedule.has_one_start,
            range=(float(min(ends)), float(max(ends))),
        )
        return found, found._batch(log, kept)

    def read(self, table: Table) -> Batch | None:
        """None if no row can be used."""
        kept = self.rows.kept(table)
        if not len(kept.rows):
            return None
        log = featureless_log(self.rows.usable(kept), self.census, np.arange(len(kept.rows)), None, scope="part")
        return self._batch(replace(log.encoded_by(self.encoder), rare_levels=self.rare_levels), kept)

    def _batch(self, log: Log, kept: KeptRows) -> Batch:
        rows = kept.rows
        steps = Steps(
            unit=rows.unit,
            position=rows.position,
            x=self.history.matrix(_facts(log, kept)),
            adjusting=np.column_stack([log.sample.x[:, ~log.policy_columns], *[rows.step] * self.reads_calendar]),
            action=log.sample.action,
            available=log.sample.available,
            propensity=log.propensity,
            chances=evident_propensities(log) if shows_every_propensity(log) else None,
            payoffs=kept.payoffs,
            discount=self.rows.design.discount,
            range=self.range,
            binary=self.census.binary,
        )
        return Batch(log, rows, steps)


def _facts(log: Log, kept: KeptRows) -> RowFacts:
    rows, sample = kept.rows, log.deciding
    return RowFacts(sample.x, sample.available, rows.position, rows.elapsed, sample.action, kept.payoffs.measured)


def _check_counts(counts: UnitCounts, kept: KeptRows, outcomes: OutcomeReader) -> None:
    design, roles = outcomes.design, outcomes.roles
    if design.events and not counts.at_horizon:
        raise InputError(
            f"No unit was followed to --horizon {design.events.options['horizon']:g}. Give an earlier one, in the "
            f"units of {roles.outcome!r}."
        )
    if (units := int(np.sum(kept.rows.position == 0))) < FEWEST_CASES:
        raise InputError(
            f"Column {design.unit!r} has {counted(units, 'unit')} to learn from, and sequences need {FEWEST_CASES} or "
            "more. Name the column that tells people apart with --unit."
        )
    if not np.any(kept.payoffs.ends & ~kept.payoffs.lost):
        raise InputError(
            f"No unit has an outcome in {roles.outcome!r} at its end. Check --outcome and --finished, or shorten the "
            "question with --max-steps."
        )
    counts.census.check(kept.rows.table)


def _with_features(log: Log, kept: KeptRows) -> Log:
    log = replace(log, sample=replace(log.sample, weight=np.ones(log.cases))).numbered()
    # Weights balance the features only if every action was possible, which the logged one's chance alone cannot show.
    features, findings, notices = choose_features(log if shows_every_propensity(log) else replace(log, propensity=None))
    of_census = replace(log.census, dropped={}).notices  # Its own words on dropped rows are about missing outcomes.
    if reasons := [f"{counted(rows, 'row')} with {reason}" for reason, rows in log.census.dropped.items()]:
        was_asked_for = log.census.dropped.keys() <= {BEYOND_HORIZON, BEYOND_MAX_STEPS}
        message = f"Left out {' and '.join(reasons)}."
        of_census.append(Notice("rows_dropped", message, level="note" if was_asked_for else "warning"))
    log = replace(log, notices=(*of_census, *notices)).with_findings(*findings).encoded_by(Encoder.of(features))
    log = without_the_future(log, kept.rows, kept.payoffs.measured)
    return replace(log, rare_levels=log.encoder.rare_levels(log.sample.x, log.sample.group))
