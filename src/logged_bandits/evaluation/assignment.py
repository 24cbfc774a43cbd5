"""What a policy gives some rows, in the one form that comparisons take."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.evidence import Evidence, PolicyTerms


class Assignment(NamedTuple):
    """What these two leave of a row goes to actions that the log does not know."""

    probabilities: np.ndarray  # (n, k)
    deferred: np.ndarray  # (n,) the probability of leaving the row to current practice.

    @classmethod
    def of_rule(cls, probabilities: np.ndarray) -> Self:
        """A learned rule's all-zero rows are left to current practice."""
        return cls(probabilities, np.where(probabilities.any(axis=1), 0.0, 1.0))

    @property
    def elsewhere(self) -> np.ndarray | None:
        rest = 1 - self.deferred - self.probabilities.sum(axis=1)
        return rest if rest.max(initial=0) > 1e-9 else None

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.probabilities[rows], self.deferred[rows])

    def terms(self, evidence: Evidence) -> PolicyTerms:
        return evidence.terms(self.probabilities, self.elsewhere, self.deferred)
