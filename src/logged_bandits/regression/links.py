"""Link functions for outcomes that pile up at an end of their range: yes/no ones, and spending that is mostly 0."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import logit

from logged_bandits.base.disclosure import blurred
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend, InverseLink, inverse_link
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.designs import Design
from logged_bandits.regression.joint_ridge import JointRidge, Penalties, product_sums

_LEAST_PILE = 0.1  # The share of rows at one end.
_STEPS = 4
_LONGEST_STEP = 2.0  # Newton's method overshoots where a rare outcome is common in a few rows.


@dataclass(frozen=True)
class Link:
    """Of the outcome on a scale from 0, at `origin`, to 1, at `origin + span`."""

    name: Literal["logit", "log"]
    origin: float
    span: float

    def fit(self, design: Design, sample: Sample) -> Predictor:
        """By iteratively reweighted least squares, in which the penalties are tuned as well."""
        outcome = (sample.outcome - self.origin) / self.span
        overall = np.average(outcome, weights=sample.weight).clip(1e-9, 1 - 1e-9)
        start = logit(overall) if self.name == "logit" else np.log(overall)
        score = np.full(len(sample), start)
        expanded, penalties = design.basis.expand(sample.x), Penalties.first(design)
        for step in range(_STEPS):
            mean = inverse_link(self.name, score)
            slope, precision = self._slope_and_precision(mean)
            # The ridge reads the total weight as the number of rows, so that must stay as it is.
            weight = sample.weight * precision / np.average(precision, weights=sample.weight)
            working = replace(sample, outcome=score + (outcome - mean) / slope, weight=weight)
            problem = JointRidge.of(product_sums(design, working, expanded))
            penalties = problem.tune(penalties, design.blocks, rounds=1 if step else 2)
            scorer = design.predictor(*problem.solve(penalties))
            fitted = (expanded @ scorer.slopes + scorer.intercepts)[sample.logged]
            score += (fitted - score).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return Blend((InverseLink(scorer, self.name),), np.array([self.span]), np.full(sample.n_actions, self.origin))

    def _slope_and_precision(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean's slope in the score, and its square over the variance: binomial, or Tweedie's mean^1.5."""
        if self.name == "logit":
            variance = (mean * (1 - mean)).clip(1e-12)
            return variance, variance
        return mean, np.sqrt(mean)


def link_for(sample: Sample) -> Link | None:
    """From the outcome's shape alone, so that its units and its sign do not matter."""
    outcome = sample.outcome
    low, high = outcome.min(), outcome.max()
    at_low, at_high = np.mean(outcome == low), np.mean(outcome == high)
    if np.all((outcome == low) | (outcome == high)):
        return Link("logit", low, high - low)
    if max(at_low, at_high) < _LEAST_PILE:
        return None
    pile, far_end = (low, high) if at_low >= at_high else (high, low)
    return Link("log", pile, blurred(np.array([far_end]), outcome, sample.group)[0] - pile)
