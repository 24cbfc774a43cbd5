"""Whether a column came after the action, as far as a log can show it."""

from functools import cached_property

import numpy as np

from logged_bandits.base.hashing import row_keys, some_rows
from logged_bandits.logs.agreement import Agreement, plain_residuals, rows_per_choice
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import FEW_VALUES, FEWEST, MOST, MOST_COLUMNS, MOST_ROWS, NEARLY_ALL, numbered
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.imbalance import ImbalanceTest, is_fixed_by_action
from logged_bandits.screening.suspicion import Suspicion, say_which
from logged_bandits.tables.style import Kind

# Shares of variance explained. Leaving out a true confounder does harm, so a leak has to be all but exact.
_EXACT_FOR_NUMBERS = 0.999
_STRONG = 0.8


class TimingScreen:
    def __init__(self, log: Log, columns: dict[str, Kind]) -> None:
        sample = log.sample
        self.log = log
        self.columns = columns
        self.observed = np.flatnonzero(sample.observed)
        self.rows = self.observed[some_rows(len(self.observed), MOST_ROWS)]
        self.leaks = LeakTests(sample.take(self.rows), None if log.propensity is None else log.propensity[self.rows])
        self.treatments = log.space.treatments(log) | log.roles.outcome_kind.treatments(log)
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
            cause = "varies only among the rows without an outcome, so it may only record the loss to follow-up"
            return Suspicion("outcome_leak", cause, leaves_out=True)
        for what, labels in self.treatments.items():
            if Order.of(values[self.rows]).explains_labels(labels[self.rows]) >= NEARLY_ALL:
                cure = f"If it only records the treatment, confirm that with --ignore {name!r}."
                question = f"reveals {what}: either it records the treatment, or it left no choice"
                return Suspicion("action_leak", f"reveals {what}", True, cure, question, naming_answers=False)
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


class LeakTests:
    """Does one column alone give away the outcome or the action? The rows come in hashed order."""

    def __init__(self, sample: Sample, propensity: np.ndarray | None) -> None:
        self.sample = sample
        self.propensity = propensity
        # Where whole clusters got an action, each is one choice, however many rows it has.
        self.choices = np.arange(len(sample))
        cluster = numbered(sample.group)
        if rows_per_choice(sample).sum() > np.sum(np.bincount(cluster) ** 2) / 2 + len(sample) / 2:
            self.choices = np.sort(np.unique(cluster * sample.n_actions + sample.action, return_index=True)[1])
        self.by_action = Order.of(sample.action[self.choices])
        self.outcome_ranks = Order.of(sample.outcome).ranks
        self.two_outcomes = len(np.unique(sample.outcome)) == 2
        self.ended = sample.history.ended if sample.history else None

    def examine(self, values: np.ndarray) -> Suspicion | None:
        order = Order.of(values)
        explained = order.explains_numbers(self.outcome_ranks)
        # Where the action alone settles the outcome, its cause does too: that is no leak of the outcome.
        if finding := self._of_action(order if len(self.choices) == len(values) else Order.of(values[self.choices])):
            return finding
        of_time, of_ending = self._explained_of_history(values, order)
        exact = NEARLY_ALL if self.two_outcomes else _EXACT_FOR_NUMBERS
        if explained >= exact or of_time >= _EXACT_FOR_NUMBERS or of_ending >= NEARLY_ALL:
            return Suspicion(
                "outcome_leak",
                "predicts the outcome almost perfectly, so it was probably recorded afterwards",
                leaves_out=True,
            )
        events = self.sample.outcome != 0 if self.ended is None else self.ended
        if max(explained, of_time, of_ending) >= _STRONG or self._settles_some_rows(values, events):
            cure = (
                "If it was recorded after the action, adjusting for it biases the answer: leave it out with --ignore."
            )
            return Suspicion(
                "strong_predictor",
                "predicts the outcome very well, or determines it for some rows",
                cure=cure,
                note_if_named="It is taken to be known before the action, since --features names it.",
            )
        return None

    def _explained_of_history(self, values: np.ndarray, order: Order) -> tuple[float, float]:
        """The shares explained of the events' times, and of whether there was an event.

        Censored times are left out, since the day of entry may rightly explain those.
        """
        if self.ended is None:
            return 0.0, 0.0
        times = Order.of(self.sample.recorded[self.ended]).ranks
        of_time = Order.of(values[self.ended]).explains_numbers(times) if len(times) >= FEWEST else 0.0
        return of_time, order.explains_labels(self.ended)

    def _settles_some_rows(self, values: np.ndarray, events: np.ndarray) -> bool:
        """Does one value, or being missing or non-zero, settle whether the outcome is 0? No visit means no spending."""
        levels = values if len(np.unique(values)) <= FEW_VALUES else np.sign(np.abs(values))
        level = numbered(levels)
        rows = np.bincount(level)
        ones = np.bincount(level, events)
        rate = events.mean()
        units = rows * len(np.unique(self.sample.group)) / len(level)
        surprise = np.where(ones == 0, units * rate, 0) + np.where(ones == rows, units * (1 - rate), 0)
        return bool(surprise.max() >= FEWEST)

    def _of_action(self, order: Order) -> Suspicion | None:
        action = self.sample.action[self.choices]
        settles = order.explains_labels(action) >= NEARLY_ALL
        if not settles and self.by_action.explains_labels(order.ranks) < NEARLY_ALL:
            return None
        certain = self.choices[order.rows_amid_equal(action)]
        if self.propensity is not None and certain.size and np.median(self.propensity[certain]) < 0.99:
            cause = "is a copy of the action: it reveals what the recorded propensities say was left to chance"
            return Suspicion("action_leak", cause, leaves_out=True)
        cause = f"{'determines' if settles else 'restricts'} the action, so actions lack overlap and cannot be compared"
        cure = "It is kept, since it may be the action's cause. If it only records the action, add it to --ignore."
        return Suspicion("determines_action", cause, cure=cure)
