"""The test of a model of each case's effects on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.effects.heterogeneity import (
    Curve,
    HeldOutEffects,
    QuantileGroup,
    SlopeSums,
    calibration_slope,
    quantile_groups,
    targeting,
)
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.scores import doubly_robust_scores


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


def slope_sums(log: Log, held_out: dict[int, HeldOutEffects], *, clustered: bool) -> SlopeSums | None:
    """A whole log needs none: its slopes come from the rows themselves, whose leverage corrects the errors."""
    if log.scope == "whole" or not held_out:
        return None
    return SlopeSums.of(held_out, clustered=clustered)


def calibrate(
    held_out: dict[int, HeldOutEffects], sums: SlopeSums | None, log: Log, *, excess: float, seed: int
) -> Calibration:
    """From the held-out rows in memory. If there are further rows, the slopes are from `sums` and their `excess`."""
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
