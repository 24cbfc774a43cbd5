"""Fitting a policy that recommends an amount. It is that of the outcome model, among each case's usual amounts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.base import Learner
from logged_bandits.learners.block_scorer import BlockScorer
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.procedure import PolicyFit, PolicyProcedure
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.dose_logging import usual_amounts
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.dose_policy import DosePolicy, UsualAmounts
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.linear import Constant


@dataclass(frozen=True, eq=False, kw_only=True)
class DoseProcedure(PolicyProcedure):
    usual: UsualAmounts  # It rests on no outcome, so every block shares it.
    permitted: np.ndarray  # (n, k) what it leaves open to the rows in memory.

    @classmethod
    def of(cls, learner: Learner, constraints: Constraints, log: Log) -> Self:
        with stage("Finding the amounts that such cases get"):
            usual = usual_amounts(log, learner.models)
            permitted = usual.open_to(log.deciding.x)
        constraints.check_budget(log, permitted)
        return cls(
            learner=learner, chooses=False, constraints=constraints, cautious=False, usual=usual, permitted=permitted
        )

    def task(self, split: SplitLog) -> PolicyTask:
        task = super().task(split)
        sample = replace(task.sample, allowed=self.permitted)
        cases = task.priced_cases and task.priced_cases._replace(available=self.permitted)
        return replace(task, sample=sample, priced_cases=cases)

    def untailored(self, task: PolicyTask) -> tuple[int, Rule]:
        """By the model, since the few rows near each amount would choose by their noise."""
        values = np.average(task.as_rewards(task.outcome.out_of_fold), axis=0, weights=task.sample.weight)
        rule = task.rule(Constant(values))
        chosen = rule.best(np.tile(values, (len(task.sample), 1)), task.sample.permitted)
        return int(np.bincount(chosen, task.sample.weight).argmax()), rule

    def scorer(
        self, split: SplitLog, fit: PolicyFit, *, baseline: Baseline | None, groups: Subgroups | None
    ) -> BlockScorer:
        return replace(super().scorer(split, fit, baseline=baseline, groups=groups), usual=self.usual)

    def policy_of(self, log: Log, rule: Rule, **parts: Any) -> Policy:
        assert log.sample.doses is not None
        grid = log.sample.doses.grid
        return DosePolicy.of(
            log,
            rule,
            **parts,
            actions=grid.labels,
            label_type="float",
            available_columns=(None,) * len(grid),
            grid=grid,
            usual=self.usual,
            priced_units=np.zeros(len(grid)) + self.constraints.priced_units,
        )
