"""Made-up cases that stand for the log's, so that a decision can be explained without any case's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES, FEWEST_UNITS
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import ensure, stored
from logged_bandits.logs.encoder import Encoder

_CASES = 12
_MOST_ROWS = 20_000
_SHUFFLES, _MATCHED_COLUMNS = 300, 40


@stored("reference cases")
@dataclass(frozen=True, eq=False)
class ReferenceCases:
    """Each feature is cut into equal groups of at least ten cases, whose means are dealt out to the cases."""

    present: np.ndarray  # (m, d) encoded features, with 0 for a gap,
    missing: np.ndarray  # and where the gaps are.
    mean_costs: np.ndarray  # (k,) or, if costs do not vary between cases, empty.

    @classmethod
    def of(cls, x: np.ndarray, unit: np.ndarray, encoder: Encoder, mean_costs: Sequence[float] = ()) -> Self | None:
        """None if there are too few units. Each gives only a few rows, so that a group holds at least three units."""
        order = np.argsort(unit, kind="stable")
        turn = np.arange(len(unit)) - np.searchsorted(unit[order], unit[order])
        each = -(-_CASES * FEWEST_CASES // max(int(np.sum(turn == 0)), 1))
        rows = np.sort(order[turn < each])
        x = x[rows[some_rows(len(rows), _MOST_ROWS)]]
        group_rows = max(FEWEST_CASES, FEWEST_UNITS * int(min(each, turn.max(initial=0) + 1)))
        if not (count := min(len(x) // group_rows, _CASES)):
            return None
        parts, start = [], 0
        for feature in encoder.features:
            values = x[:, start : (start := start + feature.width)]
            if feature.kind == "category":
                level = values @ np.arange(1, feature.width + 1)
                parts.append(values[np.argsort(level)[(2 * np.arange(count) + 1) * len(x) // (2 * count)]])
            else:
                parts += [_group_means(column, count, group_rows)[:, None] for column in values.T]
        cases = _dealt(parts, x, count)
        return cls(np.nan_to_num(cases), np.isnan(cases), np.array(mean_costs, float))

    def check(self) -> None:
        is_filled = self.present.ndim == 2 and len(self.present) and self.missing.dtype == bool
        ensure(is_filled and self.present.shape == self.missing.shape, "the reference cases")

    @property
    def x(self) -> np.ndarray:
        return np.where(self.missing, np.nan, self.present)


def _dealt(parts: Sequence[np.ndarray], x: np.ndarray, count: int) -> np.ndarray:
    """Of some shuffles of each part, the one whose correlations with the first columns come nearest to the log's.

    Among so few cases, chance correlations would move the mean of any margin in which two features interact.
    """
    rng, cases = np.random.default_rng(0), np.empty((count, x.shape[1]))
    leading = _standardised(x[:, :_MATCHED_COLUMNS])
    start = 0
    for part in parts:
        own, earlier = slice(start, start + part.shape[1]), min(start, _MATCHED_COLUMNS)
        shuffles = rng.random((_SHUFFLES, count)).argsort(axis=1)
        wanted = leading[:, :earlier].T @ _standardised(x[:, own])
        found = _standardised(cases[:, :earlier]).T @ _standardised(part)[shuffles]
        cases[:, own] = part[shuffles[np.sum((found - wanted) ** 2, axis=(1, 2)).argmin()]]
        start = own.stop
    return cases


def _standardised(x: np.ndarray) -> np.ndarray:
    """Columns of length 1 about their means, with 0 for a gap."""
    centred = np.nan_to_num(x - np.nansum(x, axis=0) / np.sum(~np.isnan(x), axis=0).clip(min=1))
    centred /= np.abs(centred).max(axis=0).clip(min=1e-300)
    return centred / np.linalg.norm(centred, axis=0).clip(min=1)


def _group_means(values: np.ndarray, count: int, fewest_rows: int) -> np.ndarray:
    seen = np.sort(values[~np.isnan(values)])
    groups = min(round(count * len(seen) / len(values)), len(seen) // fewest_rows)
    means = [part.mean() for part in np.array_split(seen, groups)] if groups else []
    return np.r_[means, np.full(count - groups, np.nan)]
