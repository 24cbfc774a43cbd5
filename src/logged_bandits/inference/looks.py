"""The kinds of interval: for one look, for every look at a growing log, and for a logger that was still learning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import numpy as np
from scipy.special import ndtr

_TIGHTEST_AT_PLAN = 8.212  # Rho times the planned rows, for an error of 5%.
_MOST_STEPS = 10_000
_FEWEST_EARLIER_ROWS = 30


class IntervalKind(Protocol):
    """It holds no rows, and serves any batch."""

    @property
    def name(self) -> str:
        """As a result has it."""

    def critical(self, for_one_look: float) -> float:
        """The standard errors in a margin that has the error rate of this normal critical value."""

    def row_weights(self, time: np.ndarray | None) -> np.ndarray | None:
        """(n,) factors on the rows' sampling weights. None is 1 throughout."""


@dataclass(frozen=True)
class Fixed:
    name: ClassVar[str] = "fixed"

    def critical(self, for_one_look: float) -> float:
        return for_one_look

    def row_weights(self, time: np.ndarray | None) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Anytime:
    """The asymptotic confidence sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024)."""

    name: ClassVar[str] = "anytime"

    share_of_plan: float  # The rows so far, over the planned ones.
    rows: IntervalKind = field(default_factory=Fixed)

    def critical(self, for_one_look: float) -> float:
        error = 2 * ndtr(-for_one_look)
        mixed = _TIGHTEST_AT_PLAN * self.share_of_plan
        return float(np.sqrt(2 * (1 + 1 / mixed) * np.log(np.sqrt(1 + mixed) / error)))

    def row_weights(self, time: np.ndarray | None) -> np.ndarray | None:
        return self.rows.row_weights(time)


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A row counts for one over its term's standard deviation, as the earlier rows show it (Hadad et al. 2021).

    A logger that learns starves the poorer actions, so without this a few late rows carry most of the variance.
    """

    name: ClassVar[str] = "adaptive"

    starts: np.ndarray  # The times from which
    weights: np.ndarray  # these hold.

    @classmethod
    def of(cls, time: np.ndarray, importance: Sequence[np.ndarray], mass: Sequence[np.ndarray]) -> Self:
        """From each policy's (n,) importance weights, and what they should average to. No outcome is read."""
        order = np.argsort(time, kind="stable")
        starts, earlier = np.unique(time[order], return_index=True)
        kept = np.unique(np.searchsorted(earlier, np.arange(0, len(time), len(time) // _MOST_STEPS + 1)))
        starts, earlier = (values[kept[kept < len(starts)]] for values in (starts, earlier))

        def recent(values: np.ndarray) -> np.ndarray:
            """The sum over the later half of the earlier rows."""
            sums = np.r_[0, np.cumsum(np.broadcast_to(values, len(time))[order])]
            return sums[earlier] - sums[earlier // 2]

        rows = earlier - earlier // 2
        squares = np.zeros(len(starts))
        for weight, expected in zip(importance, mass, strict=True):
            # Weight that no recent row has shown belongs to an action so rare that one row of it would carry it all.
            squares += recent(weight**2) + (recent(expected) - recent(weight)).clip(min=0) ** 2
        variance = (squares / rows.clip(min=1)).clip(min=len(importance))
        # Nothing precedes the first rows, which a logger spreads evenly. They count as much as the next ones.
        early = earlier < _FEWEST_EARLIER_ROWS
        variance[early] = variance[~early][0] if not early.all() else 1.0
        weights = variance**-0.5
        return cls(starts, weights / np.average(weights, weights=np.diff(earlier, append=len(time))))

    def critical(self, for_one_look: float) -> float:
        return for_one_look

    def row_weights(self, time: np.ndarray | None) -> np.ndarray:
        assert time is not None
        return self.weights[(np.searchsorted(self.starts, time, side="right") - 1).clip(min=0)]
