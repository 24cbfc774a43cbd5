"""Scoring held-out rows for a `Rule`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.baseline import BaselineRows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.inference.tally import Tally
from logged_bandits.learners.held_out import HeldOutRows, HeldOutScorer
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.split_log import Block
from logged_bandits.nuisance.outcomes_for_evidence import EvidenceOutcomes, EvidencePredictor
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.predictors.decision_tree import DecisionTree, follows, leaves


class RuleChoices(NamedTuple):
    """(n, k) each."""

    probabilities: np.ndarray  # The rule's own, before `as_tested`.
    priced_costs: np.ndarray


class BlockModels(NamedTuple):
    """All of this was fitted on the block's training rows alone."""

    rule: Rule
    untailored: Rule
    outcomes: EvidencePredictor
    outcomes_adjust: bool  # Whether they read more columns than the rule does.

    @classmethod
    def of(cls, block: Block[PolicyTask, Any], for_evidence: EvidenceOutcomes) -> Self:
        task = block.task
        outcomes = for_evidence.from_fit(task.outcome, task.adjusting)
        return cls(block.fitted.learned.rule, block.fitted.untailored, outcomes, task.adjusting_x is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockScorer(HeldOutScorer):
    blocks: Sequence[BlockModels]

    def scored(
        self, batch: Batch, held_out: np.ndarray, block: np.ndarray, baseline: BaselineRows | None
    ) -> HeldOutRows:
        log = batch.log
        x = log.deciding.x[held_out]
        evidence = self.permitting(batch.evidence_of(held_out), x)
        adjusting = log.for_models(log.adjusting).take(held_out)
        costs = self.constraints.priced_costs(log)[held_out]
        predicted, policy, untailored = np.empty((3, *costs.shape))
        supported = evidence.supported.copy()
        for position in np.unique(block):
            models = self.blocks[position]
            rows = block == position
            cases = x[rows], evidence.sample.permitted[rows], costs[rows]
            seen = adjusting if models.outcomes_adjust else replace(adjusting, x=x)
            scores = None
            if log.scope == "whole":
                untrained = block >= position
                predicted[rows] = models.outcomes.predict_together(seen.take(untrained), rows[untrained])
            else:  # On a long stream, it pays to predict only once.
                of_inner = models.outcomes.inner.predict(seen.x[rows])
                predicted[rows] = models.outcomes.finished(of_inner, seen.x[rows])
                scores = of_inner if models.rule.scorer is models.outcomes.inner else None
            policy[rows] = models.rule.distribution(*cases, scores)
            untailored[rows] = models.untailored.distribution(*cases)
            guard = models.rule.guard
            if isinstance(guard, Caution) and log.propensity is None and log.time is None and not log.groups:
                # Two propensity models would disagree near the floor, so trust the policy's, whose floor is higher.
                supported[rows] |= guard.supports(*cases[:2])
        if correction := evidence.outcome_type.correction:
            supported &= correction.observable
        evidence = replace(evidence, predicted=predicted, supported=supported)
        evidence = evidence.with_cluster_levels(log)
        return HeldOutRows(
            mask=held_out,
            block=block,
            evidence=baseline.of(evidence, held_out) if baseline else evidence,
            x=x,
            costs=self.constraints.costs(log)[held_out],
            policy=self.as_tested(policy, evidence),
            untailored=self.as_tested(untailored, evidence),
            baseline=baseline.assignment.take(held_out) if baseline else None,
            own=RuleChoices(policy, costs),
        )

    def permitting(self, evidence: Evidence, x: np.ndarray) -> Evidence:
        """The evidence, with any further limits on the actions that a rule may give these cases."""
        return evidence

    def as_tested(self, probabilities: np.ndarray, evidence: Evidence) -> Assignment:
        return Assignment.of_rule(probabilities)

    def leaves(self, rows: HeldOutRows) -> dict[int, Tally]:
        tree = self.blocks[-1].rule.scorer
        masks = [follows(path, rows.x) for path, _ in leaves(tree.root)] if isinstance(tree, DecisionTree) else []
        return {
            leaf: gain_tally_of(mask, rows.evidence, rows.policy, rows.baseline)
            for leaf, mask in enumerate(masks)
            if mask.any()
        }
