"""Columns of a long table that were worked out from the row's own action or outcome, or from later rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.base.hashing import row_keys, some_rows
from logged_bandits.base.wording import words_of
from logged_bandits.logs.feature import FEW_LEVELS, Feature
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import FEW_VALUES, FEWEST, MOST_ROWS, defies_chance, numbered
from logged_bandits.screening.columns import named_columns
from logged_bandits.screening.suspicion import Suspicion, say_which
from logged_bandits.sequences.order import OrderedRows
from logged_bandits.sequences.resemblance import FIRST_STEPS, Resemblance, changes_with

_EXACT = 0.999  # The share of variance that such a column explains. Leaving out a true confounder does harm.
_EARLIER = {"before", "prev", "previous", "lag", "lagged", "last", "prior", "old", "l"}
_LATER = {"after", "next", "new", "end", "post", "lead"}


def without_the_future(log: Log, rows: OrderedRows, measured: np.ndarray) -> Log:
    """`measured` has each step's own outcome, or NaN."""
    named = named_columns(log.table, log.roles)
    screen = _Screen(log, rows, measured)
    giveaways = dict(screen.giveaways())
    for name, what in giveaways.items():
        cause = f"reveals {what}, which no decision could know"
        if name in named:
            reason = f"{name!r} {cause}"
            finding = Finding("after_action", f"{reason}. Take it out of --features.", name, no_verdict_reason=reason)
        else:
            finding = Finding(
                "after_action",
                f"Left out {name!r}: it {cause}. Earlier actions and outcomes are added to the history automatically.",
                name,
            )
        log = log.without_features([name]).with_findings(finding)
    for name, suspicion in dict(screen.doubts()).items():
        if name not in named and name not in giveaways:
            log = log.without_features([name] * suspicion.leaves_out).saying_nothing_of([name])
            log = log.with_findings(suspicion.finding(Feature(name, "number"), named=False))
    return log


@dataclass(frozen=True, eq=False)
class _Screen:
    log: Log
    rows: OrderedRows
    measured: np.ndarray

    @cached_property
    def _later(self) -> np.ndarray:
        """Some rows that have a row before."""
        later = np.flatnonzero(self.rows.position > 0)
        return later[some_rows(len(later), MOST_ROWS)]

    @cached_property
    def _events(self) -> dict[str, list[np.ndarray]]:
        action, roles = self.log.sample.action, self.log.roles
        commonest = np.argsort(-np.bincount(action), kind="stable")[:FEW_LEVELS]
        events = {repr(roles.action): [1.0 * (action == one) for one in commonest]}
        return events if np.isnan(self.measured).all() else events | {repr(roles.outcome): [self.measured]}

    @cached_property
    def _numbers(self) -> dict[str, np.ndarray]:
        columns = zip(self.log.encoder.columns, self.log.sample.x.T, strict=True)
        numbers = {one.name: values for (one, _), values in columns if one.kind == "number" and self._later.size}
        # One that only numbers the steps tells nothing, though a time at the row's end may follow it exactly.
        position = self.rows.position
        example = np.unique(position, return_index=True)[1][position]
        return {name: values for name, values in numbers.items() if not np.array_equal(values, values[example])}

    def _is_fixed(self, values: np.ndarray) -> bool:
        return np.array_equal(values[self._later], values[self._later - 1], equal_nan=True)

    def giveaways(self) -> Iterator[tuple[str, str]]:
        """The features that beyond doubt hold an outcome that came after their row's action, and what that is."""
        for name, values in self._numbers.items():
            if what := self._exactly(values, repr(self.log.roles.outcome)):
                yield name, what

    def _exactly(self, values: np.ndarray, name: str) -> str | None:
        """What the values give away of that event."""
        later, position = self._later, self.rows.position
        last = later[self.rows.is_last[later]]
        parts = [later, *(later[position[later] == one] for one in range(1, FIRST_STEPS + 1))]
        for event in () if self._is_fixed(values) else self._events.get(name, ()):
            # A running sum, a moving average and a change are each a line in the rest of these. What settles the
            # event without them may be its cause, as where a protocol sets the action.
            if any(
                _settles(values[at], event[at], values[at - 1], event[at - 1]) and not _settles(values[at], event[at])
                for at in parts
            ):
                return f"its own row's {name}"
            # What is still to come is, on the last row, that row's own.
            is_to_come = _settles(values[last], event[last]) and not _settles(values, event)
            if is_to_come and _settles(values[later - 1], event[later - 1], values[later]):
                return f"the {name} still to come"
            if _settles(values[later - 1], event[later], event[later - 1]):
                return f"the next row's {name}"
        return None

    def _seemingly(self, values: np.ndarray) -> str | None:
        """What the values give away, unless they are its cause: a rule may choose the action by a feature's change."""
        outcome = repr(self.log.roles.outcome)
        if self._is_fixed(values):
            return self._of_whole_unit(values) or self._resemblances[0].given_away(values)
        at_steps = (self.rows.position == one for one in range(FIRST_STEPS + 1))
        if any(_settles(values[at], self.measured[at]) for at in [slice(None), *at_steps]):
            return f"its own row's {outcome}"
        for name, columns in self._events.items():
            if any(changes_with(values, event, self._later) for event in columns):
                return f"its own row's {name}"
        resembled = (one.given_away(values) for one in self._resemblances)
        return self._exactly(values, repr(self.log.roles.action)) or next(filter(None, resembled), None)

    @cached_property
    def _resemblances(self) -> list[Resemblance]:
        running = (Resemblance.of_own_row(self.rows, self._events, one) for one in range(1, FIRST_STEPS + 1))
        return [Resemblance.of_whole_unit(self.rows, self._events), *running]

    def doubts(self) -> Iterator[tuple[str, Suspicion]]:
        """The features that may have come after the action, or may be confounders. Only the user knows."""
        log, table = self.log, self.log.table
        for name, values in self._numbers.items():
            if what := self._seemingly(values):
                yield name, self._doubt(name, f"reveals {what}", leaves_out=True)
        for finding in log.findings:
            name = str(finding.column)
            is_left_out = finding.kind == "outcome_leak" and name not in log.encoder.names
            if is_left_out and self._is_fixed(table.comparable(name, table.kind(name))):
                yield name, self._doubt(name, "reveals its unit's outcome", leaves_out=True)
        for name, other in self._next_values():
            yield name, self._doubt(name, f"is the next row's {other!r}", leaves_out=False)
        for name, cause in self._flags_of_leaving():
            yield name, self._doubt(name, cause, leaves_out=False)

    def _doubt(self, name: str, cause: str, *, leaves_out: bool) -> Suspicion:
        # Recorded propensities need no confounder, unless units were lost.
        is_harmless = leaves_out and not self.log.may_be_confounded and self.log.sample.observed.all()
        question = None if is_harmless else f"{cause}: either it came after the action, or it is a confounder"
        return Suspicion("after_action", cause, leaves_out=leaves_out, cure=say_which(name), question=question)

    @cached_property
    def _totals(self) -> dict[str, list[np.ndarray]]:
        """What is known of each unit only at its end."""
        number = self.rows.number
        sizes = 1.0 * np.bincount(number)
        totals = {"how many rows its unit has": [sizes]}
        for name, columns in self._events.items():
            sums = [np.bincount(number, np.nan_to_num(column)) for column in columns]
            totals[f"the {name} of all its unit's rows"] = [*sums, *(one / sizes for one in sums)]
        return totals

    def _of_whole_unit(self, values: np.ndarray) -> str | None:
        first = values[self.rows.position == 0]
        return next((what for what, each in self._totals.items() if any(_settles(first, one) for one in each)), None)

    def _next_values(self) -> Iterator[tuple[str, str]]:
        """Of such a pair, the second may instead be the first's lag. Only their names can say so."""
        later, position = self._later, self.rows.position
        varying = {
            name: values
            for name, values in self._numbers.items()
            if not self._is_fixed(values) and len(np.unique(values[position == 1])) > 1
        }
        by_values = {values[later].tobytes(): name for name, values in varying.items()}
        for name, values in varying.items():
            other = by_values.get(values[later - 1].tobytes())
            if other and (_EARLIER.isdisjoint(words_of(other)) or not _LATER.isdisjoint(words_of(name))):
                yield name, other

    def _flags_of_leaving(self) -> Iterator[tuple[str, str]]:
        """Of a feature with many values, only its blanks are examined."""
        encoder, rows = self.log.encoder, self.rows
        could_go_on = rows.position < rows.position.max()
        ends, early = rows.is_last[could_go_on], could_go_on[rows.is_last]
        for name in encoder.names if ends.any() else ():
            x = self.log.sample.x[:, encoder.columns_of([name])]
            level = numbered(row_keys(x))
            level = level if level.max() < FEW_VALUES else 1 * np.isnan(x).any(axis=1)
            if _has_level_without(~ends, level[could_go_on]):
                yield name, "has a value after which a unit practically never has another row"
            elif self._is_fixed(level) and any(_has_level_without(one, level[rows.is_last]) for one in (early, ~early)):
                yield name, "has a value that tells whether its unit ends early"


def _has_level_without(marked: np.ndarray, level: np.ndarray) -> bool:
    return any(map(defies_chance, np.bincount(level, marked), np.bincount(level) * marked.mean()))


def _settles(values: np.ndarray, target: np.ndarray, *known: np.ndarray) -> bool:
    """Whether the values explain practically all that the `known` columns leave of the target."""
    columns = np.column_stack([values, target, *known])
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) < FEWEST:
        return False
    columns = columns - columns.mean(axis=0)
    columns = columns / np.abs(columns).max(axis=0).clip(min=1e-300)
    products = columns.T @ columns
    left = products[:2, :2] - products[:2, 2:] @ np.linalg.pinv(products[2:, 2:], rcond=1e-10) @ products[2:, :2]
    is_left = left.diagonal() > 1e-6 * products.diagonal()[:2]
    return bool(is_left.all() and left[0, 1] ** 2 >= _EXACT * left[0, 0] * left[1, 1])
