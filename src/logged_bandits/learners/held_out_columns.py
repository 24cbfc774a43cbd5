"""What `learn` adds to each row's scores: its block, and what that block's policy does with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.row_scores import OwnColumns
from logged_bandits.learners.held_out import HeldOutRows, HeldOutScorer
from logged_bandits.logs.log import Log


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
        supported = evidence.supported.copy()
        if rows is not None:
            block[rows.mask] = rows.block + 1
            predicted[rows.mask] = rows.evidence.predicted
            supported[rows.mask] = rows.evidence.supported
        of_policy = _of_doses(batch.log, rows) if batch.log.roles.dose else _of_labels(batch.log, rows)
        evidence = replace(evidence, predicted=predicted, supported=supported)
        return OwnColumns(evidence, block > 0, {"block": block, **of_policy})


def _of_labels(log: Log, rows: HeldOutRows | None) -> dict[str, np.ndarray]:
    policy = np.full((log.cases, len(log.actions)), np.nan)
    if rows is not None:
        policy[rows.mask] = rows.policy.probabilities
    return {f"policy:{label}": policy[:, action] for action, label in enumerate(log.actions)}


def _of_doses(log: Log, rows: HeldOutRows | None) -> dict[str, np.ndarray]:
    dose, score = np.full((2, log.cases), np.nan)
    if rows is not None and rows.doses:
        inputs, uncovered = rows.policy.terms(rows.evidence)
        guess = 0 if uncovered.guess is None else uncovered.guess
        dose[rows.mask] = rows.doses.recommended
        score[rows.mask] = inputs.direct + inputs.weight * inputs.residual + guess
    return {"policy_dose": dose, "policy_score": score}
