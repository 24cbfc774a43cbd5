"""A learned policy: what `model.zip` holds and `predict` runs."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import scramble
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.log import LabelType, Log
from logged_bandits.logs.role_columns import read_availability, read_costs, refuse_rows
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.sketch import hash_rows
from logged_bandits.policies.training_rows import LogHashes, TrainingRows
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.tables.table import Table


@dataclass(frozen=True, eq=False)
class Decisions:
    action: np.ndarray  # (n,) positions among the policy's actions; one past the last where it defers.
    probabilities: np.ndarray  # (n, k)
    details: dict[str, np.ndarray]  # The further columns that `predict` writes.
    notices: list[Notice]
    x: np.ndarray  # The encoded features.


@stored("policy")
@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Chooses an action for each row of a table. Get one from `learn_policy` or `load`.

    `predict`, `probabilities`, `actions`, `features` and `method` are public.
    """

    actions: tuple[str, ...]
    method: str
    label_type: LabelType
    encoder: Encoder
    rule: Rule
    available_columns: tuple[str | None, ...]  # One per action.
    training_rows: TrainingRows
    costs: tuple[float | str, ...] = field(default=(), kw_only=True)  # Per action, if the rule prices them.
    cost_columns: tuple[Feature, ...] = field(default=(), kw_only=True)  # How the log wrote those that are columns.

    @classmethod
    def of(
        cls,
        log: Log,
        rule: Any,
        *,
        method: str,
        rows: np.ndarray,
        batch_hashes: LogHashes = None,
        **more: Any,
    ) -> Self:
        """`rows` are the rows of the log whose outcomes shaped the rule."""
        return cls(
            actions=log.actions,
            method=method,
            label_type=log.label_type,
            encoder=log.policy_encoder,
            rule=rule,
            available_columns=log.available_columns,
            training_rows=TrainingRows.of(log, rows, batch_hashes),
            **more,
        )

    def __repr__(self) -> str:
        about = f"method={self.method!r}, actions=[{quoted(self.actions)}], features=[{quoted(self.features)}]"
        return f"{type(self).__name__}({about})"

    @property
    def features(self) -> list[str]:
        return self.encoder.names

    @property
    def columns(self) -> list[str]:
        """All that it reads: the features, and any columns of availability and costs."""
        return [name for name in (*self.features, *self.available_columns, *self.costs) if isinstance(name, str)]

    @property
    def mixes_actions(self) -> bool:
        return bool(self.rule.prices and self.rule.prices.temperature)

    @property
    def deferral(self) -> str:
        """What a cautious policy recommends for a case that it leaves alone."""
        return "current practice" if "current practice" not in self.actions else "(as in the log)"

    def predict(
        self, table: Any, *, items: Any = None, top: int | None = None, candidates: str | Literal[False] | None = None
    ) -> np.ndarray:
        """The (n,) recommended actions, of the type that the log's actions had. Columns are matched by name.

        Args:
            items: For a policy over a catalogue, a path or a table of the items to choose from, in place of the log's.
            top: For such a policy, how many distinct items to rank. The result is then (n, top).
            candidates: Another column of the items on offer than the log's, or False to offer every item.
        """
        refuse_item_options(items=items, top=top, candidates=candidates)
        labels = self._typed_actions()
        if self.rule.guard:
            labels = np.array([*labels.tolist(), self.deferral], dtype=object)
        return labels[self.decide_and_warn(table, intervals=False).action]

    def probabilities(self, table: Any) -> np.ndarray:
        """The (n, k) probability that `predict` takes each of `actions`. A row left to current practice is all zero."""
        return self.decide_and_warn(table, intervals=False).probabilities

    def decide(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Decisions:
        """Each case's `intervals` are slow to compute. `first_row` places a batch in its whole table."""
        x, notices = self.encoder.transform(table)
        k = len(self.actions)
        scores = self.rule.scorer.predict(x) if len(x) else np.empty((0, k))
        costs = read_costs(table, self.costs, k, self.cost_columns, notices)
        probabilities = self.rule.distribution(x, self._available(table), costs, scores)
        if not np.isfinite(scores.sum() + probabilities.sum()):
            raise InputError("The model's numbers overflow on these cases. Check their values, or run `learn` again.")
        details = self.details(x, scores, intervals=intervals)
        action = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), k)
        if self.rule.prices and self.mixes_actions:
            # The position is in the hash, so that identical rows get their own draws.
            places = scramble(np.arange(len(x)) + first_row + (self.rule.prices.seed << 32))
            draws = (scramble(hash_rows(x) ^ places) >> np.uint64(11)) / 2.0**53
            action = np.sum(draws[:, None] >= probabilities.cumsum(axis=1)[:, :-1], axis=1)
            details |= {f"probability:{label}": probabilities[:, index] for index, label in enumerate(self.actions)}
        return Decisions(action, probabilities, details, notices, x)

    def places_of_logged(self, log: Log) -> np.ndarray:
        """(n,) the position of each row's logged action among the policy's own, or -1."""
        return log.table.labels(log.roles.action).recode(self.actions, unknown=-1, missing=-1)

    def details(self, x: np.ndarray, scores: np.ndarray, *, intervals: bool) -> dict[str, np.ndarray]:
        if self.rule.scores != "expected":
            return {}
        return {f"expected:{label}": scores[:, index] for index, label in enumerate(self.actions)}

    def check(self) -> None:
        """Decide some blank rows, so that parts that do not fit together fail at loading."""
        k = len(self.actions)
        ensure(len(set(self.actions)) == len(self.available_columns) == k and len(self.costs) in (0, k), "the actions")
        ensure(len(self._typed_actions()) == len(self.rule.avoided) and "" not in self.available_columns, "the actions")
        rows = 2 if k > 2 else 3  # Neither 1 nor k, which a wrong shape could be broadcast against.
        x = np.zeros((rows, len(self.encoder.columns)))
        with np.errstate(all="ignore"):
            scores = self.rule.scorer.predict(x)
            ensure(scores.shape == (rows, k), "the scores")
            probabilities = self.rule.distribution(x, np.ones((rows, k), bool), np.zeros((rows, k)), scores)
            numbers = [scores, probabilities, *self.details(x, scores, intervals=True).values()]
        ensure(all(np.isfinite(values).all() for values in numbers), "the scores")

    def decide_and_warn(self, table: Any, *, intervals: bool = True) -> Decisions:
        cases = table.complete_cases().table if isinstance(table, Log) else table
        decisions = self.decide(self.encoder.table_of(cases), intervals=intervals)
        for notice in (*decisions.notices, *UnlikeCases.of(decisions.x, self.encoder).notices(self.encoder)):
            warnings.warn(notice.message, stacklevel=3)
        return decisions

    def _available(self, table: Table) -> np.ndarray:
        wanted_by = "the actions that each case may get"
        # Events list what they offer, so an action that none of them lists has no column.
        table = table.with_columns(name for name in self.available_columns if name)
        columns = [name and table.require(name, wanted_by) for name in self.available_columns]
        available = read_availability(table, columns)
        if columns[0]:
            complaint = "and its sibling columns leave this case no action. Make at least one available."
            refuse_rows(table, columns[0], available.sum(axis=1) == 0, complaint)
        return available

    def _typed_actions(self) -> np.ndarray:
        if self.label_type == "boolean":
            return np.array([label.casefold() == "true" for label in self.actions])
        if self.label_type == "text":
            return np.array(self.actions, dtype=object)
        return np.array([(int if self.label_type == "integer" else float)(label) for label in self.actions])


def refuse_item_options(**options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"--{given[0]} needs a model of a catalogue. Learn one with --items, or leave it out.")
