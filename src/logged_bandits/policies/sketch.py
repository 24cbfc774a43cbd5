"""A small sketch of the rows that made a policy, so that they cannot also score it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.hashing import scramble
from logged_bandits.base.stored import stored

_SIZE = 2048
_RUN = 48


@stored("sketch")
@dataclass(frozen=True, eq=False)
class Sketch:
    """Hashes of rows. Where features are few and discrete, a fresh log repeats old rows by chance, so a match
    counts only if it is a rare row, a long and varied run of rows, or the log as a whole."""

    rows: np.ndarray  # Of up to _SIZE rows that occurred once.
    chance: float  # The probability that a fresh row equals a given one of them (Good-Turing).
    runs: np.ndarray  # Of up to _SIZE runs of consecutive rows.
    whole: np.ndarray  # Of all the rows used, and of the log that they came from, in any order.

    @classmethod
    def of(cls, log: np.ndarray, used: np.ndarray) -> Self:
        """From the hashes of a log's rows, and the positions of those that were used."""
        hashes = log[used]
        marked = np.isin(np.arange(len(log)), used)
        distinct, counts = np.unique(hashes, return_counts=True)
        once = np.sum(counts == 1)
        twice = np.sum(counts == 2)
        # One unseen pair is allowed for once any row repeats.
        chance = 2 * (twice + (counts.max() > 1)) / max(once, 1) / len(hashes)
        runs = np.unique(np.r_[_runs(hashes), _runs(log, marked)])[:_SIZE]
        return cls(distinct[counts == 1][:_SIZE], float(chance), runs, np.r_[_whole(hashes), _whole(log)])

    def extended(self, streamed: "BatchHashes") -> Self:
        """With the hashes of the streamed log that the sketched rows were a sample of."""
        runs = np.unique(np.array(streamed.runs, np.uint64))
        return replace(self, runs=runs, whole=np.r_[self.whole, streamed.whole])

    def matches_in(self, hashes: np.ndarray) -> "Matches":
        runs = int(np.isin(_runs(hashes), self.runs).sum())
        # All the rows are a run too, as where a later log begins or ends with them.
        runs += int(np.isin(np.r_[hashes.cumsum(), hashes[::-1].cumsum()], self.whole).sum())
        return Matches(len(hashes), np.isin(self.rows, hashes), runs, _whole(hashes))

    def recognises(self, matches: "Matches") -> bool:
        expected = len(self.rows) * -np.expm1(-self.chance * matches.rows)
        # Twice the expectation, since the chance is itself a rough estimate.
        if matches.matched.sum() > 2 * expected + 5 * np.sqrt(expected) + 1:
            return True
        return bool(matches.runs or matches.whole[0] in self.whole)


class Matches(NamedTuple):
    """What a batch shares with a sketch. Those of several batches merge."""

    rows: int
    matched: np.ndarray  # A mask of the sketch's rows.
    runs: int
    whole: np.ndarray


class BatchHashes(NamedTuple):
    """What a batch of a streamed log leaves for a sketch. Those of several batches merge."""

    runs: list[int]
    whole: np.ndarray

    @classmethod
    def of(cls, hashes: np.ndarray, used: np.ndarray, all_used: int) -> Self:
        """`used` masks the batch's training rows, of which the log has `all_used`."""
        runs = _runs(hashes, used)
        return cls(runs[runs / 2.0**64 < _SIZE / all_used].tolist(), _whole(hashes))


def hash_rows(x: np.ndarray, *columns: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """(n,) hashes, going on from those in `start`. Single precision lets a row survive a trip through a text file."""
    hashes = np.zeros(len(x), np.uint64) if start is None else start
    for column in (*x.T, *columns):
        rounded = np.nan_to_num(column, nan=-1e30).clip(-1e38, 1e38).astype(np.float32) + np.float32(0)
        hashes = scramble(hashes ^ rounded.view(np.uint32))
    return hashes


def _whole(hashes: np.ndarray) -> np.ndarray:
    return hashes.sum(keepdims=True)


def _runs(hashes: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
    count = len(hashes) - _RUN + 1
    if count < 1:
        return hashes[:0]
    runs = np.zeros(count, np.uint64)
    for offset in range(_RUN):
        runs = runs * np.uint64(0x100000001B3) + hashes[offset : offset + count]
    changes = np.concatenate([[0], np.cumsum(hashes[1:] != hashes[:-1])])
    varied = changes[_RUN - 1 :] - changes[:count] >= _RUN // 2
    return runs[varied if starts is None else varied & starts[:count]]
