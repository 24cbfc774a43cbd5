"""`--monitor` and `--adaptive`: choosing the kind of interval, and checking what adaptive weights assume."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtri

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import ALPHA
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_scoring import PolicyScores
from logged_bandits.inference.looks import Adaptive, Anytime, Fixed, IntervalKind, Periods
from logged_bandits.logs.census import FEWEST_CLUSTERS
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample

_CLEAR_CHANGE = 3.0  # Standard errors.
_PARTS = (4, 16, 64)
_CHECKS = 2 * len(_PARTS) + 1  # That `_may_be_steadied` makes, which share one error rate.
# A learner's chance that an action is best is a martingale, so its squared steps sum to at most 1/4 on average.
_MOST_SWING = 0.5
_LEAST_BETWEEN = 0.1  # Of the rows.
_NEARLY_ALL = 0.998  # Two batches may have one chance by luck.


def check_looks(roles: Roles, monitor: float | None, *, adaptive: bool) -> None:
    if monitor is not None and not (1 <= monitor < np.inf and monitor == int(monitor)):
        raise InputError(
            f"--monitor {monitor:g} is not a number of rows. Give the rows that you plan to log, such as 10000."
        )
    if adaptive and not roles.records_propensities:
        raise InputError(
            "--adaptive needs recorded propensities, since no model of the features can recover what an adaptive "
            "logging policy had learned. Give --propensity."
        )


def with_looks(modelled: ModelledLog, adaptive: PolicyScores | None, monitor: float | None) -> ModelledLog:
    """`adaptive` has the policies whose terms the weights are to even out. One set serves all, so the figures agree."""
    log = modelled.log
    kind: IntervalKind = Fixed()
    if adaptive:
        assert log.time is not None
        periods = Periods.of(log.time)
        inputs = [policy.terms(adaptive.evidence).inputs for policy in adaptive.applied]
        variance = np.sum([periods.mean_square(one.weight, one.mass) for one in inputs], axis=0)
        kind = weights = Adaptive.of(periods, variance)
        evidence = modelled.evidence
        if log.scope == "whole" and not log.clustered and _may_be_steadied(evidence, periods):
            propensity = _steadied(evidence, periods, log.time, weights.row_weights(log.time))
            modelled = replace(modelled, evidence=replace(evidence, propensity=propensity))
    return modelled.with_interval(kind if monitor is None else Anytime(log.census.cases / monitor, kind))


def _may_be_steadied(evidence: Evidence, periods: Periods) -> bool:
    """Whether an action's rows are alike, whatever its chance was."""
    sample, by_chance = evidence.sample, np.argsort(evidence.propensity, kind="stable")
    return (
        _depends_on_time_alone(evidence, periods)
        and not _chances_swing(sample.action[periods.order], evidence.propensity[periods.order])
        and not _cases_come_in_runs(sample.x[periods.order])
        and not any(_outcomes_change(sample, order) for order in (periods.order, by_chance))
    )


def _chances_swing(action: np.ndarray, chance: np.ndarray) -> bool:
    """Whether the chances, in order of time, move more than learning explains, as when they follow the week.

    Outcomes may follow the same calendar, by too little to be seen and by enough to pass for an effect.
    """
    block = np.arange(len(action)) // FEWEST_CLUSTERS
    for one in np.unique(action):
        place = np.unique(block[action == one], return_inverse=True)[1]
        means = np.bincount(place, chance[action == one]) / np.bincount(place)
        if np.sum(np.diff(means) ** 2) > _MOST_SWING:
            return True
    return False


def _cases_come_in_runs(x: np.ndarray) -> bool:
    """Whether neighbouring rows have like features. A logger that read those would seem to work in batches."""
    above = np.nan_to_num(x) > np.nan_to_num(x).mean(axis=0)
    above = above[:, above.any(axis=0) & ~above.all(axis=0)]
    share = above.mean(axis=0)
    correlation = (np.mean(above[1:] & above[:-1], axis=0) - share**2) / (share * (1 - share))
    return bool(np.any(correlation * np.sqrt(len(x)) > ndtri(1 - ALPHA / max(len(share), 1) / _CHECKS)))


def _depends_on_time_alone(evidence: Evidence, periods: Periods) -> bool:
    """Whether the logger gave the same chances to all the cases of a batch.

    Then a row that lies between two with one action and one chance has that chance too, or one that leaves room for it.
    """
    sample = evidence.sample
    if not evidence.has_every_action or sample.structure or not evidence.supported.all():
        return False
    action, chance = sample.action[periods.order], evidence.propensity[periods.order]
    is_between = (action[:-2] == action[2:]) & (chance[:-2] == chance[2:])
    agrees = np.where(action[1:-1] == action[2:], chance[1:-1] == chance[2:], chance[1:-1] + chance[2:] < 1.001)
    # Rows of one time may have been sorted by their cases, so there each action must have a single chance.
    cell = np.searchsorted(periods.earlier, np.arange(len(action)), side="right") * sample.n_actions + action
    _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    if np.any(chance != chance[first][cell]):
        return False
    return bool(is_between.mean() > _LEAST_BETWEEN and agrees[is_between].mean() > _NEARLY_ALL)


def _outcomes_change(sample: Sample, order: np.ndarray) -> bool:
    """Whether an action's outcomes change along that order of the rows. `_steadied` would take that for an effect.

    The rows are cut at several scales, and more finely where they count most: at the start.
    """
    rows = order[sample.observed[order]]
    actions, action = np.unique(sample.action[rows], return_inverse=True)
    residual = sample.outcome[rows] - (np.bincount(action, sample.outcome[rows]) / np.bincount(action))[action]
    for parts in _PARTS:
        part = (parts * np.sqrt(np.arange(len(rows)) / len(rows))).astype(int)
        cells, cell = np.unique(part * len(actions) + action, return_inverse=True)
        spread = np.sum(np.bincount(cell, residual) ** 2 / np.bincount(cell))
        if spread > chdtri(max(len(cells) - len(actions), 1), ALPHA / _CHECKS) * residual.var():
            return True
    return False


def _steadied(evidence: Evidence, periods: Periods, time: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
    """(n,) propensities that make each row count by the root of its own chance, which earlier rows only foretell.

    That chance was known before the row. If it depended on the case too, this would change which cases count.
    """
    sample = evidence.sample
    weight, period = sample.weight * of_rows, np.searchsorted(periods.starts, time)
    propensity = evidence.propensity.copy()
    for action in np.unique(sample.action):
        taken = sample.action == action
        own = np.sqrt(propensity[taken] / periods.mean_square(taken / evidence.propensity, 1.0)[period[taken]])
        propensity[taken] = own * np.sum(weight[taken] / own) / weight.sum()
    return propensity


def changing_gain_notices(
    subject: str, modelled: ModelledLog, evidence: Evidence, policy: Assignment, baseline: Assignment | None
) -> list[Notice]:
    """Adaptive weights give a gain that is a weighted mean over time, so compare the two halves of that weight."""
    time = modelled.log.time
    if time is None or evidence.interval.row_weights(time) is None:
        return []
    later = time > np.quantile(time, 0.5, weights=evidence.sample.weight, method="inverted_cdf")
    if min(len(np.unique(evidence.sample.group[rows])) for rows in (later, ~later)) < FEWEST_CLUSTERS:
        return []
    halves = [evidence.intervals(gain_tally_of(rows, evidence, policy, baseline)) for rows in (~later, later)]
    before, after = (half.gain(_CLEAR_CHANGE) for half in halves)
    if before.value is None or after.value is None:
        return []
    lower, higher = sorted((before, after), key=lambda gain: gain.value or 0.0)
    if not abs(after.value - before.value) > np.hypot(lower.high - lower.value, higher.value - higher.low):  # type: ignore[operator]
        return []
    message = (
        f"{subject} gained {before.value:+.3g} on the earlier rows and {after.value:+.3g} on the later ones, so its "
        "overall gain averages periods that differ. For what holds now, evaluate the recent rows alone."
    )
    turned = (halves[0].gain().sign_shown, halves[1].gain().sign_shown) in ((1, -1), (-1, 1))
    return [
        Notice("gain_changed", message, no_verdict_reason="the gain changed its sign over time" if turned else None)
    ]
