"""A learned regime as a saved policy, which reads each unit's rows so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs.case_reader import Case, value_of, warn
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_outcome
from logged_bandits.policies.chooser import CASES_FOR_GAPS, Chooser
from logged_bandits.policies.exploration import Decision, Exploring, Rewards
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Serving
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.single_case import fresh_draw
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.report.words import percent
from logged_bandits.sequences.design import SequenceDesign
from logged_bandits.sequences.history import History, RowFacts
from logged_bandits.sequences.order import OrderedRows, Schedule
from logged_bandits.sequences.scorers import ByStep
from logged_bandits.tables.labels import key_of, position_of
from logged_bandits.tables.served_columns import CHOSEN_ACTION
from logged_bandits.tables.table import Table


@stored("regime")
@dataclass(frozen=True, eq=False, kw_only=True)
class RegimeRule:
    choice: Rule  # On the history.
    history: History
    schedule: Schedule
    unit: str  # The log's columns.
    step: str
    action: str
    outcome: str
    success: str | None
    outcome_labels: tuple[str, ...] = ()  # With `success`, those that the log had often.
    needs_outcomes: bool  # Whether every earlier row must have one.
    follow: float  # The share of the steps at which it was tested.
    log_flags: tuple[str, ...]  # The rest of the options that the log was read with.

    def check(self) -> None:
        ensure(isinstance(self.choice.scorer, ByStep) and 0 < self.follow <= 1, "the regime")

    def recommender(self, policy: Policy, serving: Serving) -> "RegimeChooser":
        notices = []
        if self.follow < 1:
            message = (
                f"This regime was tested only in part: it decided a random {percent(self.follow)} of the steps, and "
                "current practice decided the rest. Following it at every step was not tested."
            )
            notices.append(Notice("tested_in_part", message))
        return RegimeChooser.of(policy, self.choice, serving, regime=self, notices=tuple(notices))


@dataclass(frozen=True, eq=False, kw_only=True)
class RegimeChooser(Chooser):
    description = "a regime for a sequence of decisions"
    reads_whole_table = True

    regime: RegimeRule

    @property
    def unit_column(self) -> str:
        return self.exploring.unit if self.exploring else self.regime.unit

    @property
    def columns(self) -> list[str]:
        return [*super().columns, self.regime.unit, self.regime.step]

    @property
    def why_not_explain(self) -> str:
        return "a regime reads each unit's history, and not one row's features"

    def scorer_width(self) -> int:
        return self.regime.history.stages[-1].width

    def scorer_inputs(self, x: np.ndarray, table: Table, available: np.ndarray, notices: list[Notice]) -> np.ndarray:
        if not len(table):
            return np.empty((0, self.scorer_width()))
        rows = self._ordered(table)
        self._check_steps(rows)
        if rows.is_last.all() and not self.regime.schedule.has_one_start:
            message = (
                "Every unit has one row, which is treated as its first step. If it had earlier ones, give them too."
            )
            notices.append(Notice("taken_for_first_steps", message))
        inputs = np.empty((len(table), self.scorer_width()))
        inputs[rows.source] = self._histories(rows, x[rows.source], available[rows.source], notices)
        return inputs

    def draws(self, table: Table, exploring: Exploring) -> np.ndarray:
        """One draw for a unit would repeat itself at each step, and make the written probabilities false."""
        if not len(table):
            return np.zeros(0)
        rows = self._ordered(table)
        units = rows.table.labels(rows.unit_column)
        found = np.empty(len(table))
        found[rows.source] = [
            self._draw(units.names[code], position, exploring.seed)
            for code, position in zip(units.codes.tolist(), rows.position.tolist(), strict=True)
        ]
        return found

    def decision_after(self, history: Sequence[Case], case: Case, share: float, unit: object, seed: int) -> Decision:
        regime, policy, cases = self.regime, self.policy, [*history, case]
        has_steps = regime.history.reads_elapsed or all(key_of(regime.step) in map(key_of, one) for one in cases)
        names = [*policy.features, *super().columns, *[regime.step] * has_steps]
        columns = {name: [value_of(one, name) for one in cases] for name in names}
        if history:
            earlier = [regime.action, *[regime.outcome] * regime.history.reads_outcomes]
            columns |= {name: [*(value_of(one, name) for one in history), None] for name in earlier}
        table = Table.of({regime.step: range(1, len(cases) + 1)} | columns | {regime.unit: ["this case"] * len(cases)})
        rows = OrderedRows.of(table, regime.unit, regime.step)
        if np.any(rows.source != np.arange(len(cases))):
            raise InputError(f"The history is not in order of {regime.step!r}. Give the earliest row first.")
        if has_steps:
            self._check_steps(rows)
        x, notices = policy.encoder.transform(table)
        available, costs = self._open_to(x, table, notices)
        inputs = self._histories(rows, x, available, notices)[-1:]
        warn([*self.notices, *notices, *UnlikeCases.of(x[-1:], policy.encoder).notices(policy.encoder)])
        draw = fresh_draw() if unit is None else self._draw(unit, len(history), seed)
        return self._decided(self.rule, case, inputs, available[-1:], costs[-1:], share, draw)

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        rows = self._ordered(log.table)
        unit = rows.number
        log = log.take(unit <= unit[min(CASES_FOR_GAPS, len(unit) - 1)])
        yield self.recommend(log.table).rewards, np.ones(log.cases)

    def on_log(self, log: Log) -> Self:
        raise InputError(
            f"That model is a regime, which reads each unit's history. Give --unit {self.regime.unit!r} and --step "
            f"{self.regime.step!r}."
        )

    def on_sequences(self, design: SequenceDesign, action: str) -> Self:
        """The log's own actions make the history, though they may be in another column, such as `chosen_action`."""
        regime = replace(self.regime, unit=design.unit, step=design.step, action=action)
        return replace(self, regime=regime, notices=())

    def unit_options(self, unit: str) -> list[str]:
        return ["--unit", unit, "--step", self.regime.step, *self.regime.log_flags]

    def _ordered(self, table: Table) -> OrderedRows:
        unit = table.require(self.unit_column, "the unit of each row")
        return OrderedRows.of(table, unit, table.require(self.regime.step, "the step of each row"))

    def _check_steps(self, rows: OrderedRows) -> None:
        schedule = self.regime.schedule
        schedule.refuse_gaps(rows)
        if schedule.has_one_start:
            rows.refuse(
                (rows.position == 0) & (rows.step != schedule.steps[0]),
                "begins at {step}, which is not the log's first step. Give all of each unit's rows so far, with the "
                "steps named as in the log.",
            )

    def _draw(self, unit: object, position: int, seed: int) -> float:
        explorer = self.policy.explorer
        return explorer.draw(f"{explorer.draw(unit, seed)!r} at {position}", seed)

    def _histories(self, rows: OrderedRows, x: np.ndarray, available: np.ndarray, notices: list[Notice]) -> np.ndarray:
        regime, table = self.regime, rows.table
        action, outcome = np.zeros(len(rows), int), np.zeros(len(rows))
        if (is_earlier := ~rows.is_last).any():
            names = filter(table.find, [regime.action, CHOSEN_ACTION])
            column = table.require(next(names, regime.action), "the earlier rows' actions")
            action = table.labels(column).recode(self.policy.actions, unknown=-1, missing=-1)
            rows.refuse(
                is_earlier & (action < 0),
                f"has no known action in {column!r} at {{step}}, though it has a later row. Write what was done "
                f"there: one of {quoted(self.policy.actions)}.",
            )
        if is_earlier.any() and regime.history.reads_outcomes:
            column = table.require(regime.outcome, "the earlier rows' outcomes")
            outcome = np.full(len(rows), np.nan)
            outcome[is_earlier] = self._outcomes(table.take(np.flatnonzero(is_earlier)), column, notices)
            rows.refuse(
                is_earlier & np.isnan(outcome) & regime.needs_outcomes,
                f"has no {column!r} at {{step}}, though it has a later row. Write how that step turned out.",
            )
        if beyond := int(np.sum(rows.position >= regime.history.steps)):
            message = (
                f"The regime was learned for {counted(regime.history.steps, 'step')}. It was not tested on later steps."
            )
            notices.append(Notice.counting("beyond_last_step", message, None, beyond))
        return regime.history.matrix(RowFacts(x, available, rows.position, rows.elapsed, action, outcome))

    def _outcomes(self, earlier: Table, column: str, notices: list[Notice]) -> np.ndarray:
        success, known = self.regime.success, self.regime.outcome_labels
        found = read_outcome(earlier, column, success, None)
        if known and (new := [one for one in found.labels if position_of(one, [*known, str(success)]) is None]):
            message = (
                f"{column!r} holds {quoted(new)}, which the log seldom or never did. All but {success!r} count as 0. "
                f"The log had {quoted(known)}."
            )
            notices.append(Notice.counting("unseen_outcome", message, column, sum(found.labels[one] for one in new)))
        return found.values
