"""Learning a policy within the user's limits, from some rows of a log."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.caution import guarded, with_caution
from logged_bandits.learners.constant import best_single_action
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.selection import Candidate, Choice, choose
from logged_bandits.learners.task import PolicyTask
from logged_bandits.learners.tree import TreePolicy
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.regions import Gap
from logged_bandits.policies.rule import Rule


class Fitted(NamedTuple):
    choice: Choice
    task: PolicyTask  # The training rows.
    tested: Learned
    saved: Learned
    best_action: int
    untailored: Rule


@dataclass(frozen=True, eq=False)
class PolicyProcedure:
    """What the user asked of the policy."""

    learner: Learner
    chooses: bool  # Whether other methods may replace the learner.
    constraints: Constraints
    cautious: bool
    refit: bool

    def check(self, *, restricted: bool) -> None:
        """`restricted` says that the policy may read only some features."""
        limits = self.constraints.limits
        if limits.bind and not isinstance(self.learner, OutcomePolicy):
            raise InputError(
                f"--method {self.learner.name} cannot honour {'--capacity' if limits.budget is None else '--budget'}, "
                "which needs expected outcomes. Use auto or outcome."
            )
        if self.cautious and limits.bind:
            raise InputError(
                "--cautious cannot honour --budget or --capacity: current practice need not keep to them. "
                "Leave one out."
            )
        if (
            self.cautious
            and (restricted or self.constraints.outcome_worth)
            and not isinstance(self.learner, TreePolicy)
        ):
            raise InputError(
                "--cautious with --decide-on or --outcome-worth needs --method tree. Use that, or leave one out."
            )

    def fit(self, whole: PolicyTask, training: np.ndarray, costs: np.ndarray, gaps: list[Gap]) -> Fitted:
        """`training` masks the rows of `whole` that may choose and fit the policy that is tested."""
        task, constraints, seed = whole.take(training), self.constraints, whole.models.seed
        # Only expected outcomes can be weighed against costs, so with them there is nothing to choose.
        if self.chooses and not (constraints.limits.bind or constraints.outcome_worth):
            choice = choose(task)
        else:
            choice = Choice(self.learner, [Candidate(method=self.learner.name, validation_value=None)])
        best_action, constant = best_single_action(task)

        def learn(winner: Learner | None, task: PolicyTask, costs: np.ndarray) -> Learned:
            task = with_caution(task) if self.cautious else task
            learned = winner.learn(task) if winner else Learned(constant, {})
            rule = learned.rule
            if rule.scores == "expected":
                rule = constraints.applied(rule, task.sample, costs, seed)
            return learned._replace(rule=guarded(rule, task, gaps) if self.cautious else rule)

        with stage("Learning the policy"):
            tested = saved = learn(choice.learner, task, costs[training])
        if self.refit and choice.learner and not isinstance(choice.learner, TreePolicy):
            with stage("Refitting on all rows"):
                chosen = {"strength": tested.settings["lambda"]} if "lambda" in tested.settings else {}
                saved = learn(replace(choice.learner, **chosen), replace(whole, reports=False), costs)
        if constraints.limits.bind:
            constant = constraints.applied(constant, task.sample, costs[training], seed, net_already=True)
        return Fitted(choice, task, tested, saved, best_action, constant)
