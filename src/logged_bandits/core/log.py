"""A validated log of past decisions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from logged_bandits.core.encoder import Encoder
from logged_bandits.core.errors import InputError, Notice, counted, quoted
from logged_bandits.core.sample import Sample
from logged_bandits.core.table import Table

LabelType = Literal["text", "integer", "float", "boolean"]

FEWEST_ROWS_OF_ACTION = 10  # With fewer, an action is named as too rare, and no learned policy takes it.


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns. `read_log` describes each field."""

    action: str
    outcome: str
    propensity: str | float | None = None
    propensity_prefix: str | None = None
    available_prefix: str | None = None
    outcome_range: tuple[float, float] | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    minimize: bool = False
    success: str | None = None
    cluster: str | None = None
    weight: str | None = None
    time: str | None = None
    randomised: bool = False
    known_actions: tuple[str, ...] = ()  # Those that the source declares, logged or not.


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Past decisions, checked and encoded. Make one with `read_log` or `Log.from_arrays`.

    `len(log)`, `actions`, `features` and `warnings` are public; the other attributes are the library's own.
    """

    actions: tuple[str, ...]
    warnings: tuple[Notice, ...]
    roles: Roles
    label_type: LabelType
    table: Table  # The kept rows, with all their columns.
    from_file: bool
    encoder: Encoder
    sample: Sample
    propensity: np.ndarray | None  # (n,) recorded probability of the logged action.
    all_propensities: np.ndarray | None  # (n, k), where the log records them or they follow from it.
    available_columns: tuple[str | None, ...]  # One per action.
    time: np.ndarray | None
    dropped_rows: int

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
        from logged_bandits.core.from_arrays import log_from_arrays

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
        return self.known_range or (float(self.sample.outcome.min()), float(self.sample.outcome.max()))

    @property
    def adjusting(self) -> Sample:
        """The sample with time as a last column: practice and outcomes may drift together, but no policy reads it."""
        if self.time is None:
            return self.sample
        return replace(self.sample, x=np.column_stack([self.sample.x, self.time]))

    def without_features(self, names: Collection[str]) -> Self:
        """Leave these columns out of the features, unless the user named them there in full."""
        return self._without(set(names) - {self.table.find(name) for name in self.roles.features or ()})

    def deciding_on(self, names: Sequence[str] | str) -> Self:
        """The log as a policy sees it that reads only these features."""
        listed = self.table.split_names(names)
        wanted = set(self.table.matching(listed, "--decide-on"))
        if strangers := {self.table.find(name) for name in listed} - {None, *self.features}:
            raise InputError(
                f"--decide-on names {quoted(strangers)}, which is not among the features: {quoted(self.features, 20)}."
            )
        return self._without(set(self.features) - wanted)

    def _without(self, dropped: set[str]) -> Self:
        if not dropped:
            return self
        kept = [name not in dropped for name in self.encoder.owners]
        return replace(
            self,
            encoder=replace(self.encoder, features=tuple(f for f in self.encoder.features if f.name not in dropped)),
            sample=replace(self.sample, x=self.sample.x[:, np.array(kept, bool)]),
            warnings=tuple(notice for notice in self.warnings if notice.column not in dropped),
        )
