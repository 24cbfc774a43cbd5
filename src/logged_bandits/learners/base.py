"""What all learners share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.method import Method
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.sources.streaming import ReadLog

if TYPE_CHECKING:
    from logged_bandits.learners.constraints import Constraints
    from logged_bandits.learners.tree_limits import TreeLoads


class Learned(NamedTuple):
    rule: Rule
    settings: dict[str, Any]  # What the learner chose for itself, for the result.
    notices: Sequence[Notice] = ()
    loads: "TreeLoads | None" = None  # The limits that a tree was searched within.


@dataclass(kw_only=True)
class Learner(Method):
    """A method of learning a policy, in the style of scikit-learn.

    Every learner takes `effort`, `seed`, `outcome_model`, `propensity_model` and `threads`, as `learn_policy` does.
    To test the policy too, pass the learner to `learn_policy` as its `method`.
    """

    command = "learn"
    tried_by_auto: ClassVar[bool] = True
    # Whether `auto` tries it at normal effort against our outcome model, as it does against a user's own.
    rivals_our_model: ClassVar[bool] = True
    fewest_rows_in_auto: ClassVar[int] = 0  # Training rows. At normal effort, `auto` skips it with fewer.
    learns_to_defer: ClassVar[bool] = False  # Whether it finds its own cases to defer, where the task has a `caution`.
    refits: ClassVar[bool] = True  # Whether the tested policy may be replaced by one from all rows.

    policy_: Policy = field(init=False, repr=False, compare=False)

    @abstractmethod
    def learn(self, task: PolicyTask) -> Learned:
        """Fit and tune on the task's rows alone."""

    def learn_within(self, task: PolicyTask, constraints: "Constraints") -> Learned:
        """For limits that bind. By default the rule ignores them, and prices on its expected outcomes meet them."""
        return self.learn(task)

    def for_refit(self, settings: dict[str, Any]) -> Self:
        """The learner that fits all the rows, given the tested policy's settings. By default it tunes afresh."""
        return self

    def fit(self, log: ReadLog) -> Self:
        """Learn from every row, or from a sample of large files, and keep the untested policy as `policy_`."""
        with using_threads(self.threads):
            log = self._prepared(log)
            self.policy_ = log.space.fit_policy(log, self)
        return self

    def predict(self, table: Any) -> np.ndarray:
        """The (n,) recommended actions."""
        return self.policy_.predict(table)

    def probabilities(self, table: Any) -> np.ndarray:
        """The (n, k) probability of recommending each action."""
        return self.policy_.probabilities(table)
