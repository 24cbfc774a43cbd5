"""A policy's gain, and the cost of its exploring, on rows whose outcomes did not shape it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.base.merging import total
from logged_bandits.evaluation.applied_policy import AppliedPolicy
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.targets import applied, prepared
from logged_bandits.inference.intervals import Intervals
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.next_logger import Contenders
from logged_bandits.planning.stand_ins import stand_ins
from logged_bandits.policies.recommender import Recommender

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
        # Another aim would give another policy.
        if not (training and given.can_be_relearned_on(log) and training.rows.has_same_aim(log, training.matches)):
            return cls(None, [])
        evidence = modelled.evidence.weighted_by(weight > 0)
        blocks = []
        for rows, stand_in in stand_ins(given.policy, modelled, models):
            ready = prepared("", stand_in, log)
            blocks.append((rows, Contenders.of(ready, applied("", ready, log), baseline, evidence, share)))
        return cls("relearned", blocks)

    def gain(self) -> tuple[Estimate, float]:
        """With its share without support."""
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
