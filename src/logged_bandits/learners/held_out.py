"""Scoring the learned policies on their held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.baseline import Baseline, BaselineCounts, BaselineRows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import OtherTotals, gain_tally, gain_tally_of, other_totals
from logged_bandits.evaluation.group_gains import GroupTotals
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.neighbourhoods import Neighbourhoods
from logged_bandits.evaluation.row_scores import OwnColumns
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.tally import Tally
from logged_bandits.learners.constraints import Constraints
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.sources.holdout import Holdout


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
    own: Any = None  # What the scorer keeps for itself.

    def policy_scores(self) -> np.ndarray:
        return self.policy.terms(self.evidence).scores


PolicyColumns = dict[str, tuple[pa.DataType, Callable[[HeldOutRows], Any]]]


class HeldOutScores(NamedTuple):
    rows: HeldOutRows | None  # None for a batch without any.
    baseline: BaselineRows | None  # Of the whole batch.


class HeldOutTotals(NamedTuple):
    """The totals of several batches can be merged. Gains are over the baseline, or else current practice."""

    block_rows: dict[int, int]  # The number that have an outcome.
    values: Tally  # Of the policy, and then any baseline.
    gains: dict[int, Tally]  # By block,
    net_gains: dict[int, Tally]  # as are these, if there is an outcome's worth.
    over_untailored: Tally
    leaves: dict[int, Tally]  # Of a tree's leaves that have rows.
    groups: GroupTotals | None
    others: dict[str, OtherTotals]


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutScorer(ABC):
    holdouts: Sequence[Holdout]  # One for each block.
    constraints: Constraints
    baseline: Baseline | None
    groups: Subgroups | None
    columns: Sequence[str] = ()
    neighbourhoods: Neighbourhoods | None = None

    def score(self, batch: Batch) -> HeldOutScores:
        baseline = self.baseline.on(batch.log) if self.baseline else None
        masks = np.array([holdout.masks(batch.log).held_out for holdout in self.holdouts])
        held_out = np.logical_or.reduce(masks)
        if not held_out.any():
            return HeldOutScores(None, baseline)
        rows = self.scored(batch, held_out, masks.argmax(axis=0)[held_out], baseline)
        return HeldOutScores(self.with_nearby(rows, batch.log), baseline)

    def with_nearby(self, rows: HeldOutRows, log: Log) -> HeldOutRows:
        if self.neighbourhoods is None:
            return rows
        return rows._replace(evidence=self.neighbourhoods.added_to(rows.evidence, log.unit[rows.mask]))

    @abstractmethod
    def scored(
        self, batch: Batch, held_out: np.ndarray, block: np.ndarray, baseline: BaselineRows | None
    ) -> HeldOutRows:
        """Score the batch's `held_out` rows, each by the policy of its `block`."""

    def leaves(self, rows: HeldOutRows) -> dict[int, Tally]:
        return {}

    def policy_columns(self, log: Log) -> PolicyColumns:
        """What `--scores` says of the tested policy: each column's type, and its values in the held-out rows."""
        return {
            f"policy:{label}": (pa.float64(), partial(_probabilities_of, action))
            for action, label in enumerate(log.actions)
        }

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
            values=Tally.of(evidence.scored, [one.terms(evidence) for one in (policy, baseline) if one]),
            gains=by_block(evidence),
            net_gains=by_block(self.constraints.net(evidence, rows.costs)) if self.constraints.outcome_worth else {},
            over_untailored=gain_tally(evidence, policy, rows.untailored),
            leaves=self.leaves(rows),
            groups=groups,
            others=other_totals(evidence, policy, baseline),
        )


class ScoredHoldout(NamedTuple):
    scorer: HeldOutScorer
    rows: HeldOutRows  # Those in memory.
    baseline_rows: BaselineRows | None  # All the rows in memory.
    totals: HeldOutTotals  # Of all the held-out rows.
    baseline_counts: BaselineCounts | None
    batch_hashes: LogHashes
    unread: list[Notice]


@dataclass(frozen=True, eq=False)
class HeldOutColumns:
    """What `learn` adds to each row's scores. A row that was only learned from is in block 0, and gets no scores."""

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
            # A policy's evidence may have further columns.
            predicted[rows.mask] = np.asarray(rows.evidence.predicted)[:, : evidence.sample.n_actions]
            supported[rows.mask] = rows.evidence.supported[:, : evidence.sample.n_actions]
        places = pa.array(np.cumsum(block > 0) - 1, mask=block == 0)
        columns = {
            name: pa.array(values(rows) if rows else [], kind).take(places)
            for name, (kind, values) in self.scorer.policy_columns(batch.log).items()
        }
        evidence = replace(evidence, predicted=predicted, supported=supported)
        return OwnColumns(evidence, block > 0, {"block": block, **columns})


def _probabilities_of(action: int, rows: HeldOutRows) -> np.ndarray:
    return rows.policy.probabilities[:, action]


def score_holdout(split: SplitLog, scorer: HeldOutScorer, seed: int) -> ScoredHoldout:
    log, groups = split.log, scorer.groups
    rows, baseline = scorer.score(split.modelled)
    assert rows is not None  # `hold_out` has refused a log without held-out rows in memory.
    columns = [*scorer.constraints.columns, *(baseline.applied.origin.reads if baseline else ())]
    scorer = replace(
        scorer,
        columns=[*columns, groups.column] if groups else columns,
        neighbourhoods=Neighbourhoods.of(rows.evidence, log.unit[rows.mask], seed) if log.may_be_confounded else None,
    )
    rows = scorer.with_nearby(rows, log)
    ((totals, baseline_counts), batch_hashes), unread = split.total(scorer, HeldOutScores(rows, baseline))
    assert totals is not None
    return ScoredHoldout(scorer, rows, baseline, totals, baseline_counts, batch_hashes, unread)
