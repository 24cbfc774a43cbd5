"""The action with the best predicted outcome."""

from dataclasses import dataclass

from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.task import PolicyTask
from logged_bandits.policies.rule import Rule


@dataclass(kw_only=True)
class OutcomePolicy(Learner):
    """Model every action's outcome, and take the best."""

    name = "outcome"

    def learn(self, task: PolicyTask) -> Learned:
        return Learned(Rule(task.visible_outcome.predictor, task.avoided, "expected", task.sign), {})
