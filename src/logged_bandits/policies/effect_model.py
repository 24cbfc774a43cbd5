"""A fitted model of each case's effects. As a policy, it tailors the action only if that was shown to matter."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.stored import ensure, stored
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.gaussian_process import GaussianProcess
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.unpooled import WorseExtreme


@stored("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A Gaussian process's posterior variance, plus how far other models, and subgroups, stray from the estimate."""

    process: GaussianProcess
    rivals: tuple[Predictor, ...] = ()
    least_variance: np.ndarray | None = None  # (k,) of each action's effect.
    misfits: tuple[Predictor, ...] = ()  # Each gives the mean error of the effects in a case's subgroup.

    def check(self) -> None:
        least = self.least_variance
        ensure(least is None or least.shape == self.process.centres.shape, "the least variances of the effects")

    def margin(self, x: np.ndarray, effects: np.ndarray, reference: int) -> np.ndarray:
        variance = self.process.effect_variance(x, reference)
        if self.least_variance is not None:
            variance = np.maximum(variance, self.least_variance)
        for rival in self.rivals:
            outcomes = rival.predict(x)
            variance += (outcomes - outcomes[:, [reference]] - effects) ** 2 / len(self.rivals)
        for misfit in self.misfits:  # Twice, since the errors vary within a subgroup by about as much as their mean.
            variance += 2 * misfit.predict(x) ** 2 / len(self.misfits)
        return CRITICAL_Z * np.sqrt(variance)


@stored("effect model")
@dataclass(frozen=True, eq=False, repr=False)
class EffectModel(Policy):
    """A `Policy` that also has `effect`, `effect_interval` and `reference`."""

    reference: str
    uncertainty: Uncertainty | None
    of_each_case: Rule | None = field(default=None, kw_only=True)  # Gives the effects, if `rule` does not go by them.
    largest_effect: float | None = field(default=None, kw_only=True)  # The width of the outcome's range, if it has one.

    def effect(self, table: Any) -> np.ndarray:
        """(n, k - 1): each other action's expected outcome minus the reference's, in the order of `actions`."""
        return self._columns(self.recommend_and_warn(self.recommender, table).details, "effect")

    def effect_interval(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of credible intervals for `effect`."""
        if self.uncertainty is None:
            raise InputError(f"The {self.method!r} method has no per-case intervals. Use 'auto' or 'gp'.")
        details = self.recommend_and_warn(self.recommender, table, intervals=True).details
        return self._columns(details, "effect_low"), self._columns(details, "effect_high")

    def details(self, rule: Rule, x: np.ndarray, scores: np.ndarray, *, intervals: bool) -> dict[str, np.ndarray]:
        if self.of_each_case:
            rule = self.of_each_case
            scores = rule.scorer.predict(x) if len(x) else scores
        reference = self.actions.index(self.reference)
        extremes: tuple[np.ndarray, ...] = ()
        if isinstance(rule.scorer, WorseExtreme) and len(x):
            extremes = rule.scorer.unpooled.extremes(x)
            scores = rule.scorer.unpooled.between(*extremes)
        kinds = {"effect": scores - scores[:, [reference]]}
        if self.uncertainty and intervals:
            margin = self.uncertainty.margin(x, kinds["effect"], reference) if len(x) else 0
            if extremes:  # The interval holds the effects of both, each with its margin.
                gaps = [np.abs(one - one[:, [reference]] - kinds["effect"]) for one in extremes]
                margin = margin + np.maximum(*gaps)
            kinds |= {"effect_low": kinds["effect"] - margin, "effect_high": kinds["effect"] + margin}
        if largest := self.largest_effect:
            kinds = {kind: values.clip(-largest, largest) for kind, values in kinds.items()}
        columns = {
            f"{kind}:{label}": values[:, action]
            for action, label in enumerate(self.actions)
            for kind, values in kinds.items()
            if action != reference
        }
        return super().details(rule, x, scores, intervals=intervals) | columns

    def _columns(self, details: dict[str, np.ndarray], kind: str) -> np.ndarray:
        return np.column_stack([details[f"{kind}:{label}"] for label in self.actions if label != self.reference])
