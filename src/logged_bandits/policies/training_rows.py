"""What a policy remembers of the rows that it was learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.stored import stored
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import BatchHashes, Matches, Sketch, hash_rows

LogHashes = tuple[BatchHashes, ...] | None  # Of the batches of a streamed log, with their outcomes and without.

_LEAST_DISTINCT_SHARE = 0.95  # With less, the new cases that match no training row would be unusual ones.


@stored("training rows")
@dataclass(frozen=True, eq=False)
class TrainingRows:
    outcome: str
    with_outcome: Sketch
    without_outcome: Sketch  # For a log of the same cases that is scored on another outcome.
    # Sorted hashes of each row's features, if those tell the rows apart. Models of the first release lack them.
    feature_hashes: np.ndarray | None = None

    @classmethod
    def of(cls, log: Log, rows: np.ndarray, batch_hashes: LogHashes) -> Self:
        used = np.isin(np.arange(log.cases), rows)[log.sample.observed]
        sketches = [Sketch.of(hashes, np.flatnonzero(used)) for hashes in _hashes(log)]
        if batch_hashes:
            sketches = [sketch.extended(streamed) for sketch, streamed in zip(sketches, batch_hashes, strict=True)]
        with_outcome, without_outcome = sketches
        hashes, counts = np.unique(_feature_hashes(log.deciding.x[rows]), return_counts=True)
        distinct = np.sum(counts == 1) >= _LEAST_DISTINCT_SHARE * len(rows)
        return cls(log.roles.outcome, with_outcome, without_outcome, hashes if distinct else None)

    def like_training_rows(self, x: np.ndarray) -> np.ndarray | None:
        """(n,) bool, by the features alone: to pick rows by their action or outcome would bias the others."""
        return None if self.feature_hashes is None else np.isin(_feature_hashes(x), self.feature_hashes)

    @staticmethod
    def batch_hashes(batch: Log, used: np.ndarray, all_used: int) -> LogHashes:
        """What a batch adds to the sketches. A whole log is sketched directly, and needs nothing more."""
        if batch.scope == "whole":
            return None
        return tuple(BatchHashes.of(hashes, used[batch.sample.observed], all_used) for hashes in _hashes(batch))

    def matches_in(self, x: np.ndarray, action: np.ndarray, log: Log) -> dict[str, Matches]:
        """`x` and `action` are the log's, encoded as the policy encodes them."""
        observed = log.sample.observed
        x = x[observed]
        cases = hash_rows(x, action[observed])
        outcome = log.sample.outcome[observed]
        found = {"same outcome": self.with_outcome.matches_in(hash_rows(x[:, :0], outcome, start=cases))}
        if log.sample.binary:
            found["opposite outcome"] = self.with_outcome.matches_in(hash_rows(x[:, :0], 1 - outcome, start=cases))
        if log.roles.outcome != self.outcome:
            found["no outcome"] = self.without_outcome.matches_in(cases)
        return found

    def recognises(self, matches: dict[str, Matches]) -> bool:
        return any(
            (self.without_outcome if kind == "no outcome" else self.with_outcome).recognises(found)
            for kind, found in matches.items()
        )


def _hashes(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows that have an outcome: with it, and without."""
    log = log.complete_cases()
    sample = log.deciding
    cases = hash_rows(sample.x, log.logged)
    return hash_rows(sample.x[:, :0], sample.outcome, start=cases), cases


def _feature_hashes(x: np.ndarray) -> np.ndarray:
    return (hash_rows(x) >> np.uint64(32)).astype(np.uint32)
