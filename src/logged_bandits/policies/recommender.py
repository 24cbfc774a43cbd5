"""How a policy's rule is applied to cases. Each action space has its own rule and recommender."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import FieldsOnly
from logged_bandits.logs.case_reader import Case
from logged_bandits.logs.log import Log
from logged_bandits.policies.barring import Barring
from logged_bandits.policies.exploration import Decision, Exploring, Rewards
from logged_bandits.policies.reasons import OWN_REFERENCES, Contest, reason_columns
from logged_bandits.policies.reference_cases import ReferenceCases
from logged_bandits.policies.single_case import fresh_draw
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.served_columns import (
    CHOSEN_ACTION,
    CHOSEN_PROBABILITY,
    MARGIN,
    RECOMMENDED_ACTION,
    margin_column,
)
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.policies.policy import Policy

NO_ACTION = -1


@dataclass(frozen=True, kw_only=True)
class Serving:
    """The options of `predict`."""

    exploring: Exploring | None = None
    items: Any = None
    top: int | None = None
    candidates: str | Literal[False] | None = None
    encoding: str = "utf-8"
    barring: Barring | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Recommendations:
    labels: pa.Array  # Of all that could be recommended, as `predict` writes them.
    ranked: np.ndarray  # (n, top) positions among them, or NO_ACTION.
    details: dict[str, Any]  # The further columns that `predict` writes.
    notices: list[Notice]
    x: np.ndarray  # The encoded features.
    chosen: np.ndarray | None = None  # (n, top) positions among the labels, if each unit had its draw.
    counts: dict[str, int] = field(default_factory=dict)  # Of the rows, for `Recommender.summary`.

    def named(self, positions: np.ndarray) -> pa.Array:
        return self.labels.take(pa.array(positions, mask=positions == NO_ACTION))

    @property
    def action_columns(self) -> dict[str, pa.Array]:
        columns = {}
        for first, places in ((RECOMMENDED_ACTION, self.ranked), (CHOSEN_ACTION, self.chosen)):
            for slot, positions in enumerate(() if places is None else places.T):
                columns[first.replace("action", str(slot + 1)) if slot else first] = self.named(positions)
        return columns

    @property
    def columns(self) -> dict[str, Any]:
        """All that `predict` adds."""
        chances = {name: values for name, values in self.details.items() if name.startswith(CHOSEN_PROBABILITY)}
        return self.action_columns | chances | self.details


class ActionChances(NamedTuple):
    """The chance of each action, in a block of rows."""

    rows: np.ndarray
    actions: np.ndarray  # (len(rows), w) positions, or NO_ACTION.
    chances: np.ndarray


class ActionRule(Protocol):
    """The stored part of a policy that its action space decides."""

    def recommender(self, policy: "Policy", serving: Serving) -> "Recommender":
        """It refuses the options that it cannot honour."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Recommender(FieldsOnly, ABC):
    """A policy, ready to serve with some options."""

    description: ClassVar[str] = "a policy"
    uses_threads: ClassVar[bool] = False
    reads_whole_table: ClassVar[bool] = False  # Whether a row's action depends on other rows, in any order.

    policy: "Policy"
    exploring: Exploring | None = None
    notices: tuple[Notice, ...] = ()
    references: ReferenceCases | None = None  # What reasons compare a case with.

    @abstractmethod
    def recommend(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Recommendations:
        """Each case's `intervals` are slow to compute. `first_row` places a batch in its whole table."""

    @abstractmethod
    def decision(self, case: Case, share: float, draw: float) -> Decision:
        """For one case, exploring that share. It is a fast twin of `recommend`."""

    @abstractmethod
    def probabilities(self, found: Recommendations) -> np.ndarray:
        """(n, k) of the policy's actions."""

    @abstractmethod
    def typed_labels(self, found: Recommendations) -> np.ndarray:
        """The labels in the type that the log's actions had."""

    @abstractmethod
    def check(self) -> None:
        """Decide some blank rows, so that parts that do not fit together fail at loading."""

    @property
    @abstractmethod
    def added_width(self) -> int:
        """About how many cells a row gains."""

    @property
    def columns(self) -> list[str]:
        """The columns that it reads beside the features."""
        return []

    @property
    def unit_column(self) -> str | None:
        """The column of each case's unit, if the policy knows it without being told."""
        return None

    def decision_after(self, history: Sequence[Case], case: Case, share: float, unit: object, seed: int) -> Decision:
        """For one case, given its unit's earlier ones."""
        if history:
            raise InputError("history would have no effect: this policy was learned without --step. Leave it out.")
        return self.decision(case, share, fresh_draw() if unit is None else self.policy.explorer.draw(unit, seed))

    def unit_options(self, unit: str) -> list[str]:
        """The command-line options that say which of the served file's rows belong together."""
        return ["--cluster", unit]

    @property
    def why_not_explore(self) -> str | None:
        """A clause that gives the reason, for a message."""
        return None

    @property
    def why_not_explain(self) -> str | None:
        """Likewise. A recommender that can explain has its own `contest`."""
        return "this policy scores the items that each event lists, and not a table's features"

    def contest(self, table: Table, found: Recommendations) -> Contest:
        raise NotImplementedError

    def explaining(self, first_rows: Table) -> Self:
        """Ready to give `reasons`. The rows stand in for the log's, if the model is too old to summarise those."""
        if reason := self.why_not_explain:
            raise InputError(f"--explain is refused: {reason}. Leave it out.")
        if self.policy.references is not None:
            return replace(self, references=self.policy.references)
        found = replace(self, exploring=None).recommend(first_rows, intervals=False)
        references = ReferenceCases.of(
            found.x, np.arange(len(found.x)), self.policy.encoder, self.mean_costs(first_rows)
        )
        if references is None:
            raise InputError("--explain needs ten or more cases, since this model holds no summary of its log.")
        return replace(self, references=references, notices=(*self.notices, OWN_REFERENCES))

    def mean_costs(self, table: Table) -> Sequence[float]:
        """Of each action, if the policy reads costs from columns."""
        return ()

    def reasons(self, table: Table, found: Recommendations, count: int) -> dict[str, pa.Array]:
        assert self.references is not None
        contest = self.contest(table, found)
        columns = reason_columns(contest, found.labels, found.x, self.references.x, self.policy.encoder, count)
        return {margin_column(table.names) if name == MARGIN else name: cells for name, cells in columns.items()}

    def holding_limits(self, batches: Iterable[tuple[int, Table]]) -> tuple[Self, list[Notice]]:
        """A recommender that keeps to the limits on one table. Each batch comes with its first row's number."""
        return self, []

    def closing_notices(self, counts: Mapping[str, int]) -> list[Notice]:
        """The warnings that follow from the counts of all the batches."""
        return []

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        """The keys that it adds to the result of `predict`. `shares` count first recommendations."""
        return {"action_shares": leading_shares(self.policy.actions, shares)}

    def log_options(self, items: str | None) -> list[str]:
        """The command-line options of its action space, for reading the served file as a log."""
        return []

    # The rest serve the questions that are asked of a policy on a log.

    def on_log(self, log: Log) -> Self:
        return self

    def own_choices(self, found: Recommendations, log: Log) -> pa.Array:
        """The label of each row's action."""
        return found.named(found.ranked[:, 0])

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        """The rewards and weights of some cases of the policy's own log. They set how the policy explores."""
        return iter(())

    def drivers(self, log: Log, seed: int) -> dict[str, float]:
        """Each feature's share of the decisions that change when one is shuffled, unless the space tells its own."""
        return {}

    def places_of_logged(self, log: Log) -> np.ndarray:
        """(n,) the position of each row's logged action among the policy's own, or -1."""
        return log.table.labels(log.roles.action).recode(self.policy.actions, unknown=-1, missing=-1)

    def exploring_chances(self, table: Table, share: float) -> tuple[Sequence[str], Iterable[ActionChances]]:
        """The actions' names, and each row's chances of them. It is asked only where `why_not_explore` is None."""
        return (), ()

    def can_be_relearned_on(self, log: Log) -> bool:
        return False


def leading_shares(known: Sequence[str], shares: Mapping[str, float]) -> dict[str, float]:
    """The shares of the known actions, if those are few, and then of any other actions, the largest first."""
    actions = list(known) if len(known) <= MOST_ACTIONS else []
    actions += sorted(shares.keys() - set(actions), key=lambda label: (-shares[label], label))
    return {label: shares.get(label, 0.0) for label in actions[:MOST_ACTIONS]}
