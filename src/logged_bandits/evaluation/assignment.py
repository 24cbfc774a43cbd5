"""What a policy gives some rows, in the one form that comparisons take."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.nuisance.support import LARGEST_WEIGHT


class Assignment(NamedTuple):
    """What these two leave of a row goes to actions that the log does not know."""

    probabilities: np.ndarray  # (n, k)
    deferred: np.ndarray  # (n,) the probability of leaving the row to current practice.
    of_logged: np.ndarray | None = None  # (n,) that of a logged action that lies between the columns.
    supported: np.ndarray | None = None  # (n, k) for a policy that shifts the logged action: its own support.

    @classmethod
    def of_rule(cls, probabilities: np.ndarray) -> Self:
        """A learned rule's all-zero rows are left to current practice."""
        return cls(probabilities, np.where(probabilities.any(axis=1), 0.0, 1.0))

    @property
    def elsewhere(self) -> np.ndarray | None:
        rest = 1 - self.deferred - self.probabilities.sum(axis=1)
        return rest if rest.max(initial=0) > 1e-9 else None

    def take(self, rows: np.ndarray) -> Self:
        return type(self)._make(None if values is None else values[rows] for values in self)

    def terms(self, evidence: Evidence) -> PolicyTerms:
        if self.supported is None:
            return evidence.terms(self.probabilities, self.elsewhere, self.deferred, self.of_logged)
        evidence = self.judged_on(evidence)
        inputs, uncovered = replace(evidence, carrying=None).terms(
            self.probabilities, self.elsewhere, self.deferred, self.of_logged
        )
        if evidence.carrying:
            # A shift depends on the row's own action, so the moves that groups show stand for the others as a whole.
            unseen = np.sum(self.probabilities * (evidence.supported & ~evidence.judged), axis=1)
            seen_share = max(1 - unseen.mean(), 1 / LARGEST_WEIGHT)
            inputs = inputs._replace(weight=inputs.mass + (inputs.weight + unseen - inputs.mass) / seen_share)
        # A shift of 0 has weights of 1, whatever the density is taken to be.
        return PolicyTerms(inputs, uncovered._replace(certain_weight=np.ones(len(self.deferred))))

    def judged_on(self, evidence: Evidence) -> Evidence:
        return evidence if self.supported is None else replace(evidence, supported=self.supported)
