"""What all effect learners share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.effects.reference import reference_action
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog, in_memory
from logged_bandits.methods.method import Method
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.effect_model import EffectModel, Uncertainty
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.sketch import BatchHashes
from logged_bandits.regression.members import Member


class FittedEffects(NamedTuple):
    member: Member  # Its (n, k) predictions are outcomes, or else outcomes up to a constant in each row.
    predicts_outcomes: bool
    settings: dict[str, Any]
    uncertainty: Uncertainty | None = None
    notices: Sequence[Notice] = ()

    def as_model(
        self,
        log: Log,
        reference: int,
        *,
        method: str,
        rows: np.ndarray,
        batch_hashes: tuple[BatchHashes, ...] | None = None,
    ) -> EffectModel:
        rule = Rule(
            self.member.predictor, log.rare_actions, "expected" if self.predicts_outcomes else "preference", log.sign
        )
        return EffectModel.of(
            log,
            rule,
            method=method,
            rows=rows,
            batch_hashes=batch_hashes,
            reference=log.actions[reference],
            uncertainty=self.uncertainty,
        )


@dataclass(kw_only=True)
class EffectLearner(Method):
    """A method of estimating each case's effects, in the style of scikit-learn.

    `fit` uses every row and gives no evidence; for that, pass the learner to `estimate_effects` as `method`.
    """

    reference: object = None
    model_: EffectModel = field(init=False, repr=False, compare=False)

    @abstractmethod
    def learn(self, task: EffectTask) -> FittedEffects:
        """Fit and tune on the task's rows alone."""

    def fit(self, log: AnyLog) -> Self:
        with using_threads(self.threads):
            log = in_memory(log, self.seed)
            reference, models = reference_action(log, self.reference), self.models
            propensities = LoggingPolicy.of(log, models).every_propensity(log, models)
            fitted = self.learn(EffectTask(log.sample, propensities, reference, models))
        self.model_ = fitted.as_model(log, reference, method=self.name, rows=np.arange(len(log)))
        return self

    def effect(self, table: Any) -> np.ndarray:
        return self.model_.effect(table)
