"""A validated log of past decisions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs.action_space import ActionSpace
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION, Census
from logged_bandits.logs.encoder import Encoder, Level
from logged_bandits.logs.feature import FEW_RARE_ROWS, of_own_log
from logged_bandits.logs.finding import Finding, Repeats
from logged_bandits.logs.group_shares import GroupShares, RowShares
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.roles import MissingOutcomes, Roles
from logged_bandits.logs.sample import Layout, Sample
from logged_bandits.logs.units import UnitKey
from logged_bandits.tables.table import Table

LabelType = Literal["text", "integer", "float", "boolean"]
# Which rows a `Log` holds: all of them, a random sample of a streamed log, or a part that stands for no other rows.
Scope = Literal["whole", "sample", "part"]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Past decisions, checked and encoded. Make one with `read_log` or `Log.from_arrays`.

    `len(log)`, `actions`, `features` and `warnings` are public. The other attributes are the library's own.
    """

    census: Census  # Of the whole log.
    scope: Scope  # Of the rows that the other fields describe.
    notices: tuple[Notice, ...]  # About how it was read.
    table: Table  # The kept rows, with all their columns.
    encoder: Encoder
    sample: Sample  # With every feature.
    position: np.ndarray  # (n,) among the kept rows of the whole log.
    unit: np.ndarray  # (n,) the ID of the row's cluster or unit, or else its position.
    available_columns: tuple[str | None, ...]  # One per action.
    time: np.ndarray | None
    propensity: np.ndarray | None = None  # (n,) the recorded probability of the logged action.
    recorded_propensities: np.ndarray | None = None  # (n, k), if every action's has a column.
    own_actions: Any = None  # What the action space keeps of each row. It has `take`.
    withheld: frozenset[str] = frozenset()  # Features that adjust, but that a policy may not read.
    rare_levels: frozenset[Level] = frozenset()  # Adjusted for, but left out of all that is saved.
    baseline_columns: frozenset[str] = frozenset()  # Withheld features that hold a baseline's choices.
    groups: tuple[GroupShares, ...] = ()  # Groupings that influence the action, the strongest first.
    response_shares: GroupShares | None = None  # By cluster and action, if clusters differ in missingness.
    unit_key: UnitKey | None = None  # Set if rows belong together, though no cluster was declared.
    findings: tuple[Finding, ...] = ()
    repeats: Repeats | None = None
    logger_learned: bool = False  # Whether the rows are weighted over time, for a logger that starved some actions.
    allowed_columns: tuple[str | None, ...] = ()  # One per action, or none.
    other_outcomes: tuple[OtherOutcome, ...] = ()  # With the facts of the whole log.
    inputs: tuple[Path, ...] = ()  # The files and folders that it was read from, which no output may replace.

    @classmethod
    def from_arrays(
        cls,
        x: Any,
        action: Any,
        outcome: Any,
        propensity: Any = None,
        *,
        outcome_range: tuple[float, float] | None = None,
        minimize: bool = False,
        success: object = None,
        cluster: Any = None,
        weight: Any = None,
        time: Any = None,
        randomised: bool = False,
        categorical: Sequence[str] | str = (),
        count: Any = None,
        propensity_of: object = None,
        missing_outcomes: MissingOutcomes = "adjust",
        event: Any = None,
        censored: object = None,
        horizon: float | None = None,
        measure: Literal["survival", "time"] = "survival",
        dose: bool = False,
        dose_range: tuple[float, float] | None = None,
    ) -> "Log":
        """Make a log from features `x` (an (n, p) array, a table, or None) and one array of length n per role.

        `propensity` is a number, the (n,) probabilities of the logged actions, or an (n, k) array with one
        column per action in sorted order. pandas objects are aligned by their index.
        """
        arguments = {name: value for name, value in locals().items() if name != "cls"}
        from logged_bandits.workflows.from_arrays import log_from_arrays

        return log_from_arrays(**arguments)

    def __len__(self) -> int:
        """The rows that have an outcome."""
        return int(self.sample.observed.sum()) if self.census.keeps_missing_outcomes else self.cases

    @property
    def cases(self) -> int:
        """The rows, with an outcome or without."""
        return len(self.sample)

    def __repr__(self) -> str:
        sizes = counted(len(self), "row"), counted(len(self.actions), "action"), counted(len(self.features), "feature")
        return "\n".join([f"Log of {', '.join(sizes)}", *(f"warning: {notice.message}" for notice in self.warnings)])

    @property
    def actions(self) -> tuple[str, ...]:
        """The labels of the actions, in the order that every array of them follows."""
        return self.census.names

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What was found in reading the log. Each has a `code`, a `level` and a `message`."""
        return (*self.notices, *(one.notice for one in self.findings))

    @property
    def logged(self) -> np.ndarray:
        """(n,) each row's position among the `actions`."""
        return self.space.logged(self)

    @property
    def roles(self) -> Roles:
        return self.census.roles

    @property
    def space(self) -> ActionSpace:
        return self.roles.space

    @property
    def clustered(self) -> bool:
        return self.roles.cluster is not None or self.unit_key is not None

    @property
    def unit_column(self) -> str | None:
        """The cluster, declared or found."""
        return self.roles.cluster or (self.unit_key.column if self.unit_key else None)

    @property
    def dates(self) -> dict[str, np.ndarray]:
        """The values of the features that are dates."""
        columns = zip(self.encoder.columns, self.sample.x.T, strict=True)
        return {feature.name: values for (feature, _), values in columns if feature.kind == "date"}

    @property
    def label_type(self) -> LabelType:
        written = self.table.column(self.roles.action).type
        if pa.types.is_boolean(written) and len(self.actions) == 2:
            return "boolean"
        if not all(re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", label) for label in self.actions):
            return "text"  # An action known only from a column's name need not be a number.
        if pa.types.is_integer(written):
            return "integer"
        return "float" if pa.types.is_floating(written) else "text"

    @cached_property
    def all_propensities(self) -> np.ndarray | None:
        """(n, k), where the log records them or, with two actions on offer, they follow from it."""
        if self.propensity is None or self.recorded_propensities is not None:
            return self.recorded_propensities
        if not self.space.compares_labels or self.sample.available.sum(axis=1).max(initial=0) > 2:
            return None
        matrix = self.sample.available * (1 - self.propensity)[:, None]
        matrix[self.sample.logged] = self.propensity
        return matrix

    @property
    def propensities_testable(self) -> bool:
        """Whether they are recorded, and no rows were dropped that could change how often each action is seen."""
        return self.roles.records_propensities and not (self.census.missing and self.roles.missing_outcomes == "drop")

    @property
    def may_be_confounded(self) -> bool:
        """Whether only models can remove the bias of the logged choices."""
        return not (self.roles.records_propensities or self.roles.randomised)

    @property
    def features(self) -> list[str]:
        """The columns that describe a case before the action."""
        used = set(self.encoder.names)
        return [name for name in self.table.names if name in used]

    @property
    def sign(self) -> int:
        """What turns an outcome into a reward, of which more is better."""
        return -1 if self.roles.minimize else 1

    @property
    def rare_actions(self) -> np.ndarray:
        """(k,) bool: too rare for a learned policy to take, unless all are."""
        rows = np.bincount(self.sample.action[self.sample.observed], minlength=self.sample.n_actions)
        rare = rows < FEWEST_ROWS_OF_ACTION
        return rare & ~rare.all()

    @property
    def known_range(self) -> tuple[float, float] | None:
        """The outcome's limits, if they were known before seeing the log."""
        return self.roles.outcome_kind.range or self.roles.outcome_range or ((0.0, 1.0) if self.sample.binary else None)

    @property
    def outcome_range(self) -> tuple[float, float]:
        return self.known_range or self.census.extremes

    @property
    def after_action(self) -> list[str]:
        """The columns of the action and the outcomes, which no rule may read."""
        others = (one.column for one in self.other_outcomes)
        return [self.roles.action, *self.space.after_action, *self.roles.outcome_columns, *others]

    @cached_property
    def other_values(self) -> dict[str, np.ndarray]:
        """(n,) of each of the `other_outcomes`."""
        return {one.column: one.derivation.values(self) for one in self.other_outcomes}

    @property
    def with_time(self) -> Sample:
        """The rows with every feature, and time as a last column: practice and outcomes may drift together."""
        if self.time is None:
            return self.sample
        return replace(self.sample, x=np.column_stack([self.sample.x, self.time]))

    @property
    def adjusting(self) -> Sample:
        """`with_time`, then the columns that adjust for groups. Actions that a group never got are unavailable."""
        sample = self.with_time
        if not self.groups:
            return sample
        x = np.hstack([sample.x, *(shares.columns for shares in self.group_shares)])
        return replace(sample, x=x, available=sample.available & self.given_in_group)

    def for_propensities(self, without: Collection[str] = ()) -> Sample:
        """`adjusting`, with the first grouping's log shares as an offset for the propensity model.

        Group indicators are left out: with the group's counts, they would let a model deduce a held-out row's action.
        """
        sample = self.adjusting
        left_out = {*without, *(group.column for group in self.groups)}
        sample = sample.with_columns(~np.isin(np.arange(sample.x.shape[1]), self.encoder.columns_of(left_out)))
        return replace(sample, offset=self.group_shares[0].log_shares if self.groups else None)

    @property
    def choice_sets(self) -> np.ndarray | None:
        """Only rows that had the same actions open to them are exchangeable."""
        return self.sample.available if self.roles.available_prefix else None

    @cached_property
    def group_shares(self) -> list[RowShares]:
        return [group.of_rows(self.table, self.choice_sets) for group in self.groups]

    @property
    def given_in_group(self) -> np.ndarray:
        """(n, k) bool: did each of the row's groups get this action?"""
        return np.all([shares.counts > 0 for shares in self.group_shares], axis=0)

    @property
    def comparable(self) -> np.ndarray | None:
        """(n, k) bool, where groups adjust: did the row's group get this action, and another?"""
        if not self.groups:
            return None
        occurs = self.given_in_group
        had_no_choice = self.sample.available.sum(axis=1, keepdims=True) == 1
        return occurs & ((occurs.sum(axis=1, keepdims=True) > 1) | had_no_choice)

    @property
    def dependent(self) -> Sample | None:
        """The rows, grouped into clusters with correlated errors; None if they are independent."""
        if self.clustered or not self.groups:
            return self.sample if self.clustered else None
        return replace(self.sample, group=self.groups[0].clusters(self.table, self.group_shares[0], self.position))

    @property
    def adjusted_for(self) -> list[str]:
        if self.scope == "part":  # No model is fitted on it.
            return []
        names = {*self.encoder.names, self.roles.time, *(group.column for group in self.groups)}
        if self.response_shares:
            names.add(self.response_shares.column)
        return [name for name in self.table.names if name in names]

    @property
    def deciding(self) -> Sample:
        """The rows with only what a policy may read, as `policy_encoder` encodes it."""
        return self.sample.with_columns(self.policy_columns)

    @property
    def policy_encoder(self) -> Encoder:
        return self.encoder.without(self.withheld).without_levels(self.rare_levels)

    @property
    def marks_rare_level(self) -> np.ndarray:
        """A mask of the encoded columns."""
        return np.array([(feature.name, level) in self.rare_levels for feature, level in self.encoder.columns], bool)

    @property
    def policy_columns(self) -> np.ndarray:
        """A mask of the encoded columns: those of `policy_encoder`."""
        return ~np.isin(self.encoder.owners, list(self.withheld)) & ~self.marks_rare_level

    def extremes_of(self, values: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """The minimum and maximum, for a result. A sample's are rounded, since they only disclose two cases."""
        extremes = np.array([values.min(), values.max()])
        return extremes if self.scope == "whole" else blurred(extremes, values, unit)

    @property
    def policy_features(self) -> list[str]:
        return [name for name in self.features if name not in self.withheld]

    def deciding_on(self, names: Sequence[str] | str) -> Self:
        """With every other feature withheld from the policy."""
        listed = self.table.split_names(names)
        wanted = set(self.table.matching(listed, "--decide-on")) | {self.space.context}
        if strangers := {self.table.find(name) for name in listed} - {None, *self.features}:
            raise InputError(
                f"--decide-on names {quoted(strangers)}, which is not among the features: {quoted(self.features, 20)}."
            )
        return replace(self, withheld=self.withheld | (frozenset(self.features) - wanted))

    def only_adjusting_for(self, names: Collection[str]) -> Self:
        """With a baseline's columns withheld from the policy, unless the user named them as features in full."""
        columns = frozenset(self.encoder.names) & self._not_named(names)
        return replace(self, withheld=self.withheld | columns, baseline_columns=columns)

    def _not_named(self, names: Collection[str]) -> set[str]:
        return set(names) - {self.table.find(name) for name in self.roles.features or ()}

    def encoded_by(self, encoder: Encoder) -> Self:
        x, unread = encoder.transform(self.table)
        types = {field.name: field.type for field in self.table.cells.schema}
        sample = replace(self.sample, x=x, layout=Layout(encoder.features, tuple(encoder.columns), types))
        unread = [of_own_log(one, FEW_RARE_ROWS * len(x)) for one in unread]
        return replace(self, encoder=encoder, sample=sample, notices=(*self.notices, *unread))

    def without_features(self, names: Collection[str]) -> Self:
        """Leave these columns out of the features, unless the user named them there in full."""
        dropped = self._not_named(names) - {self.space.context}
        if dropped.isdisjoint(self.encoder.names):
            return self
        sample = self.sample.with_columns(np.array([name not in dropped for name in self.encoder.owners], bool))
        encoder = self.encoder.without(dropped)
        sample = replace(sample, layout=sample.layout._replace(features=encoder.features))
        return replace(self, encoder=encoder, sample=sample).saying_nothing_of(dropped)

    def with_findings(self, *findings: Finding) -> Self:
        return replace(self, findings=(*self.findings, *findings))

    def saying_nothing_of(self, columns: Collection[str]) -> Self:
        """Drop the findings and warnings about these columns, since they are no longer features."""
        return replace(
            self,
            notices=tuple(one for one in self.notices if one.column not in columns),
            findings=tuple(one for one in self.findings if one.column not in columns),
        )

    def with_other_outcomes(self, others: tuple[OtherOutcome, ...]) -> Self:
        columns = [one.column for one in others]
        return replace(self.without_features(columns).saying_nothing_of(columns), other_outcomes=others)

    def with_space(self, space: ActionSpace) -> Self:
        """The log with another action space, which must read the actions in the same way."""
        return replace(self, census=replace(self.census, roles=replace(self.roles, space=space)))

    def for_models(self, sample: Sample) -> Sample:
        return self.space.for_models(self, sample)

    def with_units(self, key: UnitKey) -> Self:
        unit = key.units(self.table, self.time, self.position)
        return replace(self, unit_key=key, unit=unit, sample=replace(self.sample, group=unit))

    def numbered(self) -> Self:
        """With the sample's groups numbered from 0, in order of appearance."""
        group = np.arange(self.cases)
        if self.clustered:
            _, first_row, group = np.unique(self.unit, return_index=True, return_inverse=True)
            group = np.argsort(np.argsort(first_row))[group]
        return replace(self, sample=replace(self.sample, group=group))

    def complete_cases(self) -> Self:
        """The rows that have an outcome."""
        if not self.census.keeps_missing_outcomes:
            return self
        return replace(self.take(self.sample.observed), scope=self.scope)

    def take(self, rows: np.ndarray) -> Self:
        """The part of the log that this mask marks."""
        arrays: dict[str, Any] = {
            name: values[rows]
            for name in ("position", "unit", "propensity", "recorded_propensities", "time")
            if (values := getattr(self, name)) is not None
        }
        table = self.table.take(np.flatnonzero(rows))
        own = self.own_actions and self.own_actions.take(rows)
        return replace(self, scope="part", table=table, sample=self.sample.take(rows), own_actions=own, **arrays)
