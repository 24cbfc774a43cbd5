"""Cases that are seen only if they last until their entry. Weights bring back the population at time 0."""

from dataclasses import replace
from typing import cast

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import NO_WEIGHT
from logged_bandits.nuisance.cross_fitting import Fold, StratifiedFolds
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.survival.censoring import CHUNK_ROWS, LEAST_FOLLOWED, CensoredOutcomes, FollowUpModel
from logged_bandits.survival.follow_up import follow_up_of


def with_entry_weights(log: Log, seed: int) -> Log:
    """Each case stands for itself, and for those like it that had an event before they could enter."""
    sample, follow_up = log.with_time, follow_up_of(log.sample)
    if follow_up.entry is None:
        return log

    def lasting(fold: Fold) -> np.ndarray:
        model, scored = FollowUpModel.fit(sample.take(fold.training), seed), np.flatnonzero(fold.scored)
        found = []
        for rows in np.array_split(scored, -(-len(scored) // CHUNK_ROWS)):
            passing = model.chances(sample.x[rows], sample.action[rows]).passing
            is_before = np.arange(len(passing))[:, None] < model.steps.first_at_risk(follow_up.take(rows))
            found.append(np.prod(passing, axis=0, where=is_before))
        return np.concatenate(found)

    folds, entry_weight = StratifiedFolds("normal", seed).folds(log), np.empty(log.cases)
    for fold, chance in zip(folds, distributed_map(lasting, folds, label="Modelling the entries"), strict=True):
        entry_weight[fold.scored] = 1 / chance.clip(min=LEAST_FOLLOWED)
    weight = sample.weight * entry_weight * np.where(follow_up.left_at_entry, NO_WEIGHT, 1)
    if left := int(follow_up.left_at_entry.sum()):
        message = (
            f"{counted(left, 'case')} left at the very time of a late entry. Risk begins after the entry, so they "
            "count for nothing. To use them, give finer times."
        )
        log = replace(log, notices=(*log.notices, Notice("left_at_entry", message)))
    history = replace(cast(CensoredOutcomes, follow_up), entry_weight=entry_weight)
    return replace(log, sample=replace(log.sample, weight=weight / weight.mean(), history=history))
