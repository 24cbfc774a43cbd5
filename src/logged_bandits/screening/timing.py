"""Whether a column came after the action, as far as a log can show it."""

from functools import cached_property

import numpy as np

from logged_bandits.base.hashing import row_keys, some_rows
from logged_bandits.logs.agreement import Agreement, plain_residuals
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import MOST, MOST_COLUMNS, MOST_ROWS
from logged_bandits.screening.imbalance import ImbalanceTest, is_fixed_by_action
from logged_bandits.screening.leaks import LeakTests
from logged_bandits.screening.suspicion import Suspicion, say_which
from logged_bandits.tables.style import Kind


class TimingScreen:
    def __init__(self, log: Log, columns: dict[str, Kind]) -> None:
        sample = log.sample
        self.log = log
        self.columns = columns
        self.observed = np.flatnonzero(sample.observed)
        self.rows = self.observed[some_rows(len(self.observed), MOST_ROWS)]
        self.leaks = LeakTests(sample.take(self.rows), None if log.propensity is None else log.propensity[self.rows])
        self.imbalance = None
        if not log.space.compares_labels:
            return
        if log.propensity is not None:
            self.imbalance = ImbalanceTest(sample, log.propensity)
        elif log.roles.randomised and not log.roles.records_propensities:
            shares = np.bincount(sample.action, sample.weight) / sample.weight.sum()
            self.imbalance = ImbalanceTest(sample, shares[sample.action])

    def examine(self, name: str, values: np.ndarray, kind: Kind) -> Suspicion | None:
        recorded = self.log.propensity is not None
        if len(self.observed) < len(values) and len(np.unique(values[self.observed])) == 1:
            cause = "varies only among the rows without an outcome, so it may only record that loss"
            return Suspicion("outcome_leak", cause, leaves_out=True)
        if of_action := self.log.space.suspect(self.log, self.rows, values):
            return of_action
        leak = self.leaks.examine(values[self.rows])
        is_open = kind == "date" and not (leak and leak.leaves_out)
        if is_open and (of_outcome := self.log.roles.outcome_kind.suspect(self.log, name, values)):
            return of_outcome
        imbalanced = self._is_imbalanced(values, kind)
        if (
            recorded
            and (imbalanced or (leak and leak.kind == "action_leak"))
            and is_fixed_by_action(values, self.log.sample.action)
        ):
            cure = (
                "A feature must describe the case, before any action: add such columns to --ignore or, in a table "
                "with a row for each action, give them as --items."
            )
            cause = "describes the action taken, since each action has one value of it"
            return Suspicion("action_leak", cause, leaves_out=True, cure=cure)
        if not imbalanced or (leak and leak.leaves_out) or not self._is_imbalanced(values, kind, self._copies):
            return leak
        if recorded:
            return Suspicion(
                "after_action",
                "differs between the actions more than their recorded propensities allow",
                leaves_out=True,
                cure=(
                    f"If it was recorded after the action, confirm that with --ignore {name!r}. If it was known "
                    "beforehand, the propensities are wrong: correct them, or have them estimated."
                ),
                question="differs between the actions: either it came after the action, or the propensities are wrong",
                naming_answers=False,
            )
        return Suspicion(
            "after_action",
            "differs between the arms of the trial, beyond chance",
            leaves_out=True,
            cure=say_which(name),
            question="differs between the arms: either it came after the action, or the trial was allocated by it",
        )

    def _is_imbalanced(self, values: np.ndarray, kind: Kind, copies: float = 1.0) -> bool:
        return self.imbalance is not None and self.imbalance.differs(values, ordered=kind != "category", copies=copies)

    @cached_property
    def _copies(self) -> float:
        """How often the typical row is there, if rows that are alike in all columns also share their action."""
        columns = list(self.columns.items())[:MOST_COLUMNS]
        values = [self.log.table.comparable(name, kind) for name, kind in columns]
        keys = row_keys(np.column_stack([*values, self.log.sample.recorded]))
        sizes = np.unique(keys, return_counts=True)[1]
        copied = Agreement.of(plain_residuals(self.log.sample), keys).correlation > MOST
        return float(sizes @ sizes / len(keys)) if copied else 1.0
