"""One pass over a log, for the average effects and for the test of the model of each case."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.effects.averages import AverageTotals
from logged_bandits.effects.base import FittedEffects
from logged_bandits.effects.calibration import HeldOutEffects, SlopeSums, held_out_effects
from logged_bandits.effects.task import EffectTask
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit, SplitLog
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.sources.holdout import Holdout


class EffectScores(NamedTuple):
    evidence: Evidence
    held_out: dict[int, HeldOutEffects]  # Empty for a batch without held-out rows.
    held_out_rows: int


class EffectTotals(NamedTuple):
    """One batch's totals. Several batches merge."""

    averages: AverageTotals
    slopes: SlopeSums | None
    held_out_rows: int


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectScorer:
    model: Predictor  # Fitted on the training rows alone.
    reference: int
    groups: Subgroups | None
    holdout: Holdout

    @property
    def columns(self) -> list[str]:
        return [self.groups.column] if self.groups else []

    def score(self, batch: Batch) -> EffectScores:
        evidence = batch.evidence
        rows = self.holdout.masks(batch.log).held_out
        held_out = {}
        if rows.any():
            predicted = self.model.predict(batch.log.deciding.x[rows])
            held_out = held_out_effects(predicted, evidence.take(rows), self.reference)
        return EffectScores(evidence, held_out, int(np.sum(rows & batch.log.sample.observed)))

    def summarise(self, log: Log, scores: EffectScores) -> EffectTotals:
        averages = AverageTotals.of(log, scores.evidence, self.reference, self.groups)
        # A log that is wholly in memory takes its slopes from the rows themselves, whose leverage corrects the errors.
        needs_sums = log.scope != "whole" and scores.held_out
        slopes = SlopeSums.of(scores.held_out, clustered=scores.evidence.clustered) if needs_sums else None
        return EffectTotals(averages, slopes, scores.held_out_rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredEffects:
    held_out: dict[int, HeldOutEffects]  # Of the rows in memory.
    totals: EffectTotals  # Of all the rows.
    batch_hashes: LogHashes
    unread: list[Notice]


def score_effects(split: SplitLog, fit: SplitFit[EffectTask, FittedEffects], groups: Subgroups | None) -> ScoredEffects:
    scorer = EffectScorer(
        model=fit.tested.member.predictor, reference=fit.task.reference, groups=groups, holdout=split.holdout
    )
    scores = scorer.score(split.modelled)
    (totals, batch_hashes), unread = split.total(scorer, scores)
    return ScoredEffects(held_out=scores.held_out, totals=totals, batch_hashes=batch_hashes, unread=unread)
