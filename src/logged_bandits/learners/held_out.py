"""Scoring one learned policy on the held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.scores import difference_tally, policy_tally
from logged_bandits.evaluation.tally import Tally
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.leaves import leaf_tallies
from logged_bandits.learners.procedure import PolicyFit
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.cross_fitting import probe_rows
from logged_bandits.nuisance.disagreement import outcome_error
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.policies.training_rows import LogHashes
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.sources.holdout import Holdout


class HeldOutRows(NamedTuple):
    """Held-out rows, and what the policy does with them."""

    evidence: Evidence
    x: np.ndarray  # What the policy reads.
    costs: np.ndarray
    target: np.ndarray  # (n, k) probabilities.


class HeldOutTotals(NamedTuple):
    """Those of several batches merge."""

    observed_rows: int
    policy: Tally
    over_untailored: Tally
    net: Tally | None
    leaves: dict[int, Tally]  # Of a tree's leaves that have rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutScorer:
    """All of this was fitted on the training rows alone. A batch without held-out rows gives None."""

    rule: Rule
    untailored: Rule
    outcomes: Predictor
    outcome_error: np.ndarray | None
    constraints: Constraints
    holdout: Holdout

    @property
    def columns(self) -> list[str]:
        return self.constraints.columns

    def score(self, batch: Batch) -> HeldOutRows | None:
        log = batch.log
        held_out = self.holdout.masks(log).held_out
        if not held_out.any():
            return None
        evidence = batch.evidence_of(held_out)
        available = evidence.sample.available
        x = log.deciding.x[held_out]
        costs = self.constraints.costs(log)[held_out]
        predicted = self.outcomes.predict(log.adjusting.x[held_out])
        evidence = replace(evidence, predicted=predicted, outcome_error=self.outcome_error)
        if isinstance(self.rule.guard, Caution) and log.propensity is None and log.time is None and not log.groups:
            # Two estimates of one floor would disagree at its edge; the policy's is the stricter.
            evidence = replace(evidence, supported=evidence.supported | self.rule.guard.supports(x, available))
        scores = predicted if self.rule.scorer is self.outcomes else None
        target = self.rule.distribution(x, available, costs, scores)
        return HeldOutRows(evidence=evidence, x=x, costs=costs, target=target)

    def summarise(self, log: Log, scores: HeldOutRows | None) -> HeldOutTotals | None:
        if scores is None:
            return None
        evidence, x, costs, target = scores
        untailored = self.untailored.distribution(x, evidence.sample.available, costs)
        net = policy_tally(self.constraints.net(evidence, costs), target) if self.constraints.outcome_worth else None
        return HeldOutTotals(
            observed_rows=int(evidence.sample.observed.sum()),
            policy=policy_tally(evidence, target),
            over_untailored=difference_tally(evidence, target, untailored),
            net=net,
            leaves=leaf_tallies(self.rule, evidence, x, target),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredHoldout:
    rows: HeldOutRows  # Those in memory.
    totals: HeldOutTotals  # Of them all.
    batch_hashes: LogHashes
    unread: list[Notice]


def _outcome_error(task: PolicyTask) -> np.ndarray:
    variances = task.outcome.refit_variances(task.adjusting.x, probe_rows(len(task.sample)), task.supported)
    return outcome_error(variances, task.sample, task.outcome.out_of_fold)


def score_holdout(split: SplitLog, fit: PolicyFit, constraints: Constraints) -> ScoredHoldout:
    scorer = HeldOutScorer(
        rule=fit.tested.learned.rule,
        untailored=fit.tested.untailored,
        outcomes=fit.task.outcome.predictor,
        outcome_error=None if split.modelled.evidence.propensity_error is None else _outcome_error(fit.task),
        constraints=constraints,
        holdout=split.holdout,
    )
    rows = scorer.score(split.modelled)
    (totals, batch_hashes), unread = split.total(scorer, rows)
    # `hold_out` has refused a log without held-out rows in memory.
    assert rows is not None
    assert totals is not None
    return ScoredHoldout(rows=rows, totals=totals, batch_hashes=batch_hashes, unread=unread)
