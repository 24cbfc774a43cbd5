"""Setting rows aside for the test: once, or block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import draws
from logged_bandits.logs.folds import assign_folds, is_sampled, set_aside
from logged_bandits.logs.log import Log
from logged_bandits.sources.source import LogSource

Test = Literal["forward", "split"]

USUAL_HOLDOUT = 0.3
_MOST_ROWS_FOR_TENTHS = 2500  # Relearning after each tenth, not each fifth, gains some power at twice the cost.
_FEWEST_TRAINING_UNITS = 8
_FEWEST_TEST_UNITS = 3
_LEAST_SHARE_OF_SAMPLE = 0.15  # Held out for the checks that need rows in memory.


@dataclass(frozen=True)
class TimeCut:
    """Parts units into earlier and later ones. Units that start at the time of the cut are assigned at random."""

    time: float
    tied_share: float  # The share of the units starting exactly at `time` that count as later.
    seed: int

    @classmethod
    def of(cls, times: np.ndarray, share: float, slack: float, seed: int) -> Self:
        """With this `share` of the rows after it. It moves by up to `slack` to keep a period whole."""
        moments, counts = np.unique(times, return_counts=True)
        later = 1 - np.cumsum(counts) / counts.sum()
        misses = np.abs(later[:-1] - share)
        if misses.min(initial=1) <= slack:
            return cls(float(moments[misses.argmin()]), 0.0, seed)
        split = int(np.argmax(later <= share))
        return cls(float(moments[split]), float((share - later[split]) * counts.sum() / counts[split]), seed)

    def is_later(self, times: np.ndarray, units: np.ndarray) -> np.ndarray:
        drawn = draws(units, seed=self.seed, purpose="tied times") < self.tied_share
        return (times > self.time) | ((times == self.time) & drawn)


class HoldoutMasks(NamedTuple):
    """Which of a batch's rows may be trained on, and which are evidence. Some rows may be neither."""

    training: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True, eq=False)
class ListedHoldout:
    """For a log that is its own single batch."""

    listed: HoldoutMasks

    def masks(self, log: Log) -> HoldoutMasks:
        return self.listed


@dataclass(frozen=True, kw_only=True)
class HashedHoldout:
    """Places a row by its own position, cluster and time, so it serves any batch. Only sampled rows are trained on."""

    seed: int
    sampled_share: float
    held_out_share: float  # Of the clusters, or else of the sampled rows.
    cut: TimeCut | None = None

    def masks(self, log: Log) -> HoldoutMasks:
        sampled = is_sampled(log.position, self.sampled_share, self.seed)
        aside = draws(log.unit, seed=self.seed, purpose="holdout") < self.held_out_share
        if log.time is None or self.cut is None:
            # An unsampled row of a training cluster is no independent evidence.
            return HoldoutMasks(sampled & ~aside, aside if log.clustered else aside | ~sampled)
        later = self.cut.is_later(log.time, log.position)
        return HoldoutMasks(sampled & ~later & ~aside, later & aside if log.clustered else later)


Holdout = ListedHoldout | HashedHoldout


class SetAside(NamedTuple):
    test: Test
    holdouts: list[Holdout]  # One for each block.
    notices: list[Notice]
    other_orders: Sequence[Callable[[], list[Holdout]]] = ()  # Of a forward test whose order is left to chance.

    def scored(self, log: Log) -> np.ndarray:
        """A mask of the rows that any block holds out."""
        return np.logical_or.reduce([holdout.masks(log).held_out for holdout in self.holdouts])


def hold_out(
    source: LogSource, share: float, seed: int, *, forward: bool = False, new: np.ndarray | None = None
) -> SetAside:
    """Drawn by cluster, or the latest rows if the log has a time. No model has been fitted yet.

    A `forward` test needs a log in memory that is large enough. Others get the single split.
    `new` marks the rows that can be evidence, if a baseline was learned from the others.
    """
    log = source.log
    new = np.ones(log.cases, bool) if new is None else new
    if forward and log.scope == "whole" and (blocks := _forward_blocks(log, new, seed, 0)):
        orders = _parts(log) if _starts(log, new) is None else 1
        others = [partial(_forward_blocks, log, new, seed, order) for order in range(1, orders)]
        return SetAside("forward", blocks, _overrun_notices(log, blocks[-1].masks(log)), others)
    holdout: Holdout
    if log.scope == "whole":
        holdout, notices = _listed(log, new, share, seed)
    else:
        holdout = _hashed(log, new, share, seed, source.sampled_share)
        notices = []
    training, test = (_units(log, rows) for rows in holdout.masks(log))
    if training < _FEWEST_TRAINING_UNITS or test < _FEWEST_TEST_UNITS:
        raise InputError(
            f"Too few {'clusters' if log.clustered else 'rows'}: {training} to learn from and {test} to test on, "
            f"where at least {_FEWEST_TRAINING_UNITS} and {_FEWEST_TEST_UNITS} are needed. Give a larger log, or "
            "change --holdout."
        )
    return SetAside("split", [holdout], notices)


def _forward_blocks(log: Log, new: np.ndarray, seed: int, order: int) -> list[Holdout]:
    """In random order or by time, each with all the earlier rows to train on. The first fifth is only learned from.

    A log that is too small has none. In any five random orders in a row, each fifth of the rows comes first once.
    """
    parts = _parts(log)
    scored_parts = parts * 4 // 5
    if (start := _starts(log, new)) is None:
        draw, turn = divmod(order, 5)
        part = assign_folds(log.sample, parts, seed=seed, purpose="forward" + " again" * draw)
        part = ((part + 3 * turn * parts // 5) % parts).clip(min=parts - scored_parts - 1)
    else:
        part = np.sum(
            [_later(log, start, later / parts, 0.5 / parts, seed) for later in range(1, scored_parts + 1)], axis=0
        )
    masks = [HoldoutMasks(part < block, part == block) for block in np.unique(part)]
    masks = [one for one in masks if _units(log, one.training) >= _FEWEST_TRAINING_UNITS]
    is_enough = masks and _units(log, ~masks[0].training) >= _FEWEST_TEST_UNITS
    return [ListedHoldout(one) for one in masks if is_enough]


def _parts(log: Log) -> int:
    return 10 if log.cases <= _MOST_ROWS_FOR_TENTHS else 5


def _units(log: Log, rows: np.ndarray) -> int:
    return len(np.unique(log.sample.group[rows & log.sample.observed]))


def _listed(log: Log, new: np.ndarray, share: float, seed: int) -> tuple[ListedHoldout, list[Notice]]:
    if (start := _starts(log, new)) is None:
        held_out = set_aside(log.sample, share, seed=seed, purpose="holdout")
    else:
        held_out = _later(log, start, share, _slack(share), seed)
    masks = HoldoutMasks(~held_out, held_out)
    return ListedHoldout(masks), _overrun_notices(log, masks)


def _starts(log: Log, new: np.ndarray) -> np.ndarray | None:
    """(n,) when each row's cluster had its first `new` row; -inf if never. None if that puts no cluster after another.

    A cluster stays whole, and goes by its first row, so that no test row is older than the cut.
    """
    if log.time is None:
        return None
    start = np.full(log.sample.group.max() + 1, np.inf)
    np.minimum.at(start, log.sample.group[new], log.time[new])
    start[np.isinf(start)] = -np.inf
    return start[log.sample.group] if np.any(start != start[0]) else None


def _later(log: Log, start: np.ndarray, share: float, slack: float, seed: int) -> np.ndarray:
    """A mask of about this share of the clusters that can be evidence."""
    of_clusters = start[np.unique(log.sample.group, return_index=True)[1]]
    return TimeCut.of(of_clusters[np.isfinite(of_clusters)], share, slack, seed).is_later(start, log.sample.group)


def _slack(share: float) -> float:
    return min(share, 1 - share) / 2


def _overrun_notices(log: Log, masks: HoldoutMasks) -> list[Notice]:
    """Warn if some training rows are later than the first test row, unless all clusters start together."""
    if log.time is None or not masks.held_out.any() or _starts(log, np.ones(log.cases, bool)) is None:
        return []
    overrun = int(np.sum(log.time[masks.training] > log.time[masks.held_out].min()))
    message = (
        f"To keep clusters whole, {overrun:,} training rows are later than the first test row. So the test is not "
        "strictly forward in time."
    )
    return [Notice("clusters_span_cut", message)] if overrun else []


def _hashed(sample: Log, new: np.ndarray, share: float, seed: int, sampled_share: float) -> HashedHoldout:
    cut = None
    if sample.time is not None and np.ptp(sample.time):
        cut = TimeCut.of(sample.time[new], share, _slack(share), seed)
    if sample.clustered:
        held_out_share = share
    elif cut:
        held_out_share = 0.0
    else:
        still_needed = 1 - (1 - share) / sampled_share  # Beside the rows that were not sampled.
        held_out_share = max(still_needed, min(share, _LEAST_SHARE_OF_SAMPLE))
    return HashedHoldout(seed=seed, sampled_share=sampled_share, held_out_share=held_out_share, cut=cut)
