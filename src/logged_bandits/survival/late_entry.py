"""Cases that are seen only if they last until their entry. Weights bring back the population at time 0."""

from dataclasses import replace
from typing import cast

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.logs.finding import Finding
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
        """(2, scored) each case's chance of lasting until its entry, and the time by which such cases hardly do."""
        model, scored = FollowUpModel.fit(sample.take(fold.training), seed), np.flatnonzero(fold.scored)
        found, ends = [], np.append(model.steps.ends, np.inf)
        for rows in np.array_split(scored, -(-len(scored) // CHUNK_ROWS)):
            lasted = model.chances(sample.x[rows], sample.action[rows]).passing.cumprod(axis=0)
            first = model.steps.first_at_risk(follow_up.take(rows))
            chance = np.where(first > 0, lasted[first - 1, np.arange(len(rows))], 1)
            found.append([chance, ends[np.sum(lasted >= LEAST_FOLLOWED, axis=0)]])
        return np.hstack(found)

    folds, found = StratifiedFolds("normal", seed).folds(log), np.empty((2, log.cases))
    for fold, own in zip(folds, distributed_map(lasting, folds, label="Modelling the entries"), strict=True):
        found[:, fold.scored] = own
    entry_weight = 1 / found[0].clip(min=LEAST_FOLLOWED)
    weight = sample.weight * entry_weight * np.where(follow_up.never_at_risk, NO_WEIGHT, 1)
    if unused := int(follow_up.never_at_risk.sum()):
        message = (
            f"{counted(unused, 'case')} entered only at the horizon or later, or at the very time of their exit. They "
            "were never at risk before the horizon, so they do not affect the estimates."
        )
        log = replace(log, notices=(*log.notices, Notice.note("never_at_risk", message)))
    history = replace(cast(CensoredOutcomes, follow_up), entry_weight=entry_weight)
    log = replace(log, sample=replace(log.sample, weight=weight / weight.mean(), history=history))
    return log.with_findings(*_gone_before_entry(follow_up.entry, found[1], weight / weight.sum()))


def _gone_before_entry(entry: np.ndarray, gone_by: np.ndarray, share: np.ndarray) -> list[Finding]:
    """No weight brings back a kind of case that practically never lasts until the later entries."""
    order = np.argsort(entry)
    later = 1 - np.r_[0, share[order].cumsum()][np.searchsorted(entry[order], gone_by)]
    if share @ later <= MOST_UNSUPPORTED_SHARE:
        return []
    message = (
        "The frailest cases practically never survive until the later entries, so the log lacks many of them. Keep to "
        f"the cases that entered before {np.quantile(gone_by, MOST_UNSUPPORTED_SHARE, method='lower'):.2g}, or give "
        "that as --horizon."
    )
    reason = "the frailest cases had the event before they could enter, so the log lacks them"
    return [Finding("gone_before_entry", message, no_verdict_reason=reason)]
