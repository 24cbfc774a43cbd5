"""The test of one learned policy on held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.scores import HeldOutRows, difference_tally, policy_tally
from logged_bandits.evaluation.tally import Tally
from logged_bandits.learners.constraints import Constraints
from logged_bandits.logs.holdout import Holdout
from logged_bandits.logs.log import Log
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.policies.sketch import BatchHashes
from logged_bandits.policies.training_rows import TrainingRows
from logged_bandits.predictors.decision_tree import DecisionTree, follows, leaves
from logged_bandits.predictors.protocol import Predictor


class Totals(NamedTuple):
    """Those of several batches merge."""

    policy: Tally | None = None
    over_untailored: Tally | None = None
    net: Tally | None = None
    leaves: dict[int, Tally] | None = None
    batch_hashes: tuple[BatchHashes, ...] | None = None


@dataclass(frozen=True, eq=False)
class HeldOutScorer:
    """All of this was fitted on the training rows alone."""

    rule: Rule
    untailored: Rule
    outcomes: Predictor
    unread: frozenset[str]  # The features that the policy may not read.
    constraints: Constraints
    holdout: Holdout
    training_rows: int

    def tested(self, log: Log, evidence: Evidence) -> HeldOutRows:
        rows = self.holdout.masks(log).held_out
        evidence, x, costs = (
            evidence.take(rows),
            log.without(self.unread).sample.x[rows],
            self.constraints.costs(log)[rows],
        )
        predicted, available = self.outcomes.predict(evidence.sample.x), evidence.sample.available
        evidence = replace(evidence, predicted=predicted)
        if isinstance(self.rule.guard, Caution) and log.propensity is None and log.time is None:
            # Two estimates of one floor would disagree at its edge; the policy's is the stricter.
            evidence = replace(evidence, supported=evidence.supported | self.rule.guard.supports(x, available))
        scores = predicted if self.rule.scorer is self.outcomes else None
        return HeldOutRows(evidence, x, costs, self.rule.distribution(x, available, costs, scores))

    def totals(self, tested: HeldOutRows) -> Totals:
        evidence, x, costs, target = tested
        untailored = self.untailored.distribution(x, evidence.sample.available, costs)
        paths = (
            [path for path, _ in leaves(self.rule.scorer.root)] if isinstance(self.rule.scorer, DecisionTree) else []
        )
        masks = [follows(path, x) for path in paths]
        return Totals(
            policy_tally(evidence, target),
            difference_tally(evidence, target, untailored),
            policy_tally(self.constraints.net(evidence, costs), target) if self.constraints.outcome_worth else None,
            {leaf: policy_tally(evidence.take(rows), target[rows]) for leaf, rows in enumerate(masks) if rows.any()},
        )

    def of_batch(self, batch: Log, evidence: Evidence) -> Totals:
        training, held_out = self.holdout.masks(batch)
        totals = self.totals(self.tested(batch, evidence)) if held_out.any() else Totals()
        return totals._replace(
            batch_hashes=TrainingRows.batch_hashes(batch.without(self.unread), training, self.training_rows)
        )
