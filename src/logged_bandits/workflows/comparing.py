"""Setting up what `learn` and `evaluate` compare: the policies that a user gave, the baseline and the groups."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.doses.shift import Move, Shift
from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox
from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyPrefix, PolicyProbability
from logged_bandits.evaluation.policy_scoring import apply_policies
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.targets import applied, columns_to_read, prepared, unwrapped
from logged_bandits.policies.policy import Policy
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog, some_rows_of
from logged_bandits.tables.labels import key_of, position_of
from logged_bandits.tables.table import Table
from logged_bandits.workflows.opening import load

_NO_SHIFT = "A shift cannot be a baseline. Evaluate both policies against current practice."


class Prepared(NamedTuple):
    source: LogSource  # Without the columns that hold a policy among its features.
    policies: dict[str, Any]
    targets: dict[str, AppliedPolicy]  # The policies, on the rows in memory.
    baseline: Baseline | None
    baseline_rows: AppliedPolicy | None
    groups: Subgroups | None

    @property
    def new_rows(self) -> np.ndarray | None:
        """A mask of those in memory that can be evidence, if the baseline was learned from the others."""
        baseline = self.baseline_for(np.ones(self.source.log.cases, bool))
        return (
            self.baseline_rows.new_rows
            if self.baseline_rows and baseline and baseline.leaves_out_training_rows
            else None
        )

    def baseline_for(self, scored: np.ndarray) -> Baseline | None:
        """Given the mask of the rows in memory that will be scored."""
        if self.baseline is None or self.baseline_rows is None:
            return None
        return self.baseline.on_new_rows(self.baseline_rows, scored)


@dataclass(frozen=True)
class Compared:
    """As the user gave them."""

    policies: Mapping[str, Any]
    baseline: Baseline | None
    by: str | None
    costs: Iterable[object]  # Each is a number or a column.

    @classmethod
    def of(
        cls, log: AnyLog, policies: Mapping[str, Any], *, against: Any, by: str | None, costs: Iterable[Any] = ()
    ) -> Self:
        baseline = None if against is None else baseline_of(against, log)
        by = log.roles.space.context if by is None else by
        return cls({str(name): policy for name, policy in policies.items()}, baseline, by, costs)

    @property
    def needs_sample(self) -> bool:
        """A log's first rows show neither its groups nor whether a model was trained on it."""
        return self.by is not None or (self.baseline is not None and self.baseline.kind == "model")

    def columns(self, table: Table) -> list[object]:
        return [*self.costs, *columns_to_read(self._with_baseline, table), *([] if self.by is None else [self.by])]

    @property
    def label_columns(self) -> list[str]:
        """The columns that hold actions, unless some policy might read them as something else."""
        if not all(isinstance(policy, PolicyColumn | Always) for policy in self._with_baseline):
            return []
        return [policy.column for policy in self._with_baseline if isinstance(policy, PolicyColumn)]

    @property
    def _with_baseline(self) -> list[Any]:
        return [*self.policies.values(), *([self.baseline.policy] if self.baseline else [])]

    def prepared(self, source: LogSource) -> Prepared:
        policies = {name: prepared(name, policy, source.loaded) for name, policy in self.policies.items()}
        baseline = self.baseline
        against = baseline and prepared(baseline.name, baseline.policy, source.loaded)
        targets = apply_policies(policies, source.log)
        moves = {name: move for name, target in targets.items() if (move := Move.of(target))}
        policies, targets = policies | moves, targets | apply_policies(moves, source.log)
        baseline_rows = applied(baseline.name, against, source.log) if baseline else None
        if baseline_rows and Move.of(baseline_rows):
            raise InputError(f"The baseline only moves the logged doses. {_NO_SHIFT}")
        source = source.without_features([name for target in targets.values() for name in target.origin.held_in])
        # A black box's column rightly goes with the logged action, so drop the warnings about it as a feature.
        void = [name for target in targets.values() if isinstance(target, BlackBox) for name in target.origin.held_in]
        source = replace(source, log=source.log.saying_nothing_of(void))
        # A guideline sways the action, and may know the outcome.
        if baseline_rows and not source.log.roles.records_propensities:
            source = source.only_adjusting_for(baseline_rows.origin.held_in)
        elif baseline_rows:
            source = source.without_features(baseline_rows.origin.held_in)
        return Prepared(
            source=source,
            policies=policies,
            targets=targets,
            baseline=replace(baseline, policy=against) if baseline else None,
            baseline_rows=baseline_rows,
            groups=None if self.by is None else Subgroups.of(source.log, self.by),
        )


def baseline_of(given: Any, log: AnyLog) -> Baseline:
    policy = unwrapped(given)
    if isinstance(policy, Always):
        return Baseline(str(policy.label), "action", policy)
    if isinstance(policy, PolicyColumn):
        return Baseline(policy.column, "column", policy)
    if isinstance(policy, PolicyProbability):
        raise InputError("A black-box policy cannot be a baseline. Evaluate both policies against current practice.")
    if isinstance(policy, Shift):
        raise InputError(_NO_SHIFT)
    if isinstance(policy, PolicyPrefix):
        return Baseline(f"{policy.prefix}*", "column", policy)
    if isinstance(policy, Policy):
        return Baseline("the given model", "model", policy)
    if isinstance(policy, os.PathLike):
        return Baseline(os.fspath(policy), "model", load(policy))
    if callable(policy) or np.ndim(policy):
        return Baseline("the given policy", "other", policy)
    return _named(str(policy), log)


def _named(name: str, log: AnyLog) -> Baseline:
    table = some_rows_of(log)
    column = table.find(name)
    is_model = name.lower().endswith(".zip") or os.path.exists(Path(os.path.expanduser(name), "model.zip"))  # noqa: PTH110, PTH111
    if log.roles.space.reads_amounts and (column is not None or not is_model):
        return (
            Baseline(name, "action", Always(name))
            if column is None
            else Baseline(column, "column", PolicyColumn(column))
        )
    action = position_of(name, log.actions)
    known = set(map(key_of, log.actions))
    recommends = column is not None and not known.isdisjoint(map(key_of, table.labels(column).names))
    if action is not None and recommends and column != log.roles.action:
        raise InputError(
            f"--against {name!r} could mean the action or the column of that name. Rename the column or, in "
            "Python, give Always(label) or PolicyColumn(column)."
        )
    if action is not None:
        return Baseline(log.actions[action], "action", Always(log.actions[action]))
    if column is not None and not recommends and table.labels(column).names:
        raise InputError(
            f"--against {column!r} holds {quoted(table.labels(column).names, 3)}, and none of the actions "
            f"{quoted(log.actions)}. Name a column with an action for each row."
        )
    if column is not None:
        return Baseline(column, "column", PolicyColumn(column))
    if is_model:
        return Baseline(name, "model", load(name))
    raise InputError(
        f"--against {name!r} is not an action, a column or a model.zip. The actions are {quoted(log.actions)}, and "
        f"the columns {quoted(table.names, 20)}."
    )
