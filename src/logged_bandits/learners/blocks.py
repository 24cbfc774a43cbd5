"""The blocks of a test, each on its own, and whether their gains fall with time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.base.merging import total
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_intervals
from logged_bandits.evaluation.tally import Tally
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
            gain=_gain(totals.gains[position], totals.values.rows.units, evidence),
        )
        for position, block in enumerate(fit.blocks)
    ]


def falling_gain_notices(gains: Mapping[int, Tally], evidence: Evidence, what: str) -> list[Notice]:
    """For blocks in order of time. Pooled, they speak for the saved policy only if the gain has not been falling."""
    if len(gains) < 2:
        return []
    tallies = list(gains.values())
    recent = max(len(tallies) // 4, 1)  # The log's last fifth.
    scored_rows = sum(tally.rows.units for tally in tallies)
    earlier, latest, pooled = (
        _gain(total(some), scored_rows, evidence) for some in (tallies[:-recent], tallies[-recent:], tallies)
    )
    if earlier.value is None or earlier.low is None or latest.value is None or latest.high is None:
        return []
    if not earlier.value - latest.value > np.hypot(earlier.value - earlier.low, latest.high - latest.value):
        return []
    message = (
        f"The {what} fell from {earlier.value:+.3g} on the earlier rows to {latest.value:+.3g} on the latest, so its "
        "mean overstates what is to come. Learn from recent rows alone, or test on the latest with --holdout 0.3."
    )
    misleads = _is_shown(pooled) and not _is_shown(latest)
    reason = f"the {what} fell over time, and the latest rows show none"
    return [Notice("gain_fell", message, no_verdict_reason=reason if misleads else None)]


def _gain(tally: Tally, scored_rows: int, evidence: Evidence) -> Estimate:
    return gain_intervals(tally, evidence, scored_rows).gain() if tally.moments.units > 1 else UNKNOWN


def _is_shown(gain: Estimate) -> bool:
    return gain.low is not None and gain.low > 0
