"""What every learner learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.core.log import Log
from logged_bandits.core.policy import Rule, allowed_actions
from logged_bandits.core.predictors import Predictor
from logged_bandits.core.sample import Effort, Sample
from logged_bandits.engine.progress import stage
from logged_bandits.evaluation.evidence import doubly_robust_scores
from logged_bandits.models.cross_fitting import Models
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.outcome import OutcomeFit


@dataclass(frozen=True, eq=False)
class Task:
    """Training rows. The outcome model is fitted on these rows alone, once, when a learner first needs it."""

    sample: Sample
    propensity: np.ndarray  # (n,) of the logged action.
    avoided: np.ndarray  # (k,) bool: actions too rare to take.
    sign: int
    models: Models
    reports: bool = True  # Whether the learner's diagnostics will be shown, and so are worth computing.
    audition: bool = False  # Whether the learner is one of many that `auto` tries, and so must be brief.

    @classmethod
    def of(cls, log: Log, logging: LoggingPolicy, models: Models) -> Self:
        return cls(log.sample, logging.propensity, log.rare_actions, log.sign, models)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, sample=self.sample.take(rows), propensity=self.propensity[rows])

    @property
    def budget(self) -> Effort:
        if not self.audition:
            return self.models.effort
        return "normal" if self.models.effort == "thorough" else "quick"

    @cached_property
    def outcome(self) -> OutcomeFit:
        with stage("Modelling the outcome"):
            return self.models.fit_outcome(self.sample)

    @cached_property
    def scores(self) -> np.ndarray:
        """(n, k) doubly robust rewards. Weights are capped: a little bias harms training less than one wild row."""
        cap = max(np.sqrt(len(self.sample)), 2 * self.sample.n_actions)
        return self.sign * doubly_robust_scores(
            self.sample, self.propensity.clip(min=1 / cap), self.outcome.out_of_fold
        )

    @property
    def allowed(self) -> np.ndarray:
        """(n, k) bool: the actions that a policy may take."""
        return allowed_actions(self.sample.available, self.avoided)

    def rule(self, scorer: Predictor) -> Rule:
        """The rule that takes the allowed action with the highest score."""
        return Rule(scorer, self.avoided)
