"""What a policy remembers of the rows that it was learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.stored import stored
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import BatchHashes, Matches, Sketch, hash_rows

LogHashes = tuple[BatchHashes, ...] | None  # Of the batches of a streamed log, with their outcomes and without.


@stored("training rows")
@dataclass(frozen=True, eq=False)
class TrainingRows:
    outcome: str
    with_outcome: Sketch
    without_outcome: Sketch  # For a log of the same cases that is scored on another outcome.

    @classmethod
    def of(cls, log: Log, rows: np.ndarray, batch_hashes: LogHashes) -> Self:
        used = np.isin(np.arange(log.cases), rows)[log.sample.observed]
        sketches = [Sketch.of(hashes, np.flatnonzero(used)) for hashes in _hashes(log)]
        if batch_hashes:
            sketches = [sketch.extended(streamed) for sketch, streamed in zip(sketches, batch_hashes, strict=True)]
        return cls(log.roles.outcome, *sketches)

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
    sample = log.complete_cases().deciding
    cases = hash_rows(sample.x, sample.action)
    return hash_rows(sample.x[:, :0], sample.outcome, start=cases), cases
