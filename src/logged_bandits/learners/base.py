"""What all learners share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.learners.item_task import ItemTask
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.method import Method
from logged_bandits.nuisance.estimates import fit_nuisances
from logged_bandits.nuisance.item_fitting import fit_item_nuisances
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.sources.streaming import AnyLog


class Learned(NamedTuple):
    rule: Rule
    settings: dict[str, Any]  # What the learner chose for itself, for the result.
    notices: Sequence[Notice] = ()


class LearnedItems(NamedTuple):
    rule: ItemRule
    settings: dict[str, Any]
    notices: Sequence[Notice] = ()


@dataclass(kw_only=True)
class Learner(Method):
    """A method of learning a policy, in the style of scikit-learn.

    `fit` uses every row and gives no evidence; for that, pass the learner to `learn_policy` as `method`.
    """

    tried_by_auto: ClassVar[bool] = True
    # Whether `auto` tries it at normal effort against our outcome model, as it does against a user's own.
    rivals_our_model: ClassVar[bool] = True
    fewest_rows_in_auto: ClassVar[int] = 0  # Training rows. At normal effort, `auto` skips it with fewer.
    learns_to_defer: ClassVar[bool] = False  # Whether it finds its own cases to defer, where the task has a `caution`.
    takes_catalogues: ClassVar[bool] = False
    refits: ClassVar[bool] = True  # Whether the tested policy may be replaced by one from all rows.

    policy_: Policy = field(init=False, repr=False, compare=False)

    @abstractmethod
    def learn(self, task: PolicyTask) -> Learned:
        """Fit and tune on the task's rows alone."""

    def learn_items(self, task: ItemTask) -> LearnedItems:
        """`learn` for a catalogue, where `takes_catalogues` is set."""
        raise NotImplementedError

    def for_refit(self, settings: dict[str, Any]) -> Self:
        """The learner that fits all the rows, given the tested policy's settings. By default it tunes afresh."""
        return self

    def fit(self, log: AnyLog) -> Self:
        models = self.models
        with using_threads(self.threads):
            log = self._prepared(log)
            if log.items:
                task = ItemTask.of(log, fit_item_nuisances(log, models)[0], models)
                ranking = self.learn_items(task.complete_cases()).rule
                self.policy_ = task.space.policy(log, ranking, method=self.name, rows=np.arange(log.cases))
                return self
            nuisances, _ = fit_nuisances(log, models)
            rule = self.learn(PolicyTask.of(log, nuisances, models).complete_cases()).rule
        self.policy_ = Policy.of(log, rule, method=self.name, rows=np.arange(log.cases))
        return self

    def predict(self, table: Any) -> np.ndarray:
        return self.policy_.predict(table)

    def probabilities(self, table: Any) -> np.ndarray:
        return self.policy_.probabilities(table)
