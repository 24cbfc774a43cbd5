"""What all learners share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logged_bandits.core.errors import InputError, Notice, quoted
from logged_bandits.core.log import Log
from logged_bandits.core.policy import Policy, Rule
from logged_bandits.core.sample import Effort
from logged_bandits.engine.parallel import using_threads
from logged_bandits.learners.task import Task
from logged_bandits.models.cross_fitting import Models
from logged_bandits.models.logging_policy import LoggingPolicy


class Learned(NamedTuple):
    rule: Rule
    settings: dict[str, Any]  # What the learner chose for itself, for the result.
    notices: Sequence[Notice] = ()


@dataclass(kw_only=True)
class Learner(ABC):
    """A method of learning a policy, in the style of scikit-learn.

    `fit` uses every row and gives no evidence; for that, pass the learner to `learn_policy` as `method`.
    """

    name: ClassVar[str]

    effort: Effort = "normal"
    seed: int = 0
    outcome_model: Any = None
    propensity_model: Any = None
    policy_: Policy | None = field(default=None, init=False, repr=False, compare=False)

    @abstractmethod
    def learn(self, task: Task) -> Learned:
        """Fit and tune on the task's rows alone."""

    def fit(self, log: Log) -> Self:
        models = Models(self.effort, self.seed, self.outcome_model, self.propensity_model)
        with using_threads(None):
            rule = self.learn(Task.of(log, LoggingPolicy.of(log, models), models)).rule
        self.policy_ = Policy.of(log, rule, method=self.name, rows=np.arange(len(log)))
        return self

    def predict(self, table: Any) -> np.ndarray:
        return self._fitted().predict(table)

    def probabilities(self, table: Any) -> np.ndarray:
        return self._fitted().probabilities(table)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no {quoted(unknown)}. It has {quoted(self.get_params(), 20)}.")
        vars(self).update(params)
        return self

    def _fitted(self) -> Policy:
        if self.policy_ is None:
            raise InputError(f"This {type(self).__name__} has no policy yet. Call fit(log) first.")
        return self.policy_
