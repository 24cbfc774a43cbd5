"""Features that resemble a summary of rows that came after their action, though rounded or on another scale.

A strong confounder also goes with such a summary. But it goes about as well with a like summary of other rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.base.hashing import some_rows
from logged_bandits.screening.chance import FEWEST, MOST, numbered
from logged_bandits.sequences.order import OrderedRows

_MOST_UNITS = 5000
FIRST_STEPS = 3  # A running summary is another function of its rows at each step, so these are examined one by one.
_SUMMARIES = (np.sum, np.max, np.min)


class _Suspect(NamedTuple):
    what: str
    summary: np.ndarray  # Ranks, as are the next.
    innocent: list[np.ndarray]

    @classmethod
    def of(cls, what: str, summary: np.ndarray, *innocent: np.ndarray) -> Self:
        return cls(what, _ranks(summary), list(map(_ranks, innocent)))


class Resemblance(NamedTuple):
    """At one step."""

    rows: np.ndarray
    suspects: list[_Suspect]

    @classmethod
    def of_own_row(cls, rows: OrderedRows, events: Mapping[str, Sequence[np.ndarray]], position: int) -> Self:
        at = _some(rows.position == position)
        suspects = []
        for name, event in _each(events):
            so_far = event[at - np.arange(position + 1)[:, None]]  # The row's own comes first.
            for summary in _SUMMARIES:
                compared = summary(so_far, axis=0), summary(so_far[1:], axis=0), so_far[0]
                suspects.append(_Suspect.of(f"its own row's {name}", *compared))
        return cls(at, suspects)

    @classmethod
    def of_whole_unit(cls, rows: OrderedRows, events: Mapping[str, Sequence[np.ndarray]]) -> Self:
        """At the first step. The first half of a unit's rows is the innocent twin of all of them."""
        starts, at = np.flatnonzero(rows.position == 0), _some(rows.position == 0)
        units, sizes = rows.number[at], np.bincount(rows.number)
        ends = np.column_stack([starts, starts + (sizes + 1) // 2]).ravel()
        suspects = [_Suspect.of("how many rows its unit has", 1.0 * sizes[units])]
        for name, event in _each(events):
            event = np.append(np.nan_to_num(event), 0)
            pairs = [
                (one.reduceat(event[:-1], starts), one.reduceat(event, ends)[::2])
                for one in (np.add, np.maximum, np.minimum)
            ]
            pairs += [
                (pairs[0][0] / sizes, pairs[0][1] / ((sizes + 1) // 2)),
                (event[starts + sizes - 1], event[starts]),
            ]
            for whole, part in pairs:
                if np.ptp(part) > 0:
                    suspects.append(_Suspect.of(f"the {name} of its unit's later rows", whole[units], part[units]))
        return cls(at, suspects)

    def given_away(self, values: np.ndarray) -> str | None:
        known = ~np.isnan(values[self.rows])
        level = numbered(values[self.rows][known])
        for what, summary, innocent in self.suspects:
            left = _unexplained(summary[known], level)
            if left < 1 - MOST and all(left < (1 - MOST) * _unexplained(one[known], level) for one in innocent):
                return what
        return None


def changes_with(values: np.ndarray, event: np.ndarray, later: np.ndarray) -> bool:
    """Whether the change since the row before gives the row's own event away, as the value itself does not."""
    later = later[some_rows(len(later), _MOST_UNITS)]
    later = later[~np.isnan(values[later] + values[later - 1] + event[later])]
    ranks = _ranks(event[later])
    left = _unexplained(ranks, numbered(values[later] - values[later - 1]))
    return left < 1 - MOST and left < (1 - MOST) * _unexplained(ranks, numbered(values[later]))


def _some(marked: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(marked)
    return rows[some_rows(len(rows), _MOST_UNITS)]


def _each(events: Mapping[str, Sequence[np.ndarray]]) -> Iterator[tuple[str, np.ndarray]]:
    return ((name, event) for name, columns in events.items() for event in columns)


def _ranks(values: np.ndarray) -> np.ndarray:
    return scipy.stats.rankdata(values, nan_policy="omit") if values.size else values


def _unexplained(ranks: np.ndarray, level: np.ndarray) -> float:
    """The share of their variance that no monotone function of the levels explains. 1 if too few of them differ."""
    known = ~np.isnan(ranks)
    ranks, level = ranks[known], level[known]
    if len(ranks) < FEWEST or np.sum(ranks != np.median(ranks)) < FEWEST:
        return 1.0
    ranks = ranks - ranks.mean()
    sizes = np.bincount(level)
    means = np.bincount(level, ranks)[sizes > 0] / (sizes := sizes[sizes > 0])
    fitted = scipy.optimize.isotonic_regression(means, weights=sizes, increasing=bool(ranks @ level > 0)).x
    return round(float(1 - sizes @ fitted**2 / (ranks @ ranks)), 9)
