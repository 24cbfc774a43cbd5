"""The products of two features that sway the action, for `Unshrinking` to balance.

Among many features, both models can miss an interaction or a U shape that has no slope to draw them to it. If it
drives the action and the outcome, it biases the estimate. The search reads no outcome, so a false find costs
only some precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.bases import AdditiveBasis
from logged_bandits.regression.members import SUBSAMPLE_ROWS
from logged_bandits.regression.unshrinking import PENALTY, action_terms, lines_of

_MOST_FEATURES = 100
_MOST_ACTIONS = 8


def beyond_lines(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """What a regression on these (n, m) terms, with the penalty of `Unshrinking`, leaves of the values."""
    terms, values = terms - terms.mean(axis=0), values - values.mean(axis=0)
    ridge = PENALTY * terms.shape[1] * np.eye(terms.shape[1])
    return values - terms @ np.linalg.solve(terms.T @ terms + ridge, terms.T @ values)


@dataclass(frozen=True, eq=False)
class LinesAndProducts:
    lines: AdditiveBasis
    pairs: np.ndarray  # (2, m) the terms of `lines` that each product multiplies.

    @classmethod
    def of(cls, training: Sample) -> Self:
        """With n rows there are a third of root n products, which cost a vanishing share of the precision."""
        lines, sample = lines_of(training), training.take(some_rows(len(training), SUBSAMPLE_ROWS))
        terms, choices = lines.expand(sample.x), action_terms(sample)[sample.action]
        choices = choices[:, np.argsort(-choices.var(axis=0), kind="stable")[:_MOST_ACTIONS]]
        # A feature's rank if it has one, since a skewed feature's products would rest on a few rows.
        factors = np.r_[np.flatnonzero(~np.isin(lines.straight, lines.curved)), len(lines.straight) : terms.shape[1]]
        strength = np.sum(((choices - choices.mean(axis=0)).T @ terms[:, factors]) ** 2, axis=0)
        factors = np.sort(factors[np.argsort(-strength, kind="stable")[:_MOST_FEATURES]])
        ranks, squares = terms[:, factors], terms[:, factors] ** 2
        evidence = sum(  # The squared score statistics of each product.
            ((ranks.T * left) @ ranks) ** 2 / ((squares.T * left**2) @ squares).clip(min=1e-12)
            for left in beyond_lines(choices, terms).T
        )
        pairs = np.array(np.triu_indices(len(factors)))
        best = np.argsort(-np.asarray(evidence)[*pairs], kind="stable")[: int(np.sqrt(len(sample)) / 3)]
        return cls(lines, factors[pairs[:, best]])

    def expand(self, x: np.ndarray) -> np.ndarray:
        terms = self.lines.expand(x)
        return np.hstack([terms, terms[:, self.pairs[0]] * terms[:, self.pairs[1]]])
