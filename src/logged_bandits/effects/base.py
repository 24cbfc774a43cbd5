"""What all effect learners share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.effects.kernel_fitting import FittedKernel
from logged_bandits.effects.task import EffectTask, reference_action
from logged_bandits.logs.log import Log
from logged_bandits.methods.method import Method
from logged_bandits.methods.split_log import Procedure
from logged_bandits.nuisance.estimates import NuisanceFit
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.effect_model import EffectModel, Uncertainty
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.predictors.combined import Blend, Clipped
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.unpooled import Unpooled, WorseExtreme
from logged_bandits.regression.members import Member
from logged_bandits.sources.streaming import ReadLog


class FittedEffects(NamedTuple):
    member: Member  # Its (n, k) predictions are outcomes, or else outcomes up to a constant in each row.
    predicts_outcomes: bool
    settings: dict[str, Any]
    uncertainty: Uncertainty | None = None
    notices: Sequence[Notice] = ()
    extrapolated: Mapping[int, float] = {}  # By action, the share of cases for which its outcome is a guess.
    kernel: FittedKernel | None = None  # The Gaussian process's, from which a refit starts.

    def as_model(
        self,
        log: Log,
        reference: int,
        *,
        method: str,
        rows: np.ndarray,
        batch_hashes: LogHashes = None,
        common_effects: np.ndarray | None = None,
    ) -> EffectModel:
        """With (k,) `common_effects`, it recommends by those, and not by each case's own."""
        predictor = self.member.predictor
        scorer = WorseExtreme(predictor, log.sign) if isinstance(predictor, Unpooled) else predictor
        rule = Rule(scorer, log.rare_actions, "expected" if self.predicts_outcomes else "preference", log.sign)
        untailored = None
        if common_effects is not None:
            common: Predictor = Constant(common_effects)
            if self.extrapolated and isinstance(predictor, Unpooled):  # Extrapolated cases keep the worse guess.
                common = Blend((scorer, predictor.pooled), np.array([1.0, -1.0]), common_effects)
            untailored = Rule(common, log.rare_actions, sign=log.sign)
        return EffectModel.of(
            log,
            untailored or rule,
            of_each_case=untailored and rule,
            largest_effect=float(np.ptp(log.known_range)) if log.known_range else None,
            method=method,
            rows=rows,
            batch_hashes=batch_hashes,
            reference=log.actions[reference],
            uncertainty=self.uncertainty,
        )


@dataclass(kw_only=True)
class EffectLearner(Method):
    """A method of estimating each case's effect (CATE), in the style of scikit-learn.

    Every effect learner takes `reference`, `effort`, `seed`, `outcome_model`, `propensity_model` and `threads`, as
    `estimate_effects` does. To test the model too, pass the learner to `estimate_effects` as its `method`.
    """

    command = "effects"
    always_in_auto: ClassVar[bool] = False  # Or else only at thorough effort.
    trust_in_auto: ClassVar[float] = 2  # Its prior weight there is in proportion to this.
    most_cells_in_auto: ClassVar[float] = np.inf  # Rows times actions. With more, only `thorough` fits it.

    reference: object = None
    model_: EffectModel = field(init=False, repr=False, compare=False)

    @abstractmethod
    def learn(self, task: EffectTask) -> FittedEffects:
        """Fit and tune on the task's rows alone."""

    @classmethod
    def joins_auto(cls, task: EffectTask) -> bool:
        is_affordable = task.sample.available.size <= cls.most_cells_in_auto
        return task.models.effort == "thorough" or (cls.always_in_auto and is_affordable)

    def fit(self, log: ReadLog) -> Self:
        """Learn from every row, and keep the untested `EffectModel` as `model_`."""
        with using_threads(self.threads):
            log = self._prepared(log)
            reference = reference_action(log, self.reference)
            nuisances, _ = NuisanceFit.of(log, self.models, every_propensity=True)
            fitted = EffectProcedure(self).learn(EffectTask.of(log, nuisances, self.models, reference).complete_cases())
        self.model_ = fitted.as_model(log, reference, method=self.name, rows=np.arange(log.cases))
        return self

    def effect(self, table: Any) -> np.ndarray:
        """(n, k - 1): each other action's expected outcome minus the reference's."""
        return self.model_.effect(table)


@dataclass(frozen=True)
class EffectProcedure(Procedure[EffectTask, Any]):
    """Runs a learner on a task from which time and groups have been taken out, since its model cannot read them."""

    learner: EffectLearner

    def learn(self, task: EffectTask) -> FittedEffects:
        return _within_range(self.learner.learn(task.adjusted()), task)

    def relearn(self, task: EffectTask, tested: FittedEffects) -> FittedEffects:
        """It tunes again, since the best settings depend on the number of rows."""
        return self.learn(replace(task, tested_kernel=tested.kernel))


def _within_range(fitted: FittedEffects, task: EffectTask) -> FittedEffects:
    """A learner keeps to the range by itself only if it sees yes/no outcomes."""
    ends = task.range_of_means
    if ends is None or not fitted.predicts_outcomes or (task.sample.binary and task.adjusting_x is None):
        return fitted
    return fitted._replace(member=replace(fitted.member, predictor=_clipped(fitted.member.predictor, ends)))


def _clipped(predictor: Predictor, ends: tuple[float, float]) -> Predictor:
    if isinstance(predictor, Unpooled):
        return replace(predictor, pooled=_clipped(predictor.pooled, ends), separate=_clipped(predictor.separate, ends))
    return Clipped(predictor, *ends)
