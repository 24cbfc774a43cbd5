"""Applying a `Rule`, which scores each of a few actions, within what is open to each case."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import scramble, some_rows
from logged_bandits.base.stored import ensure
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case, warn
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_availability, read_costs, refuse_rows
from logged_bandits.options.declared import option_name
from logged_bandits.policies import single_case
from logged_bandits.policies.barring import BARRED_PAST_LIMIT, Barring, after_bars
from logged_bandits.policies.contests import contest_of
from logged_bandits.policies.drivers import drivers, rows_to_shuffle
from logged_bandits.policies.exploration import Decision, Exploration, Exploring, Rewards, drawn
from logged_bandits.policies.holding import PricedCases, broken_limits, raised_prices, sampled_cases
from logged_bandits.policies.limited_exploration import SHARES, Explored, LimitedExploration
from logged_bandits.policies.reasons import Contest
from logged_bandits.policies.recommender import ActionChances, Recommendations, Recommender, Serving
from logged_bandits.policies.sketch import hash_rows
from logged_bandits.predictors.fused import fused
from logged_bandits.tables.served_columns import CHOSEN_PROBABILITY
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.policies.policy import Policy
    from logged_bandits.policies.rule import Rule

CASES_FOR_GAPS, PAIRS_FOR_GAPS = 4000, 2_000_000
_CASES_FOR_LIMITS, _PAIRS_FOR_LIMITS = 20_000, 200_000
_CASES_FOR_DRIVERS = 1000
_OVERFLOW = "The model's numbers overflow on these cases. Check their values, or run `learn` again."
_MIXED_ALONE = Notice(
    "mixed_alone",
    "The policy mixes actions to meet its limits, and a table of one row always gets the same draw. Served like this, "
    "cases can break the limits: give --unit, or use Policy.decide.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Choices(Recommendations):
    """The last of the `labels` means leaving the case to current practice."""

    probabilities: np.ndarray  # (n, k) before any exploring.
    rewards: Rewards
    costs: np.ndarray  # (n, k)

    @property
    def priced(self) -> PricedCases:
        return PricedCases(self.rewards.values, self.costs, self.probabilities)

    @property
    def deferred(self) -> np.ndarray:
        return self.probabilities.sum(axis=1) == 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Chooser(Recommender):
    rule: "Rule"
    barring: Barring | None = None
    limited: LimitedExploration | None = None
    table_explorer: Exploration | None = None  # For prices that were raised on one table.

    @classmethod
    def of(cls, policy: "Policy", rule: "Rule", serving: Serving, **more: Any) -> Self:
        for keyword in ("items", "top", "candidates"):
            if (value := getattr(serving, keyword)) is not None:
                flag = option_name(keyword, value)
                raise InputError(f"{flag} needs a model of a catalogue. Learn one with --items, or leave it out.")
        if serving.barring and rule.guard:
            raise InputError(
                f"A cautious policy cannot honour {serving.barring.flag}: it leaves some cases to current practice, "
                "which may give a barred action. Leave it out, or learn without --cautious."
            )
        limited = policy.limited_exploration
        return cls(
            policy=policy, rule=rule, exploring=serving.exploring, barring=serving.barring, limited=limited, **more
        )

    @property
    def labels(self) -> pa.Array:
        return pa.array([*self.policy.actions, self.policy.deferral])

    @property
    def explorer(self) -> Exploration:
        return self.table_explorer or self.policy.explorer

    @property
    def added_width(self) -> int:
        return 1 + 5 * len(self.policy.actions)  # An expected outcome, a probability, and an effect with two limits.

    @property
    def columns(self) -> list[str]:
        names = (*self.policy.available_columns, *self.policy.allowed_columns, *self.policy.costs)
        return [name for name in names if isinstance(name, str)]

    @property
    def why_not_explore(self) -> str | None:
        if self.rule.guard:
            return "a cautious policy leaves cases to current practice, whose probabilities are unknown"
        if self.rule.meets_limits and not self.limited:
            return (
                "exploring could break the policy's limits. It keeps to a budget or a capacity only in a newly learned "
                "model, and never to a limit on another outcome, or on the cost of taking up an offer"
            )
        return None

    @property
    def why_not_explain(self) -> str | None:
        return None

    def narrowed(self, x: np.ndarray, available: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions that are open to these cases, and their costs, from what the cases' own columns say."""
        return available, costs

    def scorer_width(self) -> int:
        return len(self.policy.encoder.columns)

    def scorer_inputs(self, x: np.ndarray, table: Table, available: np.ndarray, notices: list[Notice]) -> np.ndarray:
        """What the rule's scorer reads, from the encoded features."""
        return x

    def draws(self, table: Table, exploring: Exploring) -> np.ndarray:
        return self.policy.explorer.draws(table, exploring.unit, exploring.seed)

    def recommend(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Choices:
        x, notices = self.policy.encoder.transform(table)
        k = len(self.policy.actions)
        available, costs = self._open_to(x, table, notices)
        inputs = self.scorer_inputs(x, table, available, notices)
        scores = self.rule.scorer.predict(inputs) if len(x) else np.empty((0, k))
        if self.barring:
            left_open = self.barring.left_open(table, self.policy.actions, available)
            rewards_unbarred = self.rule.net_rewards(scores, available, costs)
            available, barred = after_bars(self.policy, self.rule, rewards_unbarred, costs, left_open)
            notices += barred
        probabilities = self.rule.distribution(x, available, costs, scores)
        if not np.isfinite(scores.sum() + probabilities.sum()):
            raise InputError(_OVERFLOW)
        rewards = Rewards.of(self.rule.net_rewards(scores, available, costs))
        action = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), k)
        found = Choices(
            labels=self.labels,
            ranked=action[:, None],
            details=self.policy.details(self.rule, x, scores, intervals=intervals),
            notices=notices,
            x=x,
            probabilities=probabilities,
            rewards=rewards,
            costs=costs,
        )
        if self.exploring:
            return self._drawn_by_unit(found, table, self.exploring)
        return self._drawn_by_position(found, first_row) if self.rule.mixes_actions else found

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        policy = self.policy
        encoder, rule, _, gates = self._for_single_cases
        x = encoder.features(case)
        available = single_case.availability(case, gates)
        available, costs = self.narrowed(x, available, single_case.costs(case, policy.costs, policy.cost_columns))
        return self._decided(rule, case, x, available, costs, share, draw)

    def _decided(
        self,
        rule: "Rule",
        case: Case,
        x: np.ndarray,
        available: np.ndarray,
        costs: np.ndarray,
        share: float,
        draw: float,
    ) -> Decision:
        policy, labels = self.policy, self._for_single_cases[2]
        scores = rule.scorer.predict(x)
        if not np.isfinite(scores.sum()):
            raise InputError(_OVERFLOW)
        if self.barring:
            left_open = self.barring.left_open_to_one(case, policy.actions, available)
            available, barred = after_bars(policy, rule, rule.net_rewards(scores, available, costs), costs, left_open)
            warn([notice for notice in barred if notice.code == BARRED_PAST_LIMIT])
        if share and self.limited:
            rewards = rule.net_rewards(scores, available, costs)
            cases = PricedCases(rewards, costs, rule.distribution(x, available, costs, scores))
            _, (action,), chances = self._explored_within_limits(cases, share, np.array([draw]))
            return Decision(labels[action], float(chances[0, action]))
        if share:
            chances = policy.explorer.probabilities(Rewards.of(rule.net_rewards(scores, available, costs)), share)
        else:
            chances = rule.distribution(x, available, costs, scores)
        if not chances.any():
            return Decision(policy.deferral, 1.0)
        (action,) = drawn(chances, np.array([draw]))
        return Decision(labels[action], float(chances[0, action]))

    def probabilities(self, found: Recommendations) -> np.ndarray:
        return cast(Choices, found).probabilities

    def typed_labels(self, found: Recommendations | None = None) -> np.ndarray:
        actions, label_type = self.policy.actions, self.policy.label_type
        read = {"boolean": lambda label: label.casefold() == "true", "integer": int, "float": float}.get(label_type)
        labels = np.array(list(map(read, actions))) if read else np.array(actions, dtype=object)
        return np.array([*labels.tolist(), self.policy.deferral], dtype=object) if self.rule.guard else labels

    def holding_limits(self, batches: Iterable[tuple[int, Table]]) -> tuple[Self, list[Notice]]:
        policy = self.policy
        if policy.limits is None or self.rule.prices is None:
            return self, []
        plain = replace(self, exploring=None)
        cases = sampled_cases(
            batches, lambda table: plain.recommend(table, intervals=False).priced, len(policy.actions)
        )
        held, notices = self, []
        if raised := raised_prices(self.rule.prices, policy.limits, cases, policy.actions):
            prices, cases, notice = raised
            # New prices make new ties, which the gaps of the log would explore without measure.
            explorer = policy.explorer.for_cases(Rewards.of(cases.rewards))
            held, notices = replace(self, rule=replace(self.rule, prices=prices), table_explorer=explorer), [notice]
        if not (self.exploring and (share := self.exploring.share) and len(cases.rewards)):
            return held, notices
        if raised or broken_limits(policy.limits, cases.costs, self._chances(cases, share), policy.actions):
            limited = LimitedExploration.of(cases, np.ones(len(cases.rewards)), policy.limits, held.explorer, [share])
            message = (
                "On these cases, exploring would break the policy's limits. The probabilities were adjusted so that "
                "the limits hold."
            )
            held, notices = replace(held, limited=limited), notices or [Notice.note("exploring_held", message)]
        return held, notices

    def exploring_within_limits(self, log: Log) -> LimitedExploration:
        """For the policy's own log."""
        policy = self.policy
        assert policy.limits is not None
        rows = some_rows(log.cases, max(min(_CASES_FOR_LIMITS, _PAIRS_FOR_LIMITS // len(policy.actions)), 1000))
        x, available, costs = self._cases_of(log, rows)
        scores = self.rule.scorer.predict(x)
        probabilities = self.rule.distribution(x, available, costs, scores)
        cases = PricedCases(self.rule.net_rewards(scores, available, costs), costs, probabilities)
        return LimitedExploration.of(cases, log.sample.weight[rows], policy.limits, policy.explorer, SHARES)

    def contest(self, table: Table, found: Recommendations) -> Contest:
        assert self.references is not None
        return contest_of(cast(Choices, found), self.rule, self.policy.costs, self.references.mean_costs, self.units)

    @property
    def units(self) -> np.ndarray | float:
        """How many units of its cost each action is charged for."""
        return 1.0

    def mean_costs(self, table: Table) -> Sequence[float]:
        policy = self.policy
        if not policy.cost_columns or not len(table):
            return ()
        return read_costs(table, policy.costs, len(policy.actions), policy.cost_columns).mean(axis=0).tolist()

    def drivers(self, log: Log, seed: int) -> dict[str, float]:
        encoder = self.policy.encoder
        x, available, costs = self._cases_of(log, rows_to_shuffle(log.cases, encoder, seed, _CASES_FOR_DRIVERS))
        width, costs = x.shape[1], np.broadcast_to(costs, available.shape)
        of_costs = [one if isinstance(one, str) else None for one in self.policy.costs or [0.0] * costs.shape[1]]

        def decisions(rows: np.ndarray) -> np.ndarray:
            return self.rule.distribution(rows[:, :width], available, rows[:, width:])

        return drivers(decisions, [*encoder.owners, *of_costs], np.hstack([x, costs]))

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        deferred = shares.pop(self.policy.deferral, 0.0)
        return super().summary(shares, counts, rows) | {"deferred_share": deferred if self.rule.guard else None}

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        k = len(self.policy.actions)
        rows = some_rows(log.cases, min(CASES_FOR_GAPS, PAIRS_FOR_GAPS // k))
        x, available, costs = self._cases_of(log, rows)
        yield Rewards.of(self.rule.net_rewards(self.rule.scorer.predict(x), available, costs)), log.sample.weight[rows]

    def exploring_chances(self, table: Table, share: float) -> tuple[Sequence[str], Iterable[ActionChances]]:
        chances = self._chances(self.recommend(table, intervals=False).priced, share)
        actions = np.broadcast_to(np.arange(chances.shape[1]), chances.shape)
        return self.policy.actions, [ActionChances(np.arange(len(table)), actions, chances)]

    def can_be_relearned_on(self, log: Log) -> bool:
        """A model with limits or caution cannot be, since it keeps only the prices or the guard that resulted."""
        return log.space.compares_labels and not (self.rule.prices or self.rule.guard)

    def check(self) -> None:
        policy = self.policy
        k = len(policy.actions)
        ensure(len(set(policy.actions)) == len(policy.available_columns) == len(self.rule.avoided) == k, "the actions")
        ensure({len(policy.costs), len(policy.allowed_columns)} <= {0, k} and "" not in self.columns, "the actions")
        ensure(policy.limits is None or len(policy.limits.capacities) == k, "the limits")
        ensure(not self.limited or (policy.limits and self.limited.for_best.shape[1] == k), "the limits")
        self.typed_labels()
        rows = 2 if k > 2 else 3  # Neither 1 nor k, which a wrong shape could be broadcast against.
        x = np.zeros((rows, self.scorer_width()))
        with np.errstate(all="ignore"):
            scores = self.rule.scorer.predict(x)
            ensure(scores.shape == (rows, k), "the scores")
            probabilities = self.rule.distribution(x, np.ones((rows, k), bool), np.zeros((rows, k)), scores)
            numbers = [scores, probabilities, *policy.details(self.rule, x, scores, intervals=True).values()]
        ensure(all(np.isfinite(values).all() for values in numbers), "the scores")

    def _open_to(self, x: np.ndarray, table: Table, notices: list[Notice]) -> tuple[np.ndarray, np.ndarray]:
        """(n, k) each: the actions that are open to these cases, and their costs."""
        policy = self.policy
        costs = read_costs(table, policy.costs, len(policy.actions), policy.cost_columns, notices)
        wanted_by = "the actions that each case may get"
        # Events list what they offer, so an action that none of them lists has no column.
        table = table.with_columns(name for name in policy.available_columns if name)
        columns = [name and table.require(name, wanted_by) for name in policy.available_columns]
        available = read_availability(table, columns)
        allowed = [name and table.require(name, wanted_by) for name in policy.allowed_columns]
        if allowed:
            available &= read_availability(table, allowed)
        if first := next(filter(None, [*allowed, *columns]), None):
            complaint = "and its sibling columns leave this case no action. Make at least one available."
            refuse_rows(table, first, available.sum(axis=1) == 0, complaint)
        return self.narrowed(x, available, costs)

    def _cases_of(self, log: Log, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, the open actions and the costs of some rows of the policy's own log."""
        cases, costs = log.deciding.take(rows), read_costs(log.table, self.policy.costs, len(self.policy.actions))
        return cases.x, *self.narrowed(cases.x, cases.permitted, costs[rows])

    def _chances(self, cases: PricedCases, share: float) -> np.ndarray:
        """(n, k) while exploring."""
        if self.limited:
            return self._explored_within_limits(cases, share, np.zeros(len(cases.rewards)))[2]
        return self.explorer.probabilities(Rewards.of(cases.rewards), share)

    def _explored_within_limits(self, cases: PricedCases, share: float, draws: np.ndarray) -> Explored:
        assert self.limited is not None
        return self.limited.explored(cases, self.explorer, share, draws)

    def _drawn_by_unit(self, found: Choices, table: Table, exploring: Exploring) -> Choices:
        draws, share = self.draws(table, exploring), exploring.share
        if share and self.limited:
            best, chosen, chances = self._explored_within_limits(found.priced, share, draws)
        else:
            chances = self._chances(found.priced, share) if share else found.probabilities
            chosen = drawn(np.column_stack([chances, found.deferred]), draws)
            best = chosen if self.rule.mixes_actions else found.ranked[:, 0]
        of_chosen = np.column_stack([chances, found.deferred])[np.arange(len(chosen)), chosen]
        details = found.details | {CHOSEN_PROBABILITY: of_chosen} | self.policy.by_action("probability", chances)
        notices = found.notices + (self._exploring_notices(share) if share else [])
        return replace(found, ranked=best[:, None], details=details, notices=notices, chosen=chosen[:, None])

    def _drawn_by_position(self, found: Choices, first_row: int) -> Choices:
        """The position is in the hash, so that identical rows get their own draws."""
        assert self.rule.prices is not None
        chances = found.probabilities
        places = scramble(np.arange(len(chances)) + first_row + (self.rule.prices.seed << 32))
        draws = (scramble(hash_rows(found.x) ^ places) >> np.uint64(11)) / 2.0**53
        ranked = np.sum(draws[:, None] >= chances.cumsum(axis=1)[:, :-1], axis=1, keepdims=True)
        is_alone = len(chances) == 1 and not first_row and chances.max() < 1
        details = found.details | self.policy.by_action("probability", chances)
        return replace(found, ranked=ranked, details=details, notices=found.notices + [_MIXED_ALONE] * bool(is_alone))

    def _exploring_notices(self, share: float) -> list[Notice]:
        notices = self.limited.notices(share) if self.limited else []
        if self.policy.exploration is None:
            message = (
                "This model is from the first release, so it explores all actions evenly, which costs more. Learn it "
                "again."
            )
            notices.append(Notice("explores_evenly", message))
        if rare := list(compress(self.policy.actions, self.rule.avoided)):
            message = (
                f"The policy never takes {quoted(rare)}, which had too few rows in its log. Exploring does not take "
                "it either."
            )
            notices.append(Notice("rare_action", message))
        return notices

    @cached_property
    def _for_single_cases(self) -> tuple[single_case.CaseEncoder, "Rule", list[Any], list[tuple[str, ...]]]:
        encoder = single_case.CaseEncoder.of(self.policy.encoder)
        return encoder, fused(self.rule), self.typed_labels().tolist(), self.policy.gates
