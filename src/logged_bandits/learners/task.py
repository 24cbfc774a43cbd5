"""What every learner learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.evaluation.evidence import doubly_robust_scores
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.rule import Rule, allowed_actions
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.outcome import OutcomeFit

_MOST_AVERAGED_CELLS = 60_000


@dataclass(frozen=True, eq=False)
class PolicyTask:
    """Training rows. The outcome model is fitted on these rows alone, once, when a learner first needs it."""

    sample: Sample  # With the features that the policy may read.
    owners: tuple[str, ...]  # The name of each of their encoded columns.
    all_features: np.ndarray | None  # If the policy may read only some.
    propensity: np.ndarray  # (n,) of the logged action.
    supported: np.ndarray  # (n, k) bool
    charges: np.ndarray | None  # (n, k) costs in the outcome's units, if the policy is to maximise the net.
    avoided: np.ndarray  # (k,) bool: actions too rare to take.
    sign: int
    models: NuisanceModels
    caution: float | None = None  # The gain under which to defer to current practice.
    reports: bool = True  # Whether the learner's diagnostics will be shown, and so are worth computing.
    is_candidate: bool = False  # Whether the learner is one of many that `auto` tries, and so must be brief.

    @classmethod
    def of(
        cls,
        log: Log,
        logging: LoggingPolicy,
        models: NuisanceModels,
        deciding: Log | None = None,
        charges: np.ndarray | None = None,
    ) -> Self:
        deciding = log if deciding is None else deciding
        everything = None if deciding is log else log.sample.x
        rows = logging.propensity, logging.supported, charges
        return cls(deciding.sample, deciding.encoder.owners, everything, *rows, log.rare_actions, log.sign, models)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            sample=self.sample.take(rows),
            all_features=None if self.all_features is None else self.all_features[rows],
            propensity=self.propensity[rows],
            supported=self.supported[rows],
            charges=None if self.charges is None else self.charges[rows],
        )

    def varied(self, **changes: Any) -> Self:
        """The same rows on other terms, without fitting the outcome model again."""
        other = replace(self, **changes)
        vars(other)["outcome"] = self.outcome
        return other

    @property
    def adjusting(self) -> Sample:
        """The rows with all their features."""
        return self.sample if self.all_features is None else replace(self.sample, x=self.all_features)

    @property
    def effort(self) -> Effort:
        if not self.is_candidate:
            return self.models.effort
        return "normal" if self.models.effort == "thorough" else "quick"

    @cached_property
    def outcome(self) -> OutcomeFit:
        with stage("Modelling the outcome"):
            return self.models.fit_outcome(self.adjusting)

    @cached_property
    def visible_outcome(self) -> OutcomeFit:
        """Expected outcomes given only what the policy may read: the full model's, averaged over the rest."""
        if self.all_features is None:
            return self.outcome
        n, k = self.sample.available.shape
        cells = np.random.default_rng(self.models.seed).permutation(n * k)[: max(n, _MOST_AVERAGED_CELLS)]
        rows, actions = np.divmod(np.sort(cells), k)
        cases = replace(
            self.sample.take(rows), action=actions, outcome=self.outcome.out_of_fold[rows, actions], binary=False
        )
        predictor = (
            replace(self.models, outcome_model=None)
            .fit_outcome(replace(cases, available=np.ones_like(cases.available)))
            .predictor
        )
        return OutcomeFit(predictor, predictor.predict(self.sample.x))

    @property
    def reward(self) -> np.ndarray:
        """(n,) the logged outcome, net of charges, with more being better."""
        return self.sign * self.sample.outcome - (0 if self.charges is None else self.charges[self.sample.logged])

    def as_rewards(self, outcomes: np.ndarray) -> np.ndarray:
        return self.sign * outcomes - (0 if self.charges is None else self.charges)

    @cached_property
    def scores(self) -> np.ndarray:
        """(n, k) doubly robust rewards. Weights are capped: a little bias harms training less than one wild row."""
        cap = max(np.sqrt(len(self.sample)), 2 * self.sample.n_actions)
        return self.as_rewards(
            doubly_robust_scores(self.sample, self.propensity.clip(min=1 / cap), self.outcome.out_of_fold)
        )

    @property
    def allowed(self) -> np.ndarray:
        """(n, k) bool: the actions that a policy may take."""
        return allowed_actions(self.sample.available, self.avoided)

    def rule(self, scorer: Predictor) -> Rule:
        """The rule that takes the allowed action with the highest score."""
        return Rule(scorer, self.avoided)
