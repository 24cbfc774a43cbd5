"""A learned policy: what `model.zip` holds and `predict` runs."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import scramble, some_rows
from logged_bandits.base.stored import FieldsOnly, ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.log import LabelType, Log
from logged_bandits.logs.role_columns import read_availability, read_costs, refuse_rows
from logged_bandits.policies import single_case
from logged_bandits.policies.exploration import (
    Decision,
    Exploration,
    Exploring,
    Rewards,
    check_seed_applies,
    checked_share,
    drawn,
)
from logged_bandits.policies.holding import PricedCases, raised_prices, sampled_cases
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.sketch import hash_rows
from logged_bandits.policies.training_rows import LogHashes, TrainingRows
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.predictors.fused import for_one_row
from logged_bandits.tables.served_columns import CHOSEN_PROBABILITY
from logged_bandits.tables.table import Table

CASES_FOR_GAPS, PAIRS_FOR_GAPS = 4000, 2_000_000
_OVERFLOW = "The model's numbers overflow on these cases. Check their values, or run `learn` again."
_MIXED_ALONE = Notice(
    "mixed_alone",
    "The policy mixes actions to meet its limits, and a table of one row always gets the same draw. Served like this, "
    "cases can break the limits: give --unit, or use Policy.decide.",
)


@dataclass(frozen=True, eq=False)
class Decisions:
    action: np.ndarray  # (n,) positions among the policy's actions; one past the last where it defers.
    probabilities: np.ndarray  # (n, k) before any exploring.
    rewards: Rewards
    details: dict[str, np.ndarray]  # The further columns that `predict` writes.
    notices: list[Notice]
    x: np.ndarray  # The encoded features.
    chosen: np.ndarray | None = None  # (n,) as `action`, if each unit had its draw.


@stored("policy")
@dataclass(frozen=True, eq=False, repr=False)
class Policy(FieldsOnly):
    """Chooses an action for each row of a table. Get one from `learn_policy` or `load`.

    `predict`, `decide`, `probabilities`, `actions`, `features` and `method` are public.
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
    exploration: Exploration | None = field(default=None, kw_only=True)  # Models of the first release lack it.
    allowed_columns: tuple[str | None, ...] = field(default=(), kw_only=True)  # One per action, or none.
    limits: Limits | None = field(default=None, kw_only=True)  # The budget and capacities that its prices are for.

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
        usual: dict[str, Any] = {"actions": log.actions, "available_columns": log.available_columns}
        usual["label_type"] = log.label_type
        policy = cls(
            method=method,
            encoder=log.policy_encoder,
            rule=rule,
            allowed_columns=log.allowed_columns,
            training_rows=TrainingRows.of(log, rows, batch_hashes),
            **(usual | more),
        )
        log_hashes = policy.training_rows.with_outcome.whole
        return replace(policy, exploration=Exploration.of(log_hashes, policy.rewards_in(log)))

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        """Of some cases of its own log, with their weights."""
        k = len(self.actions)
        rows = some_rows(log.cases, min(CASES_FOR_GAPS, PAIRS_FOR_GAPS // k))
        cases = log.deciding.take(rows)
        available, costs = self.narrowed(cases.x, cases.permitted, read_costs(log.table, self.costs, k)[rows])
        yield Rewards.of(self.rule.net_rewards(self.rule.scorer.predict(cases.x), available, costs)), cases.weight

    def narrowed(self, x: np.ndarray, available: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions that are open to these cases, and their costs, from what the cases' own columns say."""
        return available, costs

    def __repr__(self) -> str:
        about = f"method={self.method!r}, actions=[{quoted(self.actions)}], features=[{quoted(self.features)}]"
        return f"{type(self).__name__}({about})"

    @property
    def features(self) -> list[str]:
        return self.encoder.names

    @property
    def columns(self) -> list[str]:
        """All that it reads: the features, and any columns of availability and costs."""
        names = (*self.features, *self.available_columns, *self.allowed_columns, *self.costs)
        return [name for name in dict.fromkeys(names) if isinstance(name, str)]

    @property
    def gates(self) -> list[tuple[str, ...]]:
        """For each action, the columns that must all say yes."""
        allowed = self.allowed_columns or (None,) * len(self.actions)
        return [tuple(filter(None, pair)) for pair in zip(self.available_columns, allowed, strict=True)]

    @property
    def mixes_actions(self) -> bool:
        return bool(self.rule.prices and self.rule.prices.temperature)

    @property
    def deferral(self) -> str:
        """What a cautious policy recommends for a case that it leaves alone."""
        return "current practice" if "current practice" not in self.actions else "(as in the log)"

    @cached_property
    def explorer(self) -> Exploration:
        return self.exploration or Exploration.even(self.training_rows.with_outcome.whole, self.method)

    @property
    def why_not_explore(self) -> str | None:
        """A clause."""
        if self.rule.guard:
            return "a cautious policy leaves cases to current practice, whose probabilities are unknown"
        if self.rule.prices and self.rule.prices.meets_limits:
            return "exploring could break the --budget, --capacity or other limit that the policy was learned under"
        return None

    def check_explores(self, share: float) -> None:
        if share and (reason := self.why_not_explore):
            raise InputError(f"--explore {share:g} is refused: {reason}. Give 0, or learn a policy without that.")

    def predict(
        self,
        table: Any,
        *,
        items: Any = None,
        top: int | None = None,
        candidates: str | Literal[False] | None = None,
        explore: float | None = None,
        unit: str | None = None,
        seed: int = 0,
    ) -> Any:
        """The (n,) recommended actions, of the type that the log's actions had. Columns are matched by name.

        Args:
            items: For a policy over a catalogue, a path or a table of the items to choose from, in place of the log's.
            top: For such a policy, how many distinct items to rank. The result is then (n, top).
            candidates: Another column of the items on offer than the log's, or False to offer every item.
            explore: As in `decide`, as is `seed`. It needs a `unit`.
            unit: The column of each case's unit. The result is then a `Decision` of two (n,) arrays.
        """
        refuse_item_options(items=items, top=top, candidates=candidates)
        found = self.decide_and_warn(table, intervals=False, exploring=Exploring.of(explore, unit, seed))
        if found.chosen is None:
            return self._labels[found.action]
        return Decision(self._labels[found.chosen], found.details[CHOSEN_PROBABILITY])

    def decide(self, case: Case, explore: float = 0, unit: object = None, *, seed: int = 0) -> Decision:
        """The action for one case, with its probability. Any number of threads may call it at once.

        Args:
            case: A value for each of the columns that `predict` reads.
            explore: The mean probability of leaving the best action.
            unit: The ID of the user or patient. It fixes the draw, which is then that of `predict`. Without it, each
                call draws afresh.
            seed: Another seed gives every unit another draw.
        """
        share = checked_share(explore)
        self.check_explores(share)
        if not isinstance(case, Mapping):
            raise InputError(f"A case is a dict of its features, not a {type(case).__name__}. For tables, use predict.")
        if unit is None:
            check_seed_applies(seed)
        draw = single_case.fresh_draw() if unit is None else self.explorer.draw(unit, seed)
        return self.decision(case, share, draw)

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        encoder, rule, labels, gates = self._for_single_cases
        x = encoder.features(case)
        available = single_case.availability(case, gates)
        available, costs = self.narrowed(x, available, single_case.costs(case, self.costs, self.cost_columns))
        scores = rule.scorer.predict(x)
        if not np.isfinite(scores.sum()):
            raise InputError(_OVERFLOW)
        if share:
            chances = self.explorer.probabilities(Rewards.of(rule.net_rewards(scores, available, costs)), share)
        else:
            chances = rule.distribution(x, available, costs, scores)
        if not chances.any():
            return Decision(self.deferral, 1.0)
        (action,) = drawn(chances, np.array([draw]))
        return Decision(labels[action], float(chances[0, action]))

    def probabilities(self, table: Any) -> np.ndarray:
        """The (n, k) probability that `predict` takes each of `actions`. A row left to current practice is all zero."""
        return self.decide_and_warn(table, intervals=False).probabilities

    def decisions(
        self, table: Table, *, intervals: bool = True, first_row: int = 0, exploring: Exploring | None = None
    ) -> Decisions:
        """Each case's `intervals` are slow to compute. `first_row` places a batch in its whole table."""
        x, notices = self.encoder.transform(table)
        k = len(self.actions)
        scores = self.rule.scorer.predict(x) if len(x) else np.empty((0, k))
        costs = read_costs(table, self.costs, k, self.cost_columns, notices)
        available, costs = self.narrowed(x, self._available(table), costs)
        probabilities = self.rule.distribution(x, available, costs, scores)
        if not np.isfinite(scores.sum() + probabilities.sum()):
            raise InputError(_OVERFLOW)
        details = self.details(x, scores, intervals=intervals)
        action = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), k)
        rewards = Rewards.of(self.rule.net_rewards(scores, available, costs))
        found = Decisions(action, probabilities, rewards, details, notices, x)
        if exploring:
            return self._drawn_by_unit(found, table, exploring)
        return self._drawn_by_position(found, first_row) if self.mixes_actions else found

    def holding_limits(self, batches: Iterable[tuple[int, Table]]) -> tuple[Self, list[Notice]]:
        """With the prices for one table of new cases, whose batches come with their first rows."""
        if self.limits is None or self.rule.prices is None:
            return self, []
        cases = sampled_cases(batches, self._priced, len(self.actions))
        if (raised := raised_prices(self.rule.prices, self.limits, cases, self.actions)) is None:
            return self, []
        return replace(self, rule=replace(self.rule, prices=raised[0])), [raised[1]]

    def _priced(self, table: Table) -> PricedCases:
        found = self.decisions(table, intervals=False)
        costs = read_costs(table, self.costs, len(self.actions), self.cost_columns)
        return PricedCases(
            found.rewards.values, self.narrowed(found.x, self._available(table), costs)[1], found.probabilities
        )

    def _drawn_by_unit(self, found: Decisions, table: Table, exploring: Exploring) -> Decisions:
        self.check_explores(exploring.share)
        chances = found.probabilities
        notices = found.notices
        if exploring.share:
            chances = self.explorer.probabilities(found.rewards, exploring.share)
            notices = notices + self._exploring_notices()
        with_deferral = np.column_stack([chances, found.action == len(self.actions)])
        chosen = drawn(with_deferral, self.explorer.draws(table, exploring.unit, exploring.seed))
        of_chosen = {CHOSEN_PROBABILITY: with_deferral[np.arange(len(chosen)), chosen]}
        details = found.details | of_chosen | self._probability_columns(chances)
        action = chosen if self.mixes_actions else found.action
        return replace(found, action=action, details=details, notices=notices, chosen=chosen)

    def _drawn_by_position(self, found: Decisions, first_row: int) -> Decisions:
        """The position is in the hash, so that identical rows get their own draws."""
        assert self.rule.prices is not None
        chances = found.probabilities
        places = scramble(np.arange(len(chances)) + first_row + (self.rule.prices.seed << 32))
        draws = (scramble(hash_rows(found.x) ^ places) >> np.uint64(11)) / 2.0**53
        action = np.sum(draws[:, None] >= chances.cumsum(axis=1)[:, :-1], axis=1)
        is_alone = len(chances) == 1 and not first_row and chances.max() < 1
        notices = [*found.notices, _MIXED_ALONE] if is_alone else found.notices
        return replace(
            found, action=action, details=found.details | self._probability_columns(chances), notices=notices
        )

    def _probability_columns(self, chances: np.ndarray) -> dict[str, np.ndarray]:
        return {f"probability:{label}": chances[:, index] for index, label in enumerate(self.actions)}

    def _exploring_notices(self) -> list[Notice]:
        notices = []
        if self.exploration is None:
            message = "This model is from the first release, so it explores all actions evenly. A new one loses less."
            notices.append(Notice("explores_evenly", message))
        if rare := [label for label, avoided in zip(self.actions, self.rule.avoided, strict=True) if avoided]:
            message = (
                f"The policy never takes {quoted(rare)}, of which its log showed too little, so nor does exploring."
            )
            notices.append(Notice("rare_action", message))
        return notices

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
        ensure(len(self.allowed_columns) in (0, k) and "" not in self.allowed_columns, "the actions")
        ensure(self.limits is None or len(self.limits.capacities) == k, "the limits")
        rows = 2 if k > 2 else 3  # Neither 1 nor k, which a wrong shape could be broadcast against.
        x = np.zeros((rows, len(self.encoder.columns)))
        with np.errstate(all="ignore"):
            scores = self.rule.scorer.predict(x)
            ensure(scores.shape == (rows, k), "the scores")
            probabilities = self.rule.distribution(x, np.ones((rows, k), bool), np.zeros((rows, k)), scores)
            numbers = [scores, probabilities, *self.details(x, scores, intervals=True).values()]
        ensure(all(np.isfinite(values).all() for values in numbers), "the scores")

    def decide_and_warn(self, table: Any, *, intervals: bool = True, exploring: Exploring | None = None) -> Decisions:
        cases = table.complete_cases().table if isinstance(table, Log) else table
        cases = self.encoder.table_of(cases)
        policy, raised = self.holding_limits([(0, cases)])
        decisions = policy.decisions(cases, intervals=intervals, exploring=exploring)
        for notice in (*raised, *decisions.notices, *UnlikeCases.of(decisions.x, self.encoder).notices(self.encoder)):
            warnings.warn(notice.message, stacklevel=3)
        return decisions

    @cached_property
    def _labels(self) -> np.ndarray:
        labels = self._typed_actions()
        return np.array([*labels.tolist(), self.deferral], dtype=object) if self.rule.guard else labels

    @cached_property
    def _for_single_cases(self) -> tuple[single_case.CaseEncoder, Rule, list[Any], list[tuple[str, ...]]]:
        return single_case.CaseEncoder.of(self.encoder), for_one_row(self.rule), self._labels.tolist(), self.gates

    def _available(self, table: Table) -> np.ndarray:
        wanted_by = "the actions that each case may get"
        # Events list what they offer, so an action that none of them lists has no column.
        table = table.with_columns(name for name in self.available_columns if name)
        columns = [name and table.require(name, wanted_by) for name in self.available_columns]
        available = read_availability(table, columns)
        allowed = [name and table.require(name, wanted_by) for name in self.allowed_columns]
        if allowed:
            available &= read_availability(table, allowed)
        if first := next(filter(None, [*allowed, *columns]), None):
            complaint = "and its sibling columns leave this case no action. Make at least one available."
            refuse_rows(table, first, available.sum(axis=1) == 0, complaint)
        return available

    def _typed_actions(self) -> np.ndarray:
        if self.label_type == "boolean":
            return np.array([label.casefold() == "true" for label in self.actions])
        if self.label_type == "text":
            return np.array(self.actions, dtype=object)
        return np.array([(int if self.label_type == "integer" else float)(label) for label in self.actions])


def refuse_item_options(**options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        flag = "--no-candidates" if options[given[0]] is False else f"--{given[0]}"
        raise InputError(f"{flag} needs a model of a catalogue. Learn one with --items, or leave it out.")
