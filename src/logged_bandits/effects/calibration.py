"""The test of a model of each case's effects: do its predictions differ between cases as held-out outcomes do?

The observed effects are held-out doubly robust differences, whose expectation given the features is the true effect.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from logged_bandits.base.estimate import ALPHA, CRITICAL_Z, UNKNOWN, Estimate
from logged_bandits.base.moments import Moments, Statistic, TermSums
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.scores import doubly_robust_scores

_GROUPS = 5
_HALF_SAMPLES = 200
_CURVE_POINTS = 20
_MOST_ROWS_RESAMPLED = 50_000


@dataclass(frozen=True)
class Curve:
    share: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, kw_only=True)
class QuantileGroup:
    share: float
    predicted: float
    effect: Estimate


class HeldOutEffects(NamedTuple):
    """(n,) arrays for one action against the reference."""

    observed: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    group: np.ndarray

    def take(self, rows: np.ndarray) -> "HeldOutEffects":
        return HeldOutEffects(*(values[rows] for values in self))

    @property
    def varies(self) -> bool:
        return len(self.predicted) > 2 and bool(np.ptp(self.predicted) > 1e-9 * np.abs(self.observed).mean())


def _critical_t(units: int) -> float:
    return float(stdtrit(units - 1, 1 - ALPHA / 2))


def calibration_slope(actions: Sequence[HeldOutEffects]) -> Estimate:
    """The slope of observed on predicted effects, pooled over actions, with an HC3 error summed within clusters.

    1 means calibrated, and above 0 that the predicted differences are real. A constant prediction has none.
    """
    actions = [one for one in actions if one.varies]
    if not actions:
        return UNKNOWN
    centred = [
        [values - np.average(values, weights=one.weight) for values in (one.observed, one.predicted)] for one in actions
    ]
    observed, predicted = np.hstack(centred)
    weight, group = (np.concatenate([getattr(one, name) for one in actions]) for name in ("weight", "group"))
    spread = weight @ predicted**2
    slope = float((weight * predicted) @ observed / spread)
    leverage = np.concatenate([one.weight / one.weight.sum() for one in actions]) + weight * predicted**2 / spread
    influence = weight * predicted * (observed - slope * predicted) / spread / (1 - leverage).clip(min=1e-6)
    sums = np.bincount(np.unique(group, return_inverse=True)[1], influence)
    return Estimate.around(slope, float(np.sqrt(sums @ sums)), _critical_t(len(sums)))


class SlopeSums(NamedTuple):
    """What `calibration_slope` needs of a batch. Those of several batches merge."""

    sums: TermSums
    rows: dict[int, int]

    @classmethod
    def of(cls, actions: Mapping[int, HeldOutEffects], *, clustered: bool) -> "SlopeSums":
        """The actions share their rows, and a row that lacks support has no weight."""
        columns: dict[tuple[int, str], np.ndarray] = {}
        for action, (observed, predicted, weight, _) in actions.items():
            terms = {"1": 1.0, "o": observed, "p": predicted, "op": observed * predicted, "pp": predicted**2}
            columns |= {(action, name): weight * values for name, values in terms.items()}
        group = next(iter(actions.values())).group
        rows = {action: int(np.count_nonzero(one.weight)) for action, one in actions.items()}
        return cls(TermSums.of(columns, group if clustered else None), rows)

    def slope(self, actions: Sequence[int], excess: float) -> Estimate:
        """`excess` multiplies the variance, where propensities were estimated from fewer rows."""
        moments = self.sums.units

        def centred(product: str, other: str) -> Statistic:
            mean = moments.mean
            by_action = (mean((a, product)) - mean((a, other)) * mean((a, "p")) / mean((a, "1")) for a in actions)
            return reduce(add, by_action)

        if not actions:
            return UNKNOWN
        slope = centred("op", "o") / centred("pp", "p")
        return Estimate.around(slope.value, moments.std_error(slope) * excess**0.5, _critical_t(moments.units))


def quantile_groups(rows: HeldOutEffects) -> tuple[list[QuantileGroup], Estimate]:
    """The effect in up to five groups of rising predicted effect, ties kept together; and the top minus the bottom."""
    if not rows.varies:
        return [], UNKNOWN
    cuts = np.quantile(rows.predicted, np.arange(1, _GROUPS) / _GROUPS, method="lower")
    band = np.unique(np.searchsorted(cuts, rows.predicted), return_inverse=True)[1]
    weights = [rows.weight * (band == one) for one in range(band.max() + 1)]
    columns = {
        (one, name): weight * values
        for one, weight in enumerate(weights)
        for name, values in (("rows", 1), ("sum", rows.observed))
    }
    moments = Moments.of(columns, rows.group)
    means = [moments.mean((one, "sum")) / moments.mean((one, "rows")) for one in range(len(weights))]
    critical = _critical_t(moments.units)
    observed = rows.observed - np.average(rows.observed, weights=rows.weight)
    one_row = np.sqrt(np.mean((rows.weight * observed) ** 2))

    def with_pseudo_rows(statistic: Statistic, *groups: np.ndarray) -> Estimate:
        """A small group's rows may all agree by luck, so a few rows with the spread of all are added to its error."""
        errors = [moments.std_error(statistic), *(CRITICAL_Z * one_row / weight.sum() for weight in groups)]
        return Estimate.around(statistic.value, float(np.linalg.norm(errors)), critical)

    groups = [
        QuantileGroup(
            share=weight.sum() / rows.weight.sum(),
            predicted=float(np.average(rows.predicted, weights=weight)),
            effect=with_pseudo_rows(mean, weight),
        )
        for weight, mean in zip(weights, means, strict=True)
    ]
    return groups, with_pseudo_rows(means[-1] - means[0], weights[0], weights[-1])


@dataclass(frozen=True)
class Targeting:
    autoc: Estimate
    qini: Estimate
    toc_curve: Curve
    qini_curve: Curve


def targeting(rows: HeldOutEffects, seed: int) -> Targeting:
    """Treat in order of falling prediction. TOC(q) is the mean effect in the first share q, less the overall mean.

    The Qini curve is q TOC(q). Standard errors are the spread over half-samples, and intervals are pointwise.
    """
    rows = rows.take(np.argsort(-rows.predicted, kind="stable"))
    tie = np.cumsum(np.r_[0, np.diff(rows.predicted) != 0])
    unit = np.unique(rows.group, return_inverse=True)[1]
    shares = np.arange(1, _CURVE_POINTS + 1) / _CURVE_POINTS
    units = unit.max() + 1
    rng = np.random.default_rng(seed)

    def statistics(kept: np.ndarray) -> np.ndarray:
        weight = rows.weight[kept] / rows.weight[kept].sum()
        ties = tie[kept]
        effect = np.bincount(ties, weight * rows.observed[kept])[ties] / np.bincount(ties, weight)[ties]
        share = np.cumsum(weight)
        qini = np.cumsum(weight * (effect - weight @ effect))
        curve = np.interp(shares, np.r_[0, share], np.r_[0, qini])
        return np.r_[weight @ (qini / share), weight @ qini, curve / shares, curve]

    # On a large log, smaller subsamples are rescaled to the same end.
    part = max(min(units // 2, units * _MOST_ROWS_RESAMPLED // (2 * len(unit))), 1)
    draws = [statistics((rng.permutation(units) < part)[unit]) for _ in range(_HALF_SAMPLES)]
    value = statistics(np.ones(len(unit), bool))
    error = np.std(draws, axis=0, ddof=1) * np.sqrt(part / max(units - part, 1))
    low = value - CRITICAL_Z * error
    high = value + CRITICAL_Z * error
    autoc, qini = (Estimate(value[at], error[at], low[at], high[at]) for at in (0, 1))
    toc_curve, qini_curve = (
        Curve(shares, value[at], low[at], high[at]) for at in np.arange(2, len(value)).reshape(2, -1)
    )
    return Targeting(autoc, qini, toc_curve, qini_curve)


@dataclass(frozen=True, kw_only=True)
class ActionCalibration:
    rows: int
    slope: Estimate
    groups: list[QuantileGroup]
    top_minus_bottom: Estimate
    autoc: Estimate | None = None
    qini: Estimate | None = None
    toc_curve: Curve | None = None
    qini_curve: Curve | None = None

    def without_limits(self) -> "ActionCalibration":
        groups = [replace(group, effect=group.effect.without_limits()) for group in self.groups]
        return ActionCalibration(
            rows=self.rows,
            slope=self.slope.without_limits(),
            groups=groups,
            top_minus_bottom=self.top_minus_bottom.without_limits(),
        )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    slope: Estimate
    heterogeneity_shown: bool
    actions: dict[str, ActionCalibration]

    def without_limits(self) -> "Calibration":
        """For a log on which no interval holds."""
        actions = {label: one.without_limits() for label, one in self.actions.items()}
        return Calibration(slope=self.slope.without_limits(), heterogeneity_shown=False, actions=actions)


def held_out_effects(predicted: np.ndarray, evidence: Evidence, reference: int) -> dict[int, HeldOutEffects]:
    """By action. Rows without support for both actions get no weight: their scores would only repeat a guess."""
    assert evidence.predicted is not None
    sample = replace(evidence.sample, outcome=evidence.outcome)
    scores = doubly_robust_scores(sample, evidence.propensity, evidence.predicted, least_propensity=0)
    judged = evidence.judged
    weights = sample.weight[:, None] * (judged & judged[:, [reference]])
    return {
        action: HeldOutEffects(
            observed=scores[:, action] - scores[:, reference],
            predicted=predicted[:, action] - predicted[:, reference],
            weight=weights[:, action],
            group=sample.group,
        )
        for action in range(sample.n_actions)
        if action != reference
    }


def calibrate(
    held_out: dict[int, HeldOutEffects], sums: SlopeSums | None, log: Log, *, excess: float, seed: int
) -> Calibration:
    """From the held-out rows in memory. For a streamed log, the slopes come from `sums` over all held-out rows."""
    supported = {action: rows.take(rows.weight > 0) for action, rows in held_out.items()}
    actions = {action: _of_action(rows, log, seed) for action, rows in supported.items()}
    if sums is None:
        slope = calibration_slope(list(supported.values()))
    else:
        varying = [action for action, rows in supported.items() if rows.varies]
        slope = sums.slope(varying, excess)
        for action, count in sums.rows.items():
            own_slope = sums.slope([action], excess) if action in varying else UNKNOWN
            actions[action] = replace(actions[action], rows=count, slope=own_slope)
    return Calibration(
        slope=slope,
        heterogeneity_shown=bool(slope.low is not None and slope.low > 0),
        actions={log.actions[action]: found for action, found in actions.items()},
    )


def _of_action(rows: HeldOutEffects, log: Log, seed: int) -> ActionCalibration:
    groups, top_minus_bottom = quantile_groups(rows)
    if log.sample.binary:
        groups = [replace(group, effect=group.effect.within(-1.0, 1.0)) for group in groups]
    benefit = rows._replace(observed=log.sign * rows.observed, predicted=log.sign * rows.predicted)
    return ActionCalibration(
        rows=len(rows.observed),
        slope=calibration_slope([rows]),
        groups=groups,
        top_minus_bottom=top_minus_bottom,
        **(vars(targeting(benefit, seed)) if rows.varies else {}),
    )
