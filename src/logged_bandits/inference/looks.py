"""The kinds of interval: for one look, for every look at a growing log, and for a logger that was still learning."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import ndtr

_TIGHTEST_AT_PLAN = 8.212  # Rho times the planned rows, for an error of 5%.
_DECAY = 1 / 3  # Best where a poor action's chance falls as t^(-2/3). With steady chances, it costs 15% in width.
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


class Periods(NamedTuple):
    """The rows by their time. Rows of one period know nothing of each other."""

    order: np.ndarray  # (n,)
    starts: np.ndarray  # The first time of each period,
    earlier: np.ndarray  # and the number of rows before it.

    @classmethod
    def of(cls, time: np.ndarray) -> Self:
        order = np.argsort(time, kind="stable")
        return cls(order, *np.unique(time[order], return_index=True))

    def mean_square(self, weight: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
        """By period: of these (n,) importance weights, as the later half of the earlier rows shows it."""

        def recent(values: np.ndarray | float) -> np.ndarray:
            sums = np.r_[0, np.cumsum(np.broadcast_to(values, self.order.shape)[self.order])]
            return sums[self.earlier] - sums[self.earlier // 2]

        # Weight that no recent row has shown belongs to an action so rare that one row of it would carry it all.
        squares = recent(weight**2) + (recent(expected) - recent(weight)).clip(min=0) ** 2
        found = (squares / (self.earlier - self.earlier // 2).clip(min=1)).clip(min=1)
        is_first = self.earlier < _FEWEST_EARLIER_ROWS  # So few show nothing, and count as the next rows do.
        return np.where(is_first, 1.0 if is_first.all() else found[is_first.argmin()], found)


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A row counts for one over its term's standard deviation, as the earlier rows show it (Hadad et al. 2021).

    A logger that learns starves the poorer actions, so without this a few late rows carry most of the variance. Those
    actions will go on getting rarer, so the weights also fall with the rows, by a schedule that no outcome changes.
    """

    name: ClassVar[str] = "adaptive"

    starts: np.ndarray  # The times from which
    weights: np.ndarray  # these hold.

    @classmethod
    def of(cls, periods: Periods, variance: np.ndarray) -> Self:
        sizes = np.diff(periods.earlier, append=len(periods.order))
        weights = (_FEWEST_EARLIER_ROWS + periods.earlier + sizes / 2) ** -_DECAY / np.sqrt(variance)
        return cls(periods.starts, weights / np.average(weights, weights=sizes))

    def critical(self, for_one_look: float) -> float:
        return for_one_look

    def row_weights(self, time: np.ndarray | None) -> np.ndarray:
        assert time is not None
        return self.weights[(np.searchsorted(self.starts, time, side="right") - 1).clip(min=0)]
