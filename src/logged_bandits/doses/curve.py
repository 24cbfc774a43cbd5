"""The mean outcome, had every case been given each amount.

It is the outcome model's mean at that very amount, corrected by the weighted residuals of the doses within the
bandwidth. So only the model's error is smoothed, and not the curve itself. The residuals cannot test the model's
difference between the window's mean and that amount, so the interval is widened to cover the window's mean too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import ALPHA, Estimate
from logged_bandits.doses.grid import DoseGrid
from logged_bandits.doses.logged import doses_of, logged_doses
from logged_bandits.doses.targets import around
from logged_bandits.doses.windows import Windows
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.evaluation.group_differences import least_p_value
from logged_bandits.evaluation.group_gains import GroupTotals, group_gains
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.log import Log


@dataclass(frozen=True, kw_only=True)
class DosePoint:
    dose: float
    value: Estimate
    naive: float | None  # The plain average of the rows at that level, or else within the bandwidth.
    unsupported_share: float


@dataclass(frozen=True, kw_only=True, repr=False)
class DoseCurves:
    """The fields are keys of result.json."""

    no_verdict_reason: str | None
    dose_curve: list[DosePoint]
    dose_matters: bool | None  # Whether no flat line fits within the simultaneous confidence intervals.
    by: str | None
    dose_curves_by: dict[str, list[DosePoint]]
    rows_by: dict[str, int]
    by_p_value: float | None
    other_dose_curves: dict[str, list[DosePoint]]


class _CurveSums(NamedTuple):
    """An entry for each amount that any row got. The sums of several batches can be merged."""

    tallies: tuple[Tally, ...]
    near_weight: np.ndarray
    near_outcomes: np.ndarray
    near_rows: np.ndarray
    smoothing: np.ndarray  # The weighted sum of the model's mean over the window, minus its value at the centre.

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        sample = evidence.sample
        grid = doses_of(sample).grid
        places = np.flatnonzero(grid.rows)
        assert evidence.predicted is not None
        windows = Windows(grid, doses_of(sample).bandwidth)
        near = windows.of_logged(grid.amounts[None, places], doses_of(sample)).T
        judged = evidence.judged

        # A case's window is cut to the part of it that has support.
        per_mass = judged / (judged @ windows.of_amounts.T).clip(min=1e-9)

        def tally(place: int, of_logged: np.ndarray) -> Tally:
            certain = np.broadcast_to(1.0 * (np.arange(len(grid)) == place), judged.shape)
            return gain_tally(evidence, Assignment(certain, np.zeros(len(sample)), of_logged * per_mass[:, place]))

        plain = places[:, None] == sample.action if grid.has_levels else near / grid.widths[sample.action]
        plain = plain * sample.weight * sample.observed
        in_window = (judged * evidence.predicted) @ windows.of_amounts.T * per_mass
        smoothing = sample.weight @ (in_window - judged * evidence.predicted)
        tallies = tuple(map(tally, places.tolist(), near))
        return cls(
            tallies,
            plain.sum(axis=1),
            plain @ np.nan_to_num(sample.outcome),
            np.sum(plain > 0, axis=1),
            smoothing[places],
        )


class _Totals(NamedTuple):
    """The totals of several batches can be merged."""

    whole: _CurveSums
    others: dict[str, _CurveSums]
    groups: dict[int, _CurveSums]
    steps: tuple[GroupTotals, ...]  # Each group's effect of moving from one quartile of the doses to the next.


@dataclass(frozen=True, eq=False)
class _CurveScorer:
    groups: Subgroups | None
    columns: Sequence[str]

    def score(self, batch: Batch) -> Evidence:
        return batch.evidence

    def summarise(self, log: Log, evidence: Evidence) -> _Totals:
        doses = doses_of(evidence.sample)
        others = {name: _CurveSums.of(evidence.of_other(name)) for name in evidence.others}
        if self.groups is None:
            return _Totals(_CurveSums.of(evidence), others, {}, ())
        parts = list(self.groups.parts(log, self.groups.of_rows(log.table), evidence))
        chosen = (np.tile(np.eye(len(doses.grid))[place], (log.cases, 1)) for place in _quartiles(doses.grid))
        policies = [around(one, doses) for one in chosen]
        steps = tuple(GroupTotals.of(parts, higher, lower) for lower, higher in pairwise(policies))
        return _Totals(_CurveSums.of(evidence), others, {group: _CurveSums.of(own) for group, _, own in parts}, steps)


def _quartiles(grid: DoseGrid) -> np.ndarray:
    """At least two places on the grid."""
    places = np.unique(np.searchsorted(grid.rows.cumsum() / grid.rows.sum(), [0.2, 0.5, 0.8]))
    return places if len(places) > 1 else np.sort(np.argsort(-grid.rows, kind="stable")[:2])


def dose_curves(
    modelled: ModelledLog, groups: Subgroups | None, *, obstacle: str | None
) -> tuple[DoseCurves, Estimate, list[Notice], list[Notice]]:
    """The curves, the value of current practice, the warnings about the curves, and those about unreadable cells.

    `obstacle` says why no interval on this log holds, if that is known.
    """
    log = modelled.log
    evidence = modelled.evidence
    totals, unread = modelled.total(_CurveScorer(groups, [groups.column] if groups else []), evidence)

    def points(sums: _CurveSums, own: Evidence, *, has_limits: bool = True) -> list[DosePoint]:
        return _points(sums, own, log, has_limits=has_limits and not obstacle)

    curve = points(totals.whole, evidence)
    intervals = evidence.intervals(totals.whole.tallies[0])
    steps = [group_gains(one, groups, log, evidence, scored_rows=log.census.cases) for one in totals.steps]
    doubts = list(dict.fromkeys(notice for one in steps for notice in one.notices))
    curves = DoseCurves(
        no_verdict_reason=obstacle,
        dose_curve=curve,
        dose_matters=None if obstacle else _is_not_flat(totals.whole, evidence, curve),
        by=groups.column if groups else None,
        dose_curves_by={
            groups.name(group): points(sums, evidence, has_limits=not doubts)
            for group, sums in sorted(totals.groups.items())
            if groups and steps[0].rows[groups.name(group)] >= FEWEST_CASES
        },
        rows_by=steps[0].rows if steps else {},
        by_p_value=None if obstacle or doubts else least_p_value(one.p_value for one in steps),
        other_dose_curves={
            name: points(sums, evidence.of_other(name), has_limits=evidence.others[name].has_limits)
            for name, sums in totals.others.items()
        },
    )
    notices = [*precision_notices(intervals), *_support_notices(curve, log), *doubts]
    return curves, intervals.current_practice(), notices, unread


def _points(sums: _CurveSums, evidence: Evidence, log: Log, *, has_limits: bool) -> list[DosePoint]:
    grid = logged_doses(log).grid
    points = []
    for dose, tally, weight, outcomes, rows, smoothing in zip(grid.amounts[grid.rows > 0], *sums, strict=True):
        intervals = evidence.intervals(tally, log.census.cases)
        value = _also_holding(intervals.value(0), smoothing / tally.total_weight, evidence)
        holds = has_limits and tally.moments.units > 1
        holds = holds and not no_verdict_reason(evidence_notices("", intervals, 0, log))
        points.append(
            DosePoint(
                dose=float(dose),
                value=value if holds else value.without_limits(),
                naive=outcomes / weight if rows >= FEWEST_CASES else None,
                unsupported_share=intervals.tally.unsupported_share(0),
            )
        )
    return points


def _also_holding(value: Estimate, change: float, evidence: Evidence) -> Estimate:
    """Widen the interval to cover the value plus this change too."""
    if value.value is None or value.low is None or value.high is None:
        return value
    lowest, highest = (0.0, 1.0) if evidence.sample.binary else (-np.inf, np.inf)
    low, high = min(value.low, max(value.low + change, lowest)), max(value.high, min(value.high + change, highest))
    return replace(value, low=low, high=high)


def _is_not_flat(sums: _CurveSums, evidence: Evidence, curve: Sequence[DosePoint]) -> bool:
    """By Bonferroni's rule, over the amounts that have limits."""
    known = [place for place, point in enumerate(curve) if point.value.low is not None]
    critical = float(ndtri(1 - ALPHA / 2 / max(len(known), 1)))
    limits = [
        _also_holding(
            evidence.intervals(sums.tallies[place]).unbounded(0, "value", critical),
            sums.smoothing[place] / sums.tallies[place].total_weight,
            evidence,
        )
        for place in known
    ]
    return any(one.low > other.high for one in limits for other in limits)  # type: ignore[operator]


def _support_notices(curve: Sequence[DosePoint], log: Log) -> list[Notice]:
    thin = np.array([point.unsupported_share > MOST_UNSUPPORTED_SHARE for point in curve])
    if not thin.any():
        return []
    runs = np.flatnonzero(np.diff(np.r_[False, thin, False])).reshape(-1, 2)
    where = (" to ".join(dict.fromkeys(f"{curve[at].dose:g}" for at in (start, end - 1))) for start, end in runs)
    lowest, highest = log.outcome_range
    message = (
        f"At doses of {' and of '.join(where)}, over {MOST_UNSUPPORTED_SHARE:.0%} of cases have no similar cases that "
        "got such a dose (no overlap). For those cases the curve is extrapolated, and its interval allows any outcome "
        f"({lowest:g} to {highest:g})."
    )
    return [Notice("unsupported_rows", message)]
