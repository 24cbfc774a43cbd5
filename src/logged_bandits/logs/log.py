"""A validated log of past decisions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION, Census
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.table import Table

LabelType = Literal["text", "integer", "float", "boolean"]
# Which rows a `Log` holds: all of them, a random sample of a streamed log, or a part that stands for no other rows.
Scope = Literal["whole", "sample", "part"]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Past decisions, checked and encoded. Make one with `read_log` or `Log.from_arrays`.

    `len(log)`, `actions`, `features` and `warnings` are public; the other attributes are the library's own.
    The rows come in two views: `adjusting` has all that adjusts for confounding, and `deciding` what a policy reads.
    """

    census: Census  # Of the whole log.
    scope: Scope  # Of the rows that the other fields describe.
    warnings: tuple[Notice, ...]
    table: Table  # The kept rows, with all their columns.
    encoder: Encoder
    sample: Sample  # With every feature.
    position: np.ndarray  # (n,) among the kept rows of the whole log.
    unit: np.ndarray  # (n,) the ID of the row's cluster, or else its position.
    propensity: np.ndarray | None  # (n,) recorded probability of the logged action.
    recorded_propensities: np.ndarray | None  # (n, k), if every action's has a column.
    available_columns: tuple[str | None, ...]  # One per action.
    time: np.ndarray | None
    withheld: frozenset[str] = frozenset()  # Features that adjust, but that a policy may not read.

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
    ) -> "Log":
        """Make a log from features `x` (an (n, p) array, a table, or None) and one array of length n per role.

        `propensity` is a number, the (n,) probabilities of the logged actions, or an (n, k) array with one
        column per action in sorted order. pandas objects are aligned by their index.
        """
        from logged_bandits.logs.from_arrays import log_from_arrays

        columns = {"action": action, "outcome": outcome, "cluster": cluster, "weight": weight, "time": time}
        label = None if success is None else str(success)
        roles = Roles(
            "action", "outcome", outcome_range=outcome_range, minimize=minimize, success=label, randomised=randomised
        )
        return log_from_arrays(x, columns, propensity, roles)

    def __len__(self) -> int:
        return len(self.sample)

    def __repr__(self) -> str:
        sizes = counted(len(self), "row"), counted(len(self.actions), "action"), counted(len(self.features), "feature")
        return "\n".join([f"Log of {', '.join(sizes)}", *(f"warning: {notice.message}" for notice in self.warnings)])

    @property
    def actions(self) -> tuple[str, ...]:
        return self.census.actions

    @property
    def roles(self) -> Roles:
        return self.census.roles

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
        if self.sample.available.sum(axis=1).max(initial=0) > 2:
            return None
        matrix = self.sample.available * (1 - self.propensity)[:, None]
        matrix[self.sample.logged] = self.propensity
        return matrix

    @property
    def features(self) -> list[str]:
        used = set(self.encoder.names)
        return [name for name in self.table.names if name in used]

    @property
    def sign(self) -> int:
        """What turns an outcome into a reward, of which more is better."""
        return -1 if self.roles.minimize else 1

    @property
    def rare_actions(self) -> np.ndarray:
        """(k,) bool: too rare for a learned policy to take, unless all are."""
        rare = np.bincount(self.sample.action, minlength=len(self.actions)) < FEWEST_ROWS_OF_ACTION
        return rare & ~rare.all()

    @property
    def known_range(self) -> tuple[float, float] | None:
        """The outcome's limits, if they were known before seeing the log."""
        return self.roles.outcome_range or ((0.0, 1.0) if self.sample.binary else None)

    @property
    def outcome_range(self) -> tuple[float, float]:
        return self.known_range or self.census.extremes

    @property
    def adjusting(self) -> Sample:
        """The rows with every feature, and time as a last column: practice and outcomes may drift together."""
        if self.time is None:
            return self.sample
        return replace(self.sample, x=np.column_stack([self.sample.x, self.time]))

    @property
    def deciding(self) -> Sample:
        """The rows with only what a policy may read, as `policy_encoder` encodes it."""
        return self._sample_without(self.withheld)

    @property
    def policy_encoder(self) -> Encoder:
        return self.encoder.without(self.withheld)

    @property
    def policy_features(self) -> list[str]:
        return [name for name in self.features if name not in self.withheld]

    def deciding_on(self, names: Sequence[str] | str) -> Self:
        """With every other feature withheld from the policy."""
        listed = self.table.split_names(names)
        wanted = set(self.table.matching(listed, "--decide-on"))
        if strangers := {self.table.find(name) for name in listed} - {None, *self.features}:
            raise InputError(
                f"--decide-on names {quoted(strangers)}, which is not among the features: {quoted(self.features, 20)}."
            )
        return replace(self, withheld=frozenset(self.features) - wanted)

    def encoded_by(self, encoder: Encoder) -> Self:
        x, unread = encoder.transform(self.table)
        return replace(self, encoder=encoder, sample=replace(self.sample, x=x), warnings=(*self.warnings, *unread))

    def without_features(self, names: Collection[str]) -> Self:
        """Leave these columns out of the features, unless the user named them there in full."""
        dropped = set(names) - {self.table.find(name) for name in self.roles.features or ()}
        if dropped.isdisjoint(self.encoder.names):
            return self
        return replace(
            self,
            encoder=self.encoder.without(dropped),
            sample=self._sample_without(dropped),
            warnings=tuple(notice for notice in self.warnings if notice.column not in dropped),
        )

    def take(self, rows: np.ndarray) -> Self:
        """The part of the log that this mask marks."""
        arrays: dict[str, Any] = {
            name: values[rows]
            for name in ("position", "unit", "propensity", "recorded_propensities", "time")
            if (values := getattr(self, name)) is not None
        }
        table = self.table.take(np.flatnonzero(rows))
        return replace(self, scope="part", table=table, sample=self.sample.take(rows), **arrays)

    def _sample_without(self, features: Collection[str]) -> Sample:
        kept = np.array([name not in features for name in self.encoder.owners], bool)
        return self.sample if kept.all() else replace(self.sample, x=self.sample.x[:, kept])
