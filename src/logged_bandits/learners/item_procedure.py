"""Fitting a policy over a catalogue from some rows of a log, and scoring it on the held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.baseline import Baseline, BaselineRows
from logged_bandits.evaluation.item_columns import ItemChoices
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.row_scores import OwnColumns
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.base import LearnedItems, Learner
from logged_bandits.learners.behaviour import Behaviour
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.held_out import HeldOutRows, HeldOutScorer
from logged_bandits.learners.held_out_columns import HeldOutColumns
from logged_bandits.learners.item_behaviour import item_behaviour
from logged_bandits.learners.item_spaces import ItemSpace, logged_mask
from logged_bandits.learners.item_task import ItemTask
from logged_bandits.learners.selection import Candidate
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit, SplitLog
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.predictors.pair_scorer import OneRanking, PairModel, scores_at

_MOST_AVERAGED_CASES = 5000


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedItemPolicy:
    method: str
    learned: LearnedItems
    outcomes: PairModel
    untailored: ItemRule  # One ranking for all.

    @property
    def notices(self) -> Sequence[Notice]:
        return self.learned.notices

    @property
    def candidates(self) -> list[Candidate]:
        return [Candidate(method=self.method, validation_value=None)]


ItemFit = SplitFit[ItemTask, FittedItemPolicy]


@dataclass(frozen=True, eq=False)
class ItemProcedure:
    """A catalogue's `PolicyProcedure`. Its outcome model shrinks what the log does not show, so `auto` is `outcome`."""

    learner: Learner

    def task(self, split: SplitLog) -> ItemTask:
        return ItemTask.of(split.log, split.modelled.nuisances, self.learner.models)

    def learn(self, task: ItemTask) -> FittedItemPolicy:
        rule = task.outcome_rule
        cases = rule.inputs(task.sample.x[some_rows(len(task.sample), _MOST_AVERAGED_CASES)])
        untailored = replace(rule, scorer=OneRanking(rule.scorer, rule.scorer.of_cases(cases).factors.mean(axis=0)))
        learned = self.learner.learn_items(task)
        return FittedItemPolicy(
            method=self.learner.name,
            learned=learned._replace(notices=[*task.space.notices, *learned.notices]),
            outcomes=task.pair_outcome.model,
            untailored=untailored,
        )

    def relearn(self, task: ItemTask, tested: FittedItemPolicy) -> FittedItemPolicy:
        return ItemProcedure(self.learner.for_refit(tested.learned.settings)).learn(task)

    def scorer(
        self, split: SplitLog, fit: ItemFit, *, baseline: Baseline | None, groups: Subgroups | None
    ) -> HeldOutScorer:
        return _ItemScorer(
            holdouts=[block.holdout for block in fit.blocks],
            blocks=[block.fitted for block in fit.blocks],
            space=fit.task.space,
            constraints=Constraints.none(),
            baseline=baseline,
            groups=groups,
        )

    def row_columns(self, scorer: HeldOutScorer, log: Log) -> "HeldOutColumns | _ItemColumns":
        return _ItemColumns(scorer) if log.items else HeldOutColumns(scorer)

    def behaviour(self, fit: ItemFit, whole: ItemTask, log: Log, groups: Subgroups | None) -> Behaviour:
        return item_behaviour(
            whole,
            log,
            groups,
            saved=fit.saved.learned.rule,
            tested=fit.tested.learned.rule if fit.refitted else None,
            untailored=fit.saved.untailored,
            learned_from=logged_mask(whole.space, log, fit.saved_rows),
        )

    def saved_policy(self, fit: ItemFit, log: Log, batch_hashes: LogHashes) -> Policy:
        rule = fit.saved.learned.rule
        return fit.task.space.policy(log, rule, method=fit.saved.method, rows=fit.saved_rows, batch_hashes=batch_hashes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ItemScorer(HeldOutScorer):
    blocks: Sequence[FittedItemPolicy]
    space: ItemSpace

    def scored(
        self, batch: Batch, held_out: np.ndarray, block: np.ndarray, baseline: BaselineRows | None
    ) -> HeldOutRows:
        log = batch.log.take(held_out)
        x = log.deciding.x
        item_x = self.space.pairs.item_x
        offers = self.space.items(log).offers
        masks = {position: block == position for position in np.unique(block).tolist()}
        chosen = np.empty((2, len(x)), int)
        for position, rows in masks.items():
            fitted = self.blocks[position]
            for items, rule in zip(chosen, (fitted.learned.rule, fitted.untailored), strict=True):
                vectors = rule.scorer.of_items(item_x, np.arange(len(item_x)))
                items[rows] = rule.chosen(x[rows], vectors, offers.take(rows)).items[:, 0]
        of_baseline = [baseline.applied.choices.take(held_out)] if baseline and baseline.applied.choices else []
        columns = self.space.columns(log, [*map(ItemChoices.certain, chosen), *of_baseline])
        predicted = np.empty(columns.items.shape)
        for position, rows in masks.items():
            model = self.blocks[position].outcomes
            items = columns.items[rows].clip(min=0)
            predicted[rows] = model.expected(scores_at(model, log.adjusting.x[rows], item_x, items))
        evidence = batch.evidence_of(held_out)
        evidence = columns.evidence(evidence, predicted) if log.items else replace(evidence, predicted=predicted)
        against = None
        if baseline and of_baseline:
            deferred = baseline.applied.deferred
            against = Assignment(columns.probabilities[2], np.zeros(len(x)) if deferred is None else deferred[held_out])
        elif baseline:
            against = baseline.assignment.take(held_out)
        return HeldOutRows(
            mask=held_out,
            block=block,
            evidence=baseline.of(evidence, held_out) if baseline else evidence,
            x=x,
            costs=np.broadcast_to(0.0, predicted.shape),
            policy=Assignment.of_rule(columns.probabilities[0]),
            untailored=Assignment.of_rule(columns.probabilities[1]),
            baseline=against,
            items=columns.items,
        )


class _ItemColumns(NamedTuple):
    """`HeldOutColumns`, for a catalogue."""

    scorer: HeldOutScorer

    @property
    def reads(self) -> Sequence[str]:
        return self.scorer.columns

    def of(self, batch: Batch) -> OwnColumns:
        log = batch.log
        rows, baseline = self.scorer.score(batch)
        evidence = baseline.of(batch.evidence) if baseline else batch.evidence
        block = np.zeros(log.cases, int)
        item = np.full(log.cases, -1)
        expected, of_policy, score = np.full((3, log.cases), np.nan)
        supported = np.zeros(log.cases, bool)
        if rows is not None and rows.items is not None and rows.evidence.predicted is not None:
            inputs, uncovered = rows.policy.terms(rows.evidence)
            block[rows.mask] = rows.block + 1
            item[rows.mask] = rows.items[:, 1]
            expected[rows.mask], of_policy[rows.mask] = rows.evidence.predicted[:, :2].T
            guess = 0.0 if uncovered.guess is None else uncovered.guess
            score[rows.mask] = inputs.direct + inputs.weight * inputs.residual + guess
            supported[rows.mask] = rows.evidence.supported[:, 1]
        columns = {
            "block": block,
            "policy_item": pa.array(log.actions).take(pa.array(item, mask=item < 0)),
            "policy_expected": of_policy,
            "policy_supported": pa.array(supported, mask=block == 0),
            "policy_score": score,
        }
        return OwnColumns(replace(evidence, predicted=expected[:, None]), block > 0, columns)
