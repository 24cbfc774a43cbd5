"""Scoring the learned policies on their held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.baseline import Baseline, BaselineCounts, BaselineRows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally, gain_tally_of
from logged_bandits.evaluation.group_gains import GroupTotals
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.evaluation.tally import Tally
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.leaves import leaf_tallies
from logged_bandits.learners.procedure import FittedPolicy, PolicyFit
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import Block, SplitLog
from logged_bandits.nuisance.cross_fitting import probe_rows
from logged_bandits.nuisance.disagreement import outcome_error
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.sources.holdout import Holdout


class BlockModels(NamedTuple):
    """All of this was fitted on the block's training rows alone."""

    holdout: Holdout
    rule: Rule
    untailored: Rule
    outcomes: Predictor

    @classmethod
    def of(cls, block: Block[PolicyTask, FittedPolicy]) -> Self:
        return cls(block.holdout, block.fitted.learned.rule, block.fitted.untailored, block.task.outcome.predictor)


class HeldOutRows(NamedTuple):
    """Held-out rows, and what the policy of each one's block does with it."""

    mask: np.ndarray  # Among the batch's rows.
    block: np.ndarray  # (n,) from 0.
    evidence: Evidence
    x: np.ndarray  # What the policies read.
    costs: np.ndarray
    policy: Assignment
    untailored: Assignment
    baseline: Assignment | None


class HeldOutScores(NamedTuple):
    rows: HeldOutRows | None  # None for a batch without any.
    baseline: BaselineRows | None  # Of the whole batch.


class HeldOutTotals(NamedTuple):
    """Those of several batches merge. Gains are over the baseline, or else current practice."""

    block_rows: dict[int, int]  # That have an outcome.
    values: Tally  # Of the policy, and then any baseline.
    gains: dict[int, Tally]  # By block,
    net_gains: dict[int, Tally]  # as are these, if there is an outcome's worth.
    over_untailored: Tally
    leaves: dict[int, Tally]  # Of a tree's leaves that have rows.
    groups: GroupTotals | None


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutScorer:
    blocks: Sequence[BlockModels]
    outcome_error: np.ndarray | None
    constraints: Constraints
    baseline: Baseline | None
    groups: Subgroups | None
    columns: Sequence[str] = ()

    def score(self, batch: Batch) -> HeldOutScores:
        baseline = self.baseline.on(batch.log) if self.baseline else None
        return HeldOutScores(self._rows(batch, baseline), baseline)

    def _rows(self, batch: Batch, baseline: BaselineRows | None) -> HeldOutRows | None:
        log = batch.log
        masks = np.array([models.holdout.masks(log).held_out for models in self.blocks])
        held_out = np.logical_or.reduce(masks)
        if not held_out.any():
            return None
        block = masks.argmax(axis=0)[held_out]
        evidence = batch.evidence_of(held_out)
        x = log.deciding.x[held_out]
        adjusting_x = log.adjusting.x[held_out]
        costs = self.constraints.costs(log)[held_out]
        predicted, policy, untailored = np.empty((3, *costs.shape))
        supported = evidence.supported.copy()
        for position in np.unique(block):
            models = self.blocks[position]
            rows = block == position
            cases = x[rows], evidence.sample.available[rows], costs[rows]
            predicted[rows] = models.outcomes.predict(adjusting_x[rows])
            scores = predicted[rows] if models.rule.scorer is models.outcomes else None
            policy[rows] = models.rule.distribution(*cases, scores)
            untailored[rows] = models.untailored.distribution(*cases)
            guard = models.rule.guard
            if isinstance(guard, Caution) and log.propensity is None and log.time is None and not log.groups:
                # Two estimates of one floor would disagree at its edge; the policy's is the stricter.
                supported[rows] |= guard.supports(*cases[:2])
        evidence = replace(evidence, predicted=predicted, supported=supported, outcome_error=self.outcome_error)
        return HeldOutRows(
            mask=held_out,
            block=block,
            evidence=baseline.of(evidence, held_out) if baseline else evidence,
            x=x,
            costs=costs,
            policy=Assignment.of_rule(policy),
            untailored=Assignment.of_rule(untailored),
            baseline=baseline.assignment.take(held_out) if baseline else None,
        )

    def summarise(self, log: Log, scores: HeldOutScores) -> tuple[HeldOutTotals | None, BaselineCounts | None]:
        counts = BaselineCounts.of(scores.baseline, log) if scores.baseline else None
        return self._totals(log, scores.rows) if scores.rows else None, counts

    def _totals(self, log: Log, rows: HeldOutRows) -> HeldOutTotals:
        evidence = rows.evidence
        policy = rows.policy
        baseline = rows.baseline
        blocks = {block: rows.block == block for block in np.unique(rows.block).tolist()}
        counted = evidence.sample.observed & (evidence.sample.weight > 0)

        def by_block(evidence: Evidence) -> dict[int, Tally]:
            return {block: gain_tally_of(mask, evidence, policy, baseline) for block, mask in blocks.items()}

        groups = None
        if self.groups:
            parts = self.groups.parts(log, self.groups.of_rows(log.table)[rows.mask], evidence)
            groups = GroupTotals.of(list(parts), policy, baseline)
        return HeldOutTotals(
            block_rows={block: int(counted[mask].sum()) for block, mask in blocks.items()},
            values=Tally.of(evidence, [one.terms(evidence) for one in (policy, baseline) if one]),
            gains=by_block(evidence),
            net_gains=by_block(self.constraints.net(evidence, rows.costs)) if self.constraints.outcome_worth else {},
            over_untailored=gain_tally(evidence, policy, rows.untailored),
            leaves=leaf_tallies(self.blocks[-1].rule, evidence, rows.x, policy, baseline),
            groups=groups,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredHoldout:
    scorer: HeldOutScorer
    rows: HeldOutRows  # Those in memory.
    baseline_rows: BaselineRows | None  # All the rows in memory.
    totals: HeldOutTotals  # Of all the held-out rows.
    baseline_counts: BaselineCounts | None
    batch_hashes: LogHashes
    unread: list[Notice]


def score_holdout(
    split: SplitLog, fit: PolicyFit, constraints: Constraints, *, baseline: Baseline | None, groups: Subgroups | None
) -> ScoredHoldout:
    scorer = HeldOutScorer(
        blocks=[BlockModels.of(block) for block in fit.blocks],
        outcome_error=None if split.modelled.evidence.propensity_error is None else _outcome_error(fit, split.log),
        constraints=constraints,
        baseline=baseline,
        groups=groups,
    )
    scores = scorer.score(split.modelled)
    columns = [*constraints.columns, *(scores.baseline.applied.reads if scores.baseline else ())]
    scorer = replace(scorer, columns=[*columns, groups.column] if groups else columns)
    ((totals, baseline_counts), batch_hashes), unread = split.total(scorer, scores)
    # `hold_out` has refused a log without held-out rows in memory.
    assert scores.rows is not None
    assert totals is not None
    return ScoredHoldout(
        scorer=scorer,
        rows=scores.rows,
        baseline_rows=scores.baseline,
        totals=totals,
        baseline_counts=baseline_counts,
        batch_hashes=batch_hashes,
        unread=unread,
    )


def _outcome_error(fit: PolicyFit, log: Log) -> np.ndarray:
    """Biases add up, so it is the mean over the held-out rows of their own model's."""
    errors = []
    for block in fit.blocks:
        task = block.task
        variances = task.outcome.refit_variances(task.adjusting.x, probe_rows(len(task.sample)), task.supported)
        errors.append(outcome_error(variances, task.sample, task.outcome.out_of_fold))
    return np.average(errors, axis=0, weights=[block.holdout.masks(log).held_out.sum() for block in fit.blocks])
