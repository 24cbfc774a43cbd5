"""The action with the best predicted outcome."""

from dataclasses import dataclass

from logged_bandits.learners.base import Learned, LearnedItems, Learner
from logged_bandits.learners.item_task import ItemTask
from logged_bandits.learners.task import PolicyTask
from logged_bandits.policies.rule import Rule


@dataclass(kw_only=True)
class OutcomePolicy(Learner):
    """Model every action's outcome, and take the best."""

    name = "outcome"
    takes_catalogues = True

    def learn(self, task: PolicyTask) -> Learned:
        return Learned(Rule(task.visible_outcome.predictor, task.avoided, "expected", task.sign), {})

    def learn_items(self, task: ItemTask) -> LearnedItems:
        return LearnedItems(task.outcome_rule, {})
