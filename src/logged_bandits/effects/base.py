"""What all effect learners share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.core.effect_model import EffectModel, Uncertainty
from logged_bandits.core.errors import Notice
from logged_bandits.core.log import Log
from logged_bandits.core.rule import Rule
from logged_bandits.core.sketch import Trace
from logged_bandits.effects.reference import reference_action
from logged_bandits.effects.study import Study
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.streaming import AnyLog, in_memory
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.members import Member
from logged_bandits.models.method import Method


class FittedEffects(NamedTuple):
    member: Member  # Its (n, k) predictions are outcomes, or else outcomes up to a constant in each row.
    predicts_outcomes: bool
    settings: dict[str, Any]
    uncertainty: Uncertainty | None = None
    notices: Sequence[Notice] = ()

    def as_model(
        self, log: Log, reference: int, *, method: str, rows: np.ndarray, traces: tuple[Trace, ...] | None = None
    ) -> EffectModel:
        rule = Rule(
            self.member.predictor, log.rare_actions, "expected" if self.predicts_outcomes else "preference", log.sign
        )
        return EffectModel.of(
            log,
            rule,
            method=method,
            rows=rows,
            traces=traces,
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
    def learn(self, study: Study) -> FittedEffects:
        """Fit and tune on the study's rows alone."""

    def fit(self, log: AnyLog) -> Self:
        with using_threads(self.threads):
            log = in_memory(log, self.seed)
            reference, models = reference_action(log, self.reference), self.models
            propensities = LoggingPolicy.of(log, models).every_propensity(log, models)
            fitted = self.learn(Study(log.sample, propensities, reference, models))
        self.model_ = fitted.as_model(log, reference, method=self.name, rows=np.arange(len(log)))
        return self

    def effect(self, table: Any) -> np.ndarray:
        return self.model_.effect(table)
