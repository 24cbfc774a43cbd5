"""Setting rows aside for the final test."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import draws
from logged_bandits.logs.folds import is_sampled, set_aside
from logged_bandits.logs.log import Log
from logged_bandits.sources.source import LogSource

_FEWEST_TRAINING_UNITS = 8
_FEWEST_TEST_UNITS = 3
_LEAST_SHARE_OF_SAMPLE = 0.15  # Held out for the checks that need rows in memory.


class HoldoutMasks(NamedTuple):
    """A row of a streamed log may be in neither."""

    training: np.ndarray
    held_out: np.ndarray


class Holdout(Protocol):
    def masks(self, log: Log) -> HoldoutMasks:
        """Which of a batch's rows may be trained on, and which are evidence."""


@dataclass(frozen=True, eq=False)
class ListedHoldout:
    """For a log that is its own single batch."""

    held_out: np.ndarray

    def masks(self, log: Log) -> HoldoutMasks:
        return HoldoutMasks(~self.held_out, self.held_out)


@dataclass(frozen=True, kw_only=True)
class HashedHoldout:
    """Places a row by its own position, cluster and time, so it serves any batch. Only sampled rows are trained on."""

    seed: int
    sampled_share: float
    held_out_share: float  # Of the clusters, or else of the sampled rows.
    cut: float | None = None  # The last time that is trained on.

    def masks(self, log: Log) -> HoldoutMasks:
        sampled = is_sampled(log.position, self.sampled_share, self.seed)
        aside = draws(log.unit, seed=self.seed, purpose="holdout") < self.held_out_share
        if log.time is None or self.cut is None:
            # An unsampled row of a training cluster is no independent evidence.
            return HoldoutMasks(sampled & ~aside, aside if log.clustered else aside | ~sampled)
        later = log.time > self.cut
        return HoldoutMasks(sampled & ~later & ~aside, later & aside if log.clustered else later)


def hold_out(source: LogSource, share: float, seed: int) -> tuple[Holdout, list[Notice]]:
    """Drawn by cluster, or the latest rows if the log has a time."""
    log = source.log
    holdout: Holdout
    if log.scope == "whole":
        holdout, notices = _listed(log, share, seed)
    else:
        holdout = _hashed(log, share, seed, source.sampled_share)
        notices = []
    training, test = (len(np.unique(log.sample.group[rows & log.sample.observed])) for rows in holdout.masks(log))
    if training < _FEWEST_TRAINING_UNITS or test < _FEWEST_TEST_UNITS:
        raise InputError(
            f"Too few {'clusters' if log.clustered else 'rows'}: {training} to learn from and {test} to test on, "
            f"where at least {_FEWEST_TRAINING_UNITS} and {_FEWEST_TEST_UNITS} are needed. Give a larger log, or "
            "change --holdout."
        )
    return holdout, notices


def _listed(log: Log, share: float, seed: int) -> tuple[ListedHoldout, list[Notice]]:
    if log.time is None:
        return ListedHoldout(set_aside(log.sample, share, seed=seed, purpose="holdout")), []
    # A cluster stays whole, and goes by its first row, so that no test row is older than the cut.
    group = log.sample.group
    start = np.full(group.max() + 1, np.inf)
    np.minimum.at(start, group, log.time)
    held_out = start[group] > _cut(log, start, share)
    overrun = int(np.sum(log.time[~held_out] >= log.time[held_out].min()))
    message = f"To keep clusters whole, {overrun:,} training rows are no older than the first held-out row."
    return ListedHoldout(held_out), [Notice("clusters_span_cut", message)] if overrun else []


def _hashed(sample: Log, share: float, seed: int, sampled_share: float) -> HashedHoldout:
    if sample.clustered:
        held_out_share = share
    elif sample.time is not None:
        held_out_share = 0.0
    else:
        still_needed = 1 - (1 - share) / sampled_share  # Beside the rows that were not sampled.
        held_out_share = max(still_needed, min(share, _LEAST_SHARE_OF_SAMPLE))
    cut = None if sample.time is None else _cut(sample, sample.time, share)
    return HashedHoldout(seed=seed, sampled_share=sampled_share, held_out_share=held_out_share, cut=cut)


def _cut(log: Log, times: np.ndarray, share: float) -> float:
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise InputError(f"All rows or clusters start at one {log.roles.time!r}, so none is latest. Leave out --time.")
    later = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return float(moments[np.abs(later - share).argmin()])
