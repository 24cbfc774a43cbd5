"""Setting up what `learn` and `evaluate` compare: the policies that a user gave, the baseline and the groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox
from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.policy_scoring import apply_policies
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.targets import applied, columns_to_read, prepared
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.tables.table import Table
from logged_bandits.workflows.baselines import baseline_of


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

    @classmethod
    def of(cls, log: AnyLog, policies: Mapping[str, Any], *, against: Any, by: str | None) -> Self:
        baseline = None if against is None else baseline_of(against, log)
        return cls(
            {str(name): policy for name, policy in policies.items()},
            baseline,
            log.roles.space.context if by is None else by,
        )

    @property
    def needs_sample(self) -> bool:
        """A log's first rows show neither its groups nor whether a model was trained on it."""
        return self.by is not None or (self.baseline is not None and self.baseline.kind == "model")

    def columns(self, table: Table) -> list[str]:
        policies = [*self.policies.values(), *([self.baseline.policy] if self.baseline else [])]
        return [*columns_to_read(policies, table), *([] if self.by is None else [self.by])]

    def prepared(self, source: LogSource) -> Prepared:
        policies = {name: prepared(name, policy, source.loaded) for name, policy in self.policies.items()}
        baseline = self.baseline
        against = baseline and prepared(baseline.name, baseline.policy, source.loaded)
        targets = apply_policies(policies, source.log)
        baseline_rows = applied(baseline.name, against, source.log) if baseline else None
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
