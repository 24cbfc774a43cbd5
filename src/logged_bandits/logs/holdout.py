"""Setting rows aside for the final test."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import draws
from logged_bandits.logs.folds import is_sampled, set_aside
from logged_bandits.logs.log import Log

_FEWEST_TRAINING_UNITS, _FEWEST_TEST_UNITS = 8, 3
_LEAST_SHARE_OF_SAMPLE = 0.15  # Held out for the checks that need rows in memory.


class HoldoutMasks(NamedTuple):
    """Masks. A row of a streamed log may be on neither."""

    training: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True, eq=False)
class Holdout:
    """Says of any rows which may be trained on, and which are evidence."""

    seed: int
    fixed: np.ndarray | None = None  # For a log in memory, the held-out rows.
    sampled_share: float = 1.0  # The rest is for a streamed log.
    held_out_share: float = 0.0  # Of the clusters, or else of the sampled rows.
    cut: float | None = None  # The last time that is trained on.

    def masks(self, log: Log) -> HoldoutMasks:
        if self.fixed is not None:
            return HoldoutMasks(~self.fixed, self.fixed)
        sampled = is_sampled(log.position, self.sampled_share, self.seed)
        aside = draws(log.unit, seed=self.seed, purpose="holdout") < self.held_out_share
        if log.time is None or self.cut is None:
            # An unsampled row of a training cluster is no independent evidence.
            return HoldoutMasks(sampled & ~aside, aside if log.roles.cluster else aside | ~sampled)
        later = log.time > self.cut
        return HoldoutMasks(sampled & ~later & ~aside, later & aside if log.roles.cluster else later)


def hold_out(log: Log, share: float, seed: int, *, sampled_share: float | None) -> tuple[Holdout, list[Notice]]:
    """Drawn by cluster, or the latest rows if the log has a time. `log` may be a sample, drawn with that share."""
    notices: list[Notice] = []
    if sampled_share is not None:
        holdout = _of_stream(log, share, seed, sampled_share)
    elif log.time is None:
        holdout = Holdout(seed, set_aside(log.sample, share, seed=seed, purpose="holdout"))
    else:
        # A cluster stays whole, and goes by its first row, so that no test row is older than the cut.
        group = log.sample.group
        start = np.full(group.max() + 1, np.inf)
        np.minimum.at(start, group, log.time)
        held_out = start[group] > _cut(log, start, share)
        holdout = Holdout(seed, held_out)
        if overrun := int(np.sum(log.time[~held_out] >= log.time[held_out].min())):
            message = f"To keep clusters whole, {overrun:,} training rows are no older than the first held-out row."
            notices.append(Notice("clusters_span_cut", message))
    training, test = (len(np.unique(log.sample.group[rows])) for rows in holdout.masks(log))
    if training < _FEWEST_TRAINING_UNITS or test < _FEWEST_TEST_UNITS:
        raise InputError(
            f"Too few {'clusters' if log.roles.cluster else 'rows'}: {training} to learn from and {test} to test on, "
            f"where at least {_FEWEST_TRAINING_UNITS} and {_FEWEST_TEST_UNITS} are needed. Give a larger log, or "
            "change --holdout."
        )
    return holdout, notices


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"--holdout {share:g} is not a share. Give a number between 0 and 1, such as 0.3.")


def _of_stream(sample: Log, share: float, seed: int, sampled_share: float) -> Holdout:
    if sample.time is not None:
        return Holdout(
            seed, None, sampled_share, share if sample.roles.cluster else 0.0, _cut(sample, sample.time, share)
        )
    if sample.roles.cluster:
        return Holdout(seed, None, sampled_share, share)
    still_needed = 1 - (1 - share) / sampled_share  # Beside the rows that were not sampled.
    return Holdout(seed, None, sampled_share, max(still_needed, min(share, _LEAST_SHARE_OF_SAMPLE)))


def _cut(log: Log, times: np.ndarray, share: float) -> float:
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise InputError(f"All rows or clusters start at one {log.roles.time!r}, so none is latest. Leave out --time.")
    later = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return float(moments[np.abs(later - share).argmin()])
