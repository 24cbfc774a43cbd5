"""A policy on encoded features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored
from logged_bandits.policies.chooser import Chooser
from logged_bandits.policies.limits import Prices
from logged_bandits.policies.recommender import Serving
from logged_bandits.policies.regions import Gap
from logged_bandits.predictors.decision_tree import DecisionTree, leaves
from logged_bandits.predictors.protocol import Predictor

if TYPE_CHECKING:
    from logged_bandits.policies.policy import Policy


def allowed_actions(available: np.ndarray, avoided: np.ndarray) -> np.ndarray:
    allowed = available & ~avoided
    return np.where(allowed.any(axis=1, keepdims=True), allowed, available)


class Guard(Protocol):
    def defers(self, x: np.ndarray, chosen: np.ndarray, available: np.ndarray) -> np.ndarray:
        """(n,) bool: where to leave the case to current practice."""


@stored("caution")
@dataclass(frozen=True, eq=False)
class Caution:
    """Defers where the log is thin for the chosen action, or its predicted gain over practice is within the margin."""

    outcomes: Predictor
    logits: Predictor  # Of the logging policy.
    least_propensity: float
    gaps: tuple[Gap, ...]
    margin: float
    sign: int

    def check(self) -> None:
        ensure(self.sign in (1, -1) and 0 <= self.least_propensity <= 1, "the caution")

    def propensities(self, x: np.ndarray, available: np.ndarray) -> np.ndarray:
        return softmax(self.logits.predict(x), available)

    def supports(self, x: np.ndarray, available: np.ndarray) -> np.ndarray:
        supported = self.propensities(x, available) >= self.least_propensity
        for gap in self.gaps:
            supported[gap.covers(x), gap.action] = False
        return supported

    def defers(self, x: np.ndarray, chosen: np.ndarray, available: np.ndarray) -> np.ndarray:
        rows = np.arange(len(x))
        rewards = self.sign * self.outcomes.predict(x)
        gain = rewards[rows, chosen] - np.sum(self.propensities(x, available) * rewards, axis=1)
        return ~self.supports(x, available)[rows, chosen] | (gain <= self.margin)


@stored("rule")
@dataclass(frozen=True, eq=False)
class Rule:
    """Take the available action with the best score."""

    scorer: Predictor
    avoided: np.ndarray  # (k,) bool: too rare in the log, so taken only where nothing else is available.
    scores: Literal["preference", "expected"] = "preference"
    sign: int = 1  # -1 if the lowest score is the best.
    prices: Prices | None = None
    guard: Guard | None = None

    def check(self) -> None:
        ensure(self.sign in (1, -1) and self.avoided.dtype == bool, "the rule")
        ensure(not self.prices or self.prices.per_action.shape == self.avoided.shape, "the prices")
        if isinstance(self.scorer, DecisionTree):
            defers = any(action == len(self.avoided) for _, action in leaves(self.scorer.root))
            agree = not isinstance(self.guard, DecisionTree) or self.guard.root == self.scorer.root
            ensure(agree and (isinstance(self.guard, DecisionTree) or not defers), "a leaf of the tree")

    def recommender(self, policy: "Policy", serving: Serving) -> Chooser:
        return Chooser.of(policy, self, serving)

    @property
    def meets_limits(self) -> bool:
        return bool(self.prices and self.prices.meets_limits)

    @property
    def mixes_actions(self) -> bool:
        return bool(self.prices and self.prices.temperature)

    def choose(self, x: np.ndarray, available: np.ndarray) -> np.ndarray:
        """The best-scoring action, before prices and the guard."""
        return self.best(self.scorer.predict(x), available)

    def best(self, scores: np.ndarray, available: np.ndarray) -> np.ndarray:
        return self.rewards(scores, available).argmax(axis=1)

    def rewards(self, scores: np.ndarray, available: np.ndarray) -> np.ndarray:
        return np.where(allowed_actions(available, self.avoided), self.sign * scores, -np.inf)

    def net_rewards(self, scores: np.ndarray, available: np.ndarray, costs: np.ndarray) -> np.ndarray:
        rewards = self.rewards(scores, available)
        return self.prices.taken_off(rewards, costs) if self.prices else rewards

    def distribution(
        self, x: np.ndarray, available: np.ndarray, costs: np.ndarray, scores: np.ndarray | None = None
    ) -> np.ndarray:
        """(n, k) probabilities. A row that is left to current practice is all zero."""
        rewards = self.net_rewards(self.scorer.predict(x) if scores is None else scores, available, costs)
        if self.prices and self.prices.temperature:
            return self.prices.distribution(rewards)
        chosen = rewards.argmax(axis=1)
        if self.guard and len(x):
            chosen[self.guard.defers(x, chosen, available)] = -1
        return (chosen[:, None] == np.arange(rewards.shape[1])).astype(float)
