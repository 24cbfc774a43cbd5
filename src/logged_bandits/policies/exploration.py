"""Leaving the best action now and then, with known probabilities, so that the next log supports other policies.

Of the share s, a third is spread evenly over a case's m - 1 other actions. The rest goes where the predicted gap to the
best is small, by inverse-gap weighting (Foster and Rakhlin 2020):

    q(a) = s / (3 (m - 1)) + scale / (m + gamma gap_a)
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import ensure, stored
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.tables.labels import MISSING_LABELS, key_of, written
from logged_bandits.tables.table import Table

EVEN_PART = 1 / 3
_BINS_PER_DOUBLING = 4
_BINS_BELOW_ONE = 1024 * _BINS_PER_DOUBLING
_LARGEST_RATE = 1e6  # Times the mean gap. Beyond it, rounding errors would count as gaps.


class Decision(NamedTuple):
    """An action, and the probability that it had of being chosen. From `predict`, each is an array."""

    action: Any
    probability: Any


class Rewards(NamedTuple):
    """What a policy expects of each action, in any units in which more is better."""

    values: np.ndarray  # (n, k), -inf where the action may not be taken.
    best: np.ndarray  # (n,)

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(values, values.argmax(axis=1))

    def others(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, k) each: which actions could be explored, and their gaps to the best, which are 0 for the rest."""
        best = np.arange(len(self.best)), self.best
        others = self.values > -np.inf
        others[best] = False
        return others, np.where(others, np.maximum(self.values[best][:, None] - self.values, 0), 0)


@stored("exploration")
@dataclass(frozen=True, eq=False)
class Exploration:
    """What a model keeps of its own log, so that a case's probabilities never depend on the others in its batch."""

    model_id: int  # Part of every draw, so that the next model explores other units.
    gaps: np.ndarray  # A histogram of gap / m, over the other actions of the cases that have any,
    masses: np.ndarray  # in which each counts 1 / m. Without one, exploring is even.

    @classmethod
    def of(cls, log_hashes: np.ndarray, blocks: Iterable[tuple[Rewards, np.ndarray]]) -> Self:
        """From blocks of the log's cases, each with their weights."""
        masses, moments = np.zeros((2, 2 * _BINS_BELOW_ONE))
        total_weight = 0.0
        for rewards, weight in blocks:
            others, gaps = rewards.others()
            sizes = 1 + others.sum(axis=1, keepdims=True)
            gap = (gaps / sizes)[others]
            mass = (others * weight[:, None] / sizes)[others]
            bins = (_BINS_PER_DOUBLING * np.log2(gap + 1e-300) + _BINS_BELOW_ONE).astype(int)
            masses += np.bincount(bins, mass, len(masses))
            moments += np.bincount(bins, mass * gap, len(masses))
            total_weight += weight @ others.any(axis=1)
        totals = masses[masses > 0]
        means = moments[masses > 0] / totals
        model_id = _hash(log_hashes.tobytes() + means.astype(np.float32).tobytes())
        return cls(model_id, means, totals / (total_weight or 1))

    @classmethod
    def even(cls, log_hashes: np.ndarray, method: str) -> Self:
        """For a model of the first release, which kept no gaps."""
        return cls(_hash(log_hashes.astype("<u8").tobytes() + method.encode()), np.zeros(0), np.zeros(0))

    def for_cases(self, rewards: Rewards) -> Self:
        """With the same draws, and the gaps of these cases."""
        return replace(self.of(np.zeros(0), [(rewards, np.ones(len(rewards.best)))]), model_id=self.model_id)

    def check(self) -> None:
        fits = self.gaps.ndim == 1 and self.gaps.shape == self.masses.shape and self.masses.sum() <= 1
        ensure(fits and np.all(np.isfinite(self.gaps) & (self.gaps >= 0) & (self.masses > 0)), "the exploration")

    def probabilities(self, rewards: Rewards, share: float) -> np.ndarray:
        """(n, k). On cases like the log's that have a choice, the best action is left with mean probability `share`."""
        even, scale, gamma = _setting(self, share)
        others, gaps = rewards.others()
        count = others.sum(axis=1, keepdims=True)
        chances = others * (even / np.maximum(count, 1) + scale / (count + 1 + gamma * gaps))
        chances[np.arange(len(chances)), rewards.best] = 1 - chances.sum(axis=1)
        return chances

    def draw(self, unit: object, seed: int) -> float:
        """In [0, 1). Spellings of one label, such as 7 and "7.0", are one unit, as they are one cluster."""
        if not isinstance(unit, str | int | float | np.int64):  # Any other kind is written as its column would be.
            return self.draws(Table.of({"unit": [unit]}), "unit", seed)[0]
        text = written(unit)
        if text in MISSING_LABELS:
            raise InputError(
                f"The unit is missing: {unit!r}. Give the ID of the user or patient that the case is about."
            )
        return _hash(f"{seed} {self.model_id} {key_of(text)}".encode(errors="backslashreplace")) / 2**53

    def draws(self, table: Table, column: str, seed: int) -> np.ndarray:
        column = table.require(column, "--unit")
        units = table.labels(column)
        refuse_rows(
            table, column, units.codes < 0, "does not name a unit. Give every case the ID of its user or patient."
        )
        return np.array([self.draw(unit, seed) for unit in units.names])[units.codes]


@dataclass(frozen=True)
class Exploring:
    """The options of `predict`."""

    share: float
    unit: str  # A column.
    seed: int

    @classmethod
    def of(cls, explore: float | None, unit: str | None, seed: int) -> Self | None:
        if explore is None and unit is None:
            check_seed_applies(seed)
            return None
        share = checked_share(0 if explore is None else explore)
        if unit is None:
            raise InputError("--explore needs --unit, the column of the user or patient that each case is about.")
        return cls(share, unit, seed)


def check_seed_applies(seed: int) -> None:
    """Refuse a seed where no unit was given."""
    if seed:
        raise InputError(
            "--seed would have no effect: it changes only the draws by --unit. Give that, or leave it out."
        )


def checked_share(share: Any) -> float:
    if not (isinstance(share, Real) and 0 <= share < 1):  # type: ignore[operator]
        raise InputError(f"--explore {share!r} is not a share. Give a number from 0 to under 1, such as 0.1.")
    return float(share)


def drawn(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(n,) columns. One without probability is never drawn, whatever the rounding."""
    running = probabilities.cumsum(axis=1)
    return (running > draws[:, None] * running[:, -1:]).argmax(axis=1)


@lru_cache(maxsize=64)
def _setting(exploration: Exploration, share: float) -> tuple[float, float, float]:
    """The even part of the share, and the scale and gamma that spend the rest on the model's own log."""
    gaps, masses = exploration.gaps, exploration.masses
    even = EVEN_PART * share
    rest = share - even
    if not gaps.any() or rest >= (1 - even) * masses.sum():  # Not even gamma = 0 would spend it.
        return share, 0.0, 0.0

    def spent(gamma: float) -> float:
        return float(masses @ (1 / (1 + gamma * gaps)))

    low, high = 0.0, _LARGEST_RATE / np.average(gaps, weights=masses)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if (1 - even) * spent(middle) > rest else (low, middle)
    return even, rest / spent(high), high  # Where ties alone would overspend, the scale falls.


def _hash(content: bytes) -> int:
    """53 bits, which any reader of JSON holds exactly."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 11
