"""Which rows can be used, and the facts about a whole log that no part of it can give."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice, TooManyActionsError, by_kind
from logged_bandits.base.merging import merged, sorted_union
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs import role_columns as read
from logged_bandits.logs.action_space import ReadActions
from logged_bandits.logs.roles import Roles
from logged_bandits.tables.labels import MOST_ACTIONS, Labels, commonest_spellings, key_of
from logged_bandits.tables.table import Table

FEWEST_ROWS_OF_ACTION = 10  # With fewer, an action is named as too rare, and no learned policy takes it.
FEWEST_CLUSTERS = 30


class UsableRows(NamedTuple):
    """The rows that have an action and some weight. Those without an outcome stay if the roles say so."""

    table: Table
    read_actions: ReadActions
    outcome: read.Outcome
    weight: np.ndarray | None
    cluster: np.ndarray | None
    dropped: dict[str, int]  # By reason. It counts every row without an outcome, even one that stays as a case.
    missing: dict[str, int]  # The rows without an outcome, by their action's key.

    @property
    def actions(self) -> Labels:
        return self.read_actions.labels

    @classmethod
    def of(cls, table: Table, roles: Roles) -> Self:
        read_actions = roles.space.read(table, roles)
        actions = read_actions.labels
        outcome = roles.outcome_kind.read(table, roles)
        no_outcome = np.isnan(outcome.values)
        reasons = {f"no outcome in {_outcome_columns(roles)}": no_outcome}
        if actions.counts.sum() < len(table):
            reasons = {f"no action in {roles.action!r}": actions.codes < 0, **reasons}
        if roles.weight:
            reasons["a weight of 0"] = table.numbers(roles.weight).values == 0
        kept = np.ones(len(table), bool)
        dropped = {}
        for reason, rows in reasons.items():
            if count := np.count_nonzero(rows & kept):
                kept = kept & ~rows
                dropped[reason] = int(count)
        missing = {}
        if no_outcome.any():
            counts = np.bincount(actions.codes[no_outcome] + 1, minlength=len(actions.names) + 1)[1:]
            missing = {key_of(name): int(count) for name, count in zip(actions.names, counts, strict=True) if count}
            if roles.kept_without_outcome:
                kept[no_outcome] = _are_cases(table.take(np.flatnonzero(no_outcome)), roles)
        if dropped:
            table = table.take(np.flatnonzero(kept))
            read_actions = roles.space.read(table, roles)
            outcome = outcome.take(kept)
        if roles.outcome_range:
            low, high = roles.outcome_range
            complaint = f"is outside --outcome-range {low:g},{high:g}. Widen the range, or correct the cell."
            read.refuse_rows(table, roles.outcome, (outcome.values < low) | (outcome.values > high), complaint)
        weight = read.read_weights(table, roles.weight) if roles.weight else None
        cluster = read.read_clusters(table, roles.cluster) if roles.cluster else None
        return cls(table, read_actions, outcome, weight, cluster, dropped, missing)


def _outcome_columns(roles: Roles) -> str:
    return " or ".join(map(repr, [roles.outcome, *roles.outcome_kind.outcome_columns]))


def _are_cases(table: Table, roles: Roles) -> np.ndarray:
    """Which of these rows without an outcome have every other role filled in. The rest may be notes or totals."""
    cases = roles.space.read(table, roles).labels.recode(roles.kept_without_outcome, unknown=-1, missing=-1) >= 0
    for column in roles.columns(table):
        if column not in (roles.action, *roles.outcome_columns, *roles.uncounted_columns):
            cases &= table.labels(column).codes >= 0
    if roles.weight:
        cases &= table.numbers(roles.weight).values != 0
    return cases


@dataclass(frozen=True, eq=False)
class Census:
    """Censuses of batches add up to that of the log."""

    roles: Roles
    offered: tuple[str, ...]  # Actions that are declared, or have a column of their own.
    cases: int  # The kept rows.
    rows: int  # The kept rows that have an outcome.
    dropped: dict[str, int]
    missing: dict[str, int]
    kept_missing: dict[str, int]  # The rows in `missing` that are kept.
    spellings: dict[str, int]  # The rows of each action, as written.
    weights: dict[str, float]  # The sampling weight of each action, by its key.
    outcome_labels: dict[str, int]  # If one of them counts as a success.
    outcome_total: float  # Weighted,
    outcome_weight: float  # and the weight of the rows in it.
    fractional_rows: int  # Whose outcome is neither 0 nor 1.
    file_notices: dict[object, Notice]
    extremes: tuple[float, float]
    clusters: np.ndarray | None  # Their sorted IDs.
    of_actions: Any  # What the action space counts,
    of_outcomes: Any  # and what the kind of outcome does.

    @classmethod
    def of(cls, rows: UsableRows, roles: Roles) -> Self:
        actions = rows.actions
        outcome = rows.outcome.values
        weight = rows.weight
        if len(actions.names) > MOST_ACTIONS:
            raise _too_many_actions(roles, len(actions.names), len(outcome))
        weights = actions.counts if weight is None else np.bincount(actions.codes, weight, len(actions.names))
        prefixed = (label for label, _ in roles.prefixed_columns(rows.table))
        kept_missing = {}
        if rows.missing:
            seen = ~np.isnan(outcome)
            counts = np.bincount(actions.codes[~seen], minlength=len(actions.names))
            kept_missing = dict(zip(map(key_of, actions.names), counts.tolist(), strict=True))
            outcome = outcome[seen]
            weight = None if weight is None else weight[seen]
        return cls(
            roles=roles,
            offered=(*roles.known_actions, *prefixed) if roles.space.compares_labels else (),
            cases=len(rows.table),
            rows=len(outcome),
            dropped=rows.dropped,
            missing=rows.missing,
            kept_missing=kept_missing,
            spellings=actions.uses,
            weights=dict(zip(map(key_of, actions.names), weights.tolist(), strict=True)),
            outcome_labels=rows.outcome.labels,
            outcome_total=float(outcome.sum() if weight is None else weight @ outcome),
            outcome_weight=float(len(outcome) if weight is None else weight.sum()),
            fractional_rows=int(np.count_nonzero((outcome != 0) & (outcome != 1))),
            file_notices=by_kind(rows.table.notices),
            extremes=(float(outcome.min(initial=np.inf)), float(outcome.max(initial=-np.inf))),
            clusters=None if rows.cluster is None else sorted_union(rows.cluster),
            of_actions=roles.space.count(rows),
            of_outcomes=roles.outcome_kind.count(rows),
        )

    def __add__(self, other: Self) -> Self:
        special = {
            "roles": self.roles,
            "offered": self.offered,
            "extremes": (min(self.extremes[0], other.extremes[0]), max(self.extremes[1], other.extremes[1])),
            "clusters": None if other.clusters is None else sorted_union(np.asarray(self.clusters), other.clusters),
        }
        names = [field.name for field in fields(self) if field.name not in special]
        both = type(self)(**special, **{name: merged(getattr(self, name), getattr(other, name)) for name in names})  # type: ignore[arg-type]
        if len(both.weights) > MOST_ACTIONS:
            raise _too_many_actions(self.roles, len(both.weights), both.rows)
        return both

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """The labels."""
        return self.roles.space.labels(self)

    @property
    def names(self) -> tuple[str, ...]:
        return self.roles.space.names(self)

    def by_name(self, amounts: np.ndarray) -> dict[str, float]:
        return self.roles.space.by_name(self, amounts)

    @cached_property
    def action_rows(self) -> np.ndarray:
        """(k,)"""
        position = {key_of(label): index for index, label in enumerate(self.actions)}
        places = [position[key_of(spelling)] for spelling in self.spellings]
        return np.bincount(places, list(self.spellings.values()), len(self.actions))

    @property
    def observed_rows(self) -> np.ndarray:
        """(k,) each action's rows that have an outcome."""
        without = [self.kept_missing.get(key_of(label), 0) for label in self.actions]
        return (self.action_rows - without).astype(int)

    @property
    def total_weight(self) -> float:
        return sum(self.weights.values())

    @property
    def mean_outcome(self) -> float:
        return self.outcome_total / self.outcome_weight

    @property
    def logged_rows(self) -> dict[str, int]:
        """For each action's name, its rows that have an outcome."""
        return {name: int(rows) for name, rows in self.by_name(self.roles.space.logged_totals(self)[0]).items()}

    @property
    def logged_shares(self) -> dict[str, float]:
        return self.by_name(self.roles.space.logged_totals(self)[1] / self.total_weight)

    @property
    def missing_outcomes(self) -> dict[str, int]:
        return {label: self.missing.get(key_of(label), 0) for label in self.actions}

    @property
    def keeps_missing_outcomes(self) -> bool:
        return self.cases > self.rows

    @property
    def binary(self) -> bool:
        roles = self.roles
        return not self.fractional_rows and roles.outcome_range in (None, (0, 1)) and roles.outcome_kind.may_be_binary

    def check(self, head: Table) -> None:
        """Refuse a log that cannot be used. `head` is some of its rows."""
        roles = self.roles
        if not self.rows:
            raise InputError(f"No row can be used: {self._why_dropped}. Check that these are the right columns.")
        roles.outcome_kind.check_census(self, head)
        counts = self.action_rows[self.action_rows > 0]
        scattered = len(counts) > 30 and np.median(counts) == 1 and not roles.known_actions
        if scattered and head.kind(roles.action) == "number":
            raise TooManyActionsError(
                f"Column {roles.action!r} has {len(counts):,} different numbers in {counted(self.rows, 'row')}, and "
                "most occur only once, so they cannot be compared. If it is a dose or another amount, add --dose. "
                "If they are a catalogue's IDs, give --items; otherwise check --action."
            )
        if len(self.names) < 2 and (lost := self.missing.keys() - self.weights.keys()):
            raise InputError(
                f"Only {self.actions[0]!r} has outcomes in {roles.outcome!r}: those of {quoted(sorted(lost))} are all "
                "missing, so there is nothing to compare. Fill them in, or check --outcome."
            )
        roles.space.check_census(self)
        if len(self.names) < 2:
            raise InputError(
                f"Column {roles.action!r} holds only one action, {self.names[0]!r}, so there is nothing to compare. "
                "Give a log with two or more actions, or check --action."
            )
        if self.clusters is not None and len(self.clusters) < 2:
            raise InputError(
                f"Column {roles.cluster!r} holds a single cluster. Name a column that tells independent units apart."
            )

    @property
    def notices(self) -> list[Notice]:
        return [*self.file_notices.values(), *self.roles.space.notices, *self._changes(), *self._cautions()]

    @property
    def _why_dropped(self) -> str:
        return ", ".join(f"{count:,} with {reason}" for reason, count in self.dropped.items())

    def _changes(self) -> list[Notice]:
        notices = []
        roles = self.roles
        if dropped := sum(self.dropped.values()):
            message = f"Dropped {dropped:,} of {counted(self.rows + dropped, 'row')}: {self._why_dropped}."
            adjusted = (self.cases - self.rows) * self.keeps_missing_outcomes
            if adjusted == dropped:
                message = (
                    f"{dropped:,} of {counted(self.cases, 'row')} have no outcome in {_outcome_columns(roles)}. "
                    "They are adjusted for, as missing at random."
                )
            elif adjusted:
                message += f" Of those without an outcome, {adjusted:,} are adjusted for, as missing at random."
            elif self.missing:
                message += " If outcomes are missing for a reason, the remaining rows give a biased answer."
            notices.append(Notice("rows_dropped", message, level="note" if adjusted == dropped else "warning"))
        labels = dict.fromkeys(commonest_spellings(self.outcome_labels).values())
        if len(others := [label for label in labels if key_of(label) != key_of(roles.success)]) > 1:
            message = f"In {roles.outcome!r}, {quoted(others)} all count as 0, and {roles.success!r} as 1."
            notices.append(Notice("outcomes_merged", message))
        if pairs := [
            f"{one!r} as {name!r}" for one, name in commonest_spellings(self.spellings).items() if one != name
        ]:
            message = f"Actions that differ only in spelling were merged: read {', '.join(pairs[:8])}."
            notices.append(Notice("labels_merged", message))
        return notices

    def _cautions(self) -> list[Notice]:
        rare = [self.actions[index] for index in np.flatnonzero(self.action_rows < FEWEST_ROWS_OF_ACTION)]
        notices = self.roles.space.cautions(self)
        if rare and self.roles.space.compares_labels:
            message = (
                f"Some actions have under {FEWEST_ROWS_OF_ACTION} rows, which is too few to evaluate: {quoted(rare)}. "
                "A learned policy avoids them. Log more rows with each, or merge it with a similar action."
            )
            notices.append(Notice("rare_action", message))
        if self.clusters is not None and len(self.clusters) < FEWEST_CLUSTERS:
            message = f"{self.roles.cluster!r} has only {len(self.clusters)} clusters."
            notices.append(
                Notice("few_clusters", f"{message} With under {FEWEST_CLUSTERS}, the intervals are only approximate.")
            )
        if self.extremes[0] == self.extremes[1]:
            message = f"Every row has the same outcome, {self.extremes[0]:g}, so no action can differ. Check --outcome."
            notices.append(Notice("constant_outcome", message))
        return notices


def counted_cases(count: Callable[[Roles], Census], roles: Roles) -> Census:
    """A row without an outcome is kept if its action has an outcome in some row. That may take a second count."""
    census = count(roles)
    if roles.missing_outcomes == "drop" or census.missing.keys().isdisjoint(census.weights):
        return census
    return count(replace(roles, kept_without_outcome=tuple(census.weights)))


def _too_many_actions(roles: Roles, values: int, rows: int) -> InputError:
    return TooManyActionsError(
        f"Column {roles.action!r} has {values:,} different values in {counted(rows, 'row')}, and at most "
        f"{MOST_ACTIONS:,} unrelated actions can be compared. If they are the items of a catalogue, add --items, with "
        "a file of their features if you have one. If it is a dose or another amount, add --dose; otherwise "
        "merge similar actions, or check --action."
    )
