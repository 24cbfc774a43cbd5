"""The amounts at which a dose is modelled and recommended. They rest on the column of doses alone.

A few distinct doses are all *levels*. Many lie on a *continuum*, on which models are linear between the grid's amounts.
Among either, a dose that many cases share, such as 0, is a *spike*. Levels and spikes are *exact*: they have a
probability where the continuum has a density.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logged_bandits.base.stored import FieldsOnly, ensure, stored

MOST_LEVELS = 50
FEW_LEVELS = 12  # Each of so few is judged on its own, as a spike is.
_SPIKE_AMONG_LEVELS = 0.1  # Of the rows.
_ROWS_PER_LEVEL = 5  # With fewer on average, the distinct doses are only a small sample of a continuum.
_MOST_BANDS = 6
_FEWEST_AMOUNTS, _MOST_AMOUNTS, _ROWS_PER_AMOUNT = 11, 41, 15
_LEAST_SPIKE, _FEWEST_SPIKE_ROWS, _MOST_SPIKES = 0.02, 10, 8
_SPIKE_OVER_NEIGHBOURS, _END_OVER_NEIGHBOUR = 4, 2
_DOSES_PER_AMOUNT = 4  # Distinct ones, where whole clusters got the same.
_GAP, _MOST_GAPS = 8, 3  # In usual steps of the grid.
_DIGITS = 7


def tidy(doses: np.ndarray) -> np.ndarray:
    """To seven digits, so that 0.1 + 0.2 is 0.3, also in single precision."""
    sizes = np.abs(np.nan_to_num(doses))
    places = _DIGITS - 1 - np.floor(np.log10(np.where(sizes > 1e-30, sizes, 1.0)))
    up, down = 10.0 ** places.clip(min=0), 10.0 ** (-places).clip(min=0)
    return np.round(doses * up / down) * down / up + 0.0


def round_step(size: np.ndarray | float) -> np.ndarray:
    """The largest of 1, 2 or 5 times a power of ten that is at most this."""
    power = 10.0 ** np.floor(np.log10(size) + 1e-9)
    return tidy(power * np.array([1, 2, 5])[np.searchsorted([2, 5], size / power + 1e-9)])


def written_amount(amount: float) -> str:
    return np.format_float_positional(amount, _DIGITS, fractional=False, trim="-")


@dataclass(frozen=True, eq=False)
class DoseCounts:
    """The number of rows with each distinct dose. The counts of batches add up."""

    doses: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, doses: np.ndarray) -> Self:
        return cls(*np.unique(doses[~np.isnan(doses)], return_counts=True))

    def __add__(self, other: Self) -> Self:
        doses, place = np.unique(np.r_[self.doses, other.doses], return_inverse=True)
        return type(self)(doses, np.bincount(place, np.r_[self.rows, other.rows]).astype(int))

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(self.doses[kept], self.rows[kept])

    @property
    def are_levels(self) -> bool:
        return len(self.doses) <= min(MOST_LEVELS, max(self.rows.sum() / _ROWS_PER_LEVEL, _FEWEST_AMOUNTS))

    @property
    def spikes(self) -> np.ndarray:
        """A mask. A dose that is merely rounded has neighbours that are about as common."""
        padded = np.r_[0, self.rows, 0]
        factor = np.r_[_END_OVER_NEIGHBOUR, np.full(len(self.rows) - 2, _SPIKE_OVER_NEIGHBOURS), _END_OVER_NEIGHBOUR]
        least = np.maximum(factor * np.maximum(padded[:-2], padded[2:]), _LEAST_SPIKE * self.rows.sum())
        found = np.flatnonzero(self.rows >= least.clip(min=_FEWEST_SPIKE_ROWS))
        return np.isin(np.arange(len(self.rows)), found[np.argsort(-self.rows[found], kind="stable")[:_MOST_SPIKES]])

    @property
    def rounding(self) -> float:
        """The usual step from one dose to the next, if they were evidently rounded to it. Otherwise 0."""
        if np.median(np.repeat(self.rows, np.minimum(self.rows, 100))) < 3:
            return 0.0
        steps = np.diff(self.doses)
        weights = np.minimum(self.rows[:-1], self.rows[1:])
        usual = np.quantile(steps, 0.5, weights=weights, method="inverted_cdf")
        is_regular = np.average(np.isclose(steps, usual, rtol=0.05, atol=0), weights=weights) > 0.5
        return float(f"{usual:.4g}") if is_regular else 0.0

    def at_positions(self, positions: np.ndarray) -> np.ndarray:
        """The doses at positions from 0 to 1, spaced half by rank and half by size to resolve both ends of a skew."""
        ranks = (self.rows.cumsum() - self.rows / 2) / self.rows.sum()
        low, high = np.interp([0.01, 0.99], ranks, self.doses)
        sizes = self.doses.clip(2 * low - high, 2 * high - low)  # A wild dose would squeeze the rest together.
        mixed = (ranks - ranks[0]) / np.ptp(ranks) + (sizes - sizes[0]) / np.ptp(sizes)
        return np.interp(positions, mixed / 2, self.doses)


@stored("dose grid")
@dataclass(frozen=True, eq=False)
class DoseGrid(FieldsOnly):
    amounts: np.ndarray  # (k,) rising.
    exact: np.ndarray  # (k,) bool
    edges: np.ndarray  # Of the cells around the continuum's amounts. Empty where all are levels.
    rows: np.ndarray  # (k,) in the whole log.
    band: np.ndarray  # (k,) rising from 0. The checks and the tables go by these few bands.
    low: float  # The possible doses.
    high: float
    rounding: float  # The step to which the continuum's doses were rounded, or 0.

    @classmethod
    def of(cls, counts: DoseCounts, possible: tuple[float, float] | None = None, *, levels: bool = False) -> Self:
        """There must be two distinct doses."""
        low, high = possible or map(float, counts.doses[[0, -1]])
        exact = np.ones(len(counts.doses), bool) if levels or counts.are_levels else counts.spikes
        rest = counts.take(~exact)
        rounding = 0.0
        points = edges = np.empty(0)
        if len(rest.doses):
            rounding = rest.rounding
            ends = (rest.doses[0] if exact[0] else low, rest.doses[-1] if exact[-1] else high)
            points, edges = _continuum(rest, ends, rounding)
            if not rounding:
                points, edges = _rounded_ends(points, counts.doses[exact])
            points = points[~np.isin(points, counts.doses[exact])]
            edges = np.r_[edges[0], _between(points, rest, rounding), edges[-1]]
        amounts = np.sort(np.r_[counts.doses[exact], points])
        none = np.zeros(len(amounts), int)
        grid = cls(amounts, ~np.isin(amounts, points), edges, none, none, low, high, rounding)
        rows = np.bincount(grid.nearest(counts.doses), counts.rows, len(amounts)).astype(int)
        grid = replace(grid, rows=rows)
        return replace(grid, band=_bands(grid))

    def check(self) -> None:
        ensure(self.amounts.shape == self.exact.shape == self.rows.shape == self.band.shape, "the doses")
        ensure(self.amounts.ndim == 1 and self.exact.dtype == bool and np.all(np.diff(self.amounts) > 0), "the doses")
        ensure(len(self.edges) == (0 if self.has_levels else len(self.continuum) + 1), "the doses")

    def __len__(self) -> int:
        return len(self.amounts)

    @property
    def has_levels(self) -> bool:
        return bool(self.exact.all())

    @cached_property
    def spikes(self) -> np.ndarray:
        """(k,) bool"""
        if not self.has_levels:
            return self.exact
        return (self.rows >= _SPIKE_AMONG_LEVELS * self.rows.sum()) & (len(self) > FEW_LEVELS)

    @property
    def stretch(self) -> np.ndarray:
        """(k,) rising, and the same for amounts with no empty cell between them."""
        return np.cumsum(self.rows == 0)

    @cached_property
    def continuum(self) -> np.ndarray:
        """The positions of the amounts that lie on the continuum."""
        return np.flatnonzero(~self.exact)

    @cached_property
    def widths(self) -> np.ndarray:
        """(k,) what turns a density into the probability of an amount's cell. It is 1 for an exact amount."""
        widths = np.ones(len(self))
        widths[self.continuum] = np.diff(self.edges)
        return widths

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(written_amount, self.amounts))

    @cached_property
    def band_labels(self) -> tuple[str, ...]:
        starts, ends = self.amounts.copy(), self.amounts.copy()
        half = self.rounding / 2
        starts[self.continuum], ends[self.continuum] = self.edges[:-1] + half, self.edges[1:] - half
        limits = ((starts[own].min(), ends[own].max()) for own in self.in_band.T > 0)
        return tuple(" to ".join(dict.fromkeys(map(written_amount, tidy(np.array(pair))))) for pair in limits)

    @cached_property
    def in_band(self) -> np.ndarray:
        """(k, bands) of 0 and 1."""
        return np.eye(self.band[-1] + 1)[self.band]

    def exact_place(self, doses: np.ndarray) -> np.ndarray:
        """The position of the level or spike that each dose is, or -1."""
        doses = tidy(doses)
        place = np.searchsorted(self.amounts, doses).clip(max=len(self) - 1)
        return np.where(self.exact[place] & (self.amounts[place] == doses), place, -1)

    def nearest(self, doses: np.ndarray) -> np.ndarray:
        """The position of each dose's level, spike or cell."""
        if self.has_levels:
            return np.searchsorted((self.amounts[1:] + self.amounts[:-1]) / 2, doses)
        exact = self.exact_place(doses)
        return np.where(exact >= 0, exact, self.continuum[np.searchsorted(self.edges[1:-1], doses)])

    def covers(self, doses: np.ndarray) -> np.ndarray:
        """Whether each lies within the continuum."""
        return np.zeros(doses.shape, bool) if self.has_levels else (self.edges[0] <= doses) & (doses <= self.edges[-1])

    def between(self, doses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions of the continuum's amounts on each side of a dose, and its share of the way to the upper."""
        place = np.interp(doses, self.amounts[self.continuum], np.arange(len(self.continuum), dtype=float))
        lower = place.astype(int).clip(max=len(self.continuum) - 2)
        return self.continuum[lower], self.continuum[lower + 1], place - lower


def _continuum(counts: DoseCounts, ends: tuple[float, float], rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """The continuum's round amounts and two outer edges. It extends to an end of the range that doses nearly reach."""
    size = min(
        counts.rows.sum() // _ROWS_PER_AMOUNT, _MOST_AMOUNTS if rounding else len(counts.doses) // _DOSES_PER_AMOUNT
    )
    points = counts.at_positions(np.linspace(0, 1, np.clip(size, _FEWEST_AMOUNTS, _MOST_AMOUNTS)))
    gaps = np.diff(points)
    first = ends[0] if points[0] - ends[0] <= gaps[0] else points[0]
    last = ends[1] if ends[1] - points[-1] <= gaps[-1] else points[-1]
    step = round_step(np.minimum(gaps[:-1], gaps[1:]) * 0.7)
    inner = np.round(points[1:-1] / step) * step
    if rounding:
        usual = counts.doses[counts.rows.argmax()]
        inner = usual + np.round((inner - usual) / rounding) * rounding
    points = np.unique(tidy(np.r_[first, inner.clip(first, last), last]))
    return _with_gaps(points, counts.doses, rounding), np.array([first - rounding / 2, last + rounding / 2])


def _rounded_ends(points: np.ndarray, spikes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points and outer edges. An end next to a spike would disclose one case's dose, so it is rounded outwards."""
    first, last = points[[0, -1]]
    if (below := spikes[spikes < first]).size:
        first = _round_neighbours(first, min(points[1] - first, first - below[-1]) / 3)[0]
    if (above := spikes[spikes > last]).size:
        last = _round_neighbours(last, min(last - points[-2], above[0] - last) / 3)[1]
    return np.r_[first, points[1:-1], last], np.array([first, last])


def _round_neighbours(dose: float, reach: float) -> np.ndarray:
    """The round numbers just below and above a dose, which are within `reach` of it."""
    step = round_step(reach)
    return tidy(step * np.array([np.floor(dose / step), np.ceil(dose / step)]))


def _with_gaps(points: np.ndarray, doses: np.ndarray, rounding: float) -> np.ndarray:
    """A wide stretch without doses gets an amount at each end, and an empty, unsupported cell just inside each."""
    holds_doses = np.diff(np.searchsorted(doses, points)) > 1
    step = max(np.quantile(np.diff(points)[holds_doses if holds_doses.any() else slice(None)], 0.5), rounding)
    gaps = np.diff(doses)
    for at in np.argsort(-gaps, kind="stable")[:_MOST_GAPS]:
        if gaps[at] > _GAP * step:
            start, end = doses[at : at + 2]
            inside = rounding or step / 4
            if not rounding:  # Round outwards from two cases' own doses, which each stay in their amount's cell.
                start = max(_round_neighbours(start, inside / 2)[0], points[0])
                end = min(_round_neighbours(end, inside / 2)[1], points[-1])
            kept = (points < start - inside) | (points > end + inside) | np.isin(points, points[[0, -1]])
            points = np.unique(tidy(np.r_[points[kept], start, start + inside, end - inside, end]))
    return points


def _between(points: np.ndarray, counts: DoseCounts, rounding: float) -> np.ndarray:
    """The edges of the cells. Those of rounded doses lie halfway from one to the next."""
    middles = (points[1:] + points[:-1]) / 2
    if not rounding:
        return middles
    usual = counts.doses[counts.rows.argmax()]
    moved = usual + (np.floor((middles - usual) / rounding + 1e-6) + 0.5) * rounding
    return np.where((points[:-1] < moved) & (moved < points[1:]), moved, middles)


def _bands(grid: DoseGrid) -> np.ndarray:
    """Runs of amounts with about equal rows, none empty. A spike at an end is a band of its own."""
    rows = grid.rows
    if len(rows) <= _MOST_BANDS and grid.has_levels:
        return np.arange(len(rows))
    alone = np.zeros(len(rows), bool)
    alone[[0, -1]] = grid.spikes[[0, -1]]
    shared = rows * ~alone
    band = ((shared.cumsum() - shared / 2) / shared.sum() * (_MOST_BANDS - alone.sum())).astype(int)
    band = np.where(alone, np.linspace(-1, _MOST_BANDS, len(rows)), band)
    used = np.unique(band[rows > 0])
    return (np.searchsorted(used, band, "right") - 1).clip(min=0)


def dose_basis(grid: DoseGrid, most: int) -> np.ndarray:
    """(k, r) centred and orthonormal over the logged doses: a line, a parabola, any spikes' steps, and then waves."""
    ranks = np.cumsum(grid.rows) - grid.rows / 2
    low, high = np.interp([0.01, 0.99], ranks / grid.rows.sum(), grid.amounts)
    sizes = grid.amounts.clip(2 * low - high, 2 * high - low) if low < high else grid.amounts
    sizes = (sizes - sizes[0]) / np.ptp(sizes)
    places = np.linspace(-1, 1, len(grid))
    steps = list(np.eye(len(grid))[grid.spikes])
    waves = list(np.polynomial.legendre.legvander(places, most).T[3:])
    columns = np.column_stack([sizes, sizes**2, *steps, *waves])[:, :most]
    return orthonormal(columns, grid)


def orthonormal(columns: np.ndarray, grid: DoseGrid) -> np.ndarray:
    """As many of these functions as the grid can hold, each made orthogonal to the constant and to earlier ones."""
    shares = (grid.rows / grid.rows.sum() + 0.2 / len(grid)) / 1.2  # The uniform part steadies sparse ends.
    root = np.sqrt(shares)[:, None]
    return np.linalg.qr(np.hstack([root, columns * root]))[0][:, 1:] / root
