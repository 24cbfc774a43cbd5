"""Fitting a policy over a catalogue from some rows of a log, and scoring it on the held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.catalogues.behaviour import item_behaviour
from logged_bandits.catalogues.evidence import ItemChoices, ItemEvidence
from logged_bandits.catalogues.item_levels import ItemLevels
from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.networks import learn_dacpol, learn_poem
from logged_bandits.catalogues.pair_scorer import OneRanking, PairModel, scores_at
from logged_bandits.catalogues.targets import AppliedItems
from logged_bandits.catalogues.task import ItemSet, ItemTask, LearnedItems
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.baseline import Baseline, BaselineRows
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.base import Learner
from logged_bandits.learners.behaviour import Behaviour
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.dacpol import DACPOL
from logged_bandits.learners.held_out import HeldOutRows, HeldOutScorer, PolicyColumns
from logged_bandits.learners.poem import POEM
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.learners.selection import Candidate
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit, SplitLog
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.training_rows import LogHashes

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


def learn_items(learner: Learner, task: ItemTask) -> LearnedItems:
    """The table of refusals lets no other method through."""
    if isinstance(learner, POEM):
        return learn_poem(learner, task)
    return learn_dacpol(learner, task) if isinstance(learner, DACPOL) else LearnedItems(task.outcome_rule, {})


ItemFit = SplitFit[ItemTask, FittedItemPolicy]


@dataclass(frozen=True, eq=False)
class ItemProcedure(LearningProcedure):
    """The method `auto` means `outcome` here, since the outcome model already shrinks effects that lack evidence."""

    learner: Learner

    def task(self, split: SplitLog, is_new: np.ndarray | None) -> ItemTask:
        return ItemTask.of(split.log, split.modelled.nuisances, self.learner.models)

    def learn(self, task: ItemTask) -> FittedItemPolicy:
        rule = task.outcome_rule
        cases = rule.inputs(task.sample.x[some_rows(len(task.sample), _MOST_AVERAGED_CASES)])
        untailored = replace(rule, scorer=OneRanking(rule.scorer, rule.scorer.of_cases(cases).factors.mean(axis=0)))
        learned = learn_items(self.learner, task)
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
            levels=_levels_of_blocks(fit, split.log, self.learner.models.seed),
            constraints=Constraints.none(),
            baseline=baseline,
            groups=groups,
        )

    def behaviour(self, fit: ItemFit, whole: ItemTask, log: Log, groups: Subgroups | None) -> Behaviour:
        return item_behaviour(fit, whole, log, groups)

    def saved_policy(self, fit: ItemFit, log: Log, batch_hashes: LogHashes) -> Policy:
        rule = fit.saved.learned.rule
        return fit.task.space.policy(log, rule, fit.saved_rows, method=fit.saved.method, batch_hashes=batch_hashes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ItemScorer(HeldOutScorer):
    blocks: Sequence[FittedItemPolicy]
    space: ItemSet
    levels: Sequence[ItemLevels]  # Each block's, if the propensities are estimated.

    def scored(
        self, batch: Batch, held_out: np.ndarray, block: np.ndarray, baseline: BaselineRows | None
    ) -> HeldOutRows:
        log = batch.log.take(held_out)
        x = log.deciding.x
        offers = self.space.items(log).offers
        masks = {position: block == position for position in np.unique(block).tolist()}
        chosen = np.empty((2, len(x)), int)
        for position, rows in masks.items():
            fitted = self.blocks[position]
            for items, rule in zip(chosen, (fitted.learned.rule, fitted.untailored), strict=True):
                items[rows] = rule.chosen(x[rows], self.space.vectors(rule), offers.take(rows)).items[:, 0]
        applied = baseline and baseline.applied
        of_baseline = [applied.choices.take(held_out)] if isinstance(applied, AppliedItems) else []
        columns = self.space.columns(log, [*map(ItemChoices.certain, chosen), *of_baseline])
        predicted = np.empty(columns.items.shape)
        for position, rows in masks.items():
            model = self.blocks[position].outcomes
            items = columns.items[rows].clip(min=0)
            predicted[rows] = model.expected(scores_at(model, log.adjusting.x[rows], self.space.pairs.item_x, items))
            if self.levels:
                predicted[rows] += self.levels[position].at(log.unit[rows], items)
        evidence = batch.evidence_of(held_out)
        if isinstance(evidence, ItemEvidence):
            evidence = evidence.with_columns(columns.items, predicted)
        else:
            evidence = replace(evidence, predicted=predicted)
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
            own=chosen[0],
        )

    def policy_columns(self, log: Log) -> PolicyColumns:
        """The policy's item is in the second column of a catalogue's evidence."""
        if log.space.compares_labels:
            return super().policy_columns(log)
        return {
            "policy_item": (
                pa.string(),
                lambda rows: pa.array(log.actions).take(pa.array(rows.own, mask=rows.own < 0)),
            ),
            "policy_expected": (pa.float64(), lambda rows: np.asarray(rows.evidence.predicted)[:, 1]),
            "policy_supported": (pa.bool_(), lambda rows: rows.evidence.supported[:, 1]),
            "policy_score": (pa.float64(), HeldOutRows.policy_scores),
        }


def _levels_of_blocks(fit: ItemFit, log: Log, seed: int) -> list[ItemLevels]:
    """From the rows that a block's model was not fitted on. The others chose its items, partly by their luck."""
    if not log.may_be_confounded or log.space.compares_labels:
        return []
    levels = []
    for block in fit.blocks:
        rows, model = log.take(~block.holdout.masks(log).training), block.fitted.outcomes
        scores = scores_at(model, rows.adjusting.x, fit.task.space.pairs.item_x, rows.logged[:, None])
        levels.append(ItemLevels.of(rows, model.expected(scores)[:, 0], seed))
    return levels
