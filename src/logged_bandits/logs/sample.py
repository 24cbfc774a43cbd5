"""A log as plain arrays: all that a model or a learner sees of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.effort import Effort

if TYPE_CHECKING:
    from logged_bandits.logs.feature import Feature
    from logged_bandits.predictors.protocol import Predictor
    from logged_bandits.regression.outcome import OutcomeFit

NO_WEIGHT = 1e-9  # A row must have some.


class ActionStructure(Protocol):
    """How the k actions of some rows are related, so that the models can share evidence between actions."""

    def take(self, rows: np.ndarray) -> Self: ...

    def of_rows(self, values: np.ndarray) -> np.ndarray:
        """(n,) from (n, k), at each row's own action, which may lie between two columns."""

    def at_columns(self, columns: np.ndarray) -> Self:
        """For rows that got exactly these columns' actions."""

    def fit_outcome(self, sample: "Sample", *, effort: Effort, seed: int) -> "OutcomeFit": ...

    def fit_propensity(self, sample: "Sample", *, effort: Effort, seed: int) -> "Predictor": ...


class OutcomeHistory(Protocol):
    """What was observed over time, for some rows whose outcome may be censored."""

    @property
    def time(self) -> np.ndarray:
        """(n,) as the log has it."""

    @property
    def ended(self) -> np.ndarray:
        """(n,) bool: was an event seen?"""

    @property
    def censored(self) -> np.ndarray:
        """(n,) bool: was the row lost before its outcome was known?"""

    @property
    def needs_correction(self) -> bool:
        """Whether the mean of `Sample.outcome` would mislead."""

    @property
    def range(self) -> tuple[float, float]: ...

    def take(self, rows: np.ndarray) -> Self: ...

    def corrected(self, sample: "Sample", seed: int) -> "Sample":
        """For training, by models of these rows alone."""

    def growth_of(self, other: "Sample", predicted: np.ndarray) -> int:
        """1 or -1 if another outcome, with its (n, k) predictions, clearly rises or falls with the time observed."""


class Layout(NamedTuple):
    """What the columns of a sample stand for, so that a user's pipeline can be given their names."""

    features: tuple["Feature", ...] = ()  # All of the log's.
    columns: tuple[tuple["Feature", str | None], ...] = ()  # The leading ones, as `Encoder.columns` gives them.
    types: Mapping[str, pa.DataType] = {}  # Of each column, in the log's table.


@dataclass(frozen=True, eq=False)
class Sample:
    """n logged decisions among k actions. Some actions may have no row, and d may be 0."""

    x: np.ndarray  # (n, d) in the features' own units; categories as 0/1 columns; NaN where missing.
    action: np.ndarray  # (n,) in 0..k-1.
    outcome: np.ndarray  # (n,) in its own units. NaN where missing, which no learner or outcome model is given.
    weight: np.ndarray  # (n,) positive sampling weights, with mean 1 over the whole log.
    group: np.ndarray  # (n,) integers. Rows that share one are dependent, and stay on one side of any split.
    available: np.ndarray  # (n, k) bool: may this row get that action?
    binary: bool  # Whether the outcome is 0 or 1 throughout the log.
    offset: np.ndarray | None = None  # (n, k) logits of the actions that a propensity model starts from.
    allowed: np.ndarray | None = None  # (n, k) bool: may a policy give it? The logged action need not be allowed.
    action_x: np.ndarray | None = None  # (n, m) numbers that say more of the logged action than its label does.
    structure: ActionStructure | None = None  # None for unrelated actions.
    history: OutcomeHistory | None = None  # None for an outcome that is seen in full or not at all.
    is_for_evidence: bool = False  # Whether models of these rows are never saved, and need no disclosure control.
    layout: Layout = Layout()  # noqa: RUF009  It is immutable.

    def __len__(self) -> int:
        return len(self.action)

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @property
    def logged(self) -> tuple[np.ndarray, np.ndarray]:
        """The index that picks each row's logged action from an (n, k) array."""
        return np.arange(len(self)), self.action

    def at_logged(self, values: np.ndarray) -> np.ndarray:
        """(n,) from (n, k)."""
        return self.structure.of_rows(values) if self.structure else values[self.logged]

    @property
    def action_columns(self) -> list[np.ndarray]:
        return [] if self.action_x is None else list(self.action_x.T)

    @property
    def needs_correction(self) -> bool:
        return self.history is not None and self.history.needs_correction

    @property
    def permitted(self) -> np.ndarray:
        """(n, k) bool: the actions that are open to a policy."""
        return self.available if self.allowed is None else self.available & self.allowed

    @property
    def recorded(self) -> np.ndarray:
        """(n,) the outcome column as it was logged."""
        return self.outcome if self.history is None else self.history.time

    @property
    def observed(self) -> np.ndarray:
        """(n,) bool: has the row an outcome?"""
        return ~np.isnan(self.outcome)

    @property
    def common_actions(self) -> np.ndarray:
        """(k,) bool: the actions with enough rows to store a model of their own without disclosing a case."""
        return np.bincount(self.action, minlength=self.n_actions) >= FEWEST_CASES

    def standardised(self) -> tuple[Self, float, float]:
        """With an outcome of mean 0 and variance 1, unless it is constant; and the centre and scale that undo that."""
        centre = float(np.average(self.outcome, weights=self.weight) if np.ptp(self.outcome) else self.outcome[0])
        scale = float(np.sqrt(np.average((self.outcome - centre) ** 2, weights=self.weight))) or 1.0
        return replace(self, outcome=(self.outcome - centre) / scale), centre, scale

    def without_rare_actions(self) -> Self:
        """For a propensity model that is stored. Its slopes for an action of one row would be that row's features."""
        is_common = self.common_actions[self.action]
        return self.take(is_common) if is_common.any() else self

    def with_columns(self, kept: np.ndarray) -> Self:
        """Those that this mask marks."""
        if kept.all():
            return self
        layout = self.layout._replace(columns=tuple(compress(self.layout.columns, kept)))
        return replace(self, x=self.x[:, kept], layout=layout)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            x=self.x[rows],
            action=self.action[rows],
            outcome=self.outcome[rows],
            weight=self.weight[rows],
            group=self.group[rows],
            available=self.available[rows],
            offset=None if self.offset is None else self.offset[rows],
            allowed=None if self.allowed is None else self.allowed[rows],
            action_x=None if self.action_x is None else self.action_x[rows],
            structure=self.structure and self.structure.take(rows),
            history=self.history and self.history.take(rows),
        )
