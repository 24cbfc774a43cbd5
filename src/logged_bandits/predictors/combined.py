"""Predictors that are made of other predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logged_bandits.base.stored import ensure, stored
from logged_bandits.predictors.linear import Expansion
from logged_bandits.predictors.protocol import Predictor


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """intercepts + sum_j (weights_j f_j(x) + shared_weights_j f_j(x) @ shares), for members f_j."""

    members: tuple[Predictor, ...]
    weights: np.ndarray  # (members,)
    intercepts: np.ndarray  # (k,)
    shared_weights: np.ndarray | None = None  # (members,)
    shares: np.ndarray | None = None  # (k,) how a member's actions are averaged.

    def check(self) -> None:
        ensure(len(self.members) == len(self.weights), "a blend")

    def predict(self, x: np.ndarray) -> np.ndarray:
        total = np.tile(self.intercepts, (len(x), 1))
        for j, member in enumerate(self.members):
            predicted = member.predict(x)
            total += self.weights[j] * predicted
            if self.shared_weights is not None and self.shares is not None:
                total += self.shared_weights[j] * (predicted @ self.shares)[:, None]
        return total


def mean_of(predictors: Sequence[Predictor], outputs: int) -> Predictor:
    """Expansions in one basis become one, which spares computing the basis for each."""
    first = predictors[0]
    alike = [one for one in predictors if isinstance(one, Expansion) and one.basis is getattr(first, "basis", None)]
    if len(alike) < len(predictors):
        return Blend(tuple(predictors), np.full(len(predictors), 1 / len(predictors)), np.zeros(outputs))
    slopes = np.mean([one.slopes for one in alike], axis=0)
    return Expansion(alike[0].basis, slopes, np.mean([one.intercepts for one in alike], axis=0))


@stored("projected")
@dataclass(frozen=True, eq=False)
class Projected:
    """Linear combinations of another predictor's outputs."""

    inner: Predictor
    matrix: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.inner.predict(x) @ self.matrix


@stored("clipped")
@dataclass(frozen=True, eq=False)
class Clipped:
    inner: Predictor
    low: float
    high: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.inner.predict(x).clip(self.low, self.high)


@stored("inverse link")
@dataclass(frozen=True, eq=False)
class InverseLink:
    scorer: Predictor
    link: Literal["logit", "log"]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return inverse_link(self.link, self.scorer.predict(x))


def inverse_link(link: Literal["logit", "log"], score: np.ndarray) -> np.ndarray:
    """A mean between 0 and 1. Under the log link, 1 stands for the top of the outcomes, which no mean may pass."""
    return (1 + np.tanh(score / 2)) / 2 if link == "logit" else np.exp(score.clip(max=0))


@stored("side by side")
@dataclass(frozen=True, eq=False)
class SideBySide:
    """One predictor of a single column for each action."""

    columns: tuple[Predictor, ...]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([column.predict(x) for column in self.columns])


@stored("crossed")
@dataclass(frozen=True, eq=False)
class Crossed:
    """The X-learner's e t0 + (1 - e) t1, where e is an action's chance against the reference alone."""

    from_treated: Predictor
    from_controls: Predictor
    logits: Predictor
    reference: int

    def check(self) -> None:
        ensure(self.reference >= 0, "the reference")

    def predict(self, x: np.ndarray) -> np.ndarray:
        logits = self.logits.predict(x)
        share = (1 + np.tanh((logits - logits[:, [self.reference]]) / 2)) / 2
        return share * self.from_controls.predict(x) + (1 - share) * self.from_treated.predict(x)
