"""What a policy remembers of the rows that it was learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import rounded_cuts
from logged_bandits.base.hashing import one_way
from logged_bandits.base.stored import stored
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import BatchHashes, Matches, Sketch, hash_rows
from logged_bandits.tables.labels import key_of

LogHashes = tuple[BatchHashes, ...] | None  # Of the batches of a streamed log, with their outcomes and without.

_LEAST_DISTINCT_SHARE = 0.95  # With less, the new cases that match no training row would be unusual ones.
_SHARE_OF_COPIES = 0.8
_SHARE_OF_REVISED = 0.98


@stored("training rows")
@dataclass(frozen=True, eq=False)
class TrainingRows:
    outcome: str
    with_outcome: Sketch
    without_outcome: Sketch  # For a log of the same cases that is scored on another outcome.
    # Models of the first release lack the fields from here on.
    feature_hashes: np.ndarray | None = None  # Sorted hashes of each row's features, if those tell the rows apart.
    time: str | None = None  # The log's --time column,
    last_time: float = 0.0  # and the latest of the rows' values, or a cut between that and the next in the log.
    minimize: bool | None = None
    success: str | None = None
    weighted: bool = False
    event: str | None = None
    horizon: float | None = None
    measure: str | None = None
    censored: tuple[str, ...] | None = None
    hashes_one_way: bool = False  # From an older model's hashes, the rows can be worked out.

    @classmethod
    def of(cls, log: Log, rows: np.ndarray, batch_hashes: LogHashes) -> Self:
        used = np.isin(np.arange(log.cases), rows)[log.sample.observed]
        sketches = [Sketch.of(hashes, np.flatnonzero(used)) for hashes in _hashes(log)]
        if batch_hashes:
            sketches = [sketch.extended(streamed) for sketch, streamed in zip(sketches, batch_hashes, strict=True)]
        with_outcome, without_outcome = sketches
        hashes, counts = np.unique(_shortened(one_way(hash_rows(log.deciding.x[rows]))), return_counts=True)
        distinct = np.sum(counts == 1) >= _LEAST_DISTINCT_SHARE * len(rows)
        last_time = 0.0 if log.time is None else float(rounded_cuts(log.time[rows].max(keepdims=True), log.time)[0])
        roles = log.roles
        return cls(
            outcome=roles.outcome,
            with_outcome=with_outcome,
            without_outcome=without_outcome,
            feature_hashes=hashes if distinct else None,
            time=roles.time,
            last_time=last_time,
            minimize=roles.minimize,
            success=roles.success,
            weighted=roles.weight is not None,
            hashes_one_way=True,
            **{name: roles.outcome_kind.options.get(name) for name in ("event", "horizon", "measure", "censored")},
        )

    def has_same_aim(self, log: Log, matches: dict[str, Matches]) -> bool:
        """Whether the log that these rows were found in has their outcome, in the same direction."""
        same_values = self.with_outcome.recognises(matches["same outcome"])
        same_name = log.roles.outcome == self.outcome and not log.sample.binary
        return (same_values or same_name) and self.minimize == log.roles.minimize

    def has_opposite_aim(self, log: Log) -> bool:
        same_outcome = (log.roles.outcome, log.roles.success) == (self.outcome, self.success)
        return same_outcome and self.minimize is not None and self.minimize != log.roles.minimize

    def among(self, x: np.ndarray, action: np.ndarray, log: Log) -> np.ndarray | None:
        """(n,) bool: the log's rows that may be training rows, or None if none may. The arguments are `matches_in`'s.

        A row is picked by its features, time or place in the log. Picking by action or outcome would bias the
        remaining rows. So would picking by features, if the training rows were sampled, perhaps by outcome.
        """
        alike = None
        if self.feature_hashes is not None and not (self.weighted and log.roles.weight is None):
            alike = np.isin(self._feature_hashes(x), self.feature_hashes)
        signs = [one for one in (alike, self._early(log), self._own_log_in(x, action, log)) if one is not None]
        seen = np.logical_and.reduce(signs) if signs else None
        return seen if seen is not None and seen.any() else None

    def _as_stored(self, hashes: np.ndarray) -> np.ndarray:
        return one_way(hashes) if self.hashes_one_way else hashes

    def _feature_hashes(self, x: np.ndarray) -> np.ndarray:
        return _shortened(self._as_stored(hash_rows(x)))

    def _early(self, log: Log) -> np.ndarray | None:
        if log.time is None or self.time is None or key_of(self.time) != key_of(log.roles.time):
            return None
        return log.time <= self.last_time

    def _own_log_in(self, x: np.ndarray, action: np.ndarray, log: Log) -> np.ndarray | None:
        """A mask of the training log, if the log in memory begins or ends with it and does not repeat it."""
        if log.scope != "whole":
            return None
        observed = np.flatnonzero(log.sample.observed)
        hashes = self._as_stored(hash_rows(x[observed], action[observed], log.sample.recorded[observed]))
        whole = self.with_outcome.whole[-1]
        rows = np.arange(log.cases)
        at_start = [rows <= last for last in observed[hashes.cumsum() == whole]]
        at_end = [rows >= first for first in observed[hashes[::-1].cumsum()[::-1] == whole]]
        few_outcomes = len(np.unique(log.sample.recorded[observed])) < len(observed) / 2
        for own in (*at_start, *at_end):
            rest = ~own[observed]
            if not self._has_copies(hashes[rest], x[observed[rest]], few_outcomes=few_outcomes):
                return own
        return None

    def _has_copies(self, hashes: np.ndarray, x: np.ndarray, *, few_outcomes: bool) -> bool:
        """Where the outcome has few values, returning users often repeat a row. Only copies do so nearly every time."""
        sketch = self.with_outcome
        matches = sketch.matches_in(hashes)
        returning = 1.0 if self.feature_hashes is None else np.isin(self.feature_hashes, self._feature_hashes(x)).mean()
        if few_outcomes and matches.matched.sum() < _SHARE_OF_COPIES * returning * len(sketch.rows):
            matches = matches._replace(matched=matches.matched[:0])
        return sketch.recognises(matches)

    @staticmethod
    def batch_hashes(batch: Log, used: np.ndarray, all_used: int) -> LogHashes:
        """What a batch adds to the sketches. A whole log is sketched directly, and needs nothing more."""
        if batch.scope == "whole":
            return None
        return tuple(BatchHashes.of(hashes, used[batch.sample.observed], all_used) for hashes in _hashes(batch))

    def matches_in(self, x: np.ndarray, action: np.ndarray, log: Log) -> dict[str, Matches]:
        """`x` and `action` are the log's, encoded as the policy encodes them."""
        early = self._early(log)
        observed = log.sample.observed if early is None else log.sample.observed & early
        every_case = hash_rows(x, action)
        cases = every_case[observed]
        outcome = log.sample.recorded[observed]

        def matches_with(outcome: np.ndarray) -> Matches:
            return self.with_outcome.matches_in(self._as_stored(hash_rows(x[observed, :0], outcome, start=cases)))

        found = {"same outcome": matches_with(outcome)}
        if log.sample.binary and not log.sample.history:
            found["opposite outcome"] = matches_with(1 - outcome)
        if log.roles.outcome != self.outcome:
            found["no outcome"] = self.without_outcome.matches_in(self._as_stored(cases))
        if self.feature_hashes is not None:
            found["revised"] = self.without_outcome.matches_in(self._as_stored(every_case))
        return found

    def recognises(self, matches: dict[str, Matches]) -> bool:
        def holds(kind: str, found: Matches) -> bool:
            if kind == "revised":  # Same cases, new outcomes or times. Returning users would not all repeat an action.
                return bool(found.matched.sum() > _SHARE_OF_REVISED * len(found.matched))
            return (self.without_outcome if kind == "no outcome" else self.with_outcome).recognises(found)

        return any(holds(kind, found) for kind, found in matches.items())


def _hashes(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the rows that have an outcome: with the outcome, and without."""
    log = log.complete_cases()
    sample = log.deciding
    cases = hash_rows(sample.x, log.logged)
    return one_way(hash_rows(sample.x[:, :0], sample.recorded, start=cases)), one_way(cases)


def _shortened(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(32)).astype(np.uint32)
