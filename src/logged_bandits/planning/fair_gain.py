"""A policy's gain, and the cost of its exploring, on rows whose outcomes did not shape it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.base.merging import total
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.targets import applied, prepared
from logged_bandits.inference.intervals import Intervals
from logged_bandits.learners.base import Learner
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.selection import CONSTANT
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.next_logger import Contenders
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommender
from logged_bandits.predictors.decision_tree import leaves
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out

GainSource = Literal["all rows", "new rows", "relearned"]

_LEAST_NEW_SHARE = 0.2  # With fewer new rows, learning again tells more.


class FairRows(NamedTuple):
    source: GainSource | None
    blocks: Sequence[tuple[np.ndarray, Contenders]]  # A mask of rows, with the policies that they may score.

    @classmethod
    def of_trained(
        cls,
        given: Recommender,
        policy: AppliedPolicy,
        baseline: AppliedPolicy | None,
        contenders: Contenders,
        *,
        modelled: ModelledLog,
        models: NuisanceModels,
        share: float | None,
    ) -> "FairRows":
        """For a model that was learned from rows of this log."""
        log = modelled.log
        new = policy.new_rows
        weight = contenders.evidence.sample.weight
        if new is not None and weight @ new >= _LEAST_NEW_SHARE * weight.sum():
            return cls("new rows", [(new, contenders)])
        training = policy.origin.training
        # Another outcome, or another direction of it, would give another policy.
        if not (training and given.can_be_relearned_on(log) and training.rows.has_same_aim(log, training.matches)):
            return cls(None, [])
        evidence = modelled.evidence.weighted_by(weight > 0)
        blocks = []
        for rows, stand_in in _stand_ins(given.policy, modelled, models):
            ready = prepared("", stand_in, log)
            blocks.append((rows, Contenders.of(ready, applied("", ready, log), baseline, evidence, share)))
        return cls("relearned", blocks)

    def gain(self) -> tuple[Estimate, float]:
        """The gain, and the share of the cases that lack support."""
        intervals = self._intervals("baseline")
        return (UNKNOWN, 0.0) if intervals is None else (intervals.gain(), intervals.gain_without_support())

    def exploration_cost(self) -> Estimate:
        intervals = self._intervals("logger") if all(one.logger for _, one in self.blocks) else None
        return UNKNOWN if intervals is None else intervals.gain()

    def _intervals(self, over: Literal["baseline", "logger"]) -> Intervals | None:
        if not self.blocks:
            return None
        tally = total(gain_tally_of(rows, one.evidence, one.policy, getattr(one, over)) for rows, one in self.blocks)
        scored = np.logical_or.reduce([rows for rows, _ in self.blocks])
        evidence = self.blocks[-1][1].evidence.take(scored)
        return evidence.intervals(tally, evidence.scored_rows)


def _stand_ins(model: Policy, modelled: ModelledLog, models: NuisanceModels) -> Iterator[tuple[np.ndarray, Policy]]:
    """Each block of a forward test, with what the model's method learns from the rows before it.

    These policies stand in for the model on its training rows, where its own score would flatter it.
    """
    read = [name for name in map(modelled.log.table.find, model.features) if name in modelled.log.features]
    source = modelled.source.deciding_on(read)
    options = LearningOptions(_learner(model, models), chooses=model.method == CONSTANT)
    procedure = source.log.space.procedure(source.log, options)
    split = SplitLog(replace(modelled, source=source), hold_out(source, USUAL_HOLDOUT, models.seed, forward=True))
    fit = split.fit(procedure, procedure.task(split, None), refit=False)
    for block in fit.blocks:
        masks = block.holdout.masks(split.log)
        of_block = replace(fit, saved=block.fitted, saved_rows=np.flatnonzero(masks.training))
        yield masks.held_out, procedure.saved_policy(of_block, split.log, None)


def _learner(model: Policy, models: NuisanceModels) -> Learner:
    """A model of effects takes the best predicted action, as the outcome method does."""
    options = vars(models).copy()
    if tree := model.tree:
        options["depth"] = max(1, *(len(path) for path, _ in leaves(tree.root)))
    return LEARNERS.get(model.method, OutcomePolicy)(**options)
