"""An amount, give or take a bandwidth. On a continuum no row got any exact amount, so a policy is judged by windows.

The dose is drawn evenly from the window, as far as that lies within the possible doses. Among levels, each in the
window has an equal chance, but less if it is seldom given. A spike is given exactly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.doses.grid import DoseGrid
from logged_bandits.doses.logged import LoggedDoses

_USUAL_LEVEL = 0.5  # Of the mean rows of a window's levels. One with fewer would have too large a weight.


@dataclass(frozen=True, eq=False)
class Windows:
    grid: DoseGrid
    bandwidth: float

    def probabilities(self, centres: np.ndarray) -> np.ndarray:
        """(n, k) weights of the grid's amounts. What they lack of 1 lies where the log has no doses at all."""
        grid = self.grid
        exact = grid.exact_place(centres)[:, None] == np.arange(len(grid))
        if grid.has_levels:
            spread = (grid.low <= centres) & (centres <= grid.high) & ~(exact & grid.spikes).any(axis=1)
            inside = exact | (np.abs(grid.amounts - centres[:, None]) <= self.bandwidth * (1 + 1e-6)) & spread[:, None]
            usual = _USUAL_LEVEL * (inside @ grid.rows) / inside.sum(axis=1).clip(min=1)
            chances = inside * np.minimum(grid.rows, usual[:, None])
            return chances / chances.sum(axis=1, keepdims=True).clip(min=1e-9)
        start, end, density = self._limits(centres)
        return exact + (self._integrals(end) - self._integrals(start)).clip(min=0) * density[:, None]

    def of_logged(self, centres: np.ndarray, doses: LoggedDoses) -> np.ndarray:
        """The probability of each row's own dose, in the units of `LoggedDoses.recorded`.

        (n,) if the `centres` are (n,), and (n, m) if they are (1, m).
        """
        grid = self.grid
        shared = centres.ndim == 2
        if grid.has_levels:
            chances = self.probabilities(centres.ravel())
            return chances[:, doses.place].T if shared else chances[np.arange(len(centres)), doses.place]
        given, place = (one[:, None] if shared else one for one in (doses.given, doses.place))
        start, end, density = self._limits(centres)
        inside = 1.0 * ((start <= given) & (given <= end))
        if step := grid.rounding:  # A rounded dose stands for all that round to it.
            inside = (np.minimum(end, given + step / 2) - np.maximum(start, given - step / 2)).clip(min=0) / step
        return np.where(grid.exact[place], grid.exact_place(centres) == place, inside * density * grid.widths[place])

    @cached_property
    def of_amounts(self) -> np.ndarray:
        """(k, k) `probabilities`, around each of the grid's own amounts."""
        return self.probabilities(self.grid.amounts)

    @cached_property
    def _reach(self) -> np.ndarray:
        """The ends of any window: those of the possible doses, unless the continuum stops within a cell of them."""
        grid = self.grid
        cells = grid.widths[grid.continuum[[0, -1]]]
        possible, covered = np.array([grid.low, grid.high]), grid.edges[[0, -1]]
        return np.where(np.abs(possible - covered) <= 2 * cells, covered, possible)

    def _limits(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each window's ends, and its density. That is 0 around a spike, and around an amount beyond the doses."""
        grid = self.grid
        lowest, highest = self._reach
        start, end = np.maximum(centres - self.bandwidth, lowest), np.minimum(centres + self.bandwidth, highest)
        # Without a declared range, the lowest dose may be 0.003 where the user means 0.
        below, above = grid.widths[grid.continuum[[0, -1]]]
        spread = (grid.low - below <= centres) & (centres <= grid.high + above) & (start < end)
        spread &= grid.exact_place(centres) < 0
        return start, end, spread / np.where(spread, end - start, 1.0)

    def _integrals(self, ends: np.ndarray) -> np.ndarray:
        """(n, k): of each amount's weight in a linear interpolation, from the start of the continuum to these."""
        grid = self.grid
        knots = np.r_[grid.edges[0], grid.amounts[grid.continuum], grid.edges[-1]]
        weights = np.eye(len(grid))[np.r_[grid.continuum[0], grid.continuum, grid.continuum[-1]]]
        lengths = np.diff(knots)
        before = np.cumsum(np.vstack([0 * weights[:1], lengths[:, None] * (weights[1:] + weights[:-1]) / 2]), axis=0)
        ends = ends.clip(knots[0], knots[-1])
        piece = (np.searchsorted(knots, ends, "right") - 1).clip(max=len(lengths) - 1)
        covered = ends - knots[piece]
        of_upper = covered**2 / 2 / np.where(lengths > 0, lengths, 1.0)[piece]
        return before[piece] + (covered - of_upper)[:, None] * weights[piece] + of_upper[:, None] * weights[piece + 1]
