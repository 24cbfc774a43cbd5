"""The best tree of depth 1 or 2 whose loads keep within limits, on some rows.

A row's *amounts* under an action are its score and then its loads. A price on each load gives an upper bound on the
total, but the tree that attains the bound may waste much of a limit. So the two sides of each root are paired as in a
knapsack problem, and the bound rules out the roots and subtrees that cannot beat the best tree so far.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.trees.ranking import Ranked
from logged_bandits.trees.shallow import Cut, Found

_MOST_CELLS = 12_000_000
_MOST_PAIRED = 600  # Subtrees on a side.
_MOST_WORK = 6e8  # Numbers that are compared, after which the roots with lower bounds are skipped.
_PRICE_ROUNDS = 25
_PENALTY = 1e3  # For breaking a limit, while the prices are sought. Amounts have a size of about 1.
TOLERANCE = 1e-10


class Subtrees(NamedTuple):
    """Trees of depth 0 or 1. A leaf has no cut, and its action twice."""

    amounts: np.ndarray  # (t, 1 + m)
    cut: np.ndarray  # (t,) positions, or -1.
    left: np.ndarray
    right: np.ndarray

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(*(one[kept] for one in self))


@dataclass(frozen=True, eq=False)
class Side:
    """Some rows, summed for each action: all of them, and those to the left of each cut."""

    whole: np.ndarray  # (k, 1 + m)
    left: np.ndarray  # (cuts, k, 1 + m)
    is_legal: np.ndarray  # (cuts,) bool: has each part enough rows?

    def subtrees(self, weights: np.ndarray, slack: float) -> Subtrees:
        """Those whose priced total, `amounts @ weights`, is within `slack` of the best."""
        cuts = np.flatnonzero(self.is_legal)
        left = self.left[cuts]
        of_whole, of_left = self.whole @ weights, left @ weights
        of_right = of_whole - of_left
        of_cut = of_left.max(axis=1) + of_right.max(axis=1)
        least = max(of_whole.max(), of_cut.max(initial=-np.inf)) - slack - TOLERANCE
        place, first = np.nonzero(of_left + of_right.max(axis=1, keepdims=True) >= least)
        close = (of_left[place, first, None] + of_right[place] >= least) & (first[:, None] != np.arange(len(of_whole)))
        pair, second = np.nonzero(close)
        place, first, alone = place[pair], first[pair], np.flatnonzero(of_whole >= least)
        amounts = np.vstack([self.whole[alone], left[place, first] + self.whole[second] - left[place, second]])
        return Subtrees(amounts, np.r_[np.full(len(alone), -1), cuts[place]], np.r_[alone, first], np.r_[alone, second])


@dataclass(frozen=True, eq=False)
class LimitedSearch:
    ranked: Ranked
    amounts: np.ndarray  # (n, k, 1 + m)
    min_leaf: int

    @staticmethod
    def most_cuts(amounts: np.ndarray) -> int:
        """That depth 2 can hold the sums for."""
        return int(np.sqrt(_MOST_CELLS / (amounts[0].size + 1)))

    def stump(self, limits: np.ndarray) -> Found | None:
        """None, here and below, if no tree keeps to the limits."""
        best = None
        for entry in range(len(self.ranked.ranks)):  # One at a time, since every rank may be a cut.
            left = self._sums(self.ranked.ranks[entry], self.ranked.sizes[entry]).cumsum(axis=0)
            found = _best_within(self._side(left[-1], left[:-1]), limits)
            if found and (best is None or found.amounts[0, 0] > best.total + TOLERANCE):
                best = _as_found(found, 0, {found.cut[0]: (entry, int(found.cut[0]))})
        if best is None and (found := _best_within(self._side(self._whole, self._whole[None][:0]), limits)):
            return _as_found(found, 0, {})
        return best

    def two_levels(self, limits: np.ndarray) -> tuple[Found | None, bool]:
        """Also says whether every tree was ruled in or out."""
        best = self.stump(limits)
        if not len(roots := self._roots):
            return best, True
        weights, bounds = self.prices(limits)
        total, work, is_exact = best.total if best else -np.inf, 0.0, True
        for place in np.argsort(-bounds, kind="stable"):
            if bounds[place] <= total + TOLERANCE:
                break
            if work > _MOST_WORK:
                return best, False
            sides = [side.subtrees(weights, bounds[place] - total) for side in self._sides(roots[place])]
            work += sum(20 * one.amounts.size for one in sides) + 8 * self._both[0].size
            (left, right), (first, second), was_exact, compared = _best_pair(sides, limits, weights)
            work, is_exact = work + compared, is_exact and was_exact
            if first >= 0 and (found := left.amounts[first, 0] + right.amounts[second, 0]) > total + TOLERANCE:
                children = _as_found(left, first, self._cuts), _as_found(right, second, self._cuts)
                total, best = found, Found(found, Cut(*self._cuts[roots[place]], *children))
        return best, is_exact

    def prices(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of the amounts that give the lowest bound, by cutting planes, and each root's bound at those."""
        roots, weights, trees = self._roots, np.r_[1.0, np.zeros(len(limits))], []
        lowest = weights, np.full(len(roots), np.inf)
        for _ in range(_PRICE_ROUNDS if len(roots) else 0):
            bounds = self._priced_totals(roots, weights) - weights[1:] @ limits
            lowest = min(lowest, (weights, bounds), key=lambda one: one[1].max())
            trees.append(sum(side.subtrees(weights, 0).amounts[0] for side in self._sides(roots[bounds.argmax()])))
            found = np.array(trees)
            # Minimise z, which is at least each known tree's total + prices (limits - loads).
            planes = np.column_stack([-np.ones(len(found)), limits - found[:, 1:]])
            ranges = [(None, None), *[(0, _PENALTY)] * len(limits)]
            fit = scipy.optimize.linprog(np.r_[1, np.zeros(len(limits))], planes, -found[:, 0], bounds=ranges)
            if not fit.success or lowest[1].max() - fit.fun < 1e-4:
                break
            weights = np.r_[1, -fit.x[1:]]
        return lowest

    def _priced_totals(self, roots: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best under each root. Actions are the first axis, since NumPy is slow to reduce over a short last one."""

        def priced(sums: np.ndarray) -> np.ndarray:
            by_action = sums[..., :-1].reshape(*sums.shape[:-1], *self.amounts.shape[1:])
            return np.array([by_action[..., action, :] @ weights for action in range(self.amounts.shape[1])])

        both, lefts, whole = priced(self._both)[:, roots], priced(self._lefts), priced(self._whole)
        counts, sizes = self._both[roots, :, -1], self._lefts[:, -1]
        totals = np.zeros(len(roots))
        for side, part, rows, part_rows in (
            (lefts[:, roots], both, sizes[roots], counts),
            (whole[:, None] - lefts[:, roots], lefts[:, None] - both, len(self.amounts) - sizes[roots], sizes - counts),
        ):
            is_legal = np.minimum(part_rows, rows[:, None] - part_rows) >= self.min_leaf
            split = np.where(is_legal, part.max(axis=0) + (side[..., None] - part).max(axis=0), -np.inf)
            totals += np.maximum(split.max(axis=1), side.max(axis=0))
        return totals

    def _sides(self, root: int) -> tuple[Side, Side]:
        left, both = self._lefts[root], self._both[root]
        return self._side(left, both), self._side(self._whole - left, self._lefts - both)

    def _side(self, whole: np.ndarray, left: np.ndarray) -> Side:
        """From sums, which end with the number of rows."""
        is_legal = np.minimum(left[:, -1], whole[-1] - left[:, -1]) >= self.min_leaf
        shape = self.amounts.shape[1:]
        return Side(whole[:-1].reshape(shape), left[:, :-1].reshape(-1, *shape), is_legal)

    def _sums(self, cell: np.ndarray, cells: int) -> np.ndarray:
        marks = scipy.sparse.csc_array((np.ones(len(cell)), cell, np.arange(len(cell) + 1)), (cells, len(cell)))
        return marks @ self._flat

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.flatnonzero(self._side(self._whole, self._lefts).is_legal)

    @cached_property
    def _flat(self) -> np.ndarray:
        return np.column_stack([self.amounts.reshape(len(self.amounts), -1), np.ones(len(self.amounts))])

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._flat.sum(axis=0)

    @cached_property
    def _cuts(self) -> dict[int, tuple[int, int]]:
        """Each one's entry and rank."""
        sizes = enumerate(self.ranked.sizes)
        return dict(enumerate((entry, rank) for entry, size in sizes for rank in range(size - 1)))

    @cached_property
    def _lefts(self) -> np.ndarray:
        """(cuts, sums)"""
        return np.diagonal(self._both).T.copy()

    @cached_property
    def _both(self) -> np.ndarray:
        """(cuts, cuts, sums) of the rows that are to the left of both."""
        sizes, ranks = self.ranked.sizes, self.ranked.ranks
        starts = np.r_[0, np.cumsum(sizes - 1)]
        both = np.empty((starts[-1], starts[-1], self._flat.shape[1]))
        for first, second in zip(*np.triu_indices(len(sizes)), strict=True):
            sums = self._sums(ranks[first] * sizes[second] + ranks[second], sizes[first] * sizes[second])
            block = sums.reshape(sizes[first], sizes[second], -1).cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
            one, other = slice(*starts[first : first + 2]), slice(*starts[second : second + 2])
            both[one, other], both[other, one] = block, block.transpose(1, 0, 2)
        return both


def _best_within(side: Side, limits: np.ndarray) -> Subtrees | None:
    """The one best subtree. An action at a time, so that no array has every pair of actions at every cut."""
    cuts, best = np.flatnonzero(side.is_legal), None
    left, actions = side.left[cuts], np.arange(len(side.whole))
    right = side.whole - left

    def rivals() -> Iterator[Subtrees]:
        yield Subtrees(side.whole, np.full(len(actions), -1), actions, actions)
        for action in actions if len(cuts) else ():
            amounts = (left[:, action, None] + right).reshape(-1, len(limits) + 1)
            yield Subtrees(
                amounts, cuts.repeat(len(actions)), np.full(len(amounts), action), np.tile(actions, len(cuts))
            )

    for some in rivals():
        totals = np.where((some.amounts[:, 1:] <= limits + TOLERANCE).all(axis=1), some.amounts[:, 0], -np.inf)
        if totals.max() > (-np.inf if best is None else best.amounts[0, 0] + TOLERANCE):
            best = some.take(np.array([totals.argmax()]))
    return best


def _best_pair(
    sides: list[Subtrees], limits: np.ndarray, weights: np.ndarray
) -> tuple[list[Subtrees], tuple[int, int], bool, int]:
    """The subtrees that were paired; the best two, or -1; whether none was skipped; and the work."""
    least = [one.amounts[:, 1:].min(axis=0) for one in sides]
    sides = [
        one.take(np.flatnonzero((one.amounts[:, 1:] + other <= limits + TOLERANCE).all(axis=1)))
        for one, other in zip(sides, least[::-1], strict=True)
    ]
    if not all(len(one.cut) for one in sides):
        return sides, (-1, -1), True, 0
    if len(limits) == 1:
        left, right = sides = list(map(_undominated, sides))
        partner = np.searchsorted(right.amounts[:, 1], limits[0] + TOLERANCE - left.amounts[:, 1], "right") - 1
        totals = np.where(partner >= 0, left.amounts[:, 0] + right.amounts[partner, 0], -np.inf)
        first = int(totals.argmax())
        return sides, (first, int(partner[first])) if partner[first] >= 0 else (-1, -1), True, 0
    is_exact = all(len(one.cut) <= _MOST_PAIRED for one in sides)
    left, right = sides = [_spread_out(one, weights) for one in sides]
    totals = left.amounts[:, 0, None] + right.amounts[:, 0]
    for load, limit in enumerate(limits, 1):
        totals[left.amounts[:, load, None] + right.amounts[:, load] > limit + TOLERANCE] = -np.inf
    first, second = divmod(int(totals.argmax()), totals.shape[1])
    return sides, (first, second) if totals.max() > -np.inf else (-1, -1), is_exact, totals.size * (len(limits) + 1)


def _undominated(subtrees: Subtrees) -> Subtrees:
    """Under one limit, in order of load: those that earn more than any with less."""
    ordered = subtrees.take(np.argsort(subtrees.amounts[:, 1], kind="stable"))
    totals = ordered.amounts[:, 0]
    return ordered.take(totals > np.r_[-np.inf, np.maximum.accumulate(totals)[:-1] + TOLERANCE])


def _spread_out(subtrees: Subtrees, weights: np.ndarray) -> Subtrees:
    """Under several: the best of each cell in a grid of the loads, so that any partner still finds a near match."""
    if len(subtrees.cut) <= _MOST_PAIRED:
        return subtrees
    ordered = subtrees.take(np.argsort(-subtrees.amounts @ weights, kind="stable"))
    loads = ordered.amounts[:, 1:] - ordered.amounts[:, 1:].min(axis=0)
    steps = np.ceil((4 * _MOST_PAIRED) ** (1 / loads.shape[1]))
    cell = np.floor(loads / loads.max(axis=0).clip(min=TOLERANCE) * steps) @ (steps + 1) ** np.arange(loads.shape[1])
    return ordered.take(np.sort(np.unique(cell, return_index=True)[1])[:_MOST_PAIRED])


def _as_found(subtrees: Subtrees, place: int, cuts: Mapping[int, tuple[int, int]]) -> Found:
    """The totals of a cut's leaves are not kept."""
    total, left, right = float(subtrees.amounts[place, 0]), int(subtrees.left[place]), int(subtrees.right[place])
    if left == right:
        return Found(total, left)
    return Found(total, Cut(*cuts[subtrees.cut[place]], Found(0.0, left), Found(0.0, right)))
