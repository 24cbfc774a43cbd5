"""What `learn` adds to each row's scores: its block, and what that block's policy does with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.row_scores import OwnColumns
from logged_bandits.learners.held_out import HeldOutScorer


@dataclass(frozen=True, eq=False)
class HeldOutColumns:
    """A row that was only learned from is in block 0. Every outcome model has seen it, so it gets no scores."""

    scorer: HeldOutScorer

    @property
    def reads(self) -> Sequence[str]:
        return self.scorer.columns

    def of(self, batch: Batch) -> OwnColumns:
        rows, baseline = self.scorer.score(batch)
        evidence = baseline.of(batch.evidence) if baseline else batch.evidence
        block = np.zeros(batch.log.cases, int)
        predicted = np.zeros(evidence.supported.shape)
        policy = np.full(predicted.shape, np.nan)
        supported = evidence.supported.copy()
        if rows is not None:
            block[rows.mask] = rows.block + 1
            predicted[rows.mask] = rows.evidence.predicted
            policy[rows.mask] = rows.policy.probabilities
            supported[rows.mask] = rows.evidence.supported
        of_policy = {f"policy:{label}": policy[:, action] for action, label in enumerate(batch.log.actions)}
        if rows is not None and rows.doses:
            inputs, uncovered = rows.policy.terms(rows.evidence)
            score = (
                inputs.direct + inputs.weight * inputs.residual + (0 if uncovered.guess is None else uncovered.guess)
            )
            policy[rows.mask, :2] = np.column_stack([rows.doses.recommended, score])
        if batch.log.roles.dose:
            of_policy = {"policy_dose": policy[:, 0], "policy_score": policy[:, 1]}
        evidence = replace(evidence, predicted=predicted, supported=supported)
        return OwnColumns(evidence, block > 0, {"block": block, **of_policy})
