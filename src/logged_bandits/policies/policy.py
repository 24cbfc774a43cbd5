"""A learned policy: what `model.zip` holds and `predict` runs."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import FieldsOnly, ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.log import LabelType, Log
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.barring import Barring
from logged_bandits.policies.exploration import Decision, Exploration, Exploring, check_seed_applies, checked_share
from logged_bandits.policies.limited_exploration import LimitedExploration
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.reasons import checked_reasons
from logged_bandits.policies.recommender import NO_ACTION, ActionRule, Recommendations, Recommender, Serving
from logged_bandits.policies.reference_cases import ReferenceCases
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.training_rows import LogHashes, TrainingRows
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.predictors.decision_tree import DecisionTree
from logged_bandits.tables.columns import is_frame_of
from logged_bandits.tables.served_columns import (
    RUNNER_UP,
    chosen_probability_in,
)

_MOST_BARRINGS = 32


@stored("policy")
@dataclass(frozen=True, eq=False, repr=False)
class Policy(FieldsOnly):
    """Chooses an action for each row of a table. Get one from `learn_policy` or `load`.

    Its `actions` are the labels that it chooses among, and its `method` is the name of the learner that made it.
    """

    actions: tuple[str, ...]
    method: str
    label_type: LabelType
    encoder: Encoder
    rule: ActionRule
    available_columns: tuple[str | None, ...]  # One per action.
    training_rows: TrainingRows
    costs: tuple[float | str, ...] = field(default=(), kw_only=True)  # Per action, if the rule prices them.
    cost_columns: tuple[Feature, ...] = field(default=(), kw_only=True)  # How the log wrote those that are columns.
    exploration: Exploration | None = field(default=None, kw_only=True)  # Models of the first release lack it.
    allowed_columns: tuple[str | None, ...] = field(default=(), kw_only=True)  # One per action, or none.
    limits: Limits | None = field(default=None, kw_only=True)  # The budget and capacities that its prices are for.
    limited_exploration: LimitedExploration | None = field(default=None, kw_only=True)  # Within those.
    references: ReferenceCases | None = field(default=None, kw_only=True)

    @classmethod
    def of(
        cls,
        log: Log,
        rule: ActionRule,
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
        recommender = policy.recommender
        references = None
        if not recommender.why_not_explain:
            references = ReferenceCases.of(log.deciding.x, log.unit, policy.encoder, recommender.mean_costs(log.table))
        exploration = Exploration.of(log_hashes, recommender.rewards_in(log))
        return replace(policy, exploration=exploration, references=references)

    def __repr__(self) -> str:
        about = f"method={self.method!r}, actions=[{quoted(self.actions)}], features=[{quoted(self.features)}]"
        return f"{type(self).__name__}({about})"

    @property
    def features(self) -> list[str]:
        """The columns that describe a case to the policy."""
        return self.encoder.names

    @property
    def columns(self) -> list[str]:
        """All that it reads: the features, and such columns as those of availability and costs."""
        return list(dict.fromkeys([*self.features, *self.recommender.columns]))

    @cached_property
    def recommender(self) -> Recommender:
        """The recommender for serving without any options."""
        return self.rule.recommender(self, Serving())

    @cached_property
    def _barred_recommenders(self) -> dict[Barring, Recommender]:
        """So that `decide` prepares each only once."""
        return {}

    def exploring(self, explore: float | None, unit: str | None, seed: int) -> Exploring | None:
        return Exploring.of(
            explore, self.recommender.unit_column if unit is None and explore is not None else unit, seed
        )

    def serving(self, options: Serving) -> Recommender:
        recommender = self.rule.recommender(self, options)
        self.check_explores(options.exploring.share if options.exploring else 0)
        return recommender

    @property
    def tree(self) -> DecisionTree | None:
        scorer = self.rule.scorer if isinstance(self.rule, Rule) else None
        return scorer if isinstance(scorer, DecisionTree) else None

    @property
    def gates(self) -> list[tuple[str, ...]]:
        """For each action, the columns that must all say yes."""
        allowed = self.allowed_columns or (None,) * len(self.actions)
        return [tuple(filter(None, pair)) for pair in zip(self.available_columns, allowed, strict=True)]

    @property
    def deferral(self) -> str:
        """What a cautious policy recommends for a case that it leaves alone."""
        return "current practice" if "current practice" not in self.actions else "(as in the log)"

    @cached_property
    def explorer(self) -> Exploration:
        return self.exploration or Exploration.even(self.training_rows.with_outcome.whole, self.method)

    def check_explores(self, share: float) -> None:
        if share and (reason := self.recommender.why_not_explore):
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
        explain: int | None = None,
        bar: Any = None,
        available_prefix: str | None = None,
        allowed_prefix: str | None = None,
    ) -> Any:
        """Recommend an action for each row of a table.

        Args:
            table: The new cases. Columns are matched by name.
            items: For a policy over items, a path or a table of the items to choose from, in place of the log's.
            top: For such a policy, how many distinct items to rank. The result is then (n, top).
            candidates: Another column of the items on offer than the log's, or False to offer every item.
            explore: The share of cases that try another action than the best. It needs a `unit`.
            unit: The column of each case's ID, which fixes its random draw. The result is then a `Decision` of two
                arrays.
            seed: Another seed gives every unit another draw.
            explain: How many reasons to give. The result is then a pandas frame, with the command's columns.
            bar: An action, or a list of actions, that no case may get.
            available_prefix: The columns `<prefix><label>` say whether each action is possible for the case.
            allowed_prefix: The columns `<prefix><label>` say whether a policy may give each action.

        Returns:
            The (n,) recommended actions, of the type that the log's actions had. `top`, `unit` and `explain` change
            that.
        """
        exploring, barring = self.exploring(explore, unit, seed), Barring.of(bar, available_prefix, allowed_prefix)
        serving = Serving(exploring=exploring, items=items, top=top, candidates=candidates, barring=barring)
        count = None if explain is None else checked_reasons(explain)
        recommender = self.serving(serving)
        found = self.recommend_and_warn(recommender, table, reasons=count)
        labels = recommender.typed_labels(found)
        if count:
            return _explained_frame(found, labels, table)
        places = found.ranked if found.chosen is None else found.chosen
        actions = _typed(labels, places[:, 0] if top is None else places)
        if found.chosen is None:
            return actions
        chances = [np.asarray(found.details[chosen_probability_in(slot)]) for slot in range(places.shape[1])]
        return Decision(actions, chances[0] if top is None else np.column_stack(chances))

    def decide(
        self,
        case: Case,
        explore: float = 0,
        unit: object = None,
        *,
        seed: int = 0,
        history: Sequence[Case] = (),
        bar: Any = None,
        available_prefix: str | None = None,
        allowed_prefix: str | None = None,
    ) -> Decision:
        """Choose the action for one case. Any number of threads may call it at once.

        Args:
            case: A value for each of the columns that `predict` reads.
            explore: The share of cases that try another action than the best.
            unit: The ID of the user or patient. It fixes the draw, which is then that of `predict`. Without it,
                each call draws afresh.
            seed: The seed of every random choice. The default is 0.
            history: For a regime: the unit's earlier cases, from its first, each with its action and outcome.
            bar: An action, or a list of actions, that no case may get.
            available_prefix: The columns `<prefix><label>` say whether each action is possible for the case.
            allowed_prefix: The columns `<prefix><label>` say whether a policy may give each action.

        Returns:
            The action, with the probability that it had of being chosen.
        """
        share = checked_share(explore)
        self.check_explores(share)
        if not isinstance(case, Mapping):
            raise InputError(f"A case is a dict of its features, not a {type(case).__name__}. For tables, use predict.")
        if unit is None:
            check_seed_applies(seed)
        if not (isinstance(history, list | tuple) and all(isinstance(one, Mapping) for one in history)):
            raise InputError("history is a list of the unit's earlier cases, each a dict. For tables, use predict.")
        recommender = self.recommender
        if barring := Barring.of(bar, available_prefix, allowed_prefix):
            if barring not in self._barred_recommenders and len(self._barred_recommenders) >= _MOST_BARRINGS:
                self._barred_recommenders.clear()
            recommender = self._barred_recommenders.get(barring) or self.serving(Serving(barring=barring))
            self._barred_recommenders[barring] = recommender
        return recommender.decision_after(history, case, share, unit, seed)

    def probabilities(self, table: Any) -> np.ndarray:
        """The (n, k) probability that `predict` takes each of `actions`. A row left to current practice is all zero."""
        return self.recommender.probabilities(self.recommend_and_warn(self.recommender, table))

    def recommend_and_warn(
        self, recommender: Recommender, table: Any, *, intervals: bool = False, reasons: int | None = None
    ) -> Recommendations:
        cases = self.encoder.table_of(table.complete_cases().table if isinstance(table, Log) else table)
        with using_threads(None) if recommender.uses_threads or reasons else nullcontext():
            recommender = recommender.explaining(cases) if reasons else recommender
            recommender, raised = recommender.holding_limits([(0, cases)])
            found = recommender.recommend(cases, intervals=intervals)
            if reasons:
                found = replace(found, details=found.details | recommender.reasons(cases, found, reasons))
        unlike = UnlikeCases.of(found.x, self.encoder).notices(self.encoder)
        closing = recommender.closing_notices(found.counts)
        for notice in (*recommender.notices, *raised, *found.notices, *unlike, *closing):
            warnings.warn(notice.message, stacklevel=3)
        return found

    def details(self, rule: Rule, x: np.ndarray, scores: np.ndarray, *, intervals: bool) -> dict[str, np.ndarray]:
        """The columns that `predict` writes about each action, from that rule's scores."""
        return self.by_action("expected", scores) if rule.scores == "expected" else {}

    def by_action(self, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{name}:{label}": values[:, action] for action, label in enumerate(self.actions)}

    def check(self) -> None:
        self.recommender.check()
        ensure(not self.references or self.references.present.shape[1] == len(self.encoder.columns), "the references")


def _typed(labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    return (
        np.where(places == NO_ACTION, np.array(None), labels[places]) if np.any(places == NO_ACTION) else labels[places]
    )


def _explained_frame(found: Recommendations, labels: np.ndarray, cases: Any) -> Any:
    """The columns that the command adds, with the actions in the log's type, and a pandas frame's own index."""
    frame = pa.table(found.columns).to_pandas()
    for name, cells in found.columns.items():
        if name in (RUNNER_UP, *found.action_columns):
            frame[name] = _typed(labels, pc.index_in(cells, found.labels).fill_null(NO_ACTION).to_numpy())
    return frame.set_axis(cases.index) if is_frame_of("pandas", cases, "DataFrame") else frame
