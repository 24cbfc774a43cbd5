"""Choosing and fitting a policy within the user's constraints, from some rows of a log."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.behaviour import Behaviour, probabilities_on
from logged_bandits.learners.block_scorer import BlockModels, BlockScorer
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.held_out import HeldOutScorer
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.selection import CONSTANT, Candidate, Choice, choose, choose_again
from logged_bandits.learners.task import PolicyTask, errors_ahead
from logged_bandits.logs.census import FEWEST_CLUSTERS
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import Procedure, SplitFit, SplitLog
from logged_bandits.nuisance.outcomes_for_evidence import EvidenceOutcomes
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.policies.chooser import Chooser
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.policies.training_rows import LogHashes

_NEW_ROWS_ALONE = Notice(
    "behaviour_changed",
    "What works has changed since the rows that the baseline was learned from, so the policy was learned from "
    "the newer rows alone.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPolicy:
    choice: Choice
    learned: Learned
    best_action: int
    untailored: Rule  # The best single action, within the same limits.

    @property
    def method(self) -> str:
        return self.choice.learner.name if self.choice.learner else CONSTANT

    @property
    def candidates(self) -> list[Candidate]:
        return self.choice.candidates

    @property
    def notices(self) -> list[Notice]:
        return [*self.choice.notices, *self.learned.notices]


PolicyFit = SplitFit[PolicyTask, FittedPolicy]


class LearningProcedure(Procedure[Any, Any], Protocol):
    """All that turns training rows into a policy of some action space. No field has seen an outcome.

    What it fits has a `method`, `candidates`, `notices`, and what was `learned`.
    """

    def task(self, split: SplitLog, is_new: np.ndarray | None) -> Any:
        """The task of all the rows in memory. `is_new` marks those that a baseline was not learned from."""

    def scorer(
        self, split: SplitLog, fit: Any, *, baseline: Baseline | None, groups: Subgroups | None
    ) -> HeldOutScorer: ...

    def behaviour(self, fit: Any, whole: Any, log: Log, groups: Subgroups | None) -> Behaviour: ...

    def saved_policy(self, fit: Any, log: Log, batch_hashes: LogHashes) -> Policy: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyProcedure(LearningProcedure):
    """The procedure that learns a `Rule`."""

    learner: Learner
    chooses: bool  # Whether other methods may replace the learner.
    constraints: Constraints
    cautious: bool

    @classmethod
    def of(cls, log: Log, options: LearningOptions) -> Self:
        constraints = Constraints.of(log, options)
        if options.cautious and log.baseline_columns and not options.learner.learns_to_defer:
            raise InputError(
                f"--cautious with --against {quoted(log.baseline_columns)} needs --method tree, or that column in "
                "--features or --ignore. Choose one."
            )
        return cls(learner=options.learner, chooses=options.chooses, constraints=constraints, cautious=options.cautious)

    def task(self, split: SplitLog, is_new: np.ndarray | None) -> PolicyTask:
        log, nuisances, constraints = split.log, split.modelled.nuisances, self.constraints
        task = PolicyTask.of(log, nuisances, self.learner.models)
        task = replace(task, costs=constraints.priced_costs(log), price_of_cost=constraints.limits.per_cost)
        task = task.with_other_outcomes(log, nuisances, [limit.column for limit in constraints.priced_outcomes])
        # Prices from the first fifth alone would let a block overspend, and so gain more than the saved policy can.
        priced_on_all = split.rows.test == "forward" and (constraints.sources or constraints.bind)
        return replace(task, priced_cases=task.cases if priced_on_all else None, is_new=is_new)

    def narrowed(self, task: PolicyTask) -> PolicyTask:
        """If behaviour has changed since the baseline was learned, its old rows would only teach that policy again.

        So the new rows are kept alone, if on them their own model clearly decides better than a model of all the rows.
        """
        is_new = task.is_new
        if is_new is None or is_new.all() or len(np.unique(task.sample.group[is_new])) < FEWEST_CLUSTERS:
            return task
        new = replace(task.take(is_new), leaves_out_old_rows=True)
        if len(np.unique(new.sample.action)) < len(np.unique(task.sample.action)):
            return task
        own, pooled = (
            np.where(new.allowed, new.as_rewards(outcomes), -np.inf).argmax(axis=1)
            for outcomes in (new.outcome.out_of_fold, task.visible_outcome.out_of_fold[is_new])
        )
        return (new if errors_ahead(new.sample, new.scores, own, pooled) > CRITICAL_Z else task).varied()

    def learn(self, task: PolicyTask) -> FittedPolicy:
        if not task.reports:  # An early block of a forward test.
            task = task.varied(is_brief=True)
        if self._compares_methods:
            return self._fitted(choose(task), task)
        return self._fitted(Choice(self.learner, [Candidate(method=self.learner.name, validation_value=None)]), task)

    def relearn(self, task: PolicyTask, tested: FittedPolicy) -> FittedPolicy:
        """Fit on all the rows, with the settings that were tested."""
        task = replace(task, reports=False)
        choice = choose_again(task, tested.choice) if self._compares_methods else tested.choice
        if choice.learner is not None:
            if not choice.learner.refits:
                return tested
            choice = replace(choice, learner=choice.learner.for_refit(tested.learned.settings))
        return self._fitted(choice, task)

    def scorer(
        self, split: SplitLog, fit: PolicyFit, *, baseline: Baseline | None, groups: Subgroups | None
    ) -> BlockScorer:
        outcomes = EvidenceOutcomes.of(split.log, self.learner.models)
        return BlockScorer(
            holdouts=[block.holdout for block in fit.blocks],
            blocks=[BlockModels.of(block, outcomes) for block in fit.blocks],
            constraints=self.constraints,
            baseline=baseline,
            groups=groups,
        )

    def behaviour(self, fit: PolicyFit, whole: PolicyTask, log: Log, groups: Subgroups | None) -> Behaviour:
        saved, tested = probabilities_on(whole, fit)
        agreement = None if tested is None else float(np.mean(1 - np.abs(saved - tested).max(axis=1)))
        deferred = np.average(1 - saved.sum(axis=1), weights=whole.sample.weight)
        return Behaviour.of(
            lambda rows: whole.sample.weight[rows] @ saved[rows],
            log,
            groups,
            best_action=log.actions[fit.saved.best_action],
            deferred_share=float(deferred) if fit.saved.learned.rule.guard else None,
            refit_agreement=agreement,
        )

    def saved_policy(self, fit: PolicyFit, log: Log, batch_hashes: LogHashes) -> Policy:
        rule = fit.saved.learned.rule
        limits = self.constraints.limits
        costs = self.constraints.sources if limits.budget is not None or (rule.prices and rule.prices.per_cost) else ()
        columns = tuple(
            Feature.fit(log.table, name, "number", log.sample.group)
            for name in dict.fromkeys(costs)
            if isinstance(name, str)
        )
        budget = None if limits.budget is None else float(limits.budget)
        policy = self.policy_of(
            log,
            rule,
            method=fit.saved.method,
            rows=fit.saved_rows,
            batch_hashes=batch_hashes,
            costs=costs,
            cost_columns=columns,
            limits=Limits(budget, limits.capacities) if limits.bind else None,
        )
        if not limits.bind or self.constraints.priced_outcomes:  # The model keeps no prediction of those.
            return policy
        return replace(policy, limited_exploration=cast(Chooser, policy.recommender).exploring_within_limits(log))

    def policy_of(self, log: Log, rule: Rule, **parts: Any) -> Policy:
        return Policy.of(log, rule, **parts)

    def untailored(self, task: PolicyTask) -> tuple[int, Rule]:
        return task.best_single_action

    @property
    def _compares_methods(self) -> bool:
        """Only expected outcomes can be weighed against costs, so with them there is nothing to choose."""
        return self.chooses and not self.constraints.set_prices

    def _fitted(self, choice: Choice, task: PolicyTask) -> FittedPolicy:
        best_action, untailored = self.untailored(task)
        learned = self._fit(choice.learner, task)
        if task.leaves_out_old_rows:
            learned = learned._replace(notices=[*learned.notices, _NEW_ROWS_ALONE])
        if self.constraints.bind:
            untailored, _ = self.constraints.priced(untailored, task, tailored=False)
        return FittedPolicy(choice=choice, learned=learned, best_action=best_action, untailored=untailored)

    def _fit(self, learner: Learner | None, task: PolicyTask) -> Learned:
        if self.cautious:
            task = with_caution(task)
        if learner is None:
            learned = Learned(task.best_single_action[1], {})
        else:
            learned = learner.learn_within(task, self.constraints) if self.constraints.bind else learner.learn(task)
        rule = learned.rule
        if rule.scores == "expected" and self.constraints.set_prices:
            rule, notices = self.constraints.priced(rule, task)
            learned = learned._replace(notices=[*learned.notices, *notices])
        return learned._replace(rule=_guarded(rule, task) if self.cautious else rule)


def with_caution(task: PolicyTask) -> PolicyTask:
    """The task with a margin: one standard error of an action's mean outcome, were the rows shared evenly."""
    sample = task.adjusting
    noise = np.std(sample.outcome - task.outcome.out_of_fold[sample.logged])
    return task.varied(caution=float(noise * np.sqrt(sample.n_actions / len(np.unique(sample.group)))))


def _guarded(rule: Rule, task: PolicyTask) -> Rule:
    if rule.guard is not None:
        return rule  # A tree has leaves that defer.
    assert task.caution is not None
    sample = task.sample
    caution = Caution(
        outcomes=task.visible_outcome.predictor,
        logits=task.models.fit_propensity(sample.without_rare_actions()),
        least_propensity=2 * propensity_floor(sample.n_actions),
        gaps=tuple(task.gaps),
        margin=task.caution,
        sign=task.sign,
    )
    return replace(rule, guard=caution)
