"""The blocks of a test, each on its own."""

from dataclasses import dataclass

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.tally import Tally
from logged_bandits.learners.held_out import HeldOutTotals
from logged_bandits.learners.procedure import PolicyFit


@dataclass(frozen=True, kw_only=True)
class BlockEvidence:
    method: str
    training_rows: int
    rows: int
    gain: Estimate


def block_evidence(fit: PolicyFit, totals: HeldOutTotals, evidence: Evidence) -> list[BlockEvidence]:
    return [
        BlockEvidence(
            method=block.fitted.method,
            training_rows=len(block.task.sample),
            rows=totals.block_rows[position],
            gain=gain_of_part(totals.gains[position], totals.values.rows.units, evidence),
        )
        for position, block in enumerate(fit.blocks)
    ]


def gain_of_part(tally: Tally, scored_rows: int, evidence: Evidence) -> Estimate:
    return evidence.intervals(tally, scored_rows).gain() if tally.moments.units > 1 else UNKNOWN
